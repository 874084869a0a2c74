"""Re-identification of static objects across the views of a place."""
