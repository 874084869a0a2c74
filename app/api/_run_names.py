"""Names for faces, keyed on where and when each face is seen, which no refit changes."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from entscene.features import cells, schema
from entscene.features.errors import InputError
from entscene.features.table import Source, Table, read_table
from entscene.models.reid.views import overlap

BOX = ["x1", "y1", "x2", "y2"]
COLUMNS = ["name", "video", "time", *BOX]
_DIGITS = {"time": 3} | dict.fromkeys(BOX, 1)
_NEAR_SECONDS, _LEAST_OVERLAP = 0.5, 0.3


@dataclass(frozen=True)
class Names:
    table: Table
    rows: pd.DataFrame
    """The `COLUMNS` of the rows that have a name. The video and the box may be missing."""

    def of_videos(self, videos: list[str]) -> pd.DataFrame:
        """The rows about these videos. One file may serve a whole series, but must be about one of them."""
        if len(videos) > 1:
            self._check(self.rows["video"].isna(), "'video' is empty; say in which video the face is")
        spelling = {cells.name_key(video): video for video in videos}
        video = self.rows["video"].fillna(videos[0]).map(lambda name: spelling.get(cells.name_key(name)))
        if len(video) and video.isna().all():
            raise InputError(
                f"{self.table.name} names faces in {self.rows['video'].iloc[0]!r}, but the videos are "
                f"called {', '.join(map(repr, videos[:5]))}; mend its 'video' column"
            )
        return self.rows.assign(video=video)[video.notna()]

    def labels(self, tracklets: pd.DataFrame, videos: list[str]) -> pd.Series:
        """Each tracklet's name, missing where it has none."""
        labels = pd.Series(index=tracklets.index, dtype="str")
        for row, face in self.of_videos(videos).iterrows():
            where = self.table.where(int(row))  # type: ignore[call-overload]
            found = _find(face, tracklets[tracklets["video"] == face["video"]], where)
            if pd.notna(labels[found]) and cells.name_key(labels[found]) != cells.name_key(face["name"]):
                raise InputError(f"{where}: this face is also named {labels[found]!r}; keep one name")
            labels[found] = face["name"]
        return cells.one_spelling(labels)

    def _check(self, bad: pd.Series, problem: str) -> None:
        self.table.check(bad.reindex(self.table.frame.index, fill_value=False), problem)


def read_names(source: "Source | None") -> Names:
    table = read_table(
        pd.DataFrame(columns=COLUMNS) if source is None else source, name="the names", allow_empty=True
    )
    headers = {schema.spelling(header): header for header in table.frame.columns}
    if "name" not in headers or "time" not in headers:
        raise InputError(
            f"{table.name} needs the columns 'name' and 'time'; start from the names.csv of a run"
        )
    rows = pd.DataFrame(
        {
            "name": table.text(headers["name"]),
            "video": table.text("video") if "video" in table else pd.Series(dtype="str"),
            "time": table.seconds(headers["time"], missing=True),
            **{side: table.numbers(side, missing=True) if side in table else np.nan for side in BOX},
        },
        table.frame.index,
    )
    named, sides = rows["name"].notna(), rows[BOX].count(axis="columns")
    table.check(named & rows["time"].isna(), "'time' is empty; say when the face is seen")
    table.check(named & sides.between(1, 3), "the box is not whole; give x1, y1, x2 and y2, or none of them")
    return Names(table, rows[named])


def template(tracklets: pd.DataFrame, entities: pd.DataFrame, *named: pd.DataFrame) -> pd.DataFrame:
    """The rows that have a name, then the most typical face of each entity that has none.

    Of two rows for one face, that of the earlier table stands.
    """
    given = pd.concat(named).round(_DIGITS).drop_duplicates(COLUMNS[1:])
    known = {cells.name_key(name) for name in given["name"]}
    unnamed = [cells.name_key(name) not in known for name in entities["entity"]]
    faces = tracklets.iloc[entities["typical_row"][unnamed].to_numpy(int)]
    blank = faces[["entity", "video", *BOX, "thumbnail"]].astype(dict.fromkeys(BOX, float))
    blank = blank.assign(time=(faces["start"] + faces["end"]) / 2).round(_DIGITS)
    rows = pd.concat([given, blank]).drop_duplicates(COLUMNS[1:])
    return rows[["name", "entity", *COLUMNS[1:], "thumbnail"]].reset_index(drop=True)


def _find(face: pd.Series, tracklets: pd.DataFrame, where: str) -> int:
    away = np.maximum(tracklets["start"] - face["time"], face["time"] - tracklets["end"])
    near, box = tracklets[away <= _NEAR_SECONDS], face[BOX].to_numpy(float)
    if np.isnan(box).any():
        near = near[away[near.index] <= max(0, away.min())]
        if near["track"].nunique() > 1:
            raise InputError(f"{where}: several faces are seen at {face['time']:g} s; give the box of one")
    else:
        fit = overlap(near[BOX].to_numpy(float), box)
        # The nearest in time, and of those on screen together, the one that fits the box.
        near, away = near[fit >= _LEAST_OVERLAP], 100 * away[near.index].clip(lower=0) - fit
    if near.empty:
        raise InputError(f"{where}: no such face is found at {face['time']:g} s; mend or delete the row")
    return int(away[near.index].idxmin())
