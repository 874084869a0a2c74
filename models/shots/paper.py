"""The second paper's shot detector: Equations 1 to 4 on the visual tags of every sixth frame."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float, Int

from entscene.models.runtime import bucket
from entscene.models.shots.transitions import Transition

STRIDE, ALPHA, THRESHOLD = 6, 5.0, 0.4
LEAST_SIGMA = 0.27
SHORTEST = 1000
"""Equation 4 divides by the number of frames. Below this many, time alone would part every pair."""


def _unit(tags: Float[Array, "*frame tag"]) -> Float[Array, "*frame tag"]:
    return tags / jnp.maximum(jnp.linalg.norm(tags, axis=-1, keepdims=True), 1e-12)


def cosine(one: Float[Array, "*pair tag"], other: Float[Array, "*pair tag"]) -> Float[Array, "*pair"]:
    """Equation 2. Two frames without any tag are alike."""
    untagged = ~(one.any(-1) | other.any(-1))
    return jnp.where(untagged, 1, (_unit(one) * _unit(other)).sum(-1))


@jax.jit
def similarity(
    one: Float[Array, "*pair tag"],
    other: Float[Array, "*pair tag"],
    frames_apart: Float[Array, "*pair"],
    length: float,
    sigma: float,
    alpha: float = ALPHA,
) -> Float[Array, "*pair"]:
    """Equation 1. The arguments broadcast, so a column against a row gives the whole matrix."""
    semantic = 1 - cosine(one, other)  # Equation 3
    temporal = jnp.abs(frames_apart) / length  # Equation 4
    return jnp.exp(-(semantic + alpha * temporal) / (2 * sigma**2))


@jax.jit
def choose_sigma(tags: Float[Array, "frame tag"], count: int) -> Float[Array, ""]:
    """The paper gives none. Here 2 sigma^2 is half the mean distance between two frames of the video.

    Rows after the first `count` are zero. The floor keeps a video of one shot whole.
    """
    mean_distance = 1 - ((_unit(tags).sum(0) / count) ** 2).sum()
    return jnp.sqrt(jnp.maximum(mean_distance / 4, LEAST_SIGMA**2))


@partial(jax.jit, static_argnames="count")
def most_similar(
    tags: Float[Array, "frame tag"], query: int, count: int
) -> tuple[Float[Array, " count"], Int[Array, " count"]]:
    """The cosines and rows of the other frames whose tags are nearest to those of row `query`."""
    return jax.lax.top_k(cosine(tags, tags[query][None]).at[query].set(-jnp.inf), count)


def find_cuts(
    tags: Float[np.ndarray, "sample tag"], change: Float[np.ndarray, " frame"], threshold: float = THRESHOLD
) -> list[Transition]:
    """Cut between dissimilar samples, at the frame that differs most from the one before it."""
    padded = np.zeros((bucket(len(tags), 256) + 1, tags.shape[1]), np.float32)
    padded[: len(tags)] = tags
    length, sigma = max(len(change), SHORTEST), choose_sigma(padded, len(tags))
    alike = np.asarray(similarity(padded[:-1], padded[1:], np.float32(STRIDE), length, sigma))
    cuts = []
    for sample in np.flatnonzero(alike[: len(tags) - 1] < threshold).tolist():
        first = sample * STRIDE + 1
        frame = first + int(change[first : first + STRIDE].argmax())
        cuts.append(Transition(frame, frame, frame, "cut", np.nan))
    return cuts
