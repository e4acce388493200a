"""A user's own estimating equations."""
