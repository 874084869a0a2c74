"""Which rows are one track, and so one piece of evidence, judged by their ids and their features."""

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from entscene.features.geometry import MANY_DIMS
from entscene.features.tracklets import Tracklets

# Mean squared differences of standardised features. Two rows at random are 2 apart.
_SAME_FACE, _OTHER_FACE = 0.8, 1.6
_ROWS_BACK, _LONGEST_PAUSE = 8, 1.0


def chain_start(predecessor: Int[np.ndarray, " n"]) -> Int[np.ndarray, " n"]:
    start = np.where(predecessor < 0, np.arange(len(predecessor)), predecessor)
    for _ in range(len(start).bit_length()):
        start = start[start]
    return start


def find_tracks(
    rows: Tracklets, features: Float[np.ndarray, "row dim"]
) -> tuple[Int[np.ndarray, " row"], Int[np.ndarray, " row"]]:
    """Each row's track, numbered by first rows, and the links that are left between rows of different tracks.

    A track is cut where the tracker has switched to another face, or where it is given another name.
    """
    jump = ((features - features[rows.predecessor]) ** 2).mean(axis=1)
    typical = np.median(jump[rows.same_track]) if rows.same_track.any() else 0.0
    previous = np.where(rows.same_track & (jump <= max(_OTHER_FACE, 3 * typical)), rows.predecessor, -1)
    links = np.where(rows.same_track, -1, rows.predecessor)
    if features.shape[1] >= MANY_DIMS and not rows.same_track.any() and (links >= 0).any():
        previous, links = _by_likeness(rows, features), np.full_like(links, -1)

    start = chain_start(previous)
    named = np.flatnonzero(rows.label >= 0)
    named = named[np.argsort(start[named], kind="stable")]
    previous[named[1:][(np.diff(start[named]) == 0) & (np.diff(rows.label[named]) != 0)]] = -1
    return np.unique(chain_start(previous), return_inverse=True)[1], links


def _by_likeness(rows: Tracklets, features: Float[np.ndarray, "row dim"]) -> Int[np.ndarray, " row"]:
    """For a table with no tracks: the row that each one continues in time and closely resembles, or -1."""
    table, index = rows.table.iloc[rows.order], np.arange(len(features))
    start, end = (
        table[name].to_numpy(float) if name in table else index * np.nan for name in ("start", "end")
    )
    shot = pd.factorize(table["shot"])[0] if "shot" in table else 0 * index
    best, previous = np.full(len(index), _SAME_FACE), np.full(len(index), -1)
    for back in range(1, _ROWS_BACK + 1):
        before = index - back
        pause = start - end[before.clip(0)]
        same_shot = (rows.video == rows.video[before.clip(0)]) & (shot == shot[before.clip(0)])
        follows = (rows.predecessor == before) | (same_shot & (pause > -1e-3) & (pause <= _LONGEST_PAUSE))
        # The latest row that will do is taken, so that a track is not skipped through.
        open_rows = np.flatnonzero(follows & (before >= 0) & (previous < 0))
        distance = ((features[open_rows] - features[open_rows - back]) ** 2).mean(axis=1)
        close = open_rows[distance < _SAME_FACE]
        best[close], previous[close] = distance[distance < _SAME_FACE], close - back
    closest_first = np.argsort(best, kind="stable")
    previous[closest_first[pd.Index(previous[closest_first]).duplicated()]] = -1
    return previous
