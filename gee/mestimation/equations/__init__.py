"""Equations with numerical derivatives: their roots, and their solutions."""
