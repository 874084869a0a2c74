"""Categorical draws for many rows at once, from two uniforms a row."""

import jax.numpy as jnp
from jaxtyping import Array, Float, Int


def choose(noise: Float[Array, "2 row"], weights: Float[Array, "row option"]) -> Int[Array, " row"]:
    """One option a row, in proportion to its weight. Two short running sums are quicker than one long."""
    n_rows, n_options = weights.shape
    width = n_options if n_options <= 32 else 16
    groups = jnp.pad(weights, ((0, 0), (0, -n_options % width))).reshape(n_rows, -1, width)

    def invert(uniform: Array, weights: Array) -> Array:
        cumulative = weights @ jnp.tri(weights.shape[1], dtype=weights.dtype).T
        return jnp.argmax((cumulative > uniform[:, None] * cumulative[:, -1:]) & (weights > 0), axis=1)

    if width == n_options:
        return invert(noise[0], weights).astype(jnp.int32)
    group = invert(noise[0], groups.sum(axis=2))
    return (group * width + invert(noise[1], groups[jnp.arange(n_rows), group])).astype(jnp.int32)
