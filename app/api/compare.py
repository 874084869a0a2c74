"""Run several samplers on one posterior, and set their mixing, cost and accuracy side by side."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from entscene.api import _study
from entscene.api.executors import run_jobs
from entscene.api.result import Result
from entscene.features.errors import InputError
from entscene.features.tracklets import Tracklets, read_tracklets
from entscene.inference.diagnostics import rhat_and_ess
from entscene.inference.paper.algorithms import MergeInference, PaperKernel
from entscene.inference.runner import Schedule
from entscene.inference.samplers import choose_sampler, make_kernel
from entscene.models.design import Design

DEFAULT_SAMPLERS = ("blocked", "mi-bgs", "spmi", "smi")
_REFERENCE = "reference"
_CHARTS = [
    ("ess_per_second", "Effective draws of the scene count a second", None),
    ("boundary_distance", "Distance from the exact boundary probabilities (lower is better)", None),
    ("n_scenes", "Scenes, with their standard deviation over draws or restarts", "n_scenes_sd"),
    *_study.ACCURACY_CHARTS,
]


@dataclass(frozen=True, repr=False)
class Comparison(_study.Study):
    """docs/comparing.md lists the columns."""

    table: pd.DataFrame
    """One row a sampler."""
    boundaries: pd.DataFrame
    """One row a candidate boundary, with its probability under the reference and each sampler."""
    results: dict[str, Result]
    run: dict[str, Any]

    def write(self, folder: Path) -> None:
        from entscene.report import write_comparison

        _study.write_study(
            folder, "comparison", {"comparison": self.table, "boundaries": self.boundaries}, self.run
        )
        write_comparison(
            folder / "report.html",
            title="Samplers compared",
            table=self.table,
            verdicts=_study.verdicts(self.results),
            results=self.results,
            charts=_CHARTS,
            notes=self.run["notes"],
            about=self.run,
        )

    def __repr__(self) -> str:
        shown = ["sampler", "converged", "rhat", "n_scenes", "ess_per_second", "sampling_seconds"]
        table = self.table.filter([*shown, "boundary_distance", "pk", "adjusted_rand"])
        table = table.assign(converged=table.converged.astype("str"))
        return "\n".join([table.round(3).to_string(index=False, na_rep="-"), "", *self.run["notes"]])


def compare(
    table: Any,
    samplers: Sequence[Any] | Mapping[str, Any] | str = DEFAULT_SAMPLERS,
    model: str | None = None,
    settings: Mapping[str, Any] | None = None,
    *,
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
) -> Comparison:
    """Fit one table with each sampler, and once more with `blocked` from another seed, as the reference.

    `samplers` holds names and kernels; a mapping names them itself. The model is `paper` if any of the
    paper's samplers takes part, and `entscene` if none does; their variances then hold for all. Each fit
    is a job that `executor` may run. The other arguments are those of `fit`.
    """
    schedule = Schedule(chains, warmup, draws, max_draws, seed, init)
    named = _named(samplers)
    rows = read_tracklets(table, unknown=unknown, columns=columns)
    with_paper = any(isinstance(make_kernel(sampler), PaperKernel) for sampler in named.values())
    model = model or ("paper" if with_paper else "entscene")
    for sampler in named.values():
        # Planning refuses a bad choice before any sampler has run.
        kernel, design, _ = choose_sampler(rows, model, sampler, settings)
        kernel.plan(design)
    variances = paper_variances(design) if with_paper else {}
    settings = variances | dict(settings or {})

    jobs = {name: (rows, model, sampler, settings, schedule) for name, sampler in named.items()}
    jobs[_REFERENCE] = (rows, model, "blocked", settings, replace(schedule, seed=seed ^ 2**62, init="auto"))
    results = run_jobs(_study.fit_quietly, jobs, executor, progress=progress)
    reference = results.pop(_REFERENCE)

    boundaries = _boundaries(rows, {_REFERENCE: reference, **results})
    lines = [
        {"sampler": name, "model": model}
        | _mixing(result)
        | _distance(boundaries[name], boundaries[_REFERENCE])
        | _study.accuracy(result)
        for name, result in results.items()
    ]
    run = _study.describe(next(iter(results.values())), results)
    run |= {"reference": reference.run["verdict"], "notes": _notes(results, reference, variances, executor)}
    return Comparison(pd.DataFrame(lines).astype({"converged": "boolean"}), boundaries, results, run)


def paper_variances(design: Design) -> dict[str, float]:
    """The variances that the paper's samplers would hold fixed on this design."""
    constants = MergeInference().plan(design).settings.fixed
    return {name: float(constants[name]) for name in ("noise_var", "entity_var") if design.n_dims}


def _named(samplers: Sequence[Any] | Mapping[str, Any] | str) -> dict[str, Any]:
    if isinstance(samplers, str):
        samplers = [name.strip() for name in samplers.split(",") if name.strip()]
    if not isinstance(samplers, Sequence | Mapping) or not samplers:
        raise InputError("Give a list of samplers to compare, such as blocked and mi-bgs.")
    pairs = (
        samplers.items() if isinstance(samplers, Mapping) else [(make_kernel(s).name, s) for s in samplers]
    )
    named: dict[str, Any] = {}
    for name, sampler in pairs:
        choices = (f"{name} {number}" if number > 1 else str(name) for number in count(1))
        named[next(each for each in choices if each not in (*named, _REFERENCE, "video", "row", "start"))] = (
            sampler
        )
    return named


def _boundaries(rows: Tracklets, results: Mapping[str, Result]) -> pd.DataFrame:
    row = results[_REFERENCE].posterior["constant_data"]["candidate_row"].to_numpy()
    where = rows.table.iloc[row].assign(row=row).filter(["video", "row", "start"]).reset_index(drop=True)
    return where.assign(
        **{name: each.tracklets.boundary_prob.to_numpy()[row] for name, each in results.items()}
    )


def _mixing(result: Result) -> dict[str, Any]:
    posterior, seconds, restarts = (
        result.posterior["posterior"],
        result.run["seconds"],
        _study.is_restarts(result),
    )
    n_scenes = posterior["n_scenes"].to_numpy()
    rhat, ess = rhat_and_ess(n_scenes)
    if np.ptp(n_scenes) == 0:
        ess = np.nan  # a chain that never moves has not shown any speed
    return {
        **{key: result.run[key] for key in ("exact", "chains", "draws")},
        "converged": None if restarts else result.converged,
        "rhat": _study.worst_rhat(result),
        "n_scenes": n_scenes.mean(),
        "n_scenes_sd": n_scenes.std(),
        "n_scenes_rhat": rhat,
        "ess": ess,
        "ess_per_second": ess / max(seconds["sampling"], 1e-3),
        "n_entities": float(posterior["n_entities"].mean()),
        "compile_seconds": seconds["compiling"],
        "sampling_seconds": seconds["sampling"],
    }


def _distance(probability: pd.Series, reference: pd.Series) -> dict[str, float]:
    error = (probability - reference).abs().to_numpy()
    return {
        "boundary_distance": error.sum() / max(reference.sum(), 1),
        "boundary_max_error": error.max(initial=0),
    }


def _notes(
    results: Mapping[str, Result], reference: Result, variances: Mapping[str, float], executor: Any
) -> list[str]:
    notes = [
        "Distances are from an independent run of blocked, so even an exact sampler shows Monte Carlo error."
    ]
    if not reference.converged:
        notes.append("That reference run has NOT CONVERGED, so distances are rough. Ask for more draws.")
    if restarted := [name for name, result in results.items() if _study.is_restarts(result)]:
        notes.append(
            f"Approximate, with no R-hat or ESS: {', '.join(restarted)}. Accuracy is a mean over restarts."
        )
    if variances:
        held = " and ".join(f"{name} at {value:.3g}" for name, value in variances.items())
        notes.append(f"The paper's samplers take the variances as given, so all hold {held}.")
    if executor is not None:
        notes.append("Jobs may have run at once or on different machines, so their timings are not alike.")
    return notes
