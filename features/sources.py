"""Several tracklet tables checked, named and joined into one."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float

from entscene.features import cells, schema
from entscene.features.blocks import listing
from entscene.features.errors import InputError
from entscene.features.table import Table, read_table

# SPEAKER_00, spk1, speakerA, B: what a diariser calls a voice, as against a person's name.
_DIARISER_ID = r"(?i).*\d.*|(?:speaker|spk).*|[a-z]"


def read_sources(sources: Any, columns: Mapping[str, str] | None) -> dict[str, Table]:
    """Each table, under the name that its video has if it names none itself."""
    several = isinstance(sources, list | tuple) and not (
        sources and isinstance(sources[0], list | tuple | float)
    )
    sources = list(sources) if several else [sources]
    if not sources:
        raise InputError("no table was given; give at least one")
    tables = []
    for number, source in enumerate(sources, 1):
        tables.append(
            read_table(source, columns=columns, name=f"table {number}" if len(sources) > 1 else None)
        )
        schema.check_rows(" with ".join(table.name for table in tables[-2:]), sum(map(len, tables)))
    return dict(zip(_short_names(tables), tables, strict=True))


def _short_names(tables: Sequence[Table]) -> list[str]:
    paths = [
        table.path.absolute() if table.path else Path(f"video_{number}" if len(tables) > 1 else "video")
        for number, table in enumerate(tables, 1)
    ]
    return distinct_names(paths, "table")


def distinct_names(paths: Sequence[Path], kind: str) -> list[str]:
    """Each file's name, with as much of its absolute path as keeps the files apart."""
    for path, count in Counter(path.resolve() for path in paths).items():
        if count > 1:
            raise InputError(f"{path} is given twice; give each {kind} once")
    bare = Counter(path.with_suffix("") for path in paths)
    parts = [(path if bare[path.with_suffix("")] > 1 else path.with_suffix("")).parts for path in paths]
    depths = [1] * len(paths)
    while True:
        names = ["/".join(part[-depth:]) for part, depth in zip(parts, depths, strict=True)]
        counts = Counter(names)
        if len(counts) == len(names):
            return names
        depths = [depth + (counts[name] > 1) for name, depth in zip(names, depths, strict=True)]


def joined_features(tables: Sequence[Table]) -> Float[np.ndarray, "row dim"] | None:
    for table in tables:
        if "start" not in table and all(column in table for column in ("frame", "x1", "y1")):
            raise InputError(
                f"{table.name} has `frame` and boxes, so it holds detections, not tracklets; "
                f"link them first with `entscene tracklets {table.name} --fps FPS`"
            )
        if "features" not in table and "entity" not in table:
            raise InputError(
                f"{table.name} needs `entity`, `features` or f0, f1, ... "
                f"(it has {listing([*table.frame, *table.blocks])}); "
                "name yours with --column entity=YOURS or --column features=YOURS"
            )
    blocks = [table.block("features") if "features" in table else None for table in tables]
    widths = [0 if block is None else block.shape[1] for block in blocks]
    for table, width in zip(tables, widths, strict=True):
        if width != widths[0]:
            raise InputError(
                f"{tables[0].name} has {widths[0]} features and {table.name} has {width}; "
                "embed all videos with one network, or fit them apart"
            )
    present = [block for block in blocks if block is not None]
    return np.concatenate(present) if len(present) > 1 else blocks[0]


def joined_frame(tables: Mapping[str, Table]) -> tuple[pd.DataFrame, tuple[str, ...]]:
    """All rows, with `video` as text and times in seconds, and the videos' names in order."""
    frames = {name: _checked_frame(name, table) for name, table in tables.items()}
    uses = Counter(video for frame in frames.values() for video in frame["video"].unique())
    videos: list[str] = []
    for name, frame in frames.items():
        # Two files that both call their video "0" still show two videos.
        shared = frame["video"].isin([video for video, count in uses.items() if count > 1])
        frame["video"] = frame["video"].mask(shared, f"{name}/" + frame["video"])
        videos += sorted(frame["video"].unique(), key=_natural)
    return pd.concat(frames.values(), ignore_index=True), tuple(dict.fromkeys(videos))


def _natural(name: str) -> tuple[str, str]:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name), name


def _checked_frame(name: str, table: Table) -> pd.DataFrame:
    frame = table.frame.copy()
    for key, block in table.blocks.items():
        if key != "features":
            frame[key] = pd.Series(list(block))
    if "video" in table:
        frame["video"] = cells.one_spelling(table.text("video"))
        table.check(frame["video"].isna(), "'video' is empty; name the video in every row")
    else:
        frame.insert(0, "video", name)
    if "entity" in table:
        frame["entity"] = table.text("entity")
    if "end" in table:
        table.require("start")
    if "start" in table:
        start = end = table.seconds("start")
        if "end" in table:
            end = table.seconds("end")
        elif "duration" in table:
            end = start + table.seconds("duration")
        table.check(end < start, "'end' is before 'start'; swap them, or mend the times")
        frame["start"], frame["end"] = start, end
    if "shot" in table:
        empty = table.text("shot").isna()
        partly = empty & ~empty.groupby(frame["video"]).transform("all")
        table.check(partly, "'shot' is empty; give the shot of every row, or remove the column")
    return frame


def entity_labels(frame: pd.DataFrame, tables: Sequence[Table], unknown: str | None) -> pd.Series:
    """Each row's known identity, missing where it is unobserved."""
    if "entity" not in frame:
        return pd.Series(index=frame.index, dtype="str")
    labels = cells.one_spelling(frame["entity"].astype("str"))
    if unknown is not None:
        key = cells.name_key(str(unknown).strip())
        labels = labels.mask(
            labels.isin([name for name in labels.dropna().unique() if cells.name_key(name) == key])
        )
    diarised = [table.path is not None and table.path.suffix.lower() == ".rttm" for table in tables]
    if any(diarised) and frame["video"].nunique() > 1:
        local = np.repeat(diarised, list(map(len, tables))) & labels.str.fullmatch(_DIARISER_ID)
        labels = labels.mask(local, frame["video"] + "/" + labels)
    return labels
