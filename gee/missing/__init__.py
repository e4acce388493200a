"""A description of who was seen at which visit."""
