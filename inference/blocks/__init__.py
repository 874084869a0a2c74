"""The conditional updates that make up one sweep."""
