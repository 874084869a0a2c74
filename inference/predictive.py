"""How well a fit predicts chains of rows that it has not seen, with their labels summed out.

Given a draw of the boundaries, the weights and the fitted rows' labels, the casts, shares, means and track
effects are integrated out too, so that few draws are needed. Within a held-out chain, a second fresh draw
does not learn from the first: each has the predictive law that the fitted rows leave.
"""

from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Float, Int
from scipy import sparse
from scipy.special import expit, log_expit, logsumexp, softmax

from entscene.features.geometry import group_means
from entscene.inference.held_out import FITTED, HeldOut, gather
from entscene.inference.kernel import Kernel
from entscene.inference.runner import WATCH_EVERY, Schedule, run_chains
from entscene.inference.subsets import select_items
from entscene.models.design import Design
from entscene.models.entscene import NOISE_FLOOR, WEIGHT_FLOOR

_EXPOSURES = np.geomspace(1e-5, 1e6, 600)
_RUNS_AT_ONCE = 2048

Sites = dict[str, Any]


class _Components(NamedTuple):
    """What a fresh draw can be: a new look of each entity, then each look that has been seen."""

    entity: Int[np.ndarray, " component"]
    probability: Float[np.ndarray, "scene component"]
    mean: Float[np.ndarray, "component dim"]
    variance: Float[np.ndarray, " component"]


def held_out_scores(
    kernel: Kernel, design: Design, chain_of_row: Int[np.ndarray, " row"], schedule: Schedule
) -> Float[np.ndarray, "chain held_out"]:
    """Fit the `FITTED` rows. Give each held-out chain's log predictive density under each Markov chain."""
    held, scores = gather(design, chain_of_row), []

    def watch(states: list[Any], fitted: Design, problem: Any) -> None:
        sites = [jax.device_get(kernel.sites(jax.device_get(state), fitted, problem)) for state in states]
        scores.append([log_predictive(fitted, each, held) for each in sites])

    kept = np.bincount(design.item, chain_of_row != FITTED) == 0
    run = run_chains(kernel, select_items(design, kept), schedule, watch=watch)
    # The runner may since have counted the earliest of them as warm-up.
    scores = scores[-max(1, run.chains.boundary.shape[1] // WATCH_EVERY) :]
    return logsumexp(scores, axis=0) - np.log(len(scores))


def log_predictive(fitted: Design, sites: Sites, held: HeldOut) -> Float[np.ndarray, " held_out"]:
    """Each held-out chain's log density, given one draw of the model's sites."""
    sites = {"entity": fitted.label} | sites | fitted.fixed
    scene = np.cumsum(sites["boundary"], dtype=int) - 1
    components = _components(fitted, sites, scene)
    copy_prob = held.linked * np.where(held.same_track, sites["rho_track"], sites["rho"])
    log_copy = np.log(np.where(held.linked, copy_prob, 1).clip(1e-300))
    of_run = held.over_runs(log_copy) - log_copy[held.first] + np.log1p(-copy_prob[held.first])

    if fitted.n_dims:
        noise, n_dims = sites["noise_var"] + NOISE_FLOOR, fitted.n_dims
        each = held.size / (noise + held.size * sites["track_var"])
        precision = held.over_runs(each)
        mean = held.over_runs(each[:, None] * held.mean) / precision[:, None]
        square = (mean**2).sum(axis=1)
        # The density of the rows about their run's mean, which is the same under every component.
        log_det = held.size * np.log(2 * np.pi * noise) + np.log(held.size / each / noise)
        spread = held.over_runs(n_dims * log_det + held.scatter / noise + each * (held.mean**2).sum(axis=1))
        of_run -= (spread - precision * square) / 2
    log_prob = np.log(components.probability.clip(1e-300))
    for low in range(0, len(of_run), _RUNS_AT_ONCE):
        runs = slice(low, low + _RUNS_AT_ONCE)
        terms, label = log_prob[scene[held.unit[held.first[runs]]]], held.label[runs, None]
        if fitted.n_dims:
            miss = square[runs, None] + (components.mean**2).sum(axis=1) - 2 * mean[runs] @ components.mean.T
            widening = 1 + precision[runs, None] * components.variance
            terms -= (n_dims * np.log(widening) + precision[runs, None] * miss / widening) / 2
        of_run[runs] += logsumexp(
            np.where((label < 0) | (label == components.entity), terms, -np.inf), axis=1
        )
    return _sum_over_runs(held, of_run)


def _sum_over_runs(held: HeldOut, of_run: Float[np.ndarray, " run"]) -> Float[np.ndarray, " held_out"]:
    """The forward recursion over the ways to cut each chain into runs."""
    length = np.bincount(held.chain)
    table = np.full((len(length), length.max(), length.max()), -np.inf)
    table[held.chain[held.first], held.place[held.first], held.place[held.last]] = of_run
    forward = np.zeros((len(length), length.max() + 1))
    for last in range(length.max()):
        ending_here = forward[:, : last + 1] + table[:, : last + 1, last]
        forward[:, last + 1] = np.logaddexp.reduce(ending_here, axis=1)
    return forward[np.arange(len(length)), length]


def _components(design: Design, sites: Sites, scene_of_unit: Int[np.ndarray, " unit"]) -> _Components:
    entity, n_entities = sites["entity"], design.components
    scene, fresh = scene_of_unit[design.unit], sites["copied"] == 0

    def tally(label: np.ndarray, n_labels: int) -> Float[np.ndarray, "scene label"]:
        return sparse.coo_array((1.0 * fresh, (scene, label)), (scene_of_unit[-1] + 1, n_labels)).toarray()

    counts = tally(entity, n_entities)
    probability = _next_entity(design, sites, counts)
    if design.features is None:
        return _Components(
            np.arange(n_entities), probability, np.zeros((n_entities, 0)), np.zeros(n_entities)
        )

    # Without looks, an entity is its own only look, at no distance from it.
    _, first, look = np.unique(
        sites["look" if design.looks else "entity"], return_index=True, return_inverse=True
    )
    owner, size, look_var = entity[first], np.bincount(design.item), sites["look_var"]
    each = size / (sites["noise_var"] + NOISE_FLOOR + size * sites["track_var"])
    precision = np.bincount(look, each)
    seen = _sums(each[:, None] * group_means(design.features, design.item), look, len(owner))
    blur = 1 / (1 + look_var * precision)
    variance = 1 / (1 / sites["entity_var"] + np.bincount(owner, blur * precision, n_entities))
    mean = variance[:, None] * _sums(blur[:, None] * seen, owner, n_entities)
    if not design.looks:
        return _Components(np.arange(n_entities), probability, mean, variance)

    recalls, variety = np.bincount(look, sites["recalled"]), sites["look_variety"]
    per_recall = sites["look_concentration"] / (np.bincount(owner, recalls, n_entities) + variety)
    probability /= counts + sites["look_concentration"]
    of_looks = probability[:, owner] * (tally(look, len(owner)) + per_recall[owner] * recalls)
    return _Components(
        np.append(np.arange(n_entities), owner),
        np.hstack([probability * per_recall * variety, of_looks]),
        np.vstack([mean, blur[:, None] * (mean[owner] + look_var * seen)]),
        np.append(variance + look_var, blur * look_var + blur**2 * variance[owner]),
    )


def _sums(values: np.ndarray, group: Int[np.ndarray, " member"], n_groups: int) -> np.ndarray:
    members = (group, np.arange(len(group)))
    return sparse.csr_array((np.ones(len(group)), members), (n_groups, len(group))) @ values


def _next_entity(
    design: Design, sites: Sites, counts: Float[np.ndarray, "scene entity"]
) -> Float[np.ndarray, "scene entity"]:
    """The law of one more fresh draw in each scene, by the integral of `models.scene_likelihood`."""
    log_weight, alpha = sites["log_weight"], design.fixed.get("alpha")
    weights = WEIGHT_FLOOR + (np.exp(log_weight) if alpha is None else alpha * softmax(log_weight, axis=1))
    video = design.unit_video[sites["boundary"] > 0]
    odds = weights[video] + counts
    for each, weight in enumerate(weights if design.settings.sparse else ()):
        own = counts[video == each]
        # Given the exposure, an entity that was never drawn is in the cast with these log odds.
        in_cast = sites["cast_logit"][:, None] - weight[:, None] * _EXPOSURES
        log_node = (own > 0) @ log_expit(in_cast) - log_expit(-in_cast).sum(axis=0) + np.log(_EXPOSURES)
        node = softmax(log_node + own.sum(axis=1, keepdims=True) * np.log(-np.expm1(-_EXPOSURES)), axis=1)
        odds[video == each] *= np.where(own > 0, 1, node @ expit(in_cast).T)
    return odds / odds.sum(axis=1, keepdims=True)
