"""Decoding, and the networks that turn frames into features."""
