"""Output files: whole or not at all, safe to open in a spreadsheet, and free of pickles."""

import json
import os
import re
import shutil
import tempfile
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from entscene.features.cells import guard, unguard
from entscene.features.errors import InputError

_CELL = re.compile(r'("[^"]*(?:""[^"]*)*"|[^,\r\n]*)(,|\r?\n|$)')
_ROWS_AT_ONCE = 50_000


@contextmanager
def staged(out: str | os.PathLike[str], *, replaces: Iterable[str] = ()) -> Iterator[Path]:
    """Yield an empty folder whose files move into `out` together, once the block has ended well.

    `replaces` has glob patterns of earlier outputs that would be stale beside the new ones.
    Every other file in `out` is left alone.
    """
    out = Path(out)
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file; name a folder for the results")
    created = [path for path in (out, *out.parents) if not path.exists()]
    out.mkdir(parents=True, exist_ok=True)
    # Inside `out`, since a rename is atomic only within one file system.
    scratch = Path(tempfile.mkdtemp(prefix=".entscene-", dir=out))
    try:
        (scratch / "new").mkdir()
        yield scratch / "new"
        _publish(scratch / "new", scratch / "old", out, replaces)
        created = []
    except OSError as error:
        if error.errno and (error.filename is None or str(scratch) in str(error.filename)):
            cause = f"{os.strerror(error.errno)}; nothing was saved, and any earlier result is intact"
            raise OSError(error.errno, cause, str(out)) from error
        raise
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
        for folder in created:
            with suppress(OSError):
                folder.rmdir()


def _publish(new: Path, old: Path, out: Path, replaces: Iterable[str]) -> None:
    written = {path.relative_to(new) for path in new.rglob("*") if path.is_file()}
    stale = {path.relative_to(out) for pattern in replaces for path in out.glob(pattern) if path.is_file()}
    for name in written:
        if (out / name).is_dir():
            raise InputError(
                f"{out / name} is a folder, where a result goes; move it or choose another --out"
            )
        # A full disk may show only now, and must do so before anything is replaced.
        with open(new / name, "rb+") as file:
            os.fsync(file.fileno())
        (out / name).parent.mkdir(parents=True, exist_ok=True)
    names = sorted(written | stale)
    old.mkdir()
    try:
        for index, name in enumerate(names):
            if os.path.lexists(out / name):
                os.replace(out / name, old / str(index))
            if name in written:
                os.replace(new / name, out / name)
    except BaseException:
        for index, name in enumerate(names):
            if os.path.lexists(old / str(index)):
                os.replace(old / str(index), out / name)
            elif name in written and not (new / name).exists():
                (out / name).unlink()
        raise


def write_csv(frame: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    """Write UTF-8 CSV in which text is quoted, numbers are not, and nothing can run as a formula."""
    names = guard(pd.Series([str(name) for name in frame.columns], dtype="str"))
    header = names.where(names.str.fullmatch(r"\w+"), _quote(names))
    with open(path, "w", encoding="utf-8", newline="") as file:
        file.write(",".join(header) + "\n")
        for first in range(0, len(frame), _ROWS_AT_ONCE):
            columns = [_cells(column).tolist() for _, column in frame[first : first + _ROWS_AT_ONCE].items()]
            file.writelines(",".join(row) + "\n" for row in zip(*columns, strict=True))


def _quote(text: pd.Series) -> pd.Series:
    return '"' + text.str.replace('"', '""') + '"'


def _cells(column: pd.Series) -> pd.Series:
    if column.dtype.kind in "biuf":
        text = pa.array(column, from_pandas=True).cast(pa.string()).to_pandas().fillna("")
        if column.dtype.kind == "f":
            text = text.mask(text.str.fullmatch(r"-?\d+"), text + ".0")
        return text
    return _quote(guard(_as_text(column)))


def _as_text(column: pd.Series) -> pd.Series:
    if column.dtype == object:
        column = column.map(lambda cell: json.dumps(cell.tolist()) if isinstance(cell, np.ndarray) else cell)
    return column.astype("str").fillna("")


def read_csv(path: str | os.PathLike[str]) -> pd.DataFrame:
    """The inverse of `write_csv`. Empty text comes back as missing."""
    try:
        data = Path(path).read_bytes()
        rows = _first_rows(data.decode("utf-8-sig"))
        header, first = next(rows), next(rows, [""])
        quoted = {f"f{index}": pa.string() for index, cell in enumerate(first) if cell.startswith('"')}
        names = [cell[1:-1].replace('""', '"') if cell.startswith('"') else cell for cell in header]
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            read_options=pyarrow.csv.ReadOptions(
                column_names=[f"f{index}" for index in range(len(header))], skip_rows_after_names=1
            ),
            parse_options=pyarrow.csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False),
            convert_options=pyarrow.csv.ConvertOptions(
                column_types=quoted, null_values=[""], strings_can_be_null=True
            ),
        )
    except (OSError, ValueError) as error:
        raise InputError(f"{path} is not a table as EntScene saved it ({error}); save it again") from error
    frame = pd.DataFrame({index: _from_arrow(column) for index, column in enumerate(table.columns)})
    return frame.set_axis(unguard(pd.Series(names, dtype="str")).tolist(), axis="columns")


def _first_rows(text: str) -> Iterator[list[str]]:
    """The header and the first row, with their quotes, which tell text from numbers."""
    row, rows = [], 0
    for cell in _CELL.finditer(text):
        row.append(cell[1])
        if cell[2] != ",":
            yield row
            row, rows = [], rows + 1
            if rows == 2:
                return


def _from_arrow(column: pa.ChunkedArray) -> pd.Series:
    if pa.types.is_null(column.type):
        return column.cast(pa.float64()).to_pandas()
    if pa.types.is_string(column.type):
        return unguard(column.to_pandas())
    nullable = {pa.int64(): pd.Int64Dtype(), pa.bool_(): pd.BooleanDtype()}
    return column.to_pandas(types_mapper=nullable.get if column.null_count else None)


def write_npz(
    frame: pd.DataFrame, blocks: Mapping[str, Any], path: str | os.PathLike[str], **scalars: Any
) -> None:
    """Write columns, 2-D blocks and single values so that `read_table` and `numpy.load` need no pickle."""
    arrays = {str(name): _plain_array(column) for name, column in frame.items()} | dict(blocks) | scalars
    # `numpy.savez` would take a column called "file" for its own argument.
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.asarray(array), allow_pickle=False)


def _plain_array(column: pd.Series) -> np.ndarray:
    if column.dtype.kind not in "biuf":
        return _as_text(column).to_numpy(dtype=str)
    if column.hasnans and not isinstance(column.dtype, np.dtype):
        return column.to_numpy(dtype=float, na_value=np.nan)
    return column.to_numpy()
