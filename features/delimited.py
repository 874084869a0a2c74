"""CSV and its kin, as people and spreadsheets save them."""

import csv
import io
import re
from collections.abc import Mapping
from contextlib import suppress
from itertools import islice, pairwise
from pathlib import Path

import charset_normalizer
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from entscene.features import cells, schema
from entscene.features.errors import InputError

_SEPARATORS = ",;\t|"
_TITLE_LINES = 50
_TOTAL = re.compile(r"(?i)(?:grand )?totals?:?|sum:?")
_ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_16_le", "utf_32", "cp1252"]


def read_text(path: Path) -> str:
    """The file's text, unless it has plainly too many rows."""
    rows, quoted = 0, False
    with open(path, "rb") as file:
        for line in file:
            quoted ^= line.count(b'"') % 2 == 1
            rows += not quoted and bool(line.strip(b",; \t\r\n\0"))
            if rows > schema.MAX_ROWS + _TITLE_LINES:
                schema.check_rows(str(path), rows)
    match = charset_normalizer.from_bytes(path.read_bytes(), cp_isolation=_ENCODINGS, threshold=10).best()
    if match is None or "\0" in (text := str(match)):
        raise InputError(f"{path} is not a table; give CSV (saved as UTF-8), Parquet, NPZ or RTTM")
    return text.lstrip("\ufeff")


def read_delimited(path: Path, columns: Mapping[str, str]) -> tuple[list[tuple[str, pd.Series]], np.ndarray]:
    """The named columns, and the line of each row in the file."""
    text = read_text(path)
    wanted = {schema.spelling(theirs): ours for ours, theirs in columns.items()}
    separator, skipped, header = _find_header(path, text, wanted)
    schema.check_headers(str(path), header)
    body, lines = _read_cells(path, text, separator, skipped, len(header))
    del text

    filled = body.notna().any(axis="columns")
    # Files that were joined end to end repeat their header.
    repeated = (body[0] == header[0]) & (body[len(header) - 1] == header[-1]) & (len(header) > 1)
    keep = (filled & ~repeated).to_numpy(copy=True)
    if keep.any() and len(header) > 1:
        last = np.flatnonzero(keep)[-1]
        values = body.iloc[last].dropna()
        keep[last] = not (_TOTAL.fullmatch(values.iloc[0]) and cells.decimal_marks(values.iloc[1:]))
    body, lines = body[keep].reset_index(drop=True), lines[keep]
    schema.check_rows(str(path), len(body))

    header = cells.unguard(pd.Series(header, dtype="str")).tolist()
    named = {}
    for index, column in body.items():
        assert isinstance(index, int)
        if index < len(header):
            named[index] = header[index] or f"column_{index + 1}"
        elif column.notna().any():
            raise _ragged(path, lines[column.notna().argmax()], index + 1, len(header))
    maybe_numbers = {
        index: body[index]
        for index, name in named.items()
        if not _is_text(name, body[index], wanted, separator)
    }
    typed = _typed(maybe_numbers, separator)
    return [
        (name, typed[index] if index in typed else cells.unguard(body[index].replace("", None)))
        for index, name in named.items()
        if header[index] or body[index].notna().any()
    ], lines


def _is_text(header: str, values: pd.Series, wanted: Mapping[str, str], separator: str) -> bool:
    """Whether a column stays text even if it reads as numbers."""
    name = wanted.get(schema.spelling(header), schema.spelling(header))
    if name in schema.IDS:
        # Shot 1.10 is not shot 1.1.
        return bool(values.str.contains(r"[.,]\d*[1-9]").any())
    if separator == "," and not _is_known(header, wanted):
        # In a column that is only carried through, "1,2" is more likely a list than a number.
        return bool(values.str.contains(",", regex=False).any())
    return name in schema.NAMES


def _is_known(header: str, wanted: Mapping[str, str]) -> bool:
    if not 0 < len(header) < 200 or header[0] in "-0123456789":
        return False
    stem = schema.numbered(header)
    in_block = stem is not None and stem[0] in ("f", *schema.BLOCKS, *wanted)
    return in_block or schema.known_name(header) is not None or schema.spelling(header) in wanted


def _find_header(path: Path, text: str, wanted: Mapping[str, str]) -> tuple[str, int, list[str]]:
    """The separator, the lines above the header, and the header: the line with most known names."""
    best, best_rank = None, (False, False, 0, 0)
    for separator in _SEPARATORS:
        rows = _first_rows(text, separator)
        for (last_line, row), (_, below) in pairwise([*rows, (0, [])]):
            known, filled = sum(_is_known(cell, wanted) for cell in row), sum(map(bool, row))
            rank = (known > 0, len(below) >= filled, known, filled)
            if rank > best_rank:
                best, best_rank = (separator, last_line - 1, row), rank
    if best is None:
        raise InputError(f"{path} is empty; a table needs a header and at least one row")
    separator, number, header = best
    while not header[-1]:
        header.pop()
    header[0] = re.sub(r"^#\s*(?=\w)", "", header[0])
    return separator, number, header


def _first_rows(text: str, separator: str) -> list[tuple[int, list[str]]]:
    """The first rows that are not empty, each with the number of the line on which it ends."""
    reader = csv.reader(io.StringIO(text[:500_000], newline=None), delimiter=separator, skipinitialspace=True)
    rows = []
    # A cell too long for the reader, as under the wrong separator, ends the search.
    with suppress(csv.Error):
        for row in islice(reader, _TITLE_LINES + 1):
            if any(stripped := [cell.strip() for cell in row]):
                rows.append((reader.line_num, stripped))
    return rows


def _read_cells(
    path: Path, text: str, separator: str, skipped: int, names: int
) -> tuple[pd.DataFrame, np.ndarray]:
    """Every cell below the header, as text."""
    ends = list(islice(re.finditer(r"\r\n|\r|\n|\Z", text), skipped + 1))
    below = text[ends[-1].end() :].rstrip("\x1a")
    if separator + ' "' in below[:100_000]:
        below = re.sub(rf'("[^"]*")|(?<={re.escape(separator)}) +(?=")', r"\1", below)
    width = max([names, *(len(row) for _, row in _first_rows(below, separator)[:1])])
    dropped: list[int] = []
    ragged: list[pyarrow.csv.InvalidRow] = []

    def on_ragged(row: pyarrow.csv.InvalidRow) -> str:
        if row.text.strip(_SEPARATORS + " ") and not row.text.startswith("#"):
            ragged.append(row)
            return "error"
        dropped.append(row.number - 1)
        return "skip"

    headers = [str(index) for index in range(width)]
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader((below or "\n").encode()),
            read_options=pyarrow.csv.ReadOptions(column_names=headers, use_threads=False, block_size=1 << 24),
            parse_options=pyarrow.csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=on_ragged,
            ),
            convert_options=pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(headers, pa.large_string()),
                null_values=[""],
                strings_can_be_null=True,
                quoted_strings_can_be_null=False,
            ),
        )
    except pa.ArrowInvalid as error:
        if ragged:
            raise _ragged(path, skipped + 1 + ragged[0].number, ragged[0].actual_columns, names) from None
        raise InputError(f"{path} cannot be read as CSV ({error}); look for an unclosed quote") from error
    body = {}
    for index, column in enumerate(table.columns):
        raw = column.to_pandas()
        # In a table of one column, only "" can tell an empty value from an empty row.
        body[index] = cells.as_names(raw).mask(raw == "", "") if width == 1 else cells.as_names(raw)
    lines = np.delete(np.arange(len(table) + len(dropped)), dropped) + skipped + 2
    # A quote that is never closed takes all the lines below it into the last cell.
    if len(table) and "\n" in (table.columns[-1][-1].as_py() or "") and below.count('"') % 2:
        raise InputError(f"{path}, line {lines[-1]}: a quote is opened and never closed; close or remove it")
    return pd.DataFrame(body), lines


def _ragged(path: Path, line: int, values: int, names: int) -> InputError:
    return InputError(
        f"{path}, line {line}: {values} values under a header of {names}; "
        "complete or delete the line, and put quotes around any value that holds the separator"
    )


def _typed(columns: dict[int, pd.Series], separator: str) -> dict[int, pd.Series]:
    """Those columns that are numbers. One that is plain about its decimal mark settles it for the rest."""
    typed, unsure, seen = {}, {}, set()
    for index, text in columns.items():
        if (plain := _plain_floats(text)) is not None:
            typed[index] = plain
            seen.add(".")
        elif (marks := cells.decimal_marks(text)) and not _are_codes(text):
            if len(marks) == 1:
                seen |= marks
                typed[index] = cells.to_numbers(text, *marks)
            else:
                unsure[index] = text
    for index, text in unsure.items():
        if not text.str.contains(",", regex=False).any():
            typed[index] = cells.to_numbers(text, "," if seen == {","} else ".")
        elif len(seen) == 1:
            typed[index] = cells.to_numbers(text, *seen)
        elif separator == ";":
            typed[index] = cells.to_numbers(text, ",")
    return typed


def _plain_floats(text: pd.Series) -> pd.Series | None:
    """The quick way for the usual column, which matters where there are hundreds."""
    if not text[:100].str.fullmatch(r"-?(?:0\.\d+|\d+\.(?:\d\d?|\d{4,}))(?:[eE].*)?").any():
        return None
    try:
        return pa.array(text).cast(pa.float64()).to_pandas()
    except pa.ArrowInvalid:
        return None


def _are_codes(text: pd.Series) -> bool:
    """Whether reading the values as numbers would lose something: "007", "+44", a long id, or only "NA"."""
    only_words = text.notna().any() and cells.without_placeholders(text).isna().all()
    return bool(only_words or text.str.fullmatch(r"0\d+|\+\d+|\d{19,}").any())
