"""What follows from the order of rows: predecessors, candidate boundaries, gaps and overlaps."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

ROUNDING = 0.0015
"""Times that differ by less than this many seconds meet; rounding to milliseconds can move them by one."""
LONGEST_LINK = 1.0
"""Seconds across which a row without a track still follows the one before it."""
OVERLAP_REACH = 32
"""A row is paired with at most this many later rows, which keeps a crowd linear in cost."""


@dataclass(frozen=True)
class Timeline:
    """Rows sorted by video and time. Ids are unique over all videos, and -1 where absent."""

    video: Int[np.ndarray, " row"]
    start: Float[np.ndarray, " row"]
    """NaN without times."""
    end: Float[np.ndarray, " row"]
    """NaN without times, and where only the start is known."""
    shot: Int[np.ndarray, " row"]
    track: Int[np.ndarray, " row"]

    def predecessors(self) -> tuple[Int[np.ndarray, " row"], Bool[np.ndarray, " row"]]:
        """Each row's predecessor or -1, and whether that link lies within a track."""
        predecessor = np.full(len(self.video), -1)
        tracked = np.flatnonzero(self.track >= 0)
        tracked = tracked[np.argsort(self.track[tracked], kind="stable")]
        same = self.track[tracked[1:]] == self.track[tracked[:-1]]
        predecessor[tracked[1:][same]] = tracked[:-1][same]
        same_track = predecessor >= 0

        followed = np.zeros(len(self.video), bool)
        followed[predecessor[same_track]] = True
        pause = self.start[1:] - self.end[:-1]
        apart = (pause < -ROUNDING) | (pause > LONGEST_LINK + ROUNDING)
        cut = _changes(self.video) | _changes(self.shot)
        follows = np.flatnonzero((self.track[1:] < 0) & ~followed[:-1] & ~apart & ~cut[1:])
        predecessor[follows + 1] = follows
        return predecessor, same_track

    def candidates(self) -> Bool[np.ndarray, " row"]:
        """Whether a unit starts at each row."""
        # Without times, a row takes one step of its own.
        steps = np.arange(len(self.video), dtype=float)
        untimed = np.isnan(self.start)
        start = np.where(untimed, steps, self.start)
        end = np.where(untimed, steps + 1, np.fmax(self.end, self.start + 2 * ROUNDING))
        track_end = pd.Series(end).groupby(self.track).transform("max").to_numpy()
        spanned = start < self._latest_before(np.where(self.track >= 0, track_end, end)) - ROUNDING
        return _changes(self.video) | np.where(self.shot >= 0, _changes(self.shot), ~spanned)

    def gaps(self) -> Float[np.ndarray, " row"]:
        """Seconds with no tracklet just before each row."""
        gap = self.start - self._latest_before(self.end)
        return np.where(gap > ROUNDING, gap, 0.0)

    def overlaps(self) -> Int[np.ndarray, "pair 2"]:
        """Rows that are on screen together; for two tracks, the earliest such pair."""
        rows = len(self.video)
        owner = np.where(self.track >= 0, self.track, self.track.max() + 1 + np.arange(rows))
        found = [np.empty(0, np.int64)]
        early = np.arange(rows)
        for offset in range(1, OVERLAP_REACH + 1):
            # Starts are sorted, so a row that has ended by this partner has ended by all later ones.
            early = early[early + offset < rows]
            late = early + offset
            early = early[
                (self.video[late] == self.video[early]) & (self.start[late] < self.end[early] - ROUNDING)
            ]
            found.append(early[owner[early] != owner[early + offset]] * (rows + 1) + offset)
        early, late = np.divmod(np.sort(np.concatenate(found)), rows)
        if (self.track >= 0).any():
            one, other = owner[early], owner[late]
            both = np.minimum(one, other) * (owner.max() + 1) + np.maximum(one, other)
            first = ~pd.Index(both).duplicated()
            early, late = early[first], late[first]
        return np.stack([early, late], axis=1)

    def _latest_before(self, times: Float[np.ndarray, " row"]) -> Float[np.ndarray, " row"]:
        """The latest of the times in earlier rows of the same video, NaN if there is none."""
        latest = pd.Series(times).groupby(self.video).cummax().to_numpy()
        return np.where(_changes(self.video), np.nan, np.roll(latest, 1))


def _changes(ids: Int[np.ndarray, " row"]) -> Bool[np.ndarray, " row"]:
    return np.r_[True, ids[1:] != ids[:-1]]
