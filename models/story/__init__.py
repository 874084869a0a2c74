"""Logical story units and recurring places."""
