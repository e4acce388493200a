"""Guesses at what went wrong with messy input. They refuse or warn, and never change a value."""
