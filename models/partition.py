"""The product-partition recursion: exact inference over all ways to cut a sequence into segments.

A partition's weight is the product of its segments' weights. `log_weight[last, back]` is that of the
segment from item `last - back` to item `last`. Entries that reach before item 0 are ignored, and -inf
forbids a segment. Time and memory are those of the array.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax.scipy.special import logsumexp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from entscene.models.categorical import choose


def banded(log_weight: Float[Array, "first last"]) -> Float[Array, "item span"]:
    """The layout that the functions below take, from a square one."""
    items = jnp.arange(len(log_weight), dtype=jnp.int32)
    # In a loop, since XLA would fuse one gather with whatever made the weights, and not vectorise that.
    return jax.lax.map(lambda last: log_weight[last - items, last], items)


def forward(
    log_weight: Float[Array, "item span"], combine: Callable[[Array], Array] = logsumexp
) -> Float[Array, "item span"]:
    """Log weight of all partitions of the items up to `last` that end in the segment `[last, back]`."""

    def step(totals: Array, weights: Array) -> tuple[Array, Array]:
        joint = totals + weights
        return jnp.concatenate([combine(joint)[None], totals[:-1]]), joint

    empty = jnp.full(log_weight.shape[1], -jnp.inf, log_weight.dtype).at[0].set(0)
    return jax.lax.scan(step, empty, log_weight)[1]


def trace_back(back: Int[Array, " item"]) -> Bool[Array, " item"]:
    """Mark the segments' first items, given how far back the segment that ends at each item reaches."""

    def step(first: Array, item: Array) -> tuple[Array, Array]:
        first = jnp.where(item < first, item - back[item], first)
        return first, item == first

    items = jnp.arange(len(back), dtype=back.dtype)
    return jax.lax.scan(step, items[-1] + 1, items, reverse=True)[1]


def sample(key: PRNGKeyArray, log_weight: Float[Array, "item span"]) -> Bool[Array, " item"]:
    """Draw a partition in proportion to its weight; true where a segment starts."""
    joint = forward(log_weight)
    weights = jnp.exp((joint - joint.max(axis=1, keepdims=True)).astype(jnp.float32))
    return trace_back(choose(jax.random.uniform(key, (2, len(joint)), jnp.float32), weights))


def best(log_weight: Float[Array, "item span"]) -> Bool[Array, " item"]:
    """The heaviest partition; true where a segment starts."""
    return trace_back(forward(log_weight, jnp.max).argmax(axis=1))


def log_total(log_weight: Float[Array, "item span"]) -> Float[Array, ""]:
    """Log of the summed weights of all partitions."""
    return logsumexp(forward(log_weight)[-1])


def segment_probs(log_weight: Float[Array, "item span"]) -> Float[Array, "item span"]:
    """The probability that `[last, back]` is a segment."""
    joint = forward(log_weight)
    given_end = jnp.nan_to_num(jax.nn.softmax(joint, axis=1))

    def step(ends: Array, conditional: Array) -> tuple[Array, Array]:
        probs = ends[0] * conditional
        return jnp.append(ends[1:], 0) + probs, probs

    last_item_ends = jnp.zeros_like(joint[0]).at[0].set(1)
    return jax.lax.scan(step, last_item_ends, given_end, reverse=True)[1]
