"""The report of `compare` and `ablate`."""

from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
from matplotlib import style

from entscene.plots import bars
from entscene.plots.screen import screens
from entscene.report._page import chain_pictures, picture, write_page
from entscene.report._strip import Strip

if TYPE_CHECKING:
    from entscene.api.result import Result

_VIDEOS, _TRACED = 6, 12


def write_comparison(
    path: str | Path,
    *,
    title: str,
    table: pd.DataFrame,
    verdicts: Mapping[str, tuple[bool | None, str]],
    results: "Mapping[str, Result] | None" = None,
    charts: Sequence[tuple[str, str, str | None]] = (),
    notes: Sequence[str] = (),
    tables: Mapping[str, pd.DataFrame] | None = None,
    about: Mapping[str, Any] | None = None,
) -> None:
    """The first column of `table` names its rows, as the keys of `verdicts` and `results` do.

    A verdict is whether the chains converged, or None where that does not apply, and a sentence.
    A chart is a column, a caption and a column of errors. `tables` are further ones, by heading.
    """
    results, label = results or {}, table.columns[0]
    with style.context("default"):
        drawn = [
            (caption, picture(bars(table, label, value, error=error, log=_spans_decades(table[value]))))
            for value, caption, error in charts
            if value in table and table[value].notna().any()
        ]
    by_result = [islice(screens(result), _VIDEOS) for result in results.values()]
    write_page(
        path,
        "comparison.html",
        title=title,
        table=table.dropna(axis="columns", how="all"),
        verdicts=verdicts,
        notes=notes,
        charts=drawn,
        videos=[
            (same[0].video, Strip.of(same[0]), list(zip(results, same, strict=True)))
            for same in zip(*by_result, strict=True)
        ],
        tables=tables or {},
        traces={
            name: image
            for name, result in islice(results.items(), _TRACED)
            for image in chain_pictures(result, ranked=False)
        },
        about=about,
    )


def _spans_decades(values: pd.Series) -> bool:
    return bool(values.min() > 0 and values.max() > 100 * values.min())
