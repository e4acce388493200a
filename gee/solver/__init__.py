"""Fisher scoring as a sum over blocks."""
