"""Tables of shots, checked and put in order of time."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from entscene.features.errors import InputError
from entscene.features.table import Source, Table, read_table

DESCRIPTORS = ("place", "objects", "colour")


@dataclass(frozen=True)
class Shots:
    table: Table
    timeline: pd.DataFrame
    """`video`, `first_frame`, `last_frame` and any `start` and `end`, sorted, indexed by input row."""
    blocks: dict[str, Float[np.ndarray, "shot _"]]
    """The descriptors, in the timeline's order."""

    @property
    def videos(self) -> list[Int[np.ndarray, " shot"]]:
        """The positions of each video's shots in the timeline."""
        return [np.asarray(rows) for rows in self.timeline.groupby("video", sort=False).indices.values()]

    def require_descriptors(self) -> None:
        if not self.blocks:
            raise InputError(
                f"{self.table.name} has no descriptors; add 'place', 'objects' or 'colour' with a list of "
                "numbers in each row, as `entscene extract` does, or name yours with --column"
            )


def video_names(table: Table) -> pd.Series:
    """Each row's video, which is the file's name where there is no such column."""
    if "video" not in table:
        return pd.Series(table.path.stem if table.path else "video", table.frame.index, dtype="str")
    names = table.text("video")
    table.check(names.isna(), "'video' is empty; fill it in or delete the row")
    return names


def times(table: Table) -> dict[str, Float[np.ndarray, " row"]]:
    """`start` and `end` in seconds, if the table has both."""
    if "start" not in table or "end" not in table:
        return {}
    start, end = table.seconds("start"), table.seconds("end")
    table.check(end < start, "'end' is before 'start'; swap or mend them")
    return {"start": start, "end": end}


def with_results(table: Table, results: pd.DataFrame) -> pd.DataFrame:
    """The input's rows in the input's order, with results added. A column in the way gains `_input`."""
    frame = table.frame.drop(
        columns=[f"{name}_input" for name in results if name in table.frame], errors="ignore"
    )
    return frame.rename(columns={name: f"{name}_input" for name in results}).join(results)


def read_shots(source: Source, columns: Mapping[str, str] | None = None) -> Shots:
    table = read_table(source, columns=columns, name="the shot table")
    table.require("first_frame", "last_frame")
    first, last = table.integers("first_frame"), table.integers("last_frame")
    table.check(first < 0, "'first_frame' is negative; frames count from 0")
    table.check(last < first, "'last_frame' is before 'first_frame'; swap or mend them")
    timeline = pd.DataFrame(
        {"video": video_names(table), "first_frame": first, "last_frame": last} | times(table)
    )
    table.check(
        timeline.duplicated(["video", "first_frame"]),
        "an earlier row has the same 'first_frame'; delete one, or tell videos apart with a 'video' column",
    )
    order = np.lexsort((first, pd.factorize(timeline["video"])[0]))
    blocks = {name: table.block(name)[order] for name in DESCRIPTORS if name in table.blocks}
    for name in ("objects", "colour"):
        if name in table.frame and table.frame[name].astype("str").str.match(r"\s*\[\s*-?\d").any():
            table.block(name)  # damaged vectors must not pass for a column of notes
    return Shots(table, timeline.iloc[order], blocks)
