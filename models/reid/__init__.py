"""Re-identification of static objects."""
