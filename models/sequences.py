"""Bookkeeping on sequences of labels, shared by the model and its samplers."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

AnyArray = Array | np.ndarray
"""A design holds NumPy arrays, and a problem JAX ones."""
MATURE_AGE = 16
"""From this many candidates on, a scene's age no longer changes its chance of ending."""
_INDEX_BITS = 21
"""Room for a million items, and three such numbers fit in one word."""


def latest(marked: Bool[Array, " n"]) -> Int[Array, " n"]:
    """The last marked position at or before each position."""
    return jax.lax.cummax(jnp.where(marked, jnp.arange(len(marked), dtype=jnp.int32), 0))


def youth(age: Int[Array, "*shape"]) -> Float[Array, "*shape"]:
    """The covariate of the `duration` part: negative in a young scene, and 0 in a mature one."""
    return jnp.log(jnp.clip(age, 1, MATURE_AGE) / MATURE_AGE)


def scene_age(boundary: Bool[Array, " unit"]) -> Int[Array, " unit"]:
    """How many units the running scene has lasted when each unit begins."""
    return jnp.arange(len(boundary)) - jnp.roll(latest(boundary), 1)


def run_start(copied: Bool[Array, " item"], chain_order: Int[AnyArray, " item"]) -> Int[Array, " item"]:
    """The fresh draw whose label each item has: itself, unless it is a copy."""
    chain_order = jnp.asarray(chain_order)
    return jnp.zeros_like(chain_order).at[chain_order].set(chain_order[latest(~copied[chain_order])])


def group_order(label: Int[Array, " item"]) -> Int[Array, " item"]:
    """The items sorted by label and then by position."""
    # One packed operand sorts several times faster than a pair.
    packed = (label.astype(jnp.int64) << _INDEX_BITS) + jnp.arange(len(label))
    return (jnp.sort(packed, stable=False) & (2**_INDEX_BITS - 1)).astype(jnp.int32)


def count_earlier(
    label: Int[Array, " item"], member: Bool[Array, " item"], scene: Int[Array, " item"] | None = None
) -> Int[Array, " item"]:
    """For each member, how many earlier members have its label, within its scene if scenes are given."""
    group = jnp.where(member, label + 1, 0).astype(jnp.int64)
    if scene is not None:  # with scenes first, the items are nearly in order already
        group += scene.astype(jnp.int64) << _INDEX_BITS
    order = group_order(group)
    opens = group[order] != jnp.roll(group[order], 1)
    rank = jnp.arange(len(label), dtype=jnp.int32) - latest(opens)
    return jnp.where(member, jnp.zeros_like(rank).at[order].set(rank, unique_indices=True), 0)
