"""The coverage of every kind of 95% interval under default settings: see docs/coverage.md."""
