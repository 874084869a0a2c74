"""Columns given their standard names, and vectors gathered into 2-D blocks."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from entscene.features import cells, schema
from entscene.features.errors import InputError


def listing(names: Any) -> str:
    names = [str(name)[:40] for name in names]
    return ", ".join(names[:12]) + (", ..." if len(names) > 12 else "")


def named_columns(source: str, columns: list[tuple[str, Any]], mapping: Mapping[str, str]) -> dict[str, Any]:
    """Apply the user's mapping and the standard spellings. Numbered columns become one DataFrame."""
    named: dict[str, Any] = {}
    for header, column in columns:
        name = schema.known_name(header) or header
        if name in named and schema.known_name(name):
            raise InputError(f"{source} has two columns called '{name}'; rename or delete one")
        while name in named:
            name += "_"
        named[name] = column

    by_spelling = {schema.spelling(name): name for name in named}
    mapped = {}
    used: set[str] = set()
    for ours, theirs in mapping.items():
        found = theirs if theirs in named else by_spelling.get(schema.spelling(theirs))
        parts = [found] if found is not None else _numbered_run(source, named, schema.spelling(theirs))
        if not parts:
            raise InputError(
                f"{source} has no column '{theirs}' for --column {ours}={theirs}; it has {listing(named)}"
            )
        column = named[found] if found is not None else pd.DataFrame({part: named[part] for part in parts})
        mapped[schema.spelling(ours)] = column
        # The truth stays, so that the result can still be scored.
        used.update(part for part in parts if not part.startswith("true_"))
    kept = {f"{name}_input" if name in mapped else name: named[name] for name in named if name not in used}
    named = mapped | kept
    for header, column in kept.items():
        if time := schema.time_in_seconds(header):
            named.setdefault(time, column)

    for block, stem in [("features", "f"), *zip(schema.BLOCKS, schema.BLOCKS, strict=True)]:
        if block not in mapped and (parts := _numbered_run(source, named, stem)):
            if block in named:
                raise InputError(
                    f"{source} has both '{block}' and {listing(parts[:2])}, ...; "
                    f"choose one with --column {block}={block} or --column {block}={stem}"
                )
            named[block] = pd.DataFrame({part: named.pop(part) for part in parts})
    return named


def _numbered_run(source: str, named: Mapping[str, Any], stem: str) -> list[str]:
    """The columns stem0, stem1, ... in order. They may count from 1, as R's do."""
    found = sorted(
        (part[1], name) for name in named if (part := schema.numbered(name)) and part[0] == stem.rstrip("_.")
    )
    if not found or (len(found) == 1 and found[0][0] > 0):
        return []
    for expected, (number, name) in enumerate(found, min(found[0][0], 1)):
        if number != expected:
            raise InputError(
                f"{source}: column '{name}' comes where {stem}{expected} should; "
                "number the columns without gaps or repeats"
            )
    return [name for _, name in found]


def as_block(name: str, column: Any, source: str, where: Callable[[int], str]) -> np.ndarray | None:
    """The column as rows of numbers, or None if it is an ordinary column."""
    if isinstance(column, np.ndarray) and column.ndim == 2:
        if column.dtype.kind in "biuf":
            schema.check_width(source, name, column.shape[1])
            return column.astype(np.result_type(column.dtype, np.float32), copy=False)
        column = pd.Series(list(column))
    try:
        lists = column if isinstance(column, pa.Array) else _as_lists(name, pd.Series(column), source)
        return None if lists is None else _stack(name, lists, source, where)
    except (ValueError, TypeError, pa.ArrowException) as error:
        # Only a block that is used has to be sound. Anything else is carried through.
        if name not in schema.BLOCKS or (name != "features" and not isinstance(error, InputError)):
            return None
        if isinstance(error, InputError):
            raise
        raise InputError(f"{source}: '{name}' must hold a list of numbers in each row ({error})") from error


def _as_lists(name: str, column: pd.Series, source: str) -> pa.Array | None:
    present = column.dropna()
    first: Any = present.iloc[0] if len(present) else None
    if not isinstance(first, str) and np.ndim(first) > 0:
        schema.check_width(source, name, np.size(first))
        vectors = column.map(lambda cell: _widened(np.ravel(cell)), na_action="ignore")
        return pa.array(vectors, from_pandas=True)
    if isinstance(first, str) and (name == "features" or first.lstrip().startswith(("[", "("))):
        schema.check_width(source, name, len(cells.split_vectors(cells.as_names(present[:1]))[0]))
        return cells.split_vectors(cells.as_names(column)) if name in schema.BLOCKS else None
    if name == "features":
        return pa.FixedSizeListArray.from_arrays(pa.array(column.to_numpy(float, na_value=np.nan)), 1)
    return None


def _widened(vector: np.ndarray) -> np.ndarray:
    numeric = vector.dtype.kind in "biuf"
    return vector.astype(np.result_type(vector.dtype, np.float32), copy=False) if numeric else vector


def _stack(name: str, lists: pa.Array, source: str, where: Callable[[int], str]) -> np.ndarray:
    widths = pc.list_value_length(lists).fill_null(0).to_numpy()
    width = int(np.median(widths[widths > 0]).round()) if widths.any() else 0
    if len(widths) and width not in widths:
        width = int(widths[0])
    schema.check_width(source, name, width)
    if (odd := widths != width).any():
        row = int(odd.argmax())
        raise InputError(
            f"{where(row)}: '{name}' has {widths[row]} values where other rows have {width}; "
            "complete or delete the row"
        )
    values = lists.flatten()
    if name not in schema.BLOCKS and not (
        pa.types.is_floating(values.type) or pa.types.is_integer(values.type)
    ):
        raise TypeError("not numbers")
    try:
        numbers = values if values.type == pa.float32() else values.cast(pa.float64())
    except pa.ArrowInvalid:
        if name != "features":
            raise
        at = int(pd.to_numeric(values.to_pandas(), errors="coerce").isna().argmax())
        value = values[at].as_py()
        mend = "the vector was cut short when printed; save it as Parquet or NPZ"
        raise InputError(
            f"{where(at // width)}: '{name}' holds {value!r}; "
            + (mend if value == "..." else "write each vector as numbers, like [0.1, 0.2]")
        ) from None
    return numbers.to_numpy(zero_copy_only=False).reshape(len(widths), width)
