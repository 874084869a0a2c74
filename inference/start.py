"""Where chains start. This is plain NumPy, so it compiles nothing."""

from typing import Any

import jax
import numpy as np
from jaxtyping import Float, Int
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.cluster.vq import vq
from scipy.optimize import linear_sum_assignment

from entscene.features.geometry import group_means, spread_sample
from entscene.inference.problem import Problem, pad
from entscene.inference.state import Hyper, State
from entscene.models.design import HYPERPARAMETERS, Design

INITS = ("auto", "one", "random")
_CERTAIN = 1e30
"""The log odds of being cast, for every entity without `sparse` and, negated, for padding."""
_TYPICAL = {
    **{"kappa": 0.9, "gap_weight": 0.5, "duration_weight": 0.3, "context_weight": 0.01},
    **{"gamma": 5.0, "alpha_rate": 1.0, "beta": 5.0, "cast_size": 5.0},
    **{"rho": 0.3, "rho_track": 0.7, "eps": 0.03, "look_concentration": 15.0, "look_variety": 3.0},
    **{"entity_var": 0.5, "look_var": 0.5, "track_var": 0.1, "noise_var": 0.2},
}


def blank_state(design: Design, problem: Problem) -> Any:
    """A state of the right shapes: one scene a video, whose cast is everyone."""
    length, n_dims = problem.mean.shape
    n_entities, n_looks = problem.entity_slots, problem.look_slots
    real = np.arange(n_entities) < design.components
    values = {name: np.full(shape, _TYPICAL[name]) for name, shape in design.sampled.items()} | design.fixed
    arrays: dict[str, Any] = {
        "boundary": pad(design.starts_video, length),
        "entity": np.zeros(length, np.int32),
        "copied": np.zeros(length, bool),
        "log_weight": np.full((problem.video_slots, n_entities), -np.log(design.components)),
        "cast_logit": np.where(real, 0 if design.settings.sparse else _CERTAIN, -_CERTAIN),
        "cast": np.tile(real, (length, 1)),
        "log_share": np.zeros((length, n_entities), np.float32),
        "entity_mean": np.zeros((n_entities, n_dims), np.float32),
        "look": np.zeros(length, np.int32),
        "recalled": np.zeros(length, bool),
        "look_offset": np.zeros((n_looks, n_dims), np.float32),
        "look_weight": np.zeros(n_looks),
        "unseen_weight": np.ones(n_entities),
        "exposure": np.zeros(length),
        "empty_casts": np.zeros(()),
        "boundary_acceptance": np.ones(()),
    }
    return State(Hyper(*(np.asarray(values[name], float) for name in HYPERPARAMETERS)), **arrays)  # type: ignore[arg-type]


def start_state(rng: np.random.Generator, design: Design, problem: Problem, init: str) -> State:
    """`one`: one scene, entity and look. `random`: labels at random. `auto`: agglomerative clusters.

    Under `auto` and `random`, each chain has its own thresholds, rate of boundaries and hyperparameters.
    """
    state, length = blank_state(design, problem), len(problem.unit)
    points = np.asarray(problem.mean)[: design.n_items]
    entity, look = _labels(rng, design, points, problem.look_slots, init)
    rate = 0 if init == "one" else np.exp(rng.uniform(np.log(0.005), np.log(0.5)))
    counts = np.zeros_like(state.log_weight)
    np.add.at(counts, (design.unit_video[design.unit], entity), 1)
    log_weight = np.log(5 * (counts + 0.01) / (counts.sum(axis=1, keepdims=True) + 1))
    jittered: dict[str, Any] = {
        name: np.asarray(getattr(state.hyper, name) ** rng.uniform(0.6, 1.4)) for name in design.sampled
    }
    state = state._replace(
        hyper=state.hyper._replace(**jittered),
        boundary=state.boundary | pad(rng.random(design.n_units) < rate, length),
        entity=pad(entity, length),
        log_weight=log_weight,
        log_share=log_weight[np.asarray(problem.unit_video)].astype(np.float32),
    )
    if not design.n_dims:
        return state

    used, entity = np.unique(entity, return_inverse=True)
    fitted = group_means(points, entity)
    state.entity_mean[used] = fitted
    if design.looks:
        owner = entity[np.unique(look, return_index=True)[1]]
        offsets, sizes = group_means(points, look) - fitted[owner], np.bincount(look)
        state.look_offset[: len(owner)] = offsets
        state.look_weight[: len(owner)] = sizes / (1 + np.bincount(entity))[owner]
        state.unseen_weight[used] = 1 / (1 + np.bincount(entity))
        state = state._replace(look=pad(look, length), recalled=pad(np.ones(len(look), bool), length))
    return state._replace(
        hyper=_fit_noise(state.hyper, design, problem, points, look if design.looks else entity)
    )


def _fit_noise(
    hyper: Hyper, design: Design, problem: Problem, points: np.ndarray, group: np.ndarray
) -> Hyper:
    """Noise variances by moments; in many dimensions their posteriors are too narrow to walk in from afar."""
    n_repeats, n_spare = len(design.item) - design.n_items, design.n_items - group.max() - 1
    between = (((points - group_means(points, group)[group]) ** 2).sum() / design.n_dims + 0.1) / (
        n_spare + 1
    )
    within = (float(np.asarray(problem.scatter).sum()) / design.n_dims + 0.1) / (n_repeats + 1)
    fitted = {"noise_var": within, "track_var": between / 2} if n_repeats else {"noise_var": between}
    sampled: dict[str, Any] = {name: np.asarray(fitted[name]) for name in fitted.keys() & design.sampled}
    return hyper._replace(**sampled)


def _labels(
    rng: np.random.Generator,
    design: Design,
    points: Float[np.ndarray, "item dim"],
    look_slots: int,
    init: str,
) -> tuple[Int[np.ndarray, " item"], Int[np.ndarray, " item"]]:
    n_items, n_entities = design.n_items, max(1, design.components // 2)
    n_looks = max(1, look_slots // 2)
    if init == "one":
        look = entity = np.zeros(n_items, int)
    elif init == "random" or not design.n_dims:
        look = rng.integers(n_looks if look_slots else n_items, size=n_items)
        entity = rng.integers(n_entities, size=look.max() + 1)[look]
    else:
        look, entity = clusters(points, design.n_dims, rng.uniform(0.85, 1.15), n_looks, n_entities)
    if (design.label >= 0).any():
        votes = np.zeros((design.components, design.components))
        np.add.at(votes, (entity[design.label >= 0], design.label[design.label >= 0]), 1)
        # An unnamed cluster should not start under a name that it has no claim to.
        votes[np.unique(entity), : design.label.max() + 1] -= 0.5
        entity = np.where(design.label < 0, linear_sum_assignment(-votes)[1][entity], design.label)
    pairs = np.unique(look * design.components + entity, return_inverse=True)[1]
    return entity, pairs if pairs.max() < look_slots else np.unique(entity, return_inverse=True)[1]


def clusters(
    points: Float[np.ndarray, "item dim"], n_dims: int, looseness: float, most_looks: int, most_entities: int
) -> tuple[Int[np.ndarray, " item"], Int[np.ndarray, " item"]]:
    """Two cuts of one average-linkage tree over a sample; other items join their nearest in the sample."""
    if len(points) < 2:
        return np.zeros(1, int), np.zeros(1, int)
    sample = points[spread_sample(len(points))]
    tree = linkage(sample, "average", "sqeuclidean")
    nearest = np.arange(len(points)) if len(sample) == len(points) else vq(points, sample)[0]

    def cut(distance: float, most: int) -> np.ndarray:
        by_distance = fcluster(tree, looseness * distance * n_dims, "distance")
        return (by_distance if by_distance.max() <= most else fcluster(tree, most, "maxclust"))[nearest] - 1

    return cut(0.5, most_looks), cut(1.4, most_entities)


def widen(state: State, design: Design, problem: Problem) -> State:
    """The same state in a problem with more slots; the new ones are empty."""
    blank = blank_state(design, problem)
    real = np.asarray(state.cast_logit) > -_CERTAIN
    state = state._replace(
        cast_logit=state.cast_logit[real], log_weight=state.log_weight[:, real], cast=state.cast[:, real]
    )
    blank = blank._replace(log_weight=blank.log_weight - 10, log_share=blank.log_share - 1e3)

    def into(wide: np.ndarray, narrow: Any) -> np.ndarray:
        wide = wide.copy()
        wide[tuple(map(slice, narrow.shape))] = narrow
        return wide

    return jax.tree.map(into, blank, state)
