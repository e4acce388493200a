"""The entry points: thin wiring of the layers below."""
