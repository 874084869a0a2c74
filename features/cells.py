"""Columns of text turned into numbers, times, vectors and names."""

import unicodedata

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

# What a spreadsheet would run. Leading apostrophes count too, which makes guarding reversible.
_FORMULA = r"'*(?:[\s\v\x1c-\x1f\x85\pZ]*[=+\-@]|[\t\r])"
_NOT_A_NUMBER = ["NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NAN", "NULL", "null", "None"]
_MINUS = "\u2212"
_SPACERS = " '\u2019\xa0\u202f"
_NUMBER = {
    mark: (
        rf"[+\-{_MINUS}]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{group}{_SPACERS}]\d{{3}})+)(?:[{mark}]\d*)?|[{mark}]\d+)"
        r"(?:[eE][+\-]?\d+)?|[+\-]?(?:[iI]nf|Infinity)"
    )
    for mark, group in (".,", ",.")
}
_TIMECODE = (
    r"^(?:(?P<days>\d+) days? )?(?:(?P<hours>\d+):)?(?P<minutes>\d+):(?P<seconds>[0-5]?\d(?:[.,]\d+)?)$"
)


def guard(text: pd.Series) -> pd.Series:
    """Put an apostrophe before text that a spreadsheet would take for a formula."""
    return text.mask(text.str.match(_FORMULA), "'" + text)


def unguard(text: pd.Series) -> pd.Series:
    guarded = text.str.match("'" + _FORMULA)
    return text.mask(guarded, text.str.slice(1)) if guarded.any() else text


def as_names(column: pd.Series) -> pd.Series:
    """Text without outer spaces, missing where empty. The id 7 has one name, as an integer or a float."""
    if (
        column.dtype.kind == "f"
        and (column.dropna().abs() < 2**53).all()
        and (column.dropna() % 1 == 0).all()
    ):
        column = column.astype("Int64")
    text = column.astype("str").str.strip()
    return text.mask(text == "")


def name_key(name: str) -> str:
    """What a name is apart from its spelling. Case is kept in ids as short as "a" and "A"."""
    plain = unicodedata.normalize("NFKC", name)
    return plain.casefold().rstrip(".") if len(plain) > 2 else plain


def one_spelling(names: pd.Series) -> pd.Series:
    """Give "Sheldon" and "SHELDON" whichever spelling is commoner."""
    counts = names.value_counts().sort_index(ascending=False).sort_values(ascending=False, kind="stable")
    commonest: dict[str, str] = {}
    spellings = {name: commonest.setdefault(name_key(name), name) for name in counts.index.tolist()}
    return names if len(commonest) == len(spellings) else names.map(spellings)


def without_placeholders(text: pd.Series) -> pd.Series:
    """For a column of numbers, where R's NA and its like mean missing."""
    return text.mask(text.isin(_NOT_A_NUMBER))


def track_ids(column: pd.Series) -> pd.Series:
    """Missing for a row with no track, which trackers also write as -1."""
    if column.dtype.kind in "iuf":
        return column.mask((column == -1).fillna(False))
    names = without_placeholders(as_names(column))
    return names.mask(names == "-1")


def decimal_marks(text: pd.Series) -> set[str]:
    """The decimal marks under which every value is a number: both for "12" and "1,234", none for a word."""
    values = without_placeholders(text).dropna()
    return {
        mark
        for mark, pattern in _NUMBER.items()
        if values[:100].str.fullmatch(pattern).all() and values.str.fullmatch(pattern).all()
    }


def to_numbers(text: pd.Series, mark: str = ".") -> pd.Series:
    """Integers if all values are written as such, or else floats; missing where a value is no number."""
    text = text.where(text.str.fullmatch(_NUMBER[mark]))
    if text.str.contains(r"[^0-9eE\-]" if mark == "," else r"[^0-9.eE\-]").any():
        text = text.str.replace(_MINUS, "-").str.replace(rf"[^0-9A-Za-z{mark}\-]", "", regex=True)
        text = text.str.replace(",", ".")
    whole = text.notna().any() and text.dropna().str.fullmatch(r"-?\d{1,18}").all()
    numbers = pa.array(text).cast(pa.int64() if whole else pa.float64())
    mapper = {pa.int64(): pd.Int64Dtype()}.get if numbers.null_count else None
    return numbers.to_pandas(types_mapper=mapper).set_axis(text.index)


def timecode_seconds(text: pd.Series) -> np.ndarray:
    """Seconds of H:MM:SS.mmm, with a point or a comma, or of M:SS. NaN for anything else."""
    parts = pc.extract_regex(pa.array(text), _TIMECODE)
    total = np.zeros(len(text))
    for name, scale in {"days": 86400, "hours": 3600, "minutes": 60, "seconds": 1}.items():
        digits = pc.replace_substring(pc.utf8_lpad(pc.struct_field(parts, name), 1, "0"), ",", ".")
        total += scale * digits.cast(pa.float64()).to_numpy(zero_copy_only=False)
    # The sum must be the very float that the same time, written in seconds, would give.
    return total.round(9)


def split_vectors(text: pd.Series) -> pa.Array:
    """Lists of text from "[1, 2]", "(1; 2)" or NumPy's "[1. 2.]"."""
    inner = text.str.strip("[](){} \r\n")
    # Where semicolons or spaces part the values, commas are decimal marks.
    if inner[:100].str.contains(r";|\d\s+-?\d+,\d").any():
        inner = inner.str.replace(",", ".")
    inner = inner.str.replace(",", " ").str.replace(";", " ").str.strip()
    return pc.ascii_split_whitespace(pa.chunked_array(pa.array(inner, pa.large_string())).combine_chunks())
