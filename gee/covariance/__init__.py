"""Every sandwich and its degrees of freedom."""
