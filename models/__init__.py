"""The NumPyro models, their parts, and the pure recursions on them."""
