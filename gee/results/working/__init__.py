"""The working association of a fit, labelled."""
