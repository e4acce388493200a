"""Links and outcome families."""
