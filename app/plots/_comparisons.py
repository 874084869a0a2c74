"""Plots for comparisons, ablations and predictive checks."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from entscene.features.errors import InputError
from entscene.plots._figure import COLOURS, INK, SHADE, name_ticks, panels


def bars(
    frame: pd.DataFrame, label: str, value: str, *, error: str | None = None, log: bool = False
) -> Figure:
    """The column `value` for each `label`, with `error` to either side. On a log scale, bars are points."""
    if absent := [name for name in (label, value, error) if name is not None and name not in frame]:
        raise InputError(f"the table has no column {absent[0]!r}; choose from {', '.join(map(str, frame))}")
    values = frame[value].to_numpy(float, na_value=np.nan)
    log = log and bool((values > 0).any())
    drawn = np.isfinite(values) & ((values > 0) | (not log))
    at, shown = np.flatnonzero(drawn), values[drawn]
    figure, (axes,) = panels(1, 5.6, 0.9 + 0.3 * len(frame))
    if log:
        axes.set_xscale("log")
        axes.grid(axis="y", color=SHADE)
        axes.plot(shown, at, "o", color=COLOURS[0])
    else:
        axes.barh(at, shown, 0.6, color=COLOURS[0])
    if error is not None:
        spread = frame[error].to_numpy(float, na_value=np.nan)[drawn]
        axes.hlines(at, shown - spread, shown + spread, color=INK, linewidth=1)
    name_ticks(axes.yaxis, frame[label])
    beside = axes.secondary_yaxis("right")
    beside.set_ticks(range(len(frame)), ["n/a" if np.isnan(each) else f"{each:,.4g}" for each in values])
    beside.spines["right"].set_visible(False)
    for side in (axes, beside):
        side.tick_params(axis="y", length=0)
    axes.set_ylim(len(frame) - 0.4, -0.6)
    axes.set_xlabel(value, parse_math=False)
    return figure


def predictive(observed: Mapping[str, float], simulated: Mapping[str, ArrayLike]) -> Figure:
    """A histogram of each simulated statistic, with a line at its observed value."""
    if not simulated:
        raise InputError("there is nothing to plot; give the simulated values of at least one statistic")
    figure, all_axes = panels(len(simulated), 3, 2.4)
    for axes, (name, draws) in zip(all_axes, simulated.items(), strict=True):
        values = np.ravel(np.asarray(draws, float))
        axes.hist(values[np.isfinite(values)], bins=20, color=COLOURS[4])
        if np.isfinite(observed.get(name, np.nan)):
            axes.axvline(observed[name], color=INK, label="observed")
        axes.set_xlabel(name, parse_math=False)
        axes.set_yticks([])
        axes.spines["left"].set_visible(False)
    if all_axes[0].lines:
        all_axes[0].legend(frameon=False, loc="lower left", bbox_to_anchor=(0, 1), borderpad=0)
    return figure
