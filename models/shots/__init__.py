"""Shot transitions."""
