"""One segmentation and one clustering from many draws, each by Binder's loss."""

from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.optimize import linear_sum_assignment

from entscene.features.geometry import spread_sample
from entscene.models import partition
from entscene.models.runtime import bucket

_MOST_DRAWS = 400
_best_partition = jax.jit(partition.best)


def best_boundaries(
    draws: Bool[np.ndarray, "draw unit"],
    size: Float[np.ndarray, " unit"],
    starts_video: Bool[np.ndarray, " unit"],
) -> Bool[np.ndarray, " unit"]:
    """The boundaries that put the fewest pairs of items wrongly together or apart, in expectation."""
    chosen, probability = starts_video.copy(), draws.mean(axis=0)
    draws = draws[spread_sample(len(draws), _MOST_DRAWS)]
    firsts = np.flatnonzero(starts_video)
    for low, high in zip(firsts, np.append(firsts[1:], len(size)), strict=True):
        chosen[low + _best_in_video(draws[:, low:high], size[low:high], probability[low:high])] = True
    return chosen


def _best_in_video(draws: np.ndarray, size: np.ndarray, probability: np.ndarray) -> Int[np.ndarray, " scene"]:
    # Only the likelier candidates are tried, which bounds the cost by the number of scenes.
    likeliest = np.argsort(-probability, kind="stable")[: int(8 * probability.sum()) + 32]
    cuts = np.sort(likeliest[probability[likeliest] > 0])
    place = np.append(0, np.cumsum(size))
    edges = np.append(place[cuts], place[-1])
    below, above, longest = np.empty((len(draws), len(cuts))), np.empty((len(draws), len(cuts))), 1
    for index, draw in enumerate(draws):
        starts = np.append(np.flatnonzero(draw), len(draw))
        scene = np.searchsorted(starts, cuts, side="right") - 1
        below[index], above[index] = edges[:-1] - place[starts[scene]], place[starts[scene + 1]] - edges[:-1]
        longest = max(longest, np.bincount(scene).max())

    # A segment loses the pairs that its start parts, and is charged half of all the pairs in it.
    gain = np.full((bucket(len(cuts), 256), bucket(min(len(cuts), 2 * longest), 256)), -np.inf)
    gain[len(cuts) :, 0] = 0
    for back in range(min(len(cuts), gain.shape[1])):
        length = edges[back + 1 :] - edges[: len(cuts) - back]
        parted = below[:, : len(length)] * np.minimum(above[:, : len(length)], length)
        # The last term only breaks ties, as between candidates with no item between them.
        gain[back : len(cuts), back] = (
            -2 * parted.mean(axis=0) - length**2 / 2 + 1e-3 * (probability[cuts[: len(length)]] - 0.5)
        )
    return cuts[np.asarray(_best_partition(gain))[: len(cuts)]]


def start_intervals(
    draws: Bool[np.ndarray, "draw unit"], chosen: Int[np.ndarray, " scene"], mass: float = 0.9
) -> Int[np.ndarray, "2 scene"]:
    """Central intervals for where each start lies, among the draws that have a boundary nearer to it
    than to the starts beside it. Video starts are in every draw, so theirs are points."""
    nearest = np.full((min(len(draws), _MOST_DRAWS), len(chosen)), np.nan)
    for index, draw in enumerate(draws[spread_sample(len(draws), _MOST_DRAWS)]):
        starts = np.flatnonzero(draw)
        found = starts[_nearest(starts, chosen)]
        nearest[index] = np.where(_nearest(chosen, found) == np.arange(len(chosen)), found, np.nan)
    nearest = np.vstack([nearest, chosen])
    low, high = np.nanquantile(nearest, [(1 - mass) / 2, (1 + mass) / 2], axis=0, method="nearest").astype(
        int
    )
    return np.stack([np.minimum(low, chosen), np.maximum(high, chosen)])


def _nearest(ordered: np.ndarray, queries: np.ndarray) -> np.ndarray:
    return np.searchsorted((ordered[1:] + ordered[:-1]) / 2, queries)


class Clustering(NamedTuple):
    entity: Int[np.ndarray, " item"]
    probability: Float[np.ndarray, " item"]
    aligned: Int[np.ndarray, "draw item"]
    """The draws, renumbered to match `entity`; -1 for a cluster that matches none."""


def best_clustering(
    draws: Int[np.ndarray, "draw item"], size: Float[np.ndarray, " item"], n_named: int
) -> Clustering:
    """Take the draw of least expected Binder loss, match every draw's clusters to its own, and give each
    item its most frequent one. The first `n_named` labels are names, and match only themselves."""
    n_labels = int(draws.max()) + 1

    def overlap(one: np.ndarray, other: np.ndarray) -> np.ndarray:
        return np.bincount(one.astype(int) * n_labels + other, size, n_labels**2).reshape(n_labels, n_labels)

    def align(draw: np.ndarray, reference: np.ndarray) -> np.ndarray:
        shared = overlap(draw, reference)[n_named:, n_named:]
        rows, columns = linear_sum_assignment(shared, maximize=True)
        return np.append(np.arange(n_named), np.where(shared[rows, columns] > 0, columns + n_named, -1))[draw]

    aligned, reference = draws, draws[0]
    if n_labels > n_named:
        jury = draws[spread_sample(len(draws), 32)]
        loss = [
            (np.bincount(one, size) ** 2).sum()
            - 2 * np.mean([(overlap(one, other) ** 2).sum() for other in jury])
            for one in jury
        ]
        reference = jury[np.argmin(loss)]
    for _ in range(2):
        if n_labels > n_named:
            aligned = np.stack([align(draw, reference).astype(draws.dtype) for draw in draws])
        # The most frequent label of each item, from its sorted draws: no array is items by labels.
        ordered = np.sort(aligned, axis=0)
        run = votes = np.zeros(draws.shape[1], int)
        for previous, current in zip(np.vstack([ordered[:1], ordered[:-1]]), ordered, strict=True):
            run = np.where(current == previous, run + 1, 1) * (current >= 0)
            reference, votes = np.where(run > votes, current, reference), np.maximum(run, votes)
    return Clustering(reference.astype(int), votes / len(draws), aligned)
