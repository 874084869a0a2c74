"""Fit the model to tables of tracklets."""

import os
import platform
from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from entscene.api.executors import run_jobs
from entscene.api.result import FORMAT_VERSION, Result
from entscene.features.tracklets import Tracklets, read_tracklets
from entscene.inference.chains import Chains
from entscene.inference.estimates import Clustering
from entscene.inference.kernel import Kernel
from entscene.inference.matching import match_by_means, match_scenes
from entscene.inference.posterior import to_datatree
from entscene.inference.runner import Run, Schedule, run_chains
from entscene.inference.samplers import choose_sampler
from entscene.inference.separate import fitted_apart, join_runs, split_videos
from entscene.inference.summaries import point_estimate, summarise
from entscene.models.design import Design


def fit(
    table: Any,
    model: str | None = None,
    sampler: str | Kernel = "blocked",
    settings: Mapping[str, Any] | None = None,
    *,
    chains: int = 4,
    warmup: int | None = None,
    draws: int | None = None,
    max_draws: int | None = None,
    seed: int = 0,
    init: str = "auto",
    keep_labels: int = 0,
    unknown: str | None = None,
    columns: Mapping[str, str] | None = None,
    progress: bool = True,
    checkpoint: str | os.PathLike[str] | None = None,
    resume: bool = False,
    segment: Callable[[Chains], Any] | None = None,
    executor: Any = None,
) -> Result:
    """Find the scenes and entities of one video or several, with their probabilities.

    `table` is a path, a DataFrame, a feature array or a list of them. `settings` holds switches and fixed
    hyperparameters. Without `draws`, sampling goes on until the chains converge or reach `max_draws`.
    Progress is saved to the file `checkpoint`, if one is named, and `resume` goes on from it.
    `segment` maps the draws to the units at which the reported scenes start, in place of Binder's loss.
    The model is `entscene`, or `paper` for the paper's samplers. With `shared_entities` off, each video is
    a job of its own, which `executor` may run.
    """
    schedule = Schedule(chains, warmup, draws, max_draws, seed, init, keep_labels)
    rows = read_tracklets(table, unknown=unknown, columns=columns)
    kernel, design, model = choose_sampler(rows, model, sampler, settings)
    path = Path(checkpoint) if checkpoint else None
    if not fitted_apart(design):
        run = run_chains(kernel, design, schedule, progress=progress, checkpoint=path, resume=resume)
        return make_result(rows, run, model, kernel, schedule, segment)

    parts = split_videos(design)
    # A worker may be on another machine, so only this process saves progress.
    paths = [
        path.with_stem(f"{path.stem}_{video}") if path and executor is None else None
        for video in range(len(parts))
    ]
    jobs = {
        name: (kernel, part.design, replace(schedule, seed=seed ^ video), paths[video], resume)
        for video, (name, part) in enumerate(zip(rows.video_names, parts, strict=True))
    }
    run, clustering = join_runs(design, parts, run_jobs(_run_video, jobs, executor, progress=progress))
    result = make_result(rows, run, model, kernel, schedule, segment, clustering)
    for saved in filter(None, paths):
        saved.unlink(missing_ok=True)
    return result


def _run_video(kernel: Kernel, design: Design, schedule: Schedule, path: Path | None, resume: bool) -> Run:
    # Making the design anew turns on double precision in a worker.
    return run_chains(kernel, replace(design), schedule, checkpoint=path, resume=resume)


def make_result(
    rows: Tracklets,
    run: Run,
    model: str,
    kernel: Kernel,
    schedule: Schedule,
    segment: Callable[[Chains], Any] | None = None,
    clustering: Clustering | None = None,
) -> Result:
    design = run.chains.design
    settings: dict[str, Any] = asdict(design.settings) | {"components": design.components}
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
    estimate = point_estimate(rows, run.chains, clustering)
    if segment is not None:
        estimate = estimate._replace(boundary=segment(run.chains))
    summary, matches, counterpart = summarise(rows, run.chains, estimate), None, None
    if fitted_apart(design):
        counterpart = match_by_means(design, estimate.clustering.entity)
        taken_for = dict(zip(estimate.names, estimate.names[counterpart], strict=False))
        summary.entities["counterpart"] = summary.entities.entity.map(taken_for)
    if design.n_videos > 1:
        matches = match_scenes(rows, run.chains, estimate, counterpart)
    return Result(
        *summary,
        matches=matches,
        diagnostics=run.diagnosis.table.rename_axis("quantity").reset_index(),
        posterior=to_datatree(rows, run.chains, schedule.keep_labels),
        run=about,
        chains=run.chains,
        row_order=rows.order,
    )
