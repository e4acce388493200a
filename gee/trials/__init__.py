"""Cluster trials: their layouts, their power, and tests that permute as they were randomised."""
