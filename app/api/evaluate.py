"""Score a result against labels."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from entscene.features.blocks import listing
from entscene.features.cells import track_ids, without_placeholders
from entscene.features.errors import InputError
from entscene.features.table import Source, Table, read_table
from entscene.inference.measures_table import (
    DEFAULT_TOLERANCE,
    Tolerance,
    score_transitions,
    score_videos,
    summarise,
)

_KINDS = ("tracklets", "shots", "detections")
_LABELS = ("scene", "entity", "object")
_SAME_TIME = 0.011


def evaluate(
    result: Any,
    truth: "Source | Sequence[Source] | None" = None,
    *,
    tolerance: float = DEFAULT_TOLERANCE.seconds,
    row_tolerance: float = DEFAULT_TOLERANCE.rows,
    frame_tolerance: float = DEFAULT_TOLERANCE.frames,
    columns: Mapping[str, str] | None = None,
    video: str | None = None,
    by_video: bool = False,
) -> Any:
    """The measures that the result and the truth allow: a Series, or with `by_video` a DataFrame.

    `result` is a result folder, a table, or what `fit`, `shots`, `lsu`, `reid` or `run` returned.
    `truth` is the same rows with `true_scene`, `true_entity` or `true_object`, a list of true scenes,
    or a list of shot transitions. Without it, the result's own `true_` columns are used.

    A scene boundary is right within `tolerance` seconds, or `row_tolerance` rows where there are no times,
    and a cut within `frame_tolerance` frames. `columns` maps the truth's column names, and `video` picks
    one video from a truth that lists several.
    """
    reach = Tolerance(tolerance, row_tolerance, frame_tolerance)
    results = _result_tables(result, columns if truth is None else None)
    if truth is None:
        scores = _own_truth(results, reach)
    else:
        sources: Sequence[Any] = truth if isinstance(truth, list | tuple) else [truth]
        tables = [read_table(source, columns=columns, name="the truth") for source in sources]
        scores = _given_truth(results, tables, video, reach)
    return scores if by_video else pd.Series(summarise(scores), dtype=float)


def _result_tables(result: Any, columns: Mapping[str, str] | None) -> dict[str, Table]:
    found: dict[str, Any]
    if isinstance(result, str | os.PathLike) and Path(result).is_dir():
        found = {kind: path for kind in _KINDS if (path := Path(result, f"{kind}.csv")).is_file()}
        if not found:
            raise InputError(
                f"{result} has no tracklets.csv, shots.csv or detections.csv; name a result folder"
            )
    else:
        found = {
            kind: part for kind in _KINDS if isinstance(part := getattr(result, kind, None), pd.DataFrame)
        }
    if found:
        return {kind: read_table(found[kind], columns=columns, name=kind, allow_empty=True) for kind in found}
    table = read_table(result, columns=columns, name="the result")
    return {_kind(table): table}


def _kind(table: Table) -> str:
    if any(name in table for name in ("entity", "true_entity", "features")) and "label" not in table:
        return "tracklets"
    if "object" in table or "true_object" in table:
        return "detections"
    return "shots" if "first_frame" in table else "tracklets"


def _columns(table: Table, labels: Sequence[str]) -> pd.DataFrame:
    """What scoring reads of a table, checked."""
    frame = pd.DataFrame({name: table.text(name) for name in ("video", "track", *labels) if name in table})
    frame = frame.reindex(table.frame.index)
    if "track" in frame:
        frame["track"] = track_ids(frame["track"])
    if "true_scene" in frame:
        frame["true_scene"] = without_placeholders(frame["true_scene"])
    if "start" in table:
        frame["start"] = table.seconds("start", missing=True)
    if "first_frame" in table:
        frame["first_frame"] = table.numbers("first_frame", missing=True)
    return frame


def _own_truth(results: Mapping[str, Table], reach: Tolerance) -> pd.DataFrame:
    parts: list[pd.DataFrame] = []
    for kind, table in results.items():
        scores = score_videos(_columns(table, [*_LABELS, *(f"true_{name}" for name in _LABELS)]), reach)
        if len(scores.columns):
            parts.append(scores.add_prefix("lsu_") if parts and kind == "shots" else scores)
    if not parts:
        names = listing(table.name for table in results.values())
        raise InputError(
            f"no true_scene, true_entity or true_object to score in {names}; give a labelled table"
        )
    return pd.concat(parts, axis="columns")


def _given_truth(
    results: Mapping[str, Table], tables: Sequence[Table], video: str | None, reach: Tolerance
) -> pd.DataFrame:
    if not tables:
        raise InputError("the list of labelled tables is empty; give at least one")
    name = listing(table.name for table in tables)
    is_transitions = all("first" in table and "last" in table for table in tables)
    truth = pd.concat([_truth_columns(table, is_transitions) for table in tables], ignore_index=True)
    if video is not None:
        truth = _one_video(truth, name, video)
    kind = "shots" if is_transitions else _kind(tables[0])
    is_scene_list = _is_scene_list(truth)
    if is_scene_list and kind not in results:
        kind = next(iter(results))
    if kind not in results and len(results) > 1:
        raise InputError(f"{name} labels {kind}, and the result has none; give the matching result")
    table = results.get(kind) or next(iter(results.values()))
    guess = _columns(table, _LABELS)

    if is_transitions:
        table.integers("first_frame")
        return score_transitions(*_with_same_videos(guess, truth, name, video), reach)
    if is_scene_list and len(truth) != len(guess):
        joined = _labelled_by_time(*_with_same_videos(guess, truth, name, video), name)
    else:
        joined = _labelled_by_row(table, guess, truth, name, video)
    scores = score_videos(joined, reach)
    if not len(scores.columns):
        raise InputError(
            f"{table.name} has no scene, entity or object column for the labels in {name}; "
            "score the result of fit, lsu or reid"
        )
    return scores


def _truth_columns(table: Table, is_transitions: bool) -> pd.DataFrame:
    labels = [f"true_{name}" for name in _LABELS]
    if not is_transitions and not any(name in table for name in labels):
        raise InputError(
            f"{table.name} has no true_scene, true_entity or true_object, nor `first` and `last` frames "
            f"(it has {listing(table.frame)}); name yours with --column true_scene=YOURS"
        )
    frame = _columns(table, labels)
    if is_transitions:
        frame["first"], frame["last"] = table.integers("first"), table.integers("last")
        table.check(frame["last"] < frame["first"], "'last' is before 'first'; swap them")
    return frame


def _is_scene_list(truth: pd.DataFrame) -> bool:
    """Whether each row is a whole scene."""
    if [name for name in truth.columns if name.startswith("true_")] != ["true_scene"]:
        return False
    timed = "start" in truth or "first_frame" in truth
    return timed and not truth.filter(["video", "true_scene"]).duplicated().any()


def _same_video(names: pd.Series, video: str) -> pd.Series:
    """Names match with or without their folder and extension."""
    exact = names == video
    if exact.any():
        return exact
    forms = {Path(video).name, Path(video).stem}
    return names.isin(
        [
            name
            for name in names.dropna().unique()
            if Path(name).name in forms or Path(name).stem == Path(video).name
        ]
    )


def _one_video(truth: pd.DataFrame, name: str, video: str) -> pd.DataFrame:
    if "video" not in truth:
        return truth
    rows = truth[_same_video(truth["video"], video)]
    if rows["video"].nunique() != 1:
        known = listing(truth["video"].unique())
        raise InputError(f"{name} has no one video called {video!r}; give --video one of {known}")
    return rows.reset_index(drop=True)


def _with_same_videos(
    guess: pd.DataFrame, truth: pd.DataFrame, name: str, video: str | None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Both tables, with each of the result's videos under one name."""
    ours, theirs = (list(frame["video"].unique()) if "video" in frame else [] for frame in (guess, truth))
    if video is not None and len(ours) > 1:
        guess = _one_video(guess, "the result", video)
        ours = ours[:1]
    if len(ours) <= 1 and len(theirs) <= 1:
        one = (*theirs, *ours, "video")[0]
        return guess.assign(video=one), truth.assign(video=one)
    if not ours or not theirs:
        raise InputError(
            f"cannot pair the videos of the result and {name}; give --video one of {listing(ours or theirs)}"
        )
    return guess, pd.concat([_one_video(truth, name, each).assign(video=each) for each in ours])


def _labelled_by_time(guess: pd.DataFrame, scenes: pd.DataFrame, name: str) -> pd.DataFrame:
    """Give each row the true scene in which it starts."""
    clock = next((key for key in ("first_frame", "start") if key in guess and key in scenes), None)
    if clock is None or guess[clock].hasnans or scenes[clock].hasnans:
        raise InputError(
            f"{name} lists scenes, so it and the result both need `start` or `first_frame` in every row"
        )
    # A scene's start may have been rounded upwards.
    scenes = scenes.assign(**{clock: scenes[clock] - _SAME_TIME})[["video", clock, "true_scene"]]
    return pd.merge_asof(
        guess.sort_values(clock, kind="stable"), scenes.sort_values(clock), on=clock, by="video"
    )


def _labelled_by_row(
    table: Table, guess: pd.DataFrame, truth: pd.DataFrame, name: str, video: str | None
) -> pd.DataFrame:
    rows = guess.index
    if video is not None and "video" in guess and guess["video"].nunique() > 1:
        rows = rows[_same_video(guess["video"], video)]
    if len(rows) != len(truth):
        raise InputError(
            f"{table.name} has {len(rows):,} rows and {name} has {len(truth):,}; "
            "give the labelled tables that were fitted, in the same order"
        )
    truth = truth.set_axis(rows)
    for clock in ("start", "first_frame"):
        if clock in guess and clock in truth:
            differs = np.abs(guess[clock] - truth[clock].reindex(guess.index)) > _SAME_TIME
            table.check(
                differs, f"'{clock}' differs from that row of {name}; give the same rows in the same order"
            )
    ours = guess.loc[rows]
    return ours.join(truth[truth.columns.difference(ours.columns)])
