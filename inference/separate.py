"""Videos that share no entities: a design for each, and their runs joined into one."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Int

from entscene.features.geometry import spread_sample
from entscene.inference.chains import Chains, count_distinct, watched_pairs
from entscene.inference.diagnostics import Diagnosis
from entscene.inference.estimates import Clustering, best_clustering
from entscene.inference.runner import Run
from entscene.inference.subsets import select_videos
from entscene.models.design import Design


class Part(NamedTuple):
    design: Design
    names: Int[np.ndarray, " name"]
    """The whole table's label for each of the part's first entities."""


def fitted_apart(design: Design) -> bool:
    return not design.settings.shared_entities and design.n_videos > 1


def split_videos(design: Design) -> list[Part]:
    parts = []
    for video in range(design.n_videos):
        part = select_videos(design, np.array([video]))
        names = np.arange(design.label.max() + 1)
        if design.n_dims and not design.all_named:
            # A name that this video never uses must not fall to one of its unnamed entities.
            names = np.unique(part.label[part.label >= 0])
            part = replace(part, label=np.where(part.label < 0, -1, np.searchsorted(names, part.label)))
        parts.append(Part(part, names))
    return parts


def join_runs(design: Design, parts: list[Part], runs: Mapping[str, Run]) -> tuple[Run, Clustering]:
    """One run of the whole design, and its best clustering. Only named entities span videos.

    The videos are independent, so any pairing of their draws is a draw of the whole.
    """
    each = [run.chains for run in runs.values()]
    n_draws = min(chains.boundary.shape[1] for chains in each)
    label_draws = spread_sample(n_draws, min(len(chains.label_draws) for chains in each))
    each = [_thinned(chains, n_draws, label_draws) for chains in each]

    entities, looks, clusterings = [], [], []
    n_entities, n_looks = design.label.max() + 1, 0
    for part, chains in zip(parts, each, strict=True):
        n_unnamed = max(0, chains.entity.max() + 1 - len(part.names))
        # The last entry keeps -1, which marks a cluster that matches none.
        number = np.r_[part.names, n_entities + np.arange(n_unnamed), -1].astype(np.int32)
        draws, size = chains.entity.reshape(-1, part.design.n_items), np.bincount(part.design.item)
        best = best_clustering(draws, size.astype(float), len(part.names))
        clusterings.append(Clustering(number[best.entity], best.probability, number[best.aligned]))
        entities.append(number[chains.entity])
        looks.append(chains.look + n_looks)
        n_entities, n_looks = n_entities + n_unnamed, looks[-1].max() + 1
    entity = np.concatenate(entities, axis=-1)

    # Labels are kept only now and then, so what needs all videos' labels at once is held in between.
    latest = np.searchsorted(label_draws, np.arange(n_draws), side="right") - 1
    one, other = watched_pairs(design).T
    counts = {"n_scenes": np.sum([chains.parameters["n_scenes"] for chains in each], axis=0)}
    counts["n_entities"] = count_distinct(entity)[:, latest]
    joined = Chains(
        design=design,
        boundary=np.concatenate([chains.boundary for chains in each], axis=-1),
        same_entity=(entity[..., one] == entity[..., other])[:, latest],
        parameters=counts | {name: value for name, value in _by_video(each).items() if name not in counts},
        stats={"lp": np.sum([chains.stats["lp"] for chains in each], axis=0)},
        entity=entity,
        look=np.concatenate(looks, axis=-1),
        label_draws=label_draws,
    )
    seconds = pd.DataFrame([run.seconds for run in runs.values()]).sum()
    run = Run(
        joined,
        _diagnosis({name: run.diagnosis for name, run in runs.items()}),
        max(run.warmup for run in runs.values()),
        {str(name): float(value) for name, value in seconds.items()},
    )
    return run, Clustering(*(np.concatenate(field, axis=-1) for field in zip(*clusterings, strict=True)))


def _thinned(chains: Chains, n_draws: int, label_draws: Int[np.ndarray, " kept"]) -> Chains:
    """`n_draws` draws, with each draw of the labels still beside the boundaries that it was drawn with."""
    kept = spread_sample(len(chains.label_draws), len(label_draws))
    draws = spread_sample(chains.boundary.shape[1], n_draws)
    draws[label_draws] = chains.label_draws[kept]
    return replace(
        chains,
        boundary=chains.boundary[:, draws],
        parameters={name: value[:, draws] for name, value in chains.parameters.items()},
        stats={name: value[:, draws] for name, value in chains.stats.items()},
        entity=chains.entity[:, kept],
        look=chains.look[:, kept],
    )


def _by_video(each: list[Chains]) -> dict[str, np.ndarray]:
    """Each parameter with a last axis of videos; NaN for a video that has no use for it."""
    found: dict[str, np.ndarray] = {}
    for video, chains in enumerate(each):
        scalars = {name: value for name, value in chains.parameters.items() if name != "context_weight"}
        if "context_weight" in chains.parameters:
            weights = np.moveaxis(chains.parameters["context_weight"], -1, 0)
            scalars |= {f"context_weight_{index}": value for index, value in enumerate(weights)}
        for name, value in scalars.items():
            shape = value.shape[:2]
            found.setdefault(name, np.full((*shape, len(each)), np.nan))[..., video] = value.reshape(shape)
    return found


def _diagnosis(each: Mapping[str, Diagnosis]) -> Diagnosis:
    table = pd.concat([one.table.add_suffix(f" ({video})", axis=0) for video, one in each.items()])
    behind = [video for video, one in each.items() if not one.converged]
    if not behind:
        return Diagnosis(table, True, f"Converged in each of {len(each)} videos, fitted apart.")
    verdict = f"{each[behind[0]].verdict} That is for {behind[0]}, one of {len(each)} videos fitted apart"
    more = f"; the same holds for {len(behind) - 1} more." if len(behind) > 1 else "."
    return Diagnosis(table, False, verdict + more)
