"""The chains' random numbers: SplitMix64's hash behind JAX's key interface.

XLA copies a generator's rounds into every kernel that uses its output. A sweep has some sixty draws,
and with JAX's own generators these copies take most of its compile time.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.random import define_prng_impl
from jaxtyping import Array, PRNGKeyArray, UInt32, UInt64

_BITS, _SPLIT, _FOLD = (index << 56 for index in (1, 2, 3))


def _mix(word: UInt64[Array, "*shape"]) -> UInt64[Array, "*shape"]:
    word = word * jnp.uint64(0x9E3779B97F4A7C15)
    word = (word ^ (word >> 30)) * jnp.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> 27)) * jnp.uint64(0x94D049BB133111EB)
    return word ^ (word >> 31)


def _hash(
    key: UInt32[Array, " 2"], purpose: int, counter: UInt64[Array, "*shape"]
) -> UInt64[Array, "*shape"]:
    return _mix(jax.lax.bitcast_convert_type(key, jnp.uint64) + (counter + jnp.uint64(purpose)))


def _counter(shape: tuple[int, ...]) -> UInt64[Array, "*shape"]:
    return jax.lax.iota(jnp.uint64, math.prod(shape)).reshape(shape)


def _as_key(word: UInt64[Array, "*shape"]) -> UInt32[Array, "*shape 2"]:
    return jax.lax.bitcast_convert_type(word, jnp.uint32)


_SPLITMIX = define_prng_impl(
    key_shape=(2,),
    seed=lambda seed: _as_key(_mix(seed.astype(jnp.uint64) + 1)),
    split=lambda key, shape: _as_key(_hash(key, _SPLIT, _counter(shape))),
    fold_in=lambda key, data: _as_key(_hash(key, _FOLD, jnp.asarray(data, jnp.uint64))),
    random_bits=lambda key, width, shape: (_hash(key, _BITS, _counter(shape)) >> (64 - width)).astype(
        f"uint{width}"
    ),
    name="splitmix64",
    tag="smx",
)


def chain_key(seed: Any) -> PRNGKeyArray:
    return jax.random.key(seed, impl=_SPLITMIX)
