"""The marginal model: a mean, a working covariance and a penalty, and their root."""
