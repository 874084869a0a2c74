"""Banded self-similarities of thumbnails: what the shot network sees.

The network never sees a picture, only how pictures a few frames apart differ, so what it learns from
little footage carries over to other kinds. Time is the last axis throughout, which lets XLA vectorise.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float, UInt8

LAGS = (1, 2, 3, 4, 6, 10, 16, 28)
REACH = max(LAGS) // 2
"""A frame's features depend on this many frames to each side."""

_Planes = Float[Array, "*channel height width time"]
_Series = Float[Array, " time"]
_FLOAT = jnp.float32


def _pool(planes: _Planes, size: int = 2) -> _Planes:
    *channels, height, width, time = planes.shape
    return planes.reshape(*channels, height // size, size, width // size, size, time).mean((-4, -2))


def _mean(planes: _Planes) -> _Series:
    """The mean over all but time, as a product: XLA's own reduction is several times slower here."""
    flat = planes.reshape(-1, planes.shape[-1])
    return jnp.full(len(flat), 1 / len(flat), _FLOAT) @ flat


def _log(distance: Array, floor: float = 0.004) -> Array:
    return jnp.log(jnp.maximum(distance, 0) + floor) / 2 + 1.5


def _standardise(grey: _Planes) -> tuple[_Planes, _Series]:
    centred = grey - _mean(grey)[None, None]
    spread = jnp.sqrt(_mean(centred**2))
    return centred / (spread + 0.01)[None, None], spread


def _edges(grey: _Planes) -> _Planes:
    """Gradients with their size squashed, which a change of lighting hardly moves."""
    slopes = jnp.stack([grey[1:, 1:] - grey[1:, :-1], grey[1:, 1:] - grey[:-1, 1:]])
    return slopes / (jnp.abs(slopes) + 0.02)


def _root_histogram(colour: _Planes) -> Float[Array, "bin time"]:
    """Soft counts in 4 by 4 by 4 bins of brightness and two opponent colours."""
    red, green, blue = colour.reshape(3, -1, colour.shape[-1])
    axes = jnp.stack(
        [jnp.sqrt((red + green + blue) / 3), 0.5 + 1.5 * (red - green), 0.5 + 1.5 * (blue - green)]
    )
    centres = jnp.arange(4, dtype=_FLOAT)[None, :, None, None]
    first, second, third = jnp.maximum(0, 1 - jnp.abs(3 * jnp.clip(axes, 0, 1)[:, None] - centres))
    counts = jnp.einsum("apt,bpt,cpt->abct", first, second, third) / len(red)
    return jnp.sqrt(counts.reshape(64, -1))


def _match(before: _Planes, after: _Planes, reach: int, block: int) -> list[_Series]:
    """What is left of the difference once the whole picture, or each block, may move by `reach` pixels."""
    padded = jnp.pad(before, ((reach, reach), (reach, reach), (0, 0)), mode="edge")
    height, width, time = after.shape
    rows, columns = np.indices((height, width)) // block
    member = (rows * (width // block) + columns).ravel()
    average = jnp.asarray(member == np.unique(member)[:, None], _FLOAT) / block**2

    def residual(shift: Array) -> Float[Array, "block time"]:
        moved = lax.dynamic_slice(padded, (shift[0], shift[1], jnp.int32(0)), after.shape)
        return average @ jnp.abs(moved - after).reshape(-1, time)

    shifts = np.indices((2 * reach + 1,) * 2, dtype=np.int32).reshape(2, -1).T
    residuals = lax.map(residual, shifts)
    best = residuals.min(0)
    return [_log(x, 0.02) - 1 for x in (residuals.mean(1).min(0), best.mean(0), best.max(0))] + [
        _log(best, 0.02).mean(0) - 1
    ]


def self_similarities(thumbnails: UInt8[Array, "frame 32 48 3"]) -> Float[Array, "frame-2*14 feature"]:
    """For each frame but the first and last `REACH`, how the frames around it differ, at each lag."""
    length = len(thumbnails) - 2 * REACH
    fine_colour = jnp.transpose(thumbnails, (3, 1, 2, 0)).astype(_FLOAT) / 255
    fine_grey = 0.3 * fine_colour[0] + 0.55 * fine_colour[1] + 0.15 * fine_colour[2]
    colour, grey = _pool(fine_colour), _pool(fine_grey)
    shape, spread = _standardise(grey)
    fine_shape, coarse_shape = _standardise(fine_grey)[0], _pool(shape)
    slopes = (fine_grey[1:, 1:] - fine_grey[:-1, :-1])[::2]
    edges, histogram = _edges(grey), _root_histogram(_pool(colour))

    def at(series: Array, offset: Array | int) -> Array:
        return lax.dynamic_slice_in_dim(series, REACH + offset, length, axis=-1)

    def pair(series: Array, lag: Array | int) -> tuple[Array, Array]:
        # At lag 1 a frame is compared with the one before it, so a cut shows at a shot's first frame.
        return at(series, lag // 2 - lag), at(series, lag // 2)

    def distance(series: Array, lag: Array) -> _Series:
        return _mean(jnp.abs(jnp.subtract(*pair(series, lag))))

    def as_mix(series: Array, lag: Array) -> list[_Series]:
        """In a dissolve the middle frame is a mix of the outer two: its weight, and what it leaves over."""
        before, after = pair(series, lag)
        step, part = after - before, at(series, 0) - before
        energy = _mean(step**2) + 1e-6
        mix = _mean(step * part) / energy
        return [jnp.clip(mix, -0.5, 1.5), _log(_mean(part**2) / energy - mix**2, 0.005) - 0.5]

    def compare(lag: Array) -> Float[Array, "measure time"]:
        before, after = pair(colour, lag)
        step, part = after - before, at(colour, 0) - before
        change = _mean(jnp.abs(step))
        # In a wipe, each pixel of the middle frame equals that of one of the outer two.
        unwiped = _mean(jnp.minimum(jnp.abs(part), jnp.abs(step - part)))
        edges_before, edges_after = pair(edges, lag)
        agreement = _mean(edges_before * edges_after) / (_mean(edges_before**2 + edges_after**2) / 2 + 1e-3)
        return jnp.stack(
            [
                _log(change),
                _mean(jnp.minimum(jnp.abs(step), 0.02)) * 100 - 1,
                _mean(jnp.clip(jnp.abs(step), 0.05, 0.15)) * 20 - 1.5,
                _log(distance(shape, lag), 0.02) - 1,
                1 - 2 * agreement,
                _log(distance(histogram, lag), 0.001) + 1,
                *as_mix(colour, lag),
                as_mix(slopes, lag)[1],
                jnp.minimum(unwiped / (change + 1e-3), 1) * 3 - 1,
                *_match(*pair(shape, lag), reach=2, block=4),
                *_match(*pair(coarse_shape, lag), reach=2, block=4)[:2],
            ]
        )

    level = _mean(grey)
    detail = _log(_mean(jnp.abs(slopes)), 0.002)
    middle = _log(jnp.sqrt(_mean((grey[3:-4, 4:-4] - _mean(grey[3:-4, 4:-4])[None, None]) ** 2)))
    own = jnp.stack([4 * level - 2, _log(level, 0.02), _log(spread), detail, middle])
    features = [
        at(own, 0),
        jnp.tanh(5 * (at(own, 0) - at(own, -1))),
        jnp.tanh(3 * (2 * at(own, 0) - at(own, -6) - at(own, 6))),
        jnp.stack(_match(*pair(fine_shape, 1), reach=2, block=8)),
        jnp.stack(_match(*pair(coarse_shape, 1), reach=4, block=4)),
        lax.map(compare, jnp.asarray(LAGS, jnp.int32)).reshape(-1, length),
    ]
    return jnp.concatenate(features).T
