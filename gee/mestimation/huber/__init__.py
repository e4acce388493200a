"""Huber's robust regression."""
