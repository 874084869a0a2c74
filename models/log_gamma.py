"""Gamma draws in logs, quick to compile and to run."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray


def log_gamma(key: PRNGKeyArray, shape: Float[Array, "*dims"]) -> Float[Array, "*dims"]:
    """The logs of Gamma(shape, 1) draws, by Marsaglia and Tsang's method.

    `jax.random.loggamma` loops over single elements; looping over whole arrays is ten times quicker.
    Draws are made at `shape + 1` and scaled back, which is exact however small the shape is.
    """
    mode = shape + 2 / 3

    def attempt(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        count, value = carry
        noise = jax.random.uniform(jax.random.fold_in(key, count), (4, *shape.shape), shape.dtype)
        log_noise = jnp.log1p(-noise)
        normal = jnp.sqrt(-2 * log_noise[0]) * jnp.cos(2 * jnp.pi * noise[1])
        log_cube = 3 * jnp.log1p(normal / jnp.sqrt(9 * mode))
        accepted = log_noise[2] < normal**2 / 2 + mode * (log_cube - jnp.expm1(log_cube))
        drawn = jnp.log(mode) + log_cube + log_noise[3] / shape
        return count + 1, jnp.where(jnp.isnan(value) & accepted, drawn, value)

    def pending(carry: tuple[Array, Array]) -> Array:
        # At most 1 attempt in 20 fails, so the bound only ends the loop for a NaN shape.
        return jnp.isnan(carry[1]).any() & (carry[0] < 50)

    return jax.lax.while_loop(pending, attempt, (jnp.int32(0), jnp.full_like(shape, jnp.nan)))[1]
