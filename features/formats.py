"""Table files of each format, read as named columns. Sizes are checked first, and nothing is unpickled."""

import math
import zipfile
import zlib
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa

from entscene.features import schema
from entscene.features.delimited import read_delimited, read_text
from entscene.features.errors import InputError

_SPREADSHEETS = (".xlsx", ".xlsm", ".xls", ".ods", ".numbers")
_OTHER_TABLES = (".json", ".jsonl", ".feather", ".h5", ".mat", ".rds", ".gz", ".zip")
_PICKLES = (".pkl", ".pickle", ".pt", ".pth", ".joblib")
_VIDEOS = (".mp4", ".m4v", ".mkv", ".mov", ".avi", ".webm", ".ts", ".mpg")


@dataclass
class Contents:
    columns: list[tuple[str, Any]]
    """A column is a Series, an array of one or two dimensions, or an Arrow array of lists."""
    extras: dict[str, np.ndarray] = field(default_factory=dict)
    lines: np.ndarray | None = None


def read_file(path: Path, columns: Mapping[str, str]) -> Contents:
    suffix = path.suffix.lower()
    if path.is_dir():
        raise InputError(f"{path} is a folder; name a table in it")
    if not path.is_file():
        raise InputError(f"{path}: no such file; check the name and the folder")
    if suffix in _SPREADSHEETS:
        raise InputError(f"{path} is a spreadsheet; save the sheet as CSV")
    if suffix in _OTHER_TABLES:
        raise InputError(f"{path}: {suffix} files are not read; save the table as plain CSV, Parquet or NPZ")
    if suffix in _PICKLES:
        raise InputError(f"{path} is a pickle, which could run code; save it as CSV, Parquet or NPZ")
    if suffix in _VIDEOS:
        raise InputError(f"{path} is a video, not a table; use `entscene run` or `entscene extract` on it")
    try:
        if suffix == ".npz":
            return _read_npz(path, columns)
        if suffix == ".npy":
            with open(path, "rb") as file:
                _array_shape(path, "features", file)
            return from_array(str(path), np.load(path, allow_pickle=False))
        if suffix in (".parquet", ".pq"):
            return _read_parquet(path)
        if suffix == ".rttm":
            return _read_rttm(path)
        named, lines = read_delimited(path, columns)
        return Contents(list(named), lines=lines)
    except InputError:
        raise
    except PermissionError as error:
        raise InputError(f"{path} may not be read; check its permissions") from error
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error, pa.ArrowException) as error:
        raise InputError(f"{path} is damaged, or not a {suffix} file ({error}); save it again") from error


def from_array(name: str, array: np.ndarray) -> Contents:
    if array.dtype.names:
        return Contents([(column, array[column]) for column in array.dtype.names])
    if array.ndim not in (1, 2) or array.dtype.kind not in "biuf":
        raise InputError(
            f"{name} holds {array.dtype} in shape {array.shape}; "
            "a bare array must be numbers, one row a tracklet and one column a feature"
        )
    return Contents([("features", array[:, None] if array.ndim == 1 else array)])


def from_arrays(name: str, arrays: Mapping[str, np.ndarray], columns: Mapping[str, str]) -> Contents:
    """Arrays as long as the known columns are columns. The rest, such as a frame rate, are extras."""
    wanted = set(map(schema.spelling, columns.values()))
    lengths = {key: len(array) for key, array in arrays.items() if array.ndim}
    known = {key: n for key, n in lengths.items() if schema.known_name(key) or schema.spelling(key) in wanted}
    rows = max(Counter((known or lengths).values()).items(), key=lambda item: item[::-1], default=(0,))[0]
    contents = Contents([])
    for key, array in arrays.items():
        if array.dtype.kind == "S":
            array = np.char.decode(array, "utf-8", "replace")
        if array.ndim in (1, 2) and len(array) == rows:
            contents.columns.append((key, array))
        elif key in known:
            raise InputError(
                f"{name}: '{key}' has shape {array.shape} in a table of {rows} rows; "
                "give every array one value, or one vector, a row"
            )
        elif array.ndim == 0 and schema.known_name(key) in ("video", "width", "height", "focal"):
            contents.columns.append((key, np.full(rows, array)))
        else:
            contents.extras[key] = array
    return contents


def _array_shape(path: Path, name: str, file: IO[bytes]) -> tuple[int, ...]:
    """Check an array by its header alone."""
    old = np.lib.format.read_magic(file) == (1, 0)
    shape, _, dtype = (np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0)(
        file
    )
    if dtype.hasobject:
        raise InputError(
            f"{path}: '{name}' holds pickled Python objects, which could run code; "
            "save text as np.asarray(values, dtype=str) and vectors as one 2-D array"
        )
    schema.check_rows(str(path), shape[0] if shape else 0)
    if len(shape) == 2 or schema.known_name(name):
        schema.check_width(str(path), name, math.prod(shape[1:]))
    return shape


def _read_npz(path: Path, columns: Mapping[str, str]) -> Contents:
    with zipfile.ZipFile(path) as archive:
        members = {name.removesuffix(".npy"): name for name in archive.namelist() if name.endswith(".npy")}
        schema.check_headers(str(path), members)
        for name, member in list(members.items()):
            with archive.open(member) as file:
                # A stack of images is no column, and may be huge.
                if len(_array_shape(path, name, file)) > 2 and not schema.known_name(name):
                    del members[name]
        arrays = {}
        for name, member in members.items():
            with archive.open(member) as file:
                arrays[name] = np.lib.format.read_array(file, allow_pickle=False)
    if list(arrays) == ["arr_0"] and not columns:
        return from_array(str(path), arrays["arr_0"])
    return from_arrays(str(path), arrays, columns)


def _read_parquet(path: Path) -> Contents:
    import pyarrow.parquet

    with pyarrow.parquet.ParquetFile(path) as file:
        about = file.metadata
        schema.check_rows(str(path), about.num_rows)
        schema.check_headers(str(path), file.schema_arrow.names)
        for group in map(about.row_group, range(about.num_row_groups)):
            for leaf in map(group.column, range(group.num_columns)):
                width = leaf.num_values // max(group.num_rows, 1)
                schema.check_width(str(path), leaf.path_in_schema.split(".")[0], width)
        table = file.read().replace_schema_metadata()
    lists = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)
    return Contents(
        [
            (name, column.combine_chunks() if isinstance(column.type, lists) else column.to_pandas())
            for name, column in zip(table.column_names, table.columns, strict=True)
            if not name.startswith("__index_level_")
        ]
    )


def _read_rttm(path: Path) -> Contents:
    """The SPEAKER lines: file, channel, onset, duration, two unused fields, and the speaker."""
    turns, lines = [], []
    for number, line in enumerate(read_text(path).splitlines(), 1):
        fields = line.split()
        if not fields or fields[0].upper() != "SPEAKER":
            continue
        try:
            start, duration = (float(value.replace(",", ".")) for value in fields[3:5])
            speaker = None if fields[7] == "<NA>" else fields[7]
        except (ValueError, IndexError):
            raise InputError(
                f"{path}, line {number}: write a turn as SPEAKER file 1 onset duration <NA> <NA> name"
            ) from None
        turns.append((fields[1], start, round(start + duration, 9), speaker))
        lines.append(number)
    frame = pd.DataFrame(turns, columns=["video", "start", "end", "entity"])
    return Contents([(name, frame[name]) for name in frame.columns], lines=np.array(lines))
