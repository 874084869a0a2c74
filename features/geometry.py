"""Standardised and whitened features, in time linear in the number of points."""

import numpy as np
from jaxtyping import Float, Int
from scipy import linalg, sparse

SAMPLE = 2048
"""Estimates that compare all pairs use at most this many points, evenly spread."""
MANY_DIMS = 16
"""With fewer, two faces can be close by chance, so nothing is concluded from closeness beforehand."""
_SHRINKAGE, _LARGE_CAST = 0.5, 8
_ALIKE = 0.2
_HOPS = 3
_TIGHT = 0.1
"""Clusters with less scatter than this need no help, and chance likenesses would only distort them."""
_MOST_PASSES, _SWAMPING_SHARE = 4, 0.25
_LOOK_WIDENING, _NARROWEST_LOOKS, WIDEST_LOOKS = 3.0, 0.05, 0.6
_WIDEST_OF_FEW = 0.5
"""A few items hold too few odd poses to need the widening."""
_COSINE_OF_AN_EVEN_CAST, _COSINE_OF_A_CAST, _COSINE_OF_ONE_FACE = 0.15, 0.3, 0.75
"""The most that two rows at random have, on average."""


def group_means(
    points: Float[np.ndarray, "point dim"], group: Int[np.ndarray, " point"]
) -> Float[np.ndarray, "group dim"]:
    share = (1 / np.bincount(group)[group]).astype(points.dtype)
    return sparse.csr_array((share, (group, np.arange(len(group))))) @ points


def spread_sample(n_points: int, size: int = SAMPLE) -> Int[np.ndarray, " sample"]:
    return np.linspace(0, n_points - 1, min(n_points, size)).astype(int)


def standardise(features: Float[np.ndarray, "row dim"], centre: bool = True) -> Float[np.ndarray, "row kept"]:
    """Drop constant features, centre the rest, and scale all by one number to a mean square of 1."""
    varies = np.ptp(features, axis=0) > 0
    if not varies.any():
        return np.zeros((len(features), 1), np.float32)
    centred = features[:, varies]
    centred = centred - centre * centred.mean(axis=0, dtype=float).astype(centred.dtype)
    centred /= np.abs(centred).max()  # so that squares neither overflow nor vanish
    centred /= np.sqrt(np.einsum("ij,ij->i", centred, centred).mean(dtype=float) / centred.shape[1])
    return centred.astype(np.float32, copy=False)


def whiten(
    features: Float[np.ndarray, "row dim"],
    item: Int[np.ndarray, " row"],
    dimensions: int,
    anchored: bool = False,
) -> Float[np.ndarray, "row kept"]:
    """Make an entity's scatter round, as the model takes it to be, and give every item one length.

    Faces vary most along a few directions (pose, light, blur), along which a round Gaussian would split
    a person. Those directions are found as the scatter of each item about the items that resemble it,
    and those that resemble them in turn. `anchored` says that the origin is the centre of all faces.
    """
    if features.shape[1] < MANY_DIMS or item.max() < MANY_DIMS:
        return _one_length(features, item) if anchored else features
    points = group_means(features, item)
    if typical_scatter(points) < _TIGHT:
        return features
    sample = points[spread_sample(len(points))].astype(float)
    # Work in the span of the sample, which bounds the cost however wide the features are.
    centre, to_round = np.zeros(sample.shape[1]), linalg.orth(sample.T, rcond=1e-4)
    repeats = np.flatnonzero(np.bincount(item)[item] > 1)
    repeats = repeats[spread_sample(len(repeats), 2 * SAMPLE)]
    in_tracks = features[repeats] - points[item[repeats]]
    # With no direction to drop and none to even out, chance likenesses would only distort the features.
    if features.shape[1] <= dimensions and _is_round(in_tracks):
        return features
    for attempt in range(_MOST_PASSES):
        rarity, scatter = _scatter((sample - centre) @ to_round, features.shape[1], anchored and not attempt)
        centre = _centre(sample, rarity, anchored)
        # In raw pixels a direction or two swamp the rest, and likeness means little until they are gone.
        # How the rows of a track differ shows them without it.
        swamped = np.linalg.norm(scatter, 2) ** 2 > _SWAMPING_SHARE * (scatter**2).sum()
        if swamped and attempt == 0 and len(repeats) > len(sample):
            scatter = in_tracks @ to_round
        # In a large, even cast many likenesses are between persons, so the scatter is trusted less.
        cast_size = 1 if swamped else len(sample) / (1 / rarity).mean()
        shrinkage = _SHRINKAGE * max(1, cast_size / _LARGE_CAST) ** 3
        variances, directions = np.linalg.eigh(scatter.T @ scatter / len(scatter))
        to_round = to_round @ directions / np.sqrt(variances + shrinkage * variances.mean() + 1e-6)
        if not swamped:
            break
    rounded = _unit((sample - centre) @ to_round)
    leading = np.linalg.eigh((rounded.T * rarity) @ rounded)[1][:, ::-1][:, :dimensions]
    if leading.shape[1] < min(dimensions, MANY_DIMS):
        return features
    return _one_length((features - centre.astype(np.float32)) @ (to_round @ leading).astype(np.float32), item)


def _one_length(
    rows: Float[np.ndarray, "row dim"], item: Int[np.ndarray, " row"]
) -> Float[np.ndarray, "row dim"]:
    length = np.linalg.norm(group_means(rows, item), axis=1, keepdims=True)
    return rows * np.float32(rows.shape[1] ** 0.5) / np.maximum(length, 0.1 * length.mean())[item]


def _is_round(offsets: Float[np.ndarray, "row dim"]) -> bool:
    """Whether the variances along all directions are equal, but for sampling error (John's statistic)."""
    n_rows, n_dims = offsets.shape
    squares = offsets.T.astype(float) @ offsets
    excess = 1.1 + 2 * n_dims / max(n_rows, 1)
    return bool(n_rows > 4 * n_dims and n_dims * (squares**2).sum() < excess * np.trace(squares) ** 2)


def _centre(
    sample: Float[np.ndarray, "point dim"], rarity: Float[np.ndarray, " point"], anchored: bool
) -> Float[np.ndarray, " dim"]:
    """Weighing items by their rarity counts each entity about once, however long it is on screen.

    The mean of a few entities is shrunk to an origin that is known, and that of one is no centre at all.
    """
    return np.average(sample, axis=0, weights=rarity) * (1 - anchored / rarity.sum())


def _scatter(
    sample: Float[np.ndarray, "point dim"], n_features: int, anchored: bool
) -> tuple[Float[np.ndarray, " point"], Float[np.ndarray, "point dim"]]:
    """Each point's rarity, and its offset from the points that resemble it."""
    rarity = 1 / _alike(sample, n_features).sum(axis=1)
    alike = _alike(sample - _centre(sample, rarity, anchored), n_features)
    rarity, smooth = 1 / alike.sum(axis=1), sample
    for _ in range(_HOPS):
        smooth = rarity[:, None] * (alike @ smooth)
    return rarity, sample - smooth


def typical_scatter(points: Float[np.ndarray, "point dim"]) -> float:
    """The median variance, for each dimension, of a point about the points that resemble it.

    If most resemble none, all their variance is scatter.
    """
    sample = points[spread_sample(len(points))].astype(float)
    alike = _alike(sample, sample.shape[1])
    count = alike.sum(axis=1)
    if (count > 1).mean() < 0.5:
        return float((sample**2).mean())
    squares = ((sample - alike @ sample / count[:, None]) ** 2).mean(axis=1)
    return float(np.median((squares * count / (count - 1).clip(1))[count > 1]))


def look_variance(
    points: Float[np.ndarray, "item dim"], unwhitened: Float[np.ndarray, "item raw"], anchored: bool
) -> float:
    """Wider than the typical scatter. Real looks have heavy tails, and under a variance that fits the
    bulk of them, each odd pose of a lead becomes a person."""
    if points.shape[1] < MANY_DIMS:
        return _NARROWEST_LOOKS
    # Whitening is fitted to these very points, and with many features it can explain all their scatter away.
    scatter = max(typical_scatter(points), min(typical_scatter(unwhitened), _TIGHT))
    # The upper bound leaves room for entities to differ, unless all the variance is scatter. About
    # the centre of all faces, points that resemble no other are not scatter but strangers.
    if anchored:
        widest = _WIDEST_OF_FEW if len(points) <= MANY_DIMS else WIDEST_LOOKS
    else:
        widest = max(WIDEST_LOOKS, 1.3 * scatter)
    return float(np.clip(_LOOK_WIDENING * scatter, _NARROWEST_LOOKS, widest))


def keeps_origin(
    features: Float[np.ndarray, "row dim"], overlaps: Int[np.ndarray, "pair 2"], n_items: int
) -> bool:
    """Whether these are identity embeddings (signed, and of like length) whose own mean is a poor centre,
    because they mostly show one person or are few.

    Some networks point all faces one way. That shows as rows more alike than one person's are, as
    likeness between faces that share the screen, or as a lean that nearly all rows have.
    """
    sample = features[spread_sample(len(features))].astype(float)
    length = np.linalg.norm(sample, axis=1)
    if (
        sample.shape[1] < MANY_DIMS
        or length.std() >= 0.4 * length.mean()
        or not 0.35 < (sample < 0).mean() < 0.65
    ):
        return False
    one, other = _unit(features[overlaps[spread_sample(len(overlaps))]].astype(float)).transpose(1, 0, 2)
    if len(overlaps) > len(features) / 20 and np.median((one * other).sum(axis=1)) > _COSINE_OF_A_CAST:
        return False
    directions = _unit(sample)
    lean = directions @ directions.mean(axis=0)
    others_stand_apart = np.quantile(lean, 0.1) < lean.mean() / 2
    least = _COSINE_OF_AN_EVEN_CAST if others_stand_apart else _COSINE_OF_A_CAST
    return bool((least < lean.mean() or n_items <= MANY_DIMS) and lean.mean() < _COSINE_OF_ONE_FACE)


def _unit(points: Float[np.ndarray, "*point dim"]) -> Float[np.ndarray, "*point dim"]:
    return points / np.linalg.norm(points, axis=-1, keepdims=True).clip(1e-12)


def _alike(points: Float[np.ndarray, "point dim"], n_features: int) -> Float[np.ndarray, "point point"]:
    """1 for the pairs whose cosine is more than chance would give."""
    directions = _unit(points)
    alike = directions @ directions.T > max(_ALIKE, 2.3 / n_features**0.5)
    return (alike | np.eye(len(points), dtype=bool)).astype(float)
