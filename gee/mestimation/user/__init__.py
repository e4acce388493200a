"""A user's own function, with its data and clusters."""
