"""From a table and a formula to checked blocks of clusters."""
