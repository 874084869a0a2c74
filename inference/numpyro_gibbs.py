"""NumPyro's own samplers on `entscene_model`, behind the kernel interface."""

from copy import copy, deepcopy
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray
from numpyro.distributions import Independent
from numpyro.distributions.transforms import biject_to
from numpyro.infer import NUTS, DiscreteHMCGibbs
from numpyro.infer.mcmc import MCMCKernel
from numpyro.primitives import Messenger

from entscene.features.errors import InputError
from entscene.inference.blocked import BlockedGibbs
from entscene.inference.kernel import Draw, Kernel
from entscene.inference.keys import chain_key
from entscene.inference.problem import Problem
from entscene.inference.sites import from_sites
from entscene.models.design import CROWDED, Design
from entscene.models.entscene import entscene_model, prior

MOST_WORK = 10**8
"""Evaluations of the log density in a sweep, times the numbers that each reads: some seconds a sweep."""


@jax.tree_util.register_static
@dataclass(frozen=True, eq=False)
class _Bound:
    """NumPyro's kernels remember the model's arguments, so each design has a copy of its own."""

    sampler: MCMCKernel
    design: Design


class _Wrapped(NamedTuple):
    bound: _Bound
    problem: Problem


class _Enumerable(Independent):
    def enumerate_support(self, expand: bool = True) -> Any:
        return self.base_dist.enumerate_support(expand)


class _ListSupports(Messenger):
    """NumPyro's discrete Gibbs asks each site for the values of one entry, which `to_event` hides."""

    def process_message(self, msg: dict[str, Any]) -> None:
        if isinstance(law := msg.get("fn"), Independent) and law.has_enumerate_support:
            msg["fn"] = _Enumerable(law.base_dist, law.reinterpreted_batch_ndims)


class NumPyroKernel(Kernel):
    """Wraps an `MCMCKernel` that is built on `entscene_model`; by default, discrete Gibbs with NUTS.

    Its chains start where the blocked sampler's do, and it records the same quantities.
    """

    def __init__(self, sampler: MCMCKernel | None = None, name: str | None = None) -> None:
        if sampler is not None and not _runs_entscene_model(sampler):
            raise InputError(
                f"The sampler {type(sampler).__name__} is not built on entscene_model. "
                "Give it entscene.models.entscene.entscene_model as its model."
            )
        self.name = name or ("numpyro" if sampler is None else type(sampler).__name__)
        self.sampler, self.warmup = sampler, 0

    def for_warmup(self, sweeps: int) -> "NumPyroKernel":
        kernel = copy(self)
        kernel.warmup = sweeps
        return kernel

    def plan(self, design: Design) -> Design:
        if self.sampler is None:
            _refuse_if_large(design)
        return design

    def prepare(self, design: Design) -> _Wrapped:
        sampler = deepcopy(self.sampler) or DiscreteHMCGibbs(NUTS(entscene_model))
        return _Wrapped(_Bound(sampler, design), BlockedGibbs().prepare(design))

    def start(self, rng: np.random.Generator, design: Design, problem: _Wrapped, init: str) -> Any:
        blocked = BlockedGibbs()
        sites = blocked.sites(blocked.start(rng, design, problem.problem, init), design, problem.problem)
        values = {
            name: np.asarray(value, float if value.dtype.kind == "f" else int)
            for name, value in sites.items()
            if name != "n_scenes"
        }

        def begin(key: Array, values: dict[str, Array]) -> Any:
            free = {name: biject_to(prior(name).support).inv(values[name]) for name in design.sampled}
            with _ListSupports():
                return problem.bound.sampler.init(key, self.warmup, values | free, (design,), {})

        try:
            # A key of plain integers, since a checkpoint stores the state's arrays as they are.
            state = jax.jit(begin)(rng.integers(2**32, size=2, dtype=np.uint32), values)
        except (ValueError, RuntimeError, ImportError) as error:
            raise InputError(f"The sampler {self.name} cannot start on this model: {error}") from error
        return jax.tree.map(np.asarray, state)

    def step(self, key: PRNGKeyArray, state: Any, problem: _Wrapped) -> Any:
        return problem.bound.sampler.sample(state, (problem.bound.design,), {})

    def sites(self, state: Any, design: Design, problem: _Wrapped) -> dict[str, Array]:
        sampler = problem.bound.sampler
        return sampler.postprocess_fn((design,), {})(getattr(state, sampler.sample_field))

    def draw(self, state: Any, problem: _Wrapped) -> Draw:
        design = problem.bound.design
        padded = from_sites(chain_key(0), self.sites(state, design, problem), design, problem.problem)
        draw = BlockedGibbs().draw(jax.tree.map(jnp.asarray, padded), problem.problem)
        return draw._replace(stats={"lp": draw.stats["lp"]})

    def grow(self, states: list[Any], design: Design, problem: Any, n_entities: int, n_looks: int) -> None:
        if design.open_ended and CROWDED * design.components < n_entities:
            raise InputError(
                f"The sampler {self.name} uses {n_entities} of {design.components} components, and cannot "
                "add more. Raise the setting components."
            )


def _runs_entscene_model(sampler: MCMCKernel) -> bool:
    """A kernel that names no model is taken on trust. NumPyro wraps some models in `partial`."""
    model: Any = getattr(sampler, "model", entscene_model)
    while getattr(model, "args", None):
        model = model.args[0]
    return model is entscene_model


def _refuse_if_large(design: Design) -> None:
    """NumPyro evaluates the whole log density for each value of each discrete variable."""
    n_items, n_entities = design.n_items, design.components
    labels = 2 + n_entities * (not design.all_named) + n_items * design.looks
    evaluations = n_items * labels + design.n_units * (1 + n_entities * design.settings.sparse)
    numbers = (
        design.n_units * n_entities + 10 * n_items + (len(design.item) + n_entities) * design.n_dims / 10
    )
    if evaluations * numbers > MOST_WORK:
        raise InputError(
            f"This table is too large for the sampler numpyro: each sweep would evaluate the whole model "
            f"{evaluations:,} times. Use fewer rows, lower the setting components, "
            "or choose the sampler blocked."
        )
