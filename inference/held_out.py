"""Which rows a predictive score holds out, and the ways in which they might share their labels."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from entscene.features.geometry import group_means
from entscene.features.tracklets import Tracklets
from entscene.models.design import Design

FITTED, UNUSED = -1, -2
MOST_CHAINS, MOST_ROWS = 2000, 32
_PIECES = 4
"""A chain of rows that merely follow each other is cut into lengths of this many."""


def hold_out(rows: Tracklets, share: float, seed: int) -> Int[np.ndarray, " row"]:
    """Each row's held-out chain, or `FITTED`. No setting moves it, so all variants predict the same rows.

    A track is never divided, since its rows are near copies. Those past `MOST_ROWS` are `UNUSED`.
    """
    track, linked = (_components(rows.predecessor, kept) for kept in (rows.same_track, rows.predecessor >= 0))
    place = pd.Series(track).groupby(linked).rank(method="dense").to_numpy(int) - 1
    chain = pd.factorize(linked * len(track) + place // _PIECES)[0]
    # Every video keeps something to be fitted to.
    free = np.setdiff1d(chain, chain[np.diff(rows.video, prepend=-1) > 0])
    count = min(round(share * (chain.max() + 1)), len(free), MOST_CHAINS)
    number = np.full(chain.max() + 1, FITTED)
    number[np.sort(np.random.default_rng(seed).choice(free, count, replace=False))] = np.arange(count)
    late = pd.Series(chain).groupby(chain).cumcount().to_numpy() >= MOST_ROWS
    return np.where(late & (number[chain] >= 0), UNUSED, number[chain])


def _components(predecessor: Int[np.ndarray, " row"], linked: Bool[np.ndarray, " row"]) -> np.ndarray:
    later = np.flatnonzero(linked)
    links = csr_array((np.ones(len(later)), (later, predecessor[later])), shape=(len(linked),) * 2)
    return connected_components(links, directed=False)[1].astype(np.int64)


class HeldOut(NamedTuple):
    """The held-out items, chain by chain. A *run* is a fresh draw and the items that copy it."""

    chain: Int[np.ndarray, " item"]
    place: Int[np.ndarray, " item"]
    unit: Int[np.ndarray, " item"]
    linked: Bool[np.ndarray, " item"]
    """Whether the item can copy the one before it."""
    same_track: Bool[np.ndarray, " item"]
    size: Int[np.ndarray, " item"]
    mean: Float[np.ndarray, "item dim"]
    scatter: Float[np.ndarray, " item"]
    first: Int[np.ndarray, " run"]
    last: Int[np.ndarray, " run"]
    label: Int[np.ndarray, " run"]

    def over_runs(self, values: Float[np.ndarray, "item ..."]) -> Float[np.ndarray, "run ..."]:
        total = np.cumsum(values, axis=0)
        return total[self.last] - total[self.first] + values[self.first]


def gather(design: Design, chain_of_row: Int[np.ndarray, " row"]) -> HeldOut:
    rows = np.flatnonzero(chain_of_row >= 0)
    keys, member = np.unique([chain_of_row[rows], design.item[rows]], axis=1, return_inverse=True)
    chain, item = keys
    linked = (design.predecessor[item] == np.roll(item, 1)) & (np.diff(chain, prepend=-1) == 0)
    features = np.zeros((len(rows), 0)) if design.features is None else design.features[rows].astype(float)
    mean = group_means(features, member)

    runs, labels = [], design.label[item].tolist()
    for first in range(len(item)):
        names = set()
        for last in range(first, len(item)):
            names.add(labels[last])
            if (last > first and not linked[last]) or len(names - {-1}) > 1:
                break
            runs.append((first, last, max(names)))
    return HeldOut(
        chain,
        np.arange(len(chain)) - np.searchsorted(chain, chain),
        design.unit[item],
        linked,
        design.same_track[item],
        np.bincount(member),
        mean,
        np.bincount(member, ((features - mean[member]) ** 2).sum(axis=1)),
        *np.array(runs).T,
    )
