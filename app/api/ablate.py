"""Fit variants of the model, and compare them by held-out prediction and by accuracy."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from scipy.special import logsumexp

from entscene.api import _study
from entscene.api.executors import open_executor, run_jobs
from entscene.api.result import Result
from entscene.features.errors import InputError
from entscene.features.tracklets import read_tracklets
from entscene.inference.blocked import BlockedGibbs
from entscene.inference.checks import predictive_checks
from entscene.inference.held_out import hold_out
from entscene.inference.predictive import held_out_scores
from entscene.inference.runner import Schedule
from entscene.inference.separate import fitted_apart, split_videos
from entscene.inference.variants import BASE, Variant, make_variants
from entscene.models.design import Design

_FEWEST_CHAINS = 2
_CHARTS = [
    ("elpd_diff", "Held-out log density less the base's, with its standard error", "elpd_diff_se"),
    *_study.ACCURACY_CHARTS,
]


@dataclass(frozen=True, repr=False)
class Ablation(_study.Study):
    """docs/comparing.md lists the columns."""

    table: pd.DataFrame
    """One row a variant, the base first."""
    pointwise: pd.DataFrame
    """One row a held-out chain: its first row, and its log predictive density under each variant."""
    checks: pd.DataFrame
    """Predictive checks of the base."""
    results: dict[str, Result]
    """Each variant's fit to the whole table."""
    run: dict[str, Any]

    def write(self, folder: Path) -> None:
        from entscene.report import write_comparison

        tables = {"ablation": self.table, "pointwise": self.pointwise, "checks": self.checks}
        _study.write_study(folder, "ablation", tables, self.run)
        write_comparison(
            folder / "report.html",
            title="Variants compared",
            table=self.table,
            verdicts=_study.verdicts(self.results),
            results=self.results,
            charts=_CHARTS,
            notes=self.run["notes"],
            tables={"Predictive checks of the base": self.checks},
            about=self.run,
        )

    def __repr__(self) -> str:
        shown = ["variant", "elpd_diff", "elpd_diff_se", "elpd_mcse", "converged", "n_scenes", "n_entities"]
        table = self.table.filter([*shown, "pk", "adjusted_rand"]).round(3).round(dict.fromkeys(shown, 1))
        return "\n".join([table.to_string(index=False, na_rep="-"), "", *self.run["notes"]])


def ablate(
    table: Any,
    grid: Mapping[str, Sequence[Any]] | None = None,
    model: str = "entscene",
    settings: Mapping[str, Any] | None = None,
    *,
    holdout: float = 0.2,
    chains: int = 4,
    warmup: int | None = None,
    draws: int | None = None,
    max_draws: int | None = None,
    seed: int = 0,
    init: str = "auto",
    unknown: str | None = None,
    columns: Mapping[str, str] | None = None,
    executor: Any = None,
    progress: bool = True,
) -> Ablation:
    """Compare the base, which `model` and `settings` give, with each switch off in turn, or with every
    combination in `grid`, such as `{"looks": [True, False], "alpha": [1, 10]}`.

    Each variant is fitted twice: to the whole table, and without the share `holdout` of its chains of rows,
    which it then predicts. Each fit is a job that `executor` may run. The other arguments are those of `fit`.
    """
    schedule = Schedule(chains, warmup, draws, max_draws, seed, init)
    if not 0 < holdout <= 0.5:
        raise InputError(
            f"holdout is the share of chains to predict: above 0 and at most 0.5, not {holdout}."
        )
    rows = read_tracklets(table, unknown=unknown, columns=columns)
    variants, alike = make_variants(rows, model, settings, grid)
    chain_of_row = hold_out(rows, holdout, seed)
    if chain_of_row.max() + 1 < _FEWEST_CHAINS:
        raise InputError(
            "The table has too few tracks or rows to hold some out. Give more, or raise holdout."
        )

    with open_executor(executor) as pool:
        fits = {name: (rows, model, "blocked", each.settings, schedule) for name, each in variants.items()}
        results = run_jobs(_study.fit_quietly, fits, pool, progress=progress)
        jobs = {name: (each.design, chain_of_row, schedule) for name, each in variants.items()}
        scores = run_jobs(_score, jobs, pool, progress=progress)

    pooled = pd.DataFrame({name: logsumexp(each, axis=0) - np.log(chains) for name, each in scores.items()})
    lines = [
        {"variant": name}
        | _prediction(variants[name], scores[name], pooled[name], pooled[BASE])
        | _fit_summary(result)
        | _study.accuracy(result)
        for name, result in results.items()
    ]
    held = np.flatnonzero(chain_of_row >= 0)
    row = rows.order[held[np.unique(chain_of_row[held], return_index=True)[1]]]
    pointwise = pd.DataFrame({"video": rows.table.video.to_numpy()[row], "row": row}).join(pooled)
    run = _study.describe(results[BASE], results) | {"held_out": {"chains": len(row), "rows": len(held)}}
    run["notes"] = _notes(variants, alike, results, len(row))
    return Ablation(
        pd.DataFrame(lines), pointwise, predictive_checks(results[BASE], seed=seed).table, results, run
    )


def _score(
    design: Design, chain_of_row: Int[np.ndarray, " row"], schedule: Schedule
) -> Float[np.ndarray, "chain held_out"]:
    design = replace(design)  # making it anew turns on double precision in a worker
    if not fitted_apart(design):
        return held_out_scores(BlockedGibbs(), design, chain_of_row, schedule)
    scores, video = [], design.unit_video[design.unit[design.item]]
    for number, part in enumerate(split_videos(design)):
        own = chain_of_row[video == number]
        if (own >= 0).any():
            own = np.where(own < 0, own, own - own[own >= 0].min())
            scores.append(held_out_scores(BlockedGibbs(), part.design, own, schedule))
    return np.hstack(scores)


def _prediction(variant: Variant, by_chain: np.ndarray, pooled: pd.Series, base: pd.Series) -> dict[str, Any]:
    difference = pooled - base if variant.comparable else pooled * np.nan
    return {
        "elpd": pooled.sum(),
        "elpd_se": pooled.std() * len(pooled) ** 0.5,
        "elpd_diff": difference.sum(skipna=False),
        "elpd_diff_se": difference.std() * len(pooled) ** 0.5,
        "elpd_mcse": pd.Series(by_chain.sum(axis=1)).sem(),
        "comparable": variant.comparable,
        "note": None if variant.comparable else "predicts other features than the base does",
    }


def _fit_summary(result: Result) -> dict[str, Any]:
    return {
        "converged": result.converged,
        "rhat": _study.worst_rhat(result),
        **{name: float(result.posterior["posterior"][name].mean()) for name in ("n_scenes", "n_entities")},
        "seconds": result.run["seconds"]["sampling"],
    }


def _notes(
    variants: Mapping[str, Variant], alike: list[str], results: Mapping[str, Result], n_held: int
) -> list[str]:
    notes = [
        f"elpd is the log predictive density of {n_held:,} held-out chains of rows. "
        "A negative elpd_diff means that the variant predicts worse than the base."
    ]
    if other_space := [name for name, each in variants.items() if not each.comparable]:
        notes.append(
            f"No elpd_diff for {'; '.join(other_space)}: densities of different features cannot be compared."
        )
    if alike:
        notes.append(f"The same as the base on this table, so not run: {'; '.join(alike)}.")
    if behind := sum(not result.converged for result in results.values()):
        notes.append(f"NOT CONVERGED: {behind} of the {len(results)} fits. Read elpd_diff beside elpd_mcse.")
    return notes
