"""Stated probabilities against how often the thing was so."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike
from scipy.optimize import linear_sum_assignment
from scipy.special import betaincinv

from entscene.features.cells import without_placeholders
from entscene.features.errors import InputError
from entscene.features.table import Source, read_table
from entscene.plots._figure import COLOURS, GREY, panels
from entscene.plots.screen import timed_rows

if TYPE_CHECKING:
    from entscene.api.result import Result

_EDGES = (0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98)
Outcomes = tuple[Float[np.ndarray, " case"], Bool[np.ndarray, " case"]]


def calibration(probability: ArrayLike, outcome: ArrayLike) -> Figure:
    """The share of true outcomes in bins of the probability, with 90% Jeffreys intervals and counts."""
    stated, happened = np.asarray(probability, float), np.asarray(outcome, bool)
    if stated.ndim != 1 or stated.shape != happened.shape or not ((stated >= 0) & (stated <= 1)).all():
        raise InputError("give one probability from 0 to 1 for each outcome")
    figure, (axes,) = panels(1, 4.2, 4.5)
    _draw(axes, stated, happened)
    return figure


def reliability(result: "Result | list[Result]", truth: "Source | None" = None) -> Figure:
    """`calibration` of `entity_prob` and `boundary_prob`, against `true_entity` and `true_scene`.

    `truth` has those columns for the same rows in the same order; by default it is the fitted table.
    Several results are pooled.
    """
    found = [_outcomes(each, truth) for each in (result if isinstance(result, list) else [result])]
    figure, all_axes = panels(len(found[0]), 4.2, 4.8)
    for axes, name in zip(all_axes, found[0], strict=True):
        _draw(axes, *map(np.concatenate, zip(*(each[name] for each in found if name in each), strict=True)))
        axes.set_xlabel(name)
    return figure


def _outcomes(result: "Result", truth: "Source | None") -> dict[str, Outcomes]:
    table = read_table(result.tracklets.filter(regex="^(video$|true_)") if truth is None else truth)
    if len(table) != len(result.tracklets):
        raise InputError(f"{table.name} has {len(table):,} rows and the result {len(result.tracklets):,}")
    scorers = {"entity_prob": ("true_entity", _entity_outcomes), "boundary_prob": ("true_scene", _starts)}
    found = {
        name: score(result, without_placeholders(table.text(column)))
        for name, (column, score) in scorers.items()
        if column in table
    }
    if not found:
        raise InputError("there is no true_entity or true_scene to check against; give a table with either")
    return found


def _entity_outcomes(result: "Result", truth: pd.Series) -> Outcomes:
    """A label is right if the best one-to-one matching of entities pairs it with the row's true one."""
    rows = result.tracklets[truth.notna()]
    (guess, guesses), (true, trues) = pd.factorize(rows["entity"]), pd.factorize(truth.dropna())
    counts = np.zeros((len(guesses), len(trues)), np.float32)
    np.add.at(counts, (guess, true), 1)
    partner = np.full(len(guesses), -1)
    matched, partners = linear_sum_assignment(counts, maximize=True)
    partner[matched] = partners
    return rows["entity_prob"].to_numpy(), partner[guess] == true


def _starts(result: "Result", truth: pd.Series) -> Outcomes:
    """At each candidate, whether the true scene differs from that of the row before."""
    candidate = np.zeros(len(truth), bool)
    candidate[result.posterior["constant_data"]["candidate_row"].to_numpy()] = True
    rows = timed_rows(result).assign(true=truth, candidate=candidate)
    rows = rows.sort_values(["start", "candidate"], ascending=[True, False])
    before = rows.groupby("video")["true"].shift()
    known = rows["candidate"] & before.notna() & rows["true"].notna()
    return rows["boundary_prob"][known].to_numpy(), (rows["true"] != before)[known].to_numpy()


def _draw(axes: Axes, probability: Float[np.ndarray, " case"], outcome: Bool[np.ndarray, " case"]) -> None:
    bins = pd.DataFrame({"stated": probability, "hit": outcome}).groupby(np.digitize(probability, _EDGES))
    stated, hits, count = bins["stated"].mean(), bins["hit"].sum(), bins.size()
    low, high = (betaincinv(hits + 0.5, count - hits + 0.5, tail) for tail in (0.05, 0.95))
    axes.plot((0, 1), (0, 1), "--", color=GREY, linewidth=1)
    axes.vlines(stated, low, high, color=COLOURS[0], alpha=0.5)
    axes.plot(stated, hits / count, "o", color=COLOURS[0])
    counts = axes.secondary_xaxis("top")
    counts.set_ticks(stated, [f"n = {cases:,}" for cases in count], rotation=90, fontsize=8)
    axes.set(xlim=(-0.05, 1.05), ylim=(-0.05, 1.05), xlabel="stated probability", ylabel="share that is true")
