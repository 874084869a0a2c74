"""Reads the per-frame detections of other tools: a table, MOT text, or DeepSORT's array."""

import io
import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from entscene.features import schema
from entscene.features.delimited import read_text
from entscene.features.errors import InputError
from entscene.features.table import Source, Table, read_table

_MOT_COLUMNS = 10
"""Frame, id, left, top, width, height, score and three more. Any after these are the embedding."""
_NUMBER = re.compile(r"[-+]?[\d.][\d.,eE+-]*")
_TEXT = ("", ".txt", ".csv", ".tsv", ".mot")


def _headerless_numbers(path: Path | None) -> np.ndarray | None:
    """The rows of a text file whose first full line is numbers; None for any other file."""
    if path is None or path.suffix.lower() not in _TEXT or not path.is_file():
        return None
    with open(path, "rb") as file:
        # Digits and separators are ASCII in any encoding.
        head = re.sub(rb'[\0"\x80-\xff]', b"", file.read(500_000)).decode()
    for titles, line in enumerate(re.split(r"\r\n?|\n", head)[:50]):  # noqa: B007
        separator = next((mark for mark in ";\t,|" if mark in line), None)
        cells = [cell.strip() for cell in line.split(separator) if cell.strip()]
        if len(cells) >= 5 and 2 * sum(bool(_NUMBER.fullmatch(cell)) for cell in cells) > len(cells):
            break
        if separator and len(cells) >= 3:
            return None
    else:
        return None
    body = read_text(path).replace('"', "").replace("\u2212", "-")
    body = body if separator == "," else body.replace(",", ".")
    try:
        rows = pd.read_csv(
            io.StringIO(body),
            sep=separator or r"\s+",
            header=None,
            skiprows=titles,
            comment="#",
            dtype=float,
            skipinitialspace=True,
        )
    except ValueError as error:
        raise InputError(
            f"{path} has no header, so it must hold only numbers, as many in each line ({str(error).strip()})"
        ) from error
    rows = rows.dropna(how="all")
    # Trailing separators make empty columns.
    filled = np.flatnonzero(rows.notna().any())
    return rows.to_numpy()[:, filled[0] : filled[-1] + 1]


def _from_mot(name: str, path: Path | None, numbers: np.ndarray) -> Table:
    schema.check_rows(name, len(numbers))
    schema.check_width(name, "features", numbers.shape[1] - _MOT_COLUMNS)
    if numbers.shape[1] < 6:
        raise InputError(f"{name} has no header, so it needs MOT's frame, id, left, top, width and height")
    frame, track, left, top, width, height = numbers[:, :6].T
    columns = {"frame": frame - (frame.min() >= 1), "track": np.where(track < 0, np.nan, track)}
    columns |= {"x1": left, "y1": top, "x2": left + width, "y2": top + height}
    if numbers.shape[1] > 6:
        columns["score"] = numbers[:, 6]
    blocks = {"features": numbers[:, _MOT_COLUMNS:]} if numbers.shape[1] > _MOT_COLUMNS else {}
    return Table(name, pd.DataFrame(columns), blocks, path=path)


def _as_path(source: Any) -> Path | None:
    return Path(source).expanduser() if isinstance(source, str | os.PathLike) else None


def _embeddings(source: Source) -> Table:
    numbers = _headerless_numbers(_as_path(source))
    return (
        read_table(source, name="the embeddings")
        if numbers is None
        else read_table(numbers, name=str(source))
    )


def read_detections(
    source: Source, embeddings: "Source | None" = None, columns: Mapping[str, str] | None = None
) -> Table:
    """`embeddings` has one row for each row of `source`. MOT's frames count from 1, and come back from 0."""
    path = _as_path(source)
    if (numbers := _headerless_numbers(path)) is not None:
        table = _from_mot(str(path), path, numbers)
    else:
        table = read_table(source, columns=columns)
        bare = table.frame.columns.empty and list(table.blocks) == ["features"]
        if bare and table.blocks["features"].shape[1] >= 6:
            numbers = table.block("features")
            table.check(
                numbers[:, 0] % 1 != 0, "a bare array must have MOT's columns, starting with the frame"
            )
            table = _from_mot(table.name, path, numbers)
    if embeddings is not None:
        vectors = _embeddings(embeddings)
        if len(vectors) != len(table):
            raise InputError(
                f"{vectors.name} has {len(vectors)} rows and {table.name} has {len(table)}; "
                "give one embedding for each detection, in the same order"
            )
        table = replace(table, blocks=table.blocks | {"features": vectors.block("features")})
    if "features" not in table and "entity" not in table:
        raise InputError(
            f"{table.name} has no embeddings; give them with --embeddings FILE, "
            "or name their column with --column features=YOURS"
        )
    return table
