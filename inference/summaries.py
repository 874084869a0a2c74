"""The tables of a result: rows, scenes, entities and appearances."""

from collections import Counter
from itertools import count, pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from entscene.features.geometry import group_means, spread_sample
from entscene.features.tracklets import Tracklets
from entscene.inference.chains import Chains
from entscene.inference.estimates import Clustering, best_boundaries, best_clustering, start_intervals

SEPARATOR = "; "


class Estimate(NamedTuple):
    boundary: Bool[np.ndarray, " unit"]
    clustering: Clustering
    names: np.ndarray
    """The name of each label of the clustering."""


class Summary(NamedTuple):
    tracklets: pd.DataFrame
    scenes: pd.DataFrame
    entities: pd.DataFrame
    appearances: pd.DataFrame


def point_estimate(rows: Tracklets, chains: Chains, clustering: Clustering | None = None) -> Estimate:
    design = chains.design
    sizes = np.bincount(design.unit, minlength=design.n_units).astype(float)
    boundary = best_boundaries(chains.boundary.reshape(-1, design.n_units), sizes, design.starts_video)
    draws = chains.entity.reshape(-1, design.n_items)
    if clustering is None:
        clustering = best_clustering(draws, np.bincount(design.item).astype(float), len(rows.label_names))

    start, end = _times(rows)
    screen_time = np.bincount(clustering.entity[design.item], end - start, minlength=len(rows.label_names))
    names = np.array([*rows.label_names, *[""] * (len(screen_time) - len(rows.label_names))], object)
    unused_names = (name for number in count(1) if (name := f"entity_{number}") not in rows.label_names)
    for label in np.argsort(-screen_time, kind="stable"):
        if label in clustering.entity and not names[label]:
            names[label] = next(unused_names)
    return Estimate(boundary, clustering, names)


def summarise(rows: Tracklets, chains: Chains, estimate: Estimate) -> Summary:
    design, (start, end) = chains.design, _times(rows)
    boundary_prob = chains.boundary.mean(axis=(0, 1))
    scene = (np.cumsum(estimate.boundary) - 1)[rows.unit]
    timeline = pd.DataFrame(
        {
            "video": np.array(rows.video_names, object)[rows.video],
            "scene": scene - scene[np.searchsorted(rows.video, rows.video)],
            "entity": estimate.names[estimate.clustering.entity[design.item]],
            "entity_prob": estimate.clustering.probability[design.item],
            "boundary_prob": np.where(np.diff(rows.unit, prepend=-1) > 0, boundary_prob[rows.unit], 0),
            "start": start,
            "end": end,
            "seconds": end - start,
            "row": rows.order,
            "overall_scene": scene,
        }
    )
    added = timeline.set_index("row").sort_index()[["scene", "entity", "entity_prob", "boundary_prob"]]
    kept = rows.table.rename(columns={"scene": "input_scene"} if "input_scene" not in rows.table else {})
    tracklets = kept.assign(**{str(name): column.to_numpy() for name, column in added.items()})
    return Summary(
        tracklets,
        _scenes(timeline, rows, chains, estimate),
        _entities(timeline, chains),
        _appearances(timeline),
    )


def _times(rows: Tracklets) -> tuple[Float[np.ndarray, " row"], Float[np.ndarray, " row"]]:
    """Seconds; in a video without times, each row lasts from its number to the next."""
    number = np.arange(len(rows.order)) - np.searchsorted(rows.video, rows.video)
    if "start" not in rows.table:
        return number, number + 1
    start, end = (rows.table[name].to_numpy(float)[rows.order] for name in ("start", "end"))
    return np.where(np.isnan(start), number, start), np.where(
        np.isnan(start), number + 1, np.fmax(start, end)
    )


def _scenes(timeline: pd.DataFrame, rows: Tracklets, chains: Chains, estimate: Estimate) -> pd.DataFrame:
    draws, chosen = chains.boundary.reshape(-1, len(estimate.boundary)), np.flatnonzero(estimate.boundary)
    low, high = start_intervals(draws, chosen)
    unit_start = timeline.start.to_numpy()[np.searchsorted(rows.unit, np.arange(len(estimate.boundary)))]
    presence = (
        timeline.groupby(["overall_scene", "entity"])
        .seconds.sum()
        .sort_values(ascending=False, kind="stable")
    )
    by_scene = timeline.groupby("overall_scene")
    return (
        by_scene.agg(
            video=("video", "first"), scene=("scene", "first"), start=("start", "min"), end=("end", "max")
        )
        .assign(
            cast=presence.reset_index().groupby("overall_scene").entity.agg(SEPARATOR.join),
            start_low=unit_start[low],
            start_high=unit_start[high],
            boundary_prob=by_scene.boundary_prob.first(),
            interval_prob=[
                draws[:, first : last + 1].any(axis=1).mean() for first, last in zip(low, high, strict=True)
            ],
            first_row=by_scene.row.first(),
            rows=by_scene.size(),
        )
        .reset_index(drop=True)
    )


def _entities(timeline: pd.DataFrame, chains: Chains) -> pd.DataFrame:
    design = chains.design
    code, names = pd.factorize(timeline.entity)
    typicality = timeline.seconds
    if design.features is not None:
        typicality = -pd.Series(
            ((design.features - group_means(design.features, code)[code]) ** 2).sum(axis=1)
        )
    by_entity = timeline.assign(item=design.item).groupby("entity")
    return (
        by_entity.agg(
            screen_time=("seconds", "sum"),
            tracklets=("row", "size"),
            scenes=("overall_scene", "nunique"),
            videos=("video", "nunique"),
        )
        .assign(
            looks=pd.Series(_count_looks(chains, code[np.unique(design.item, return_index=True)[1]]), names),
            typical_row=typicality.groupby(timeline.entity).idxmax().map(timeline.row),
            entity_prob=by_entity.entity_prob.mean(),
            one_off=by_entity.item.nunique() == 1,
        )
        .sort_values("screen_time", ascending=False, kind="stable")
        .reset_index()
    )


def _count_looks(chains: Chains, entity: Int[np.ndarray, " item"]) -> Int[np.ndarray, " entity"]:
    """The posterior median number of looks among each entity's items."""
    n_entities = entity.max() + 1
    if not chains.design.looks:
        return np.ones(n_entities, int)
    draws = chains.look.reshape(-1, len(entity)).astype(int)
    counts = [
        np.bincount(np.unique(look * n_entities + entity) % n_entities)
        for look in draws[spread_sample(len(draws), 25)]
    ]
    return np.quantile(counts, 0.5, axis=0, method="lower")


def _appearances(timeline: pd.DataFrame) -> pd.DataFrame:
    """The paper's level-1 segments: stretches of a scene in which the same entities are on screen."""
    segments: list[list] = []
    for (video, scene), rows in timeline.groupby(["video", "scene"], sort=False):
        names = rows.entity.tolist()
        events = sorted(
            zip([*rows.start, *rows.end], [-1] * len(names) + [1] * len(names), names * 2, strict=True)
        )
        on_screen: Counter[str] = Counter()
        for (time, ends, name), (following, *_) in pairwise(events):
            on_screen[name] -= ends
            on_screen = +on_screen
            # Ends that differ by rounding alone would make slivers.
            if on_screen and following - time > 1e-3:
                label = SEPARATOR.join(sorted(on_screen))
                if segments and segments[-1][:2] == [video, scene] and segments[-1][4] == label:
                    segments[-1][3] = following
                else:
                    segments.append([video, scene, time, following, label])
    return pd.DataFrame(segments, columns=["video", "scene", "start", "end", "entities"])
