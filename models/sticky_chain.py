"""Forward filtering and backward sampling where each step either keeps its state or draws a new one.

The transition is diagonal plus rank one, so the cost is steps times states.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from entscene.models.categorical import choose

_LARGEST_EXPONENT = 600.0


def sample_sticky_chain(
    key: PRNGKeyArray,
    log_keep: Float[Array, " step"],
    log_draw: Float[Array, "step state"],
    log_evidence: Float[Array, "step state"],
) -> Int[Array, " step"]:
    """Draw a path. Step i keeps its state with weight `log_keep[i]`, or moves to k with `log_draw[i, k]`."""
    by_draw = log_draw + log_evidence
    scale = by_draw.max(axis=1, keepdims=True)
    by_keep = log_keep[:, None] + log_evidence - scale
    # Weights that dwarf every draw are lowered together, so that they keep their ratios and cannot overflow.
    excess = jnp.maximum(by_keep.max(axis=1, keepdims=True) - _LARGEST_EXPONENT, 0)
    by_keep = jnp.minimum(by_keep, jnp.maximum(by_keep - excess, _LARGEST_EXPONENT / 2))

    def forward(previous: Array, weights: tuple[Array, Array]) -> tuple[Array, Array]:
        current = weights[0] + weights[1] * (previous / previous.sum())
        return current, current

    filtered = jax.lax.scan(forward, jnp.ones_like(by_draw[0]), (jnp.exp(by_draw - scale), jnp.exp(by_keep)))[
        1
    ]
    filtered /= filtered.sum(axis=1, keepdims=True)
    noise = jax.random.uniform(key, (3, len(log_keep)), filtered.dtype)
    if_free = choose(noise[:2], filtered)
    threshold = jnp.log(noise[2]) - jnp.log1p(-noise[2]) - log_keep

    def backward(state: Array, step: Array) -> tuple[Array, Array]:
        kept = jnp.log(filtered[step - 1, state]) - log_draw[step, state] > threshold[step]
        return jnp.where(kept, state, if_free[step - 1]), state

    return jax.lax.scan(backward, if_free[-1], jnp.arange(len(log_keep)), reverse=True)[1]
