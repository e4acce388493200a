"""The correction of a user's own model for clusters and a wrong variance."""
