"""Each point's neighbours, in time nearly linear in the number of points."""

import numpy as np
from jaxtyping import Float, Int

from entscene.features.geometry import SAMPLE

_NEIGHBOUR_RANKS = np.array([[1, 2, 3, 4, 5, 7, 10, 15, 25, 48], [1, 1, 2, 2, 3, 4, 5, 6, 7, 8]])
_CROWD_PENALTY = np.array([0.0, 0.3], np.float32)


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
