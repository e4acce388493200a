"""The labelled, immutable objects that users hold."""
