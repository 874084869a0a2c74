"""Fit the model to tables of tracklets."""

import os
import platform
from collections.abc import Callable, Mapping
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

from entscene.api.result import FORMAT_VERSION, Result
from entscene.features.tracklets import Tracklets, read_tracklets
from entscene.inference.chains import Chains
from entscene.inference.kernel import Kernel
from entscene.inference.posterior import to_datatree
from entscene.inference.runner import Run, Schedule, run_chains
from entscene.inference.samplers import make_kernel
from entscene.inference.summaries import point_estimate, summarise
from entscene.models.design import make_design


def fit(
    table: Any,
    model: str = "entscene",
    sampler: str | Kernel = "blocked",
    settings: Mapping[str, Any] | None = None,
    *,
    chains: int = 4,
    warmup: int | None = None,
    draws: int | None = None,
    max_draws: int = Schedule.max_draws,
    seed: int = 0,
    init: str = "auto",
    keep_labels: int = 0,
    unknown: str | None = None,
    columns: Mapping[str, str] | None = None,
    progress: bool = True,
    checkpoint: str | os.PathLike[str] | None = None,
    resume: bool = False,
    segment: Callable[[Chains], Any] | None = None,
) -> Result:
    """Find the scenes and entities of one video or several, with their probabilities.

    `table` is a path, a DataFrame, a feature array or a list of them. `settings` holds switches and fixed
    hyperparameters. Without `draws`, sampling goes on until the chains converge or reach `max_draws`.
    Progress is saved to the file `checkpoint`, if one is named, and `resume` goes on from it.
    `segment` maps the draws to the units at which the reported scenes start, in place of Binder's loss.
    """
    schedule = Schedule(chains, warmup, draws, max_draws, seed, init, keep_labels)
    kernel = make_kernel(sampler)
    rows = read_tracklets(table, unknown=unknown, columns=columns)
    design = make_design(rows, model, settings)
    run = run_chains(
        kernel,
        design,
        schedule,
        progress=progress,
        checkpoint=Path(checkpoint) if checkpoint else None,
        resume=resume,
    )
    return make_result(rows, run, model, kernel, schedule, segment)


def make_result(
    rows: Tracklets,
    run: Run,
    model: str,
    kernel: Kernel,
    schedule: Schedule,
    segment: Callable[[Chains], Any] | None = None,
) -> Result:
    design = run.chains.design
    settings = asdict(design.settings) | {"components": design.components}
    fixed = settings.pop("fixed")
    about = {
        "format_version": FORMAT_VERSION,
        "versions": {name: version(name) for name in ("entscene", "jax", "numpyro", "numpy")}
        | {"python": platform.python_version()},
        "model": model,
        "sampler": kernel.name,
        "exact": kernel.exact,
        "settings": settings | fixed,
        "seed": int(schedule.seed),
        "init": schedule.init,
        "chains": int(schedule.chains),
        "warmup": int(run.warmup),
        "draws": run.chains.boundary.shape[1],
        "inputs": rows.checksums,
        "converged": run.diagnosis.converged,
        "verdict": run.diagnosis.verdict,
        "seconds": {name: round(value, 3) for name, value in run.seconds.items()},
    }
    estimate = point_estimate(rows, run.chains)
    if segment is not None:
        estimate = estimate._replace(boundary=segment(run.chains))
    return Result(
        *summarise(rows, run.chains, estimate),
        diagnostics=run.diagnosis.table.rename_axis("quantity").reset_index(),
        posterior=to_datatree(rows, run.chains, schedule.keep_labels),
        run=about,
        chains=run.chains,
        row_order=rows.order,
    )
