"""One design, fitted to many outcomes."""
