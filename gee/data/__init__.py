"""From a frame and a formula to checked blocks of clusters."""
