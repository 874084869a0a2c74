"""Elementary functions in forms that XLA vectorises on a CPU, where its own are 3 to 10 times slower.

The logarithms are taken in single precision, so each is good to about 1e-7. They suit terms that are
summed, and not those that a large count multiplies.
"""

from math import log as _log
from math import pi

import jax.numpy as jnp
from jaxtyping import Array, Float

_SHIFT = 6


def log(x: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    return jnp.log(x.astype(jnp.float32)).astype(x.dtype)


def logaddexp(one: Float[Array, "*#shape"], other: Float[Array, "*#shape"]) -> Float[Array, "*shape"]:
    """At least one of the two must be finite."""
    larger = jnp.maximum(one, other)
    return larger + jnp.log(1 + jnp.exp(-jnp.abs(one - other).astype(jnp.float32))).astype(larger.dtype)


def log_sigmoid(x: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    return -logaddexp(jnp.zeros_like(x), -x)


def gammaln(x: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """For positive doubles, good to 1e-10: Stirling's series, a few steps up."""
    up, rising = x + _SHIFT, x
    for step in range(1, _SHIFT):
        rising *= x + step
    square = 1 / up**2
    series = (1 / 12 - square * (1 / 360 - square * (1 / 1260 - square / 1680))) / up
    return (up - 0.5) * jnp.log(up) - up + _log(2 * pi) / 2 + series - jnp.log(rising)


def dot_rows(one: Float[Array, "*row dim"], other: Float[Array, "*row dim"]) -> Float[Array, "*row"]:
    products = one * other
    return products @ jnp.ones(products.shape[-1], products.dtype)
