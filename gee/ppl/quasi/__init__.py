"""A GEE's quasi-likelihood, for any mean that a model can express."""
