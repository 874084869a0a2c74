"""Detections linked into tracks that never cross a cut, and tracks cut into tracklets."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from itertools import pairwise

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int
from scipy.optimize import linear_sum_assignment
from scipy.sparse import csr_array

TRACKLET_FRAMES = 10
LONGEST_GAP = 0.5
"""Seconds for which a face may go undetected within a track."""
_FARTHEST = 1.0
"""How far a box may move between two detections, in its own sizes, with its change of log size added."""
_UNLINKED = 1e6
_BATCH = 8192

Clock = Callable[[Int[np.ndarray, " n"]], Float[np.ndarray, " n"]]
"""The second at which each frame starts."""


@dataclass(frozen=True)
class Detections:
    """One video's detections, in order of frame."""

    frame: Int[np.ndarray, " row"]
    until: Int[np.ndarray, " row"]
    """A detection stands for the frames before this one, all in its shot."""
    shot: Int[np.ndarray, " row"]
    box: Float[np.ndarray, "row 4"]
    score: Float[np.ndarray, " row"]
    features: Float[np.ndarray, "row dim"]

    def take(self, rows: np.ndarray) -> "Detections":
        return Detections(*(getattr(self, field.name)[rows] for field in fields(self)))


def _unit(features: Float[np.ndarray, "row dim"]) -> Float[np.ndarray, "row dim"]:
    features = features.astype(np.float32)
    return features / np.maximum(np.linalg.norm(features, axis=1, keepdims=True), 1e-20)


def _unlikeness(features: Float[np.ndarray, "row dim"], pairs: Int[np.ndarray, "pair 2"]) -> np.ndarray:
    batches = np.split(pairs, range(_BATCH, len(pairs), _BATCH))
    return np.concatenate([1 - (_unit(features[b[:, 0]]) * _unit(features[b[:, 1]])).sum(1) for b in batches])


def _follow_boxes(found: Detections, clock: Clock) -> Int[np.ndarray, " row"]:
    """Each row's predecessor or -1, by one assignment of a frame's boxes to the open tracks."""
    size = np.sqrt(np.prod(found.box[:, 2:] - found.box[:, :2], axis=1))
    centre = (found.box[:, 0] + found.box[:, 2] + 1j * (found.box[:, 1] + found.box[:, 3])) / 2
    log_size, starts, expires = np.log(size), clock(found.frame), clock(found.until) + LONGEST_GAP
    previous, ends = np.full(len(size), -1), np.empty(0, np.int64)
    for first, stop in pairwise([*np.flatnonzero(np.diff(found.frame, prepend=-1)).tolist(), len(size)]):
        ends = ends[(expires[ends] >= starts[first]) & (found.shot[ends] == found.shot[first])]
        now = slice(first, stop)
        if len(ends):
            moved = 2 * np.abs(centre[ends, None] - centre[now]) / (size[ends, None] + size[now])
            moved += np.abs(log_size[ends, None] - log_size[now])
            unlike = 1 - _unit(found.features[ends]) @ _unit(found.features[now]).T
            cost = np.where(moved <= _FARTHEST, moved + 2 * unlike, _UNLINKED)
            old, new = linear_sum_assignment(cost)
            linked = cost[old, new] < _UNLINKED
            previous[first + new[linked]] = ends[old[linked]]
            ends[old[linked]] = -1
        ends = np.concatenate([ends[ends >= 0], np.arange(first, stop)])
    return previous


def _changes_of_person(features: np.ndarray, links: Int[np.ndarray, "link 2"]) -> Bool[np.ndarray, " link"]:
    """Links that are outliers among links, and nearer to a pair of strangers than to a usual link.

    Both scales come from the data, since other tools' embeddings have scales of their own.
    """
    unlike = _unlikeness(features, links)
    usual = np.median(unlike)
    spread = 1.5 * np.median(np.abs(unlike - usual))
    strangers = np.quantile(
        _unlikeness(features, np.random.default_rng(0).choice(len(features), (2000, 2))), 0.9
    )
    return unlike > max(usual + 4 * spread, usual + 0.6 * (strangers - usual), 1e-4)


def link(
    found: Detections,
    clock: Clock,
    ids: Int[np.ndarray, " row"] | None = None,
    names: Int[np.ndarray, " row"] | None = None,
) -> Int[np.ndarray, " row"]:
    """Each row's track, counted in order of first frame.

    A tracker's `ids` are kept within shots, and a track ends where its known `names` change. -1 is unknown.
    """
    ids = np.full(len(found.frame), -1) if ids is None else ids
    previous = np.full(len(ids), -1)
    loose = np.flatnonzero(ids < 0)
    followed = _follow_boxes(found.take(loose) if len(loose) < len(ids) else found, clock)
    links = np.stack([loose[followed], loose], axis=1)[followed >= 0]
    if len(links) and found.features.shape[1]:
        links = links[~_changes_of_person(found.features, links)]
    previous[links[:, 1]] = links[:, 0]

    by_id = np.argsort(ids, kind="stable")[len(loose) :]
    before, after = by_id[:-1], by_id[1:]
    # A tracker that knows someone again much later must not tie two scenes together.
    near = clock(found.frame[after]) - clock(found.until[before]) <= 4 * LONGEST_GAP
    same = (ids[before] == ids[after]) & (found.shot[before] == found.shot[after]) & near
    previous[after[same]] = before[same]
    if names is not None:
        previous[(names != names[previous]) & (names >= 0) & (names[previous] >= 0)] = -1

    root = np.where(previous < 0, np.arange(len(ids)), previous)
    while (root != root[root]).any():
        root = root[root]
    return np.unique(root, return_inverse=True)[1]


def cut_tracklets(
    found: Detections, track: Int[np.ndarray, " row"], clock: Clock, frames: int = TRACKLET_FRAMES
) -> tuple[pd.DataFrame, Float[np.ndarray, "tracklet dim"], Int[np.ndarray, " tracklet"]]:
    """Tracklets in order of time, their mean features, and the row of the best detection in each."""
    rows = pd.DataFrame({"track": track, "frame": found.frame, "until": found.until, "score": found.score})
    origin = rows.groupby("track")["frame"].transform("min")
    rows["first_frame"] = found.frame - (found.frame - origin) % frames
    rows["stop"] = np.minimum(rows["first_frame"] + frames, rows.groupby("track")["until"].transform("max"))
    groups = rows.groupby(["first_frame", "track"])
    member, best = groups.ngroup().to_numpy(), groups["score"].idxmax().to_numpy(np.int64)
    counts = np.bincount(member, minlength=len(best))
    first, stop = rows["first_frame"].to_numpy()[best], rows["stop"].to_numpy()[best]
    table = pd.DataFrame(
        {
            "start": clock(first),
            "end": clock(stop),
            "shot": found.shot[best],
            "track": track[best],
            "first_frame": first,
            "last_frame": stop - 1,
            "detections": counts,
            "frame": found.frame[best],
            **dict(zip(("x1", "y1", "x2", "y2"), found.box[best].T.round(1), strict=True)),
            "score": found.score[best].round(4),
        }
    )
    shares = (1 / counts[member]).astype(np.result_type(found.features, np.float32))
    average = csr_array((shares, (member, np.arange(len(member)))), shape=(len(best), len(member)))
    return table, average @ found.features.astype(shares.dtype, copy=False), best
