"""Clusters that were not drawn independently: in the strata of a survey, or crossed."""
