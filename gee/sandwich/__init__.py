"""From any solved equation to its covariance and degrees of freedom."""
