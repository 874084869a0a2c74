"""The one reader of input tables."""

import hashlib
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
from jaxtyping import Bool, Float, Int

from entscene.features import cells, formats, schema
from entscene.features.blocks import as_block, listing, named_columns
from entscene.features.errors import InputError


@dataclass(frozen=True, eq=False)
class Table:
    """Columns and 2-D blocks in the input's order, with access that explains what is wrong."""

    name: str
    frame: pd.DataFrame
    blocks: dict[str, Float[np.ndarray, "row _"]] = field(default_factory=dict)
    extras: dict[str, np.ndarray] = field(default_factory=dict)
    """Arrays of an NPZ file that do not have one entry a row."""
    path: Path | None = None
    lines: Int[np.ndarray, " row"] | None = None
    """The line of each row, if it came from a text file."""

    def __len__(self) -> int:
        return len(self.frame)

    def __contains__(self, column: str) -> bool:
        return column in self.frame or column in self.blocks

    @cached_property
    def checksum(self) -> str:
        """SHA-256 of the file, or of the values where there is none."""
        if self.path is not None:
            with open(self.path, "rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
        digest = hashlib.sha256(repr([*self.frame, *self.blocks]).encode())
        for _, column in self.frame.items():
            plain = column.astype("str") if column.dtype == object else column
            digest.update(pd.util.hash_pandas_object(plain, index=False).to_numpy().tobytes())
        for block in self.blocks.values():
            digest.update(np.ascontiguousarray(block).data)
        return digest.hexdigest()

    def where(self, row: int) -> str:
        if self.lines is not None:
            return f"{self.name}, line {self.lines[row]}"
        return f"{self.name}, row {row} (counting from 0)"

    def check(self, bad: Bool[np.ndarray, " row"] | pd.Series, problem: str) -> None:
        """Raise for the first bad row. `problem` says what is wrong, and the mend."""
        rows = np.flatnonzero(bad)
        if len(rows):
            others = f" ({len(rows):,} rows are affected)" if len(rows) > 1 else ""
            raise InputError(f"{self.where(rows[0])}: {problem}{others}")

    def require(self, *columns: str) -> None:
        if absent := [column for column in columns if column not in self]:
            raise InputError(
                f"{self.name} has no column {listing(map(repr, absent))} "
                f"(it has {listing([*self.frame, *self.blocks])}); "
                f"add it, or name yours with --column {absent[0]}=YOURS"
            )

    def _column(self, column: str) -> pd.Series:
        self.require(column)
        if column in self.blocks:
            raise InputError(f"{self.name}: '{column}' has several values a row; give it one")
        return self.frame[column]

    def text(self, column: str) -> pd.Series:
        """Names or ids as text, missing where empty."""
        return cells.as_names(self._column(column))

    def numbers(self, column: str, *, missing: bool = False) -> Float[np.ndarray, " row"]:
        """Finite numbers, and NaN for empty cells if `missing` allows them."""
        return self._parse(column, missing, timecodes=False)

    def seconds(self, column: str, *, missing: bool = False) -> Float[np.ndarray, " row"]:
        """As `numbers`, from seconds, timecodes or time spans."""
        return self._parse(column, missing, timecodes=True)

    def integers(self, column: str) -> Int[np.ndarray, " row"]:
        values = self.numbers(column)
        self.check((values % 1 != 0) | (abs(values) > 2**53), f"'{column}' must be a whole number; mend it")
        return values.astype(np.int64)

    def block(self, name: str) -> Float[np.ndarray, "row _"]:
        """A block of finite numbers."""
        self.require(name)
        if name not in self.blocks or self.blocks[name].shape[1] == 0:
            raise InputError(
                f"{self.name}: '{name}' must hold a list of numbers in each row, like [0.1, 0.2]"
            )
        finite = np.isfinite(self.blocks[name])
        bad = ~finite.all(axis=1)
        if bad.any():
            at = finite[bad.argmax()].argmin()
            self.check(bad, f"'{name}' is empty, NaN or infinite at position {at}; mend or delete the row")
        return self.blocks[name]

    def _parse(self, column: str, missing: bool, *, timecodes: bool) -> Float[np.ndarray, " row"]:
        series = self._column(column)
        if series.dtype.kind in "biuf":
            values = series.to_numpy(dtype=float, na_value=np.nan)
        elif timecodes and series.dtype.kind == "m":
            values = series.dt.total_seconds().to_numpy()
        else:
            values = self._parse_text(column, cells.without_placeholders(cells.as_names(series)), timecodes)
        self.check(np.isinf(values), f"'{column}' is infinite; mend or delete the row")
        if not missing:
            self.check(np.isnan(values), f"'{column}' is empty or NaN; fill it in or delete the row")
        return values

    def _parse_text(self, column: str, text: pd.Series, timecodes: bool) -> Float[np.ndarray, " row"]:
        clock = text.str.contains(":", regex=False) & timecodes
        plain = text.mask(clock)
        point, comma = (cells.to_numbers(plain, mark).to_numpy(float, na_value=np.nan) for mark in ".,")
        values = comma if np.isnan(comma).sum() < np.isnan(point).sum() else point
        if clock.any():
            values = np.where(clock, cells.timecode_seconds(text), values)
        if (bad := np.isnan(values) & text.notna().to_numpy()).any():
            value = text.iloc[bad.argmax()]
            mend = "write seconds, or a timecode like 0:01:23.5" if timecodes else "write a plain number"
            if timecodes and value.replace(";", ":").count(":") == 3:
                mend = f"its last part counts frames at an unknown rate, so {mend}"
            self.check(bad, f"'{column}' is {value[:60]!r}; {mend}")
        if len(cells.decimal_marks(plain)) == 2 and (unsure := plain.str.contains(",", regex=False)).any():
            self.check(
                unsure,
                f"'{column}' is {plain[unsure].iloc[0]!r}, whose comma may mark decimals or thousands; "
                "write it with a decimal point and no grouping",
            )
        return values


Source: TypeAlias = "str | os.PathLike[str] | pd.DataFrame | np.ndarray | Mapping[str, Any] | Table"


def read_table(
    source: Source,
    *,
    columns: Mapping[str, str] | None = None,
    name: str | None = None,
    allow_empty: bool = False,
) -> Table:
    """Read CSV, Parquet, NPZ, NPY or RTTM, or take a DataFrame, a dict of arrays or a bare feature array.

    `columns` maps EntScene's names to the table's own, and `name` is what messages call a table in memory.
    """
    if isinstance(source, Table):
        return source
    columns = columns or {}
    path = Path(source).expanduser() if isinstance(source, str | os.PathLike) else None
    name = str(path) if path is not None else name or "the table"
    contents = formats.read_file(path, columns) if path is not None else _in_memory(source, name, columns)
    rows = len(contents.columns[0][1]) if contents.columns else 0
    schema.check_rows(name, rows)
    if rows == 0 and not allow_empty:
        raise InputError(f"{name} has no rows; a table needs a header and at least one row")

    where = Table(name, pd.DataFrame(), lines=contents.lines).where
    plain, blocks = {}, {}
    for key, column in named_columns(name, contents.columns, columns).items():
        if isinstance(column, pd.DataFrame):
            parts = Table(name, column, lines=contents.lines)
            single = (column.dtypes == np.float32).all()
            blocks[key] = np.empty(column.shape, np.float32 if single else np.float64)
            for index, part in enumerate(column.columns):
                blocks[key][:, index] = parts.numbers(part, missing=True)
        elif isinstance(column, np.ndarray) and column.shape[1:] == (1,) and key not in schema.BLOCKS:
            plain[key] = _as_series(column[:, 0])
        elif (block := as_block(key, column, name, where)) is not None:
            blocks[key] = block
        else:
            plain[key] = _as_series(column)
    frame = pd.DataFrame(plain, index=pd.RangeIndex(rows))
    return Table(name, frame, blocks, contents.extras, path, contents.lines)


def _as_series(column: Any) -> pd.Series:
    if isinstance(column, pa.Array):
        return column.to_pandas()
    if isinstance(column, pd.Series):
        return column
    if column.ndim == 2:
        return pd.Series(column.tolist())
    if column.dtype.kind == "U":
        text = pd.Series(column, dtype="str")
        return text.mask(text == "")
    # pandas and Arrow want the machine's byte order, and do little with float16.
    return pd.Series(
        column.astype(np.float32 if column.dtype == np.float16 else column.dtype.newbyteorder("="))
    )


def _in_memory(source: Any, name: str, columns: Mapping[str, str]) -> formats.Contents:
    if isinstance(source, pd.Series):
        source = source.to_frame()
    elif hasattr(source, "to_pandas"):
        source = source.to_pandas()
    if isinstance(source, pd.DataFrame):
        schema.check_rows(name, len(source))
        schema.check_headers(name, map(str, source.columns))
        if isinstance(source.columns, pd.RangeIndex) and len(source.columns) and not columns:
            return formats.from_array(name, source.to_numpy())
        levels = [level for level in source.index.names if level is not None and level not in source]
        source = (source.reset_index(levels) if levels else source).reset_index(drop=True)
        return formats.Contents([(str(key), column) for key, column in source.items()])
    try:
        if isinstance(source, Mapping):
            return formats.from_arrays(name, {str(key): np.asarray(source[key]) for key in source}, columns)
        return formats.from_array(name, np.asarray(source))
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"{name} is not a table ({error}); give every row the same length") from error
