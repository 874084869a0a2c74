"""Link the detections of other tools into tracklets."""

from collections.abc import Mapping
from fractions import Fraction
from os import PathLike

import numpy as np
import pandas as pd

from entscene.features.detections import read_detections
from entscene.features.errors import InputError
from entscene.features.linking import TRACKLET_FRAMES, Detections, cut_tracklets, link
from entscene.features.sources import entity_labels
from entscene.features.table import Source, Table, read_table
from entscene.features.writing import staged, write_npz

_CORNERS = ("x1", "y1", "x2", "y2")


def _rate(table: Table, fps: float | str | Fraction | None) -> float:
    if fps is None:
        raise InputError(f"{table.name} counts frames; give their rate with --fps, such as 25 or 24000/1001")
    try:
        rate = float(Fraction(fps))
    except (ValueError, ZeroDivisionError, OverflowError):
        rate = 0
    if rate <= 0:
        raise InputError(f"--fps is {fps}; give a positive number or fraction, such as 25 or 24000/1001")
    return rate


def _videos(table: Table) -> pd.Series:
    if "video" not in table:
        return pd.Series(table.path.stem if table.path else "video", table.frame.index, "str")
    table.check(table.text("video").isna(), "'video' is empty; name the video in every row")
    return table.text("video")


def _shots_by_frame(
    table: Table, frame: np.ndarray, videos: pd.Series, shots: Table
) -> tuple[np.ndarray, ...]:
    """Each detection's shot, and the frame after that shot."""
    first, last = shots.integers("first_frame"), shots.integers("last_frame")
    owners = _videos(shots)
    shot, stop = np.full(len(frame), -1), np.zeros(len(frame), np.int64)
    for video, rows in videos.groupby(videos).indices.items():
        own = np.flatnonzero((owners == video) | (owners.nunique() == videos.nunique() == 1))
        if len(own):
            own = own[np.argsort(first[own])]
            shot[rows] = np.searchsorted(first[own], frame[rows], "right") - 1
            stop[rows] = last[own[shot[rows]]] + 1
    table.check(
        (shot < 0) | (frame >= stop), f"the frame lies in no shot of {shots.name}; give this video's shots"
    )
    return shot, stop


def _ids(table: Table) -> np.ndarray:
    """A tracker's ids as numbers, and -1 where it gave none."""
    if "track" not in table:
        return np.full(len(table), -1)
    ids = table.text("track")
    return ids.mask(ids == "-1").factorize()[0]


def _link_table(table: Table, rate: float, frames: int, shots: Table | None) -> pd.DataFrame:
    table.require("frame", *_CORNERS)
    frame, videos, ids = table.integers("frame"), _videos(table), _ids(table)
    table.check(frame < 0, "'frame' is negative; count frames from 0")
    box = np.stack([table.numbers(corner) for corner in _CORNERS], axis=1)
    table.check(
        (box[:, 2:] - box[:, :2]).min(1) <= 0, "the box is empty; x2 and y2 are its far corner, not its size"
    )
    repeated = pd.DataFrame({"video": videos, "frame": frame, "id": ids}).duplicated() & (ids >= 0)
    table.check(repeated, "this track is twice in one frame; write -1 for a detection without a track")
    score = np.nan_to_num(table.numbers("score", missing=True)) if "score" in table else np.ones(len(table))
    features = table.block("features") if "features" in table else np.empty((len(table), 0), np.float32)
    shot, stop = np.zeros(len(table), np.int64), np.full(len(table), np.iinfo(np.int64).max)
    if shots is not None:
        shot, stop = _shots_by_frame(table, frame, videos, shots)
    elif "shot" in table:
        shot = table.text("shot").factorize()[0]
    names = table.text("entity").factorize()[0] if "entity" in table else None

    parts = []
    for video, given_rows in videos.groupby(videos, sort=False).indices.items():
        rows = np.asarray(given_rows)
        rows = rows[np.lexsort((*box[rows].T, frame[rows]))]
        # Detections of every nth frame stand for n frames each, but for none of the next detected frame.
        seen = np.unique(frame[rows])
        step = int(min(np.median(np.diff(seen)), 2 * rate + 1)) if len(seen) > 1 else 1
        following = np.append(seen, seen[-1] + step)[np.searchsorted(seen, frame[rows], "right")]
        until = np.minimum.reduce([frame[rows] + step, following, stop[rows]])
        found = Detections(frame[rows], until, shot[rows], box[rows], score[rows], features[rows])
        track = link(found, lambda at: at / rate, ids[rows], None if names is None else names[rows])
        part, means, best = cut_tracklets(found, track, lambda at: at / rate, frames)
        given = table.frame.iloc[rows[best]].reset_index(drop=True)
        if shots is None:
            part = part.assign(shot=given["shot"]) if "shot" in table else part.drop(columns="shot")
        if "track" in table:
            part["input_track"] = given["track"]
        part.insert(0, "video", str(video))
        part = pd.concat([part, given.drop(columns=[*part.columns, "duration"], errors="ignore")], axis=1)
        parts.append(part.assign(features=list(means)) if "features" in table else part)
    return pd.concat(parts, ignore_index=True)


def _turns(table: Table) -> pd.DataFrame:
    """A diariser's turns are tracklets already."""
    turns = table.frame.assign(video=_videos(table), start=table.seconds("start"), end=table.seconds("end"))
    table.check(turns["end"] < turns["start"], "the turn has a negative duration; mend it")
    if "features" in table:
        turns["features"] = list(table.block("features"))
        # Beside embeddings, a diariser's ids would split one person over videos, so persons are inferred.
        turns = turns.rename(columns={"entity": "speaker"})
    else:
        turns["entity"] = entity_labels(turns, [table], None)
    return turns


def tracklets(
    detections: Source,
    *,
    fps: float | str | Fraction | None = None,
    embeddings: "Source | None" = None,
    shots: "Source | None" = None,
    tracklet_frames: int = TRACKLET_FRAMES,
    columns: Mapping[str, str] | None = None,
) -> pd.DataFrame:
    """A tracklet table for `fit`, from per-frame detections, MOT text or RTTM.

    Detections need `frame`, `x1`, `y1`, `x2`, `y2` and embeddings. Ids in `track` are kept. No track crosses
    a change of the `shot` column, or a cut in the table `shots`.
    """
    if tracklet_frames < 1:
        raise InputError(f"--tracklet-frames is {tracklet_frames}; give 1 or more")
    table = read_detections(detections, embeddings, columns)
    if table.path and table.path.suffix.lower() == ".rttm":
        return _turns(table)
    if "frame" not in table and "start" in table:
        raise InputError(
            f"{table.name} has times and no `frame`, so it holds tracklets; give it to `entscene fit`"
        )
    table.require("frame")
    return _link_table(
        table, _rate(table, fps), tracklet_frames, None if shots is None else read_table(shots)
    )


def save_tracklets(table: pd.DataFrame, out: str | PathLike[str]) -> None:
    blocks = {"features": np.stack(table["features"].tolist())} if "features" in table else {}
    with staged(out) as folder:
        write_npz(table.drop(columns=list(blocks)), blocks, folder / "tracklets.npz", format_version=1)
