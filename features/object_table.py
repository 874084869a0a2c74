"""Tables of detected objects, checked and put in order of time."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from entscene.features.shot_table import Shots, times, video_names
from entscene.features.table import Source, Table, read_table

MAX_PER_FRAME = 300
# COCO's living classes, and other detectors' words for them. They move, so a layout says nothing of them.
LIVING = frozenset(
    (
        *("person", "people", "human", "human face", "face", "man", "woman", "boy", "girl", "child"),
        *("pedestrian", "rider", "animal", "bird", "cat", "dog", "horse", "sheep", "cow", "elephant"),
        *("bear", "zebra", "giraffe"),
    )
)


@dataclass(frozen=True)
class Detections:
    table: Table
    static: pd.DataFrame
    """The checked columns of all but persons and animals, in order of time, indexed by the input's row."""
    features: Float[np.ndarray, "row _"] | None
    """In the order of `static`."""


def _positive(table: Table, column: str, *, optional: bool = False) -> Float[np.ndarray, " row"]:
    if optional and column not in table:
        return np.full(len(table), np.nan)
    values = table.numbers(column, missing=optional)
    if column == "depth":
        values = np.where(values == 0, np.nan, values)  # what depth sensors write for no reading
    table.check(values <= 0, f"'{column}' must be above zero; mend it" + (" or leave it empty" * optional))
    return values


def read_detections(source: Source, columns: Mapping[str, str] | None = None) -> Detections:
    table = read_table(source, columns=columns, name="the detection table")
    table.require("frame", "shot", "label", "x1", "y1", "x2", "y2", "width", "height")
    label = table.text("label")
    table.check(label.isna(), "'label' is empty; name the object's class or delete the row")
    rows = pd.DataFrame(
        {"video": video_names(table), "label": label.str.normalize("NFKC").str.strip().str.lower()}
        | {name: table.integers(name) for name in ("shot", "frame")}
        | {name: table.numbers(name) for name in ("x1", "y1", "x2", "y2")}
        | {name: _positive(table, name) for name in ("width", "height")}
        | {name: _positive(table, name, optional=True) for name in ("depth", "focal")}
        | (times(table) or ({"start": (at := table.seconds("time")), "end": at} if "time" in table else {}))
    )
    table.check(
        (rows["x2"] < rows["x1"]) | (rows["y2"] < rows["y1"]),
        "the box ends before it starts; give its top left (x1, y1) and bottom right (x2, y2) in pixels",
    )
    if rows[["x2", "y2"]].to_numpy().max() <= 1.5 and rows["width"].min() > 16:
        table.check(rows["x2"] <= 1.5, "the boxes are fractions of the frame; multiply by width and height")
    static = ~rows["label"].isin(LIVING)
    table.check(
        static.groupby([rows["video"], rows["shot"], rows["frame"]]).transform("sum") > MAX_PER_FRAME,
        f"this frame has more than {MAX_PER_FRAME} objects, the limit; keep those with the highest scores",
    )
    rows = rows[static].sort_values(["video", "shot", "frame", "label", "x1", "y1", "x2", "y2"])
    return Detections(table, rows, table.block("features")[rows.index] if "features" in table else None)


def locate_shots(detections: Detections, shots: Shots) -> Int[np.ndarray, " row"]:
    """The position of each static detection's shot in the shots' timeline."""
    rows, timeline = detections.static, shots.timeline
    number = timeline.groupby("video").cumcount().to_numpy()
    if "shot" in shots.table:
        number = shots.table.integers("shot")[timeline.index]
    video = rows["video"]
    if timeline["video"].nunique() == 1 and not ("video" in shots.table and "video" in detections.table):
        video = pd.Series(timeline["video"].iloc[0], rows.index) if video.nunique() == 1 else video
    known = pd.MultiIndex.from_arrays([timeline["video"], number])
    shots.table.check(
        pd.Series(known.duplicated(), timeline.index).sort_index(),
        "another row has this 'shot'; renumber them",
    )
    found = known.get_indexer(pd.MultiIndex.from_arrays([video, rows["shot"]]))

    def check(bad: np.ndarray, problem: str) -> None:
        detections.table.check(detections.table.frame.index.isin(rows.index[bad]), problem)

    check(found < 0, f"{shots.table.name} has no such video and shot; shots count from 0 within a video")
    # A frame of a transition lies between two shots, and may be counted with either.
    within = timeline.groupby("video")
    earliest = np.minimum(within["last_frame"].shift(1, fill_value=-1) + 1, timeline["first_frame"])
    latest = np.fmax(within["first_frame"].shift(-1).fillna(np.inf) - 1, timeline["last_frame"])
    frame = rows["frame"].to_numpy()
    check(
        (frame < np.asarray(earliest)[found]) | (frame > np.asarray(latest)[found]),
        f"{shots.table.name} has this 'frame' in another shot; number the shots alike in both, from 0",
    )
    return found
