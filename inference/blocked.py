"""The exact blocked Gibbs sampler."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax.ops import segment_sum
from jaxtyping import Array, PRNGKeyArray

from entscene.features.geometry import group_means
from entscene.inference.blocks.boundaries import resample_boundaries
from entscene.inference.kernel import Draw, Kernel
from entscene.inference.log_joint import log_joint
from entscene.inference.problem import Problem, make_problem
from entscene.inference.sites import to_sites
from entscene.inference.start import clusters, start_state, widen
from entscene.inference.state import State
from entscene.inference.sweep import BLOCKS, Block, sweep
from entscene.models.design import CROWDED, Design
from entscene.models.runtime import bucket
from entscene.models.settings import MAX_COMPONENTS


class BlockedGibbs(Kernel):
    """`blocks` replaces blocks of the sweep by name; a new name adds a block at its end."""

    name = "blocked"

    def __init__(self, blocks: Mapping[str, Block] | None = None, name: str | None = None) -> None:
        self.blocks = {**BLOCKS, **(blocks or {})}
        self.name = name or self.name

    def prepare(self, design: Design) -> Problem:
        return make_problem(design)

    def start(self, rng: np.random.Generator, design: Design, problem: Problem, init: str) -> State:
        return start_state(rng, design, problem, init)

    def step(self, key: PRNGKeyArray, state: State, problem: Problem) -> State:
        return sweep(key, state, problem, self.blocks)

    def draw(self, state: State, problem: Problem) -> Draw:
        parameters = state.hyper._asdict()
        if problem.alpha is None:
            parameters["alpha"] = jnp.where(problem.real_entity, jnp.exp(state.log_weight), 0).sum(axis=1)
        if problem.look_slots:
            parameters["n_looks"] = (
                segment_sum(state.recalled.astype(int), state.look, problem.look_slots) > 0
            ).sum()
        stats = {"lp": log_joint(state, problem), "boundary_acceptance": state.boundary_acceptance}
        return Draw(
            state.boundary,
            state.entity,
            state.look if problem.look_slots else state.entity,
            parameters,
            stats,
        )

    def sites(self, state: State, design: Design, problem: Problem) -> dict[str, Array]:
        return to_sites(state, design) | {"n_scenes": state.boundary.sum()}

    def plan(self, design: Design) -> Design:
        if design.features is None or not design.open_ended:
            return design
        look, entity = clusters(
            group_means(design.features, design.item), design.n_dims, 1, MAX_COMPONENTS, MAX_COMPONENTS
        )
        # Without looks, every look takes a component of its own.
        expected = int((entity if design.looks else look).max()) + 1
        return replace(design, components=max(design.components, min(bucket(int(expected / CROWDED)), 256)))

    def grow(
        self, states: list[State], design: Design, problem: Problem, n_entities: int, n_looks: int
    ) -> tuple[list[Any], Design, Problem] | None:
        more_entities = design.open_ended and CROWDED * design.components < n_entities
        more_looks = 0 < CROWDED * problem.look_slots < n_looks and problem.look_slots < len(problem.unit)
        if not (more_entities or more_looks):
            return None
        design = replace(
            design,
            components=min(bucket(design.components + 1), MAX_COMPONENTS)
            if more_entities
            else design.components,
        )
        problem = make_problem(design, problem.look_slots * (2 if more_looks else 1))
        return [widen(state, design, problem) for state in states], design, problem

    # Equal kernels share their compiled programs.
    def __hash__(self) -> int:
        return hash((type(self), *self.blocks.items()))

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)


_ONE_AT_A_TIME = partial(resample_boundaries, width=1)


def single_site() -> BlockedGibbs:
    """The same sweep, but one boundary at a time."""
    return BlockedGibbs({"boundaries": _ONE_AT_A_TIME}, name="single-site")
