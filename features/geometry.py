"""Standardised features, and each point's neighbours, in time linear in the number of points."""

import numpy as np
from jaxtyping import Float, Int
from scipy import linalg, sparse

SAMPLE = 2048
"""Estimates that compare all pairs use at most this many points, evenly spread."""
MANY_DIMS = 16
"""With fewer, two faces can be close by chance, so nothing is concluded from closeness beforehand."""
_SHRINKAGE = 0.5
_ALIKE = 0.2
_HOPS = 3
_TIGHT = 0.1
"""Clusters with less scatter than this need no help, and chance likenesses would only distort them."""
_MOST_PASSES, _SWAMPING_SHARE = 4, 0.25
_NEIGHBOUR_RANKS = np.array([[1, 2, 3, 4, 5, 7, 10, 15, 25, 48], [1, 1, 2, 2, 3, 4, 5, 6, 7, 8]])
_CROWD_PENALTY = np.array([0.0, 0.3], np.float32)


def group_means(
    points: Float[np.ndarray, "point dim"], group: Int[np.ndarray, " point"]
) -> Float[np.ndarray, "group dim"]:
    share = (1 / np.bincount(group)[group]).astype(points.dtype)
    return sparse.csr_array((share, (group, np.arange(len(group))))) @ points


def spread_sample(n_points: int, size: int = SAMPLE) -> Int[np.ndarray, " sample"]:
    return np.linspace(0, n_points - 1, min(n_points, size)).astype(int)


def standardise(features: Float[np.ndarray, "row dim"]) -> Float[np.ndarray, "row kept"]:
    """Drop constant features, centre the rest, and scale all by one number to a mean variance of 1."""
    varies = np.ptp(features, axis=0) > 0
    if not varies.any():
        return np.zeros((len(features), 1), np.float32)
    centred = features[:, varies]
    centred = centred - centred.mean(axis=0, dtype=float).astype(centred.dtype)
    centred /= np.abs(centred).max()  # so that squares neither overflow nor vanish
    centred /= np.sqrt(np.einsum("ij,ij->i", centred, centred).mean(dtype=float) / centred.shape[1])
    return centred.astype(np.float32, copy=False)


def whiten(
    features: Float[np.ndarray, "row dim"], item: Int[np.ndarray, " row"], dimensions: int
) -> Float[np.ndarray, "row kept"]:
    """Make an entity's scatter round, as the model takes it to be, and give every item one length.

    Faces vary most along a few directions (pose, light, blur), along which a round Gaussian would split
    a person. Those directions are found as the scatter of each item about the items that resemble it,
    and those that resemble them in turn.
    """
    if features.shape[1] < MANY_DIMS or item.max() < MANY_DIMS:
        return features
    points = group_means(features, item)
    if typical_scatter(points) < _TIGHT:
        return features
    sample = points[spread_sample(len(points))].astype(float)
    # Work in the span of the sample, which bounds the cost however wide the features are.
    centre, to_round = np.zeros(sample.shape[1]), linalg.orth(sample.T, rcond=1e-4)
    repeats = np.flatnonzero(np.bincount(item)[item] > 1)
    repeats = repeats[spread_sample(len(repeats), 2 * SAMPLE)]
    for attempt in range(_MOST_PASSES):
        rarity, scatter = _scatter((sample - centre) @ to_round, features.shape[1])
        centre = np.average(sample, axis=0, weights=rarity)
        # In raw pixels a direction or two swamp the rest, and likeness means little until they are gone.
        # How the rows of a track differ shows them without it.
        swamped = np.linalg.norm(scatter, 2) ** 2 > _SWAMPING_SHARE * (scatter**2).sum()
        if swamped and attempt == 0 and len(repeats) > len(sample):
            scatter = (features[repeats] - points[item[repeats]]) @ to_round
        variances, directions = np.linalg.eigh(scatter.T @ scatter / len(scatter))
        to_round = to_round @ directions / np.sqrt(variances + _SHRINKAGE * variances.mean() + 1e-6)
        if not swamped:
            break
    rounded = _unit((sample - centre) @ to_round)
    leading = np.linalg.eigh((rounded.T * rarity) @ rounded)[1][:, ::-1][:, :dimensions]
    if leading.shape[1] < min(dimensions, MANY_DIMS):
        return features
    rows = (features - centre.astype(np.float32)) @ (to_round @ leading).astype(np.float32)
    length = np.linalg.norm(group_means(rows, item), axis=1, keepdims=True)
    return rows * np.float32(rows.shape[1] ** 0.5) / np.maximum(length, 0.1 * length.mean())[item]


def _scatter(
    sample: Float[np.ndarray, "point dim"], n_features: int
) -> tuple[Float[np.ndarray, " point"], Float[np.ndarray, "point dim"]]:
    """Each point's rarity, and its offset from the points that resemble it."""
    for _ in range(2):
        alike = _alike(sample, n_features)
        # Weighing items by their rarity counts each entity about once, however long it is on screen.
        rarity = 1 / alike.sum(axis=1)
        sample = sample - np.average(sample, axis=0, weights=rarity)
    smooth = sample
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


def mean_cosine(features: Float[np.ndarray, "row dim"]) -> float:
    """How alike two rows at random are, for identity embeddings: signed, and of one length. Otherwise the
    origin means nothing, and this is 0."""
    sample = features[spread_sample(len(features))].astype(float)
    length = np.linalg.norm(sample, axis=1)
    if length.std() >= 0.1 * length.mean() or not 0.35 < (sample < 0).mean() < 0.65:
        return 0.0
    return float(((sample / length[:, None]).mean(axis=0) ** 2).sum())


def _unit(points: Float[np.ndarray, "point dim"]) -> Float[np.ndarray, "point dim"]:
    return points / np.linalg.norm(points, axis=1, keepdims=True).clip(1e-12)


def _alike(points: Float[np.ndarray, "point dim"], n_features: int) -> Float[np.ndarray, "point point"]:
    """1 for the pairs whose cosine is more than chance would give."""
    directions = _unit(points)
    alike = directions @ directions.T > max(_ALIKE, 2.3 / n_features**0.5)
    return (alike | np.eye(len(points), dtype=bool)).astype(float)


def neighbours(
    points: Float[np.ndarray, "point dim"],
) -> tuple[Int[np.ndarray, "point rank"], Float[np.ndarray, " point"]]:
    """Some near points for each point, and how many points crowd around it.

    Half are the nearest; the others favour points in no crowd, which a crowd would otherwise hide. Large
    sets are searched within the leaves of two random projection trees, so the result is approximate.
    """
    found = np.empty((len(points), *_NEIGHBOUR_RANKS.shape), np.int32)
    crowd = np.empty(len(points), np.float32)
    n_trees = 1 if len(points) <= SAMPLE else 2
    for tree in range(n_trees):
        for leaf in _leaves(points, np.arange(len(points)), np.random.default_rng(tree)):
            squares = (points[leaf] ** 2).sum(axis=1)
            distance = (squares[:, None] + squares - 2 * points[leaf] @ points[leaf].T) / points.shape[1]
            crowd[leaf] = (distance < 1.2).sum(axis=1).clip(1)
            np.fill_diagonal(distance, -np.inf)
            for kind, (ranks, penalty) in enumerate(zip(_NEIGHBOUR_RANKS, _CROWD_PENALTY, strict=True)):
                ranked = _smallest(distance + penalty * np.log(crowd[leaf]), ranks[tree::n_trees] % len(leaf))
                found[leaf, kind, tree::n_trees] = leaf[ranked]
    return found.reshape(len(points), -1), crowd


def _smallest(
    values: Float[np.ndarray, "row column"], ranks: Int[np.ndarray, " rank"]
) -> Int[np.ndarray, "row rank"]:
    nearest = np.argpartition(values, ranks.max(), axis=1)[:, : ranks.max() + 1]
    return np.take_along_axis(nearest, np.take_along_axis(values, nearest, 1).argsort(axis=1)[:, ranks], 1)


def _leaves(
    points: Float[np.ndarray, "point dim"], members: Int[np.ndarray, " member"], rng: np.random.Generator
) -> list[np.ndarray]:
    if len(members) <= SAMPLE:
        return [members]
    one, other = points[rng.choice(members, 2)]
    halves = np.array_split(members[np.argsort(points[members] @ (one - other))], 2)
    return [leaf for half in halves for leaf in _leaves(points, half, rng)]
