"""The paper's three approximate samplers."""
