"""The paper's Algorithms 2 to 4. None of them has the posterior as its stationary law."""

from dataclasses import replace
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import PRNGKeyArray

from entscene.features.errors import InputError
from entscene.inference.kernel import Draw, Kernel
from entscene.inference.paper.iteration import Options, PaperState, Surroundings, iterate
from entscene.inference.paper.problem import Constants, PaperProblem, choose_constants, make_problem
from entscene.inference.paper.rule import Labelling, log_prob_of_draws
from entscene.models.design import Design
from entscene.models.settings import MAX_COMPONENTS, PARTS

_FIRST_COMPONENTS = 128
_WINDOW = 5
"""SpMI compares the mean number of segments in this many iterations with that in those before."""


class PaperKernel(Kernel):
    """The first step labels each initial segment; each later one is an iteration of the algorithm."""

    exact = False
    stops_itself = True
    kappa = 0.95
    """The default, tuned on one episode as in the paper."""

    def plan(self, design: Design) -> Design:
        settings = design.settings
        lacking = [f"{name}=true" for name in PARTS if getattr(settings, name) and name != "whiten"]
        lacking += ["sparse=false"] * (not settings.sparse) + sorted(
            settings.fixed.keys() - Constants._fields
        )
        if lacking:
            raise InputError(
                f"The sampler {self.name} follows the paper, which has no use for {', '.join(lacking)}. "
                f"Its constants are {', '.join(Constants._fields)}; for the rest, choose the sampler blocked."
            )
        return replace(
            design,
            settings=replace(settings, fixed=choose_constants(design, self.kappa)),
            components=max(design.components, _FIRST_COMPONENTS * design.open_ended),
        )

    def prepare(self, design: Design) -> PaperProblem:
        return make_problem(design, self.kappa)

    def start(self, rng: np.random.Generator, design: Design, problem: PaperProblem, init: str) -> PaperState:
        (length, n_dims), n_slots = problem.features.shape, len(problem.unreserved)
        zeros: Any = np.zeros(n_slots, np.float32)
        arrays: list[Any] = [
            np.full(length, n_slots, np.int32),
            np.zeros(length, bool),
            np.zeros((n_slots, n_dims), np.float32),
        ]
        fields: dict[str, Any] = {
            "boundary": np.arange(length + 1) < design.n_units,
            "labelling": Labelling(*arrays, zeros, zeros, np.False_),  # type: ignore[call-arg]
            "segments": zeros,
            "iterations": np.int32(0),
            "recent_counts": np.full(2 * _WINDOW, -1, np.int32),
            "lp": np.float64(0),
        }
        return PaperState(**fields)

    def draw(self, state: PaperState, problem: PaperProblem) -> Draw:
        entity = state.labelling.entity
        return Draw(state.boundary, entity, entity, {}, {"lp": state.lp, "iterations": state.iterations - 1})

    def grow(
        self, states: list[PaperState], design: Design, problem: PaperProblem, n_entities: int, n_looks: int
    ) -> tuple[list[Any], Design, PaperProblem] | None:
        """The rule has no truncation, so a run that meets one begins again with more room."""
        if n_entities <= design.components and not any(state.labelling.out_of_slots for state in states):
            return None
        if not design.open_ended or design.components >= MAX_COMPONENTS:
            raise InputError(
                f"The sampler {self.name} needs more than {design.components} components for this table. "
                f"Raise the setting noise_var{'' if design.open_ended else ', or leave components unset'}."
            )
        design = replace(design, components=min(2 * design.components, MAX_COMPONENTS))
        problem = self.prepare(design)
        return (
            [self.start(np.random.default_rng(0), design, problem, "auto") for _ in states],
            design,
            problem,
        )

    # Kernels of one class share their compiled programs.
    def __hash__(self) -> int:
        return hash(type(self))

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self)


def _merge_either_way(around: Surroundings, problem: PaperProblem) -> Options:
    kappa = problem.constants.kappa
    return Options(
        jnp.stack([jnp.zeros_like(around.left), around.left, around.right]),
        jnp.log(jnp.stack([1 - kappa, kappa, kappa])),
    )


def _split_or_merge(around: Surroundings, problem: PaperProblem) -> Options:
    """The rest of the segment goes with the block, so its draws are judged under both options too."""
    constants = problem.constants
    earlier = jnp.stack([jnp.zeros_like(around.left), around.left])
    of_rest = [log_prob_of_draws(around.rest, each, around.segments, constants) for each in earlier]
    return Options(
        earlier + around.rest, jnp.log(jnp.stack([1 - constants.kappa, constants.kappa])) + jnp.stack(of_rest)
    )


class MergeInference(PaperKernel):
    """Algorithm 2: each segment joins a neighbour or stays as it is, until none does."""

    name = "mi-bgs"
    kappa = 0.5
    """Lower than the others', since every iteration offers each merger twice and none is undone."""

    def step(self, key: PRNGKeyArray, state: PaperState, problem: PaperProblem) -> PaperState:
        return iterate(key, state, problem, _merge_either_way, whole_segments=True)

    def has_stopped(self, state: PaperState) -> bool:
        latest, previous = np.asarray(state.recent_counts)[:2]
        return bool(latest == previous)


class SplitMergeInference(PaperKernel):
    """Algorithm 3: each initial segment starts a segment or does not, until their number settles."""

    name = "spmi"

    def step(self, key: PRNGKeyArray, state: PaperState, problem: PaperProblem) -> PaperState:
        return iterate(key, state, problem, _split_or_merge, whole_segments=False)

    def has_stopped(self, state: PaperState) -> bool:
        latest, previous = np.asarray(state.recent_counts).reshape(2, _WINDOW).mean(axis=1)
        return bool(state.iterations > 2 * _WINDOW and abs(latest - previous) <= max(0.5, 0.02 * latest))


class SweepMergeInference(PaperKernel):
    """Algorithm 4: in one pass, each initial segment joins the running segment or starts the next."""

    name = "smi"

    def step(self, key: PRNGKeyArray, state: PaperState, problem: PaperProblem) -> PaperState:
        return iterate(key, state, problem, _split_or_merge, whole_segments=False, alone_keeps_labels=True)

    def has_stopped(self, state: PaperState) -> bool:
        return bool(state.iterations > 1)
