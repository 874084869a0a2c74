"""The exact blocked sampler of the sticky HDP-HMM.

block          conditions on     redraws                       integrates out
states         weights, means    transitions, then the path
concentration  the path          concentration                 transitions
moves          hyperparameters   the path, pairs of weights    transitions, means
weights        the path          gamma, weights, stickiness    transitions
means          the path          means, variances              transitions
"""

from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int, PRNGKeyArray

from entscene.features.geometry import group_means
from entscene.inference.kernel import Draw, Kernel
from entscene.inference.problem import pad
from entscene.inference.start import clusters
from entscene.inference.sticky_labels import resample_states
from entscene.inference.sticky_moves import split_and_merge, with_states
from entscene.inference.sticky_parameters import (
    log_joint,
    resample_concentration,
    resample_means,
    resample_weights,
)
from entscene.inference.sticky_state import StickyProblem, StickyState, make_path, make_problem
from entscene.models.design import CROWDED, Design
from entscene.models.runtime import bucket
from entscene.models.settings import MAX_COMPONENTS
from entscene.models.sticky_hdp_hmm import sticky_hdp_hmm_model

_make_path = jax.jit(make_path)


@dataclass(unsafe_hash=True)
class StickyGibbs(Kernel):
    """The three numbers change only how quickly it mixes."""

    move_rate: float = 0.5
    """The chance that a sweep has a round of split and merge moves."""
    margin: float = 25.0
    log_floor: float = -250.0
    """These two are explained in `sticky_labels`."""

    name = "blocked"
    model = staticmethod(sticky_hdp_hmm_model)

    def prepare(self, design: Design) -> StickyProblem:
        return make_problem(design)

    def start(
        self, rng: np.random.Generator, design: Design, problem: StickyProblem, init: str
    ) -> StickyState:
        typical = {"stickiness": 0.7, "concentration": 10.0, "gamma": 5.0}
        hyper = {name: value ** rng.uniform(0.6, 1.4) for name, value in typical.items()}
        return _state_of(_first_states(rng, design, init), hyper, design, problem)

    def step(self, key: PRNGKeyArray, state: StickyState, problem: StickyProblem) -> StickyState:
        state_key, coin_key, move_key, concentration_key, weight_key, mean_key = jax.random.split(key, 6)
        state = with_states(
            state, resample_states(state_key, state, problem, self.margin, self.log_floor), problem
        )
        state = resample_concentration(concentration_key, state, problem)
        if not problem.has_features:
            return resample_weights(weight_key, state, problem)
        moves = jax.random.bernoulli(coin_key, self.move_rate)
        state = jax.lax.cond(moves, lambda: split_and_merge(move_key, state, problem), lambda: state)
        return resample_means(mean_key, resample_weights(weight_key, state, problem), problem)

    def draw(self, state: StickyState, problem: StickyProblem) -> Draw:
        """A scene starts at each candidate boundary across which the state changes."""
        entity = state.path.entity
        boundary = (~problem.follows | (entity != jnp.roll(entity, 1)))[problem.first_item]
        parameters = {name: state.hyper[name] for name in problem.sampled}
        return Draw(boundary, entity, entity, parameters, {"lp": log_joint(state, problem)})

    def sites(self, state: StickyState, design: Design, problem: StickyProblem) -> dict[str, Array]:
        """Every latent site but `log_transition`."""
        sites = {name: state.hyper[name] for name in problem.sampled}
        sites["log_weight"] = state.log_weight[: design.components]
        if not design.all_named:
            sites["entity"] = state.path.entity[: design.n_items]
        if design.n_dims:
            sites["entity_mean"] = state.entity_mean[: design.components, : design.n_dims]
        return sites

    def plan(self, design: Design) -> Design:
        if design.features is None or not design.open_ended:
            return design
        expected = int(clusters(design.features, design.n_dims, 2, MAX_COMPONENTS, 1)[0].max()) + 1
        return replace(design, components=max(design.components, min(bucket(2 * expected), 256)))

    def grow(
        self, states: list[StickyState], design: Design, problem: StickyProblem, n_entities: int, n_looks: int
    ) -> tuple[list[Any], Design, StickyProblem] | None:
        if not (design.open_ended and CROWDED * design.components < n_entities):
            return None
        design = replace(design, components=min(bucket(design.components + 1), MAX_COMPONENTS))
        problem = make_problem(design)
        paths = [np.asarray(state.path.entity)[: design.n_items] for state in states]
        return (
            [
                _state_of(*each, design, problem)
                for each in zip(paths, (s.hyper for s in states), strict=True)
            ],
            design,
            problem,
        )


def _first_states(rng: np.random.Generator, design: Design, init: str) -> Int[np.ndarray, " item"]:
    """Unnamed items start apart from the named ones, where there is room."""
    n_named = int(design.label.max()) + 1
    most = max(1, (design.components - n_named) // 2)
    if init == "one":
        entity = np.zeros(design.n_items, int)
    elif init == "random" or design.features is None:
        entity = rng.integers(most, size=design.n_items)
    else:
        entity = clusters(design.features, design.n_dims, rng.uniform(1.5, 2.5), most, 1)[0]
    # A cluster that holds named items starts under one of their names.
    slot = np.minimum(n_named + np.arange(most), design.components - 1)
    slot[entity[design.label >= 0]] = design.label[design.label >= 0]
    return np.where(design.label < 0, slot[entity], design.label)


def _state_of(
    entity: Int[np.ndarray, " item"], hyper: dict[str, Any], design: Design, problem: StickyProblem
) -> Any:
    """A state whose weights, means and variances fit the given path."""
    size = np.bincount(entity, minlength=design.components)
    mean = np.zeros((problem.n_slots, len(problem.real_dim)), np.float32)
    variances = {"noise_var": 1.0, "entity_var": 1.0}
    if design.features is not None:
        used, group = np.unique(entity, return_inverse=True)
        mean[used, : design.n_dims] = fitted = group_means(design.features, group)
        scatter = ((design.features - fitted[group]) ** 2).mean(axis=1).sum()
        variances["noise_var"] = (scatter + 0.1) / (design.n_items - len(used) + 1)
    weight = np.sqrt(size) + 1e-3
    return StickyState(
        {name: np.float64(value) for name, value in (hyper | variances | {**design.settings.fixed}).items()},  # type: ignore[misc]
        pad(np.log(weight / weight.sum()), problem.n_slots, -np.inf),
        mean,  # type: ignore[arg-type]
        _make_path(pad(entity, len(problem.label)), problem),
    )
