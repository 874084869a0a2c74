"""What a timeline shows, for both the matplotlib plot and the report's own drawing."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float

from entscene.features.errors import InputError
from entscene.plots._figure import COLOURS, GREY

if TYPE_CHECKING:
    from entscene.api.result import Result


class Lane(NamedTuple):
    name: str
    colour: str
    spans: Float[np.ndarray, "span 2"]


@dataclass(frozen=True)
class Screen:
    """One video, or some successive scenes of it."""

    video: str
    timed: bool
    """If not, `start` and `end` count rows."""
    rows: pd.DataFrame
    scenes: pd.DataFrame
    cuts: pd.DataFrame
    """`start` and `boundary_prob` of the candidate boundaries."""

    @property
    def extent(self) -> tuple[float, float]:
        low, high = float(self.scenes["start"].min()), float(self.scenes["end"].max())
        return low, high if high > low else low + 1

    def parts(self, most_scenes: int) -> Iterator["Screen"]:
        """Pieces of about equal numbers of scenes."""
        for some in np.array_split(np.arange(len(self.scenes)), -(-len(self.scenes) // most_scenes)):
            scenes = self.scenes.iloc[some]
            yield replace(
                self,
                scenes=scenes,
                rows=self.rows[self.rows["scene"].isin(scenes["scene"])],
                cuts=self.cuts[self.cuts["start"].between(scenes["start"].min(), scenes["end"].max())],
            )

    def lanes(self, most: int, colours: Mapping[str, str], resolution: int) -> list[Lane]:
        """A lane for each of the entities seen longest, and one for all the others."""
        seen = (self.rows["end"] - self.rows["start"]).groupby(self.rows["entity"]).sum()
        ranked = seen.sort_values(ascending=False, kind="stable").index
        shown = ranked if len(ranked) <= most else ranked[: most - 1]
        lane = shown.get_indexer(pd.Index(self.rows["entity"]))
        spans, step = self.rows[["start", "end"]].to_numpy(float), np.ptp(self.extent) / resolution
        lanes = [
            Lane(name, colours.get(name, GREY), merge_spans(spans[lane == index], step))
            for index, name in enumerate(shown)
        ]
        if len(shown) < len(ranked):
            lanes.append(
                Lane(f"{len(ranked) - len(shown):,} others", GREY, merge_spans(spans[lane < 0], step))
            )
        return lanes


def merge_spans(spans: Float[np.ndarray, "row 2"], step: float) -> Float[np.ndarray, "span 2"]:
    """Join spans less than `step` apart and make none shorter, so that their number is bounded."""
    start, end = spans[np.argsort(spans[:, 0], kind="stable")].T
    reached = np.maximum.accumulate(np.maximum(end, start + step))
    opens = np.append(True, start[1:] > reached[:-1] + step / 2)
    return np.column_stack([start[opens], reached[np.append(opens[1:], True)]])


def entity_colours(result: "Result") -> dict[str, str]:
    """The entities seen longest have colours of their own; then the colours repeat."""
    return {name: COLOURS[rank % len(COLOURS)] for rank, name in enumerate(result.entities["entity"])}


def timed_rows(result: "Result") -> pd.DataFrame:
    """The tracklets, with row numbers for times in the videos that have none."""
    table = result.tracklets
    rows = table.reindex(columns=["video", "scene", "entity", "boundary_prob", "start", "end"])
    number, timed = rows.groupby("video").cumcount(), rows["start"].notna()
    rows = rows.assign(timed=timed, start=rows["start"].fillna(number), end=rows["end"].fillna(number + 1))
    return rows.join(table.filter(["true_scene"]))


def screens(result: "Result") -> Iterator[Screen]:
    rows = timed_rows(result)
    cuts = getattr(result, "shots", rows)[["video", "start", "boundary_prob"]]
    cuts = cuts[cuts["boundary_prob"] > 0]
    rows_of, cuts_of = rows.groupby("video").indices, cuts.groupby("video").indices
    for video, scenes in result.scenes.groupby("video", sort=False):
        own, candidates = rows.iloc[rows_of.get(video, [])], cuts.iloc[cuts_of.get(video, [])]
        yield Screen(str(video), bool(own["timed"].all()), own, scenes, candidates.sort_values("start")[1:])


def screen_of(result: "Result", video: str | None) -> Screen:
    for screen in screens(result):
        if video is None or screen.video == str(video):
            return screen
    known = ", ".join(result.scenes["video"].unique()[:10])
    raise InputError(f"the result has no video {video!r}; choose one of {known}")


def clock(seconds: float) -> str:
    minutes, second = divmod(int(abs(seconds)), 60)
    text = f"{minutes // 60}:{minutes % 60:02}:{second:02}" if minutes >= 60 else f"{minutes}:{second:02}"
    return "-" * bool(seconds <= -1) + text


def ticks(low: float, high: float, timed: bool) -> list[tuple[float, str]]:
    """About eight round positions, with their labels."""
    steps = [factor * 10**power for power in range(13) for factor in (1, 2, 5)]
    if timed:
        steps = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, *(3600 * step for step in steps)]
    step = next((step for step in steps if step * 10 >= high - low), high - low)
    at = np.arange(np.ceil(low / step), np.floor(high / step) + 1) * step
    return [(value, clock(value) if timed else f"{int(value):,}") for value in at]
