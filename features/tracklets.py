"""The tracklet table, in the order and with the links that the models need."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from entscene.features import cells
from entscene.features.errors import InputError
from entscene.features.sources import entity_labels, joined_features, joined_frame, read_sources
from entscene.features.table import Source, Table
from entscene.features.timeline import Timeline


@dataclass(frozen=True)
class Tracklets:
    """Rows sorted by video and time. A *unit* is the run of rows between two candidate boundaries."""

    table: pd.DataFrame
    """The input's rows in the input's order, without the features, and always with `video`."""
    order: Int[np.ndarray, " row"]
    """Row `i` of the arrays below is row `order[i]` of `table`."""
    features: Float[np.ndarray, "row dim"] | None
    label: Int[np.ndarray, " row"]
    """Index into `label_names`, or -1 where the entity is unobserved."""
    label_names: tuple[str, ...]
    video: Int[np.ndarray, " row"]
    video_names: tuple[str, ...]
    predecessor: Int[np.ndarray, " row"]
    """An earlier row of the same video, or -1. No row precedes two others."""
    same_track: Bool[np.ndarray, " row"]
    """Whether the link to the predecessor lies within a track, not between neighbouring rows."""
    unit: Int[np.ndarray, " row"]
    """Counts up from 0 over the whole table; each video starts a new unit."""
    gap: Float[np.ndarray, " unit"]
    """Seconds with no tracklet just before the unit; 0 at a video's start and without times."""
    context: Float[np.ndarray, "unit context"]
    """The `context_*` columns at the unit's first row."""
    context_names: tuple[str, ...]
    overlaps: Int[np.ndarray, "pair 2"]
    """Pairs of rows, earlier row first, that are on screen together. One pair for two tracks."""
    checksums: dict[str, str]
    """SHA-256 of each input, by name."""


def read_tracklets(
    sources: "Source | Sequence[Source] | Tracklets",
    *,
    unknown: str | None = None,
    columns: Mapping[str, str] | None = None,
) -> Tracklets:
    """Read one tracklet table or a list of them. `unknown` is the entity label that means unobserved."""
    if isinstance(sources, list | tuple) and len(sources) == 1 and isinstance(sources[0], Tracklets):
        return sources[0]
    if isinstance(sources, Tracklets):
        return sources
    named = read_sources(sources, columns)
    tables = list(named.values())
    features = joined_features(tables)
    frame, video_names = joined_frame(named)
    label, label_names = pd.factorize(entity_labels(frame, tables, unknown), sort=True)
    if features is None and len(label_names) == 0:
        raise InputError(f"{tables[0].name}: no row has a known 'entity'; name some, or give features")

    video = pd.Index(video_names).get_indexer(pd.Index(frame["video"]))
    start, end = (
        frame[key].to_numpy(float) if key in frame else np.full(len(frame), np.nan)
        for key in ("start", "end")
    )
    has_end = np.repeat(["end" in table or "duration" in table for table in tables], list(map(len, tables)))
    end = np.where(has_end, end, np.nan)
    shot, track = (_ids(frame, key, video) for key in ("shot", "track"))
    shot_start = pd.Series(start).groupby(shot).transform("min").to_numpy()
    order = _time_order(frame, features, video, start, [shot_start, shot, end, track, label])

    timeline = Timeline(video[order], start[order], end[order], shot[order], track[order])
    predecessor, same_track = timeline.predecessors()
    candidate = timeline.candidates()
    context_names = tuple(sorted(name for name in frame.columns if name.startswith("context_")))
    opens_video = np.diff(timeline.video[candidate], prepend=-1) > 0
    return Tracklets(
        table=frame,
        order=order,
        features=None if features is None else features[order],
        label=label[order],
        label_names=tuple(label_names),
        video=timeline.video,
        video_names=video_names,
        predecessor=predecessor,
        same_track=same_track,
        unit=np.cumsum(candidate) - 1,
        gap=timeline.gaps()[candidate],
        context=_context(tables, context_names, order[candidate], opens_video),
        context_names=context_names,
        overlaps=timeline.overlaps(),
        checksums={table.name: table.checksum for table in tables},
    )


def _ids(frame: pd.DataFrame, column: str, video: Int[np.ndarray, " row"]) -> Int[np.ndarray, " row"]:
    """Ids that count within a video, made distinct across videos; -1 where empty."""
    if column not in frame:
        return np.full(len(frame), -1)
    values = frame[column] if frame[column].dtype.kind in "iuf" else cells.as_names(frame[column])
    local = pd.factorize(cells.track_ids(values) if column == "track" else values, sort=True)[0]
    distinct = pd.factorize(video * (len(frame) + 1) + local, sort=True)[0]
    return np.where(local >= 0, distinct, -1)


def _time_order(
    frame: pd.DataFrame,
    features: Float[np.ndarray, "row dim"] | None,
    video: Int[np.ndarray, " row"],
    start: Float[np.ndarray, " row"],
    tie_breakers: list[np.ndarray],
) -> Int[np.ndarray, " row"]:
    """Sort by video and start. Content decides between equal starts, so the input's order does not matter."""
    order = np.lexsort((start, video))
    equal = (np.diff(start[order]) == 0) & (np.diff(video[order]) == 0)
    tied = np.r_[False, equal] | np.r_[equal, False]
    rows = order[tied]
    keys = [key[rows] for key in (video, start, *tie_breakers)]
    if features is not None:
        keys += [features[rows, 0], (features[rows] * np.linspace(1, 2, features.shape[1], dtype="f")).sum(1)]
    others = [name for name in frame.columns if not name.startswith("true_") and frame[name].dtype != object]
    keys.append(pd.util.hash_pandas_object(frame[others].iloc[rows], index=False).to_numpy())
    order[tied] = rows[np.lexsort(keys[::-1])]
    return order


def _context(
    tables: Sequence[Table],
    names: Sequence[str],
    rows: Int[np.ndarray, " unit"],
    opens_video: Bool[np.ndarray, " unit"],
) -> Float[np.ndarray, "unit context"]:
    """The covariates of each candidate. Cells that describe no candidate may be empty."""
    context = np.zeros((len(rows), len(names)))
    needed = np.zeros(sum(map(len, tables)), bool)
    needed[rows[~opens_video]] = True
    needed_in = np.split(needed, np.cumsum(list(map(len, tables)))[:-1])
    for index, name in enumerate(names):
        parts = [table.numbers(name, missing=True) for table in tables]
        for table, values, used in zip(tables, parts, needed_in, strict=True):
            table.check(used & np.isnan(values), f"'{name}' is empty at a candidate boundary; fill it in")
        context[:, index] = np.nan_to_num(np.concatenate(parts)[rows])
    return context
