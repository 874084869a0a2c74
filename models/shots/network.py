"""A very small temporal network that labels each frame from its self-similarities."""

from functools import cache
from pathlib import Path
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax.traverse_util import unflatten_dict
from jax import Array
from jaxtyping import Bool, Float, UInt8

from entscene.models.shots.similarity import REACH, self_similarities
from entscene.models.shots.transitions import KINDS, MARGIN, WEIGHTS

DILATIONS = (1, 2, 1, 4, 8, 16, 2)
assert REACH + sum(DILATIONS) == MARGIN


class ShotNetwork(nn.Module):
    """Residual dilated convolutions without padding, so that a frame's label is the same in any window."""

    width: int = 40

    @nn.compact
    def __call__(self, features: Float[Array, "*batch frame feature"]) -> Float[Array, "*batch fewer kind"]:
        hidden = nn.Dense(self.width)(nn.relu(nn.Dense(2 * self.width)(features)))
        for step in DILATIONS:
            centre = hidden[..., step:-step, :]
            taps = jnp.concatenate([hidden[..., : -2 * step, :], centre, hidden[..., 2 * step :, :]], -1)
            hidden = centre + nn.Dense(self.width)(nn.relu(nn.Dense(self.width)(taps))) / 2
        return nn.Dense(len(KINDS))(nn.relu(hidden))


@cache
def load_weights(path: Path = WEIGHTS) -> dict[str, Any]:
    with np.load(path) as arrays:
        return unflatten_dict({name: arrays[name].astype(np.float32) for name in arrays}, sep="/")


def _caption_pops(thumbnails: UInt8[Array, "frame 32 48 3"]) -> Bool[Array, " frame-3"]:
    """Frames at which only the lower third jumps. The network cannot see where a change lies."""
    steps = jnp.abs(jnp.diff(thumbnails[:, :, ::3].astype(jnp.float32), axis=0)).mean((2, 3))
    upper, lower = steps[:, :20].mean(1), steps[:, 20:].mean(1)
    steady = upper[1:-1] < 1 + 2 * jnp.maximum(upper[:-2], upper[2:])
    return steady & (lower[1:-1] > 4 * upper[1:-1])


@jax.jit
def label_frames(
    weights: dict[str, Any], thumbnails: UInt8[Array, "frame 32 48 3"]
) -> Float[Array, "inner kind"]:
    """The probability of each of `KINDS` for every frame but the first and last `MARGIN`."""
    probs = nn.softmax(jnp.asarray(ShotNetwork().apply(weights, self_similarities(thumbnails))))
    captioned = probs[:, 1] * _caption_pops(thumbnails[MARGIN - 2 : 1 - MARGIN])
    return probs.at[:, 0].add(captioned).at[:, 1].add(-captioned)
