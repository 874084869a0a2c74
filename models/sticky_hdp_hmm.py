"""The paper's baseline: the sticky HDP-HMM of Fox, Sudderth, Jordan and Willsky, in its weak limit.

Each video's rows, in time order, are one chain of hidden states. A state is reported as an entity.
docs/sticky-hdp-hmm.md has the equations.
"""

from collections.abc import Mapping
from dataclasses import replace
from math import log
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax.scipy.special import gammaln
from jaxtyping import Array, Bool, Float
from numpyro.distributions import constraints

from entscene.features.errors import InputError
from entscene.models.design import Design, make_design
from entscene.models.log_gamma import log_gamma
from entscene.models.settings import parse_number, unknown_setting

NAME = "sticky-hdp-hmm"
VARIANCE_PRIORS = {"noise_var": (2.0, 0.2), "entity_var": (2.0, 1.0)}
"""Shapes and scales of inverse gammas. Features are standardised, so variances are shares of the total."""
HYPERPARAMETERS = ("stickiness", "concentration", "gamma", *VARIANCE_PRIORS)
_SHARED_SETTINGS = ("components", "whiten", "dimensions", "shared_entities")


def prior(name: str) -> dist.Distribution:
    """In Fox's symbols, `concentration` is alpha + kappa, and `stickiness` is kappa's share of it."""
    if name in VARIANCE_PRIORS:
        return dist.InverseGamma(*VARIANCE_PRIORS[name])
    if name == "stickiness":
        return dist.Uniform(0.0, 1.0)
    return dist.LogNormal(log(10), 1.5) if name == "concentration" else dist.LogNormal(log(5), 1.0)


def sticky_hdp_hmm_model(design: Design) -> None:
    """Draw how popular each state is, then the transitions, then the path, then what is seen of it."""
    n_states = design.components
    hyper = {name: numpyro.sample(name, prior(name)) for name in sampled(design)} | {**design.settings.fixed}

    log_weight = numpyro.sample("log_weight", LogDirichlet(jnp.full(n_states, hyper["gamma"] / n_states)))
    stay = hyper["stickiness"]
    expected = (1 - stay) * jnp.exp(log_weight) + stay * jnp.eye(n_states)
    rows = LogDirichlet(hyper["concentration"] * expected).to_event(1)
    log_transition = numpyro.sample("log_transition", rows)

    paths = MarkovPaths(log_weight, log_transition, starts_chain(design))
    entity = jnp.asarray(numpyro.sample("entity", paths, obs=design.label if design.all_named else None))
    if design.some_named:
        numpyro.factor("named", jnp.where((design.label < 0) | (entity == design.label), 0.0, -jnp.inf).sum())

    if design.n_dims:
        means = dist.Normal(0.0, jnp.sqrt(hyper["entity_var"])).expand((n_states, design.n_dims))
        mean = jnp.asarray(numpyro.sample("entity_mean", means.to_event(2)))[entity]
        seen = dist.Normal(mean, jnp.sqrt(hyper["noise_var"]))
        numpyro.sample("features", seen.to_event(2), obs=design.features)


def sampled(design: Design) -> tuple[str, ...]:
    used = (name for name in HYPERPARAMETERS if design.n_dims or name not in VARIANCE_PRIORS)
    return tuple(name for name in used if name not in design.settings.fixed)


def starts_chain(design: Design) -> Bool[np.ndarray, " item"]:
    return np.diff(design.unit_video[design.unit], prepend=-1) > 0


def make_sticky_design(table: Any, settings: Mapping[str, Any] | None = None) -> Design:
    """Prepare a tracklet table for `sticky_hdp_hmm_model`. This turns on JAX's double precision."""
    shared, fixed = {"sparse": False}, {}
    for name, value in (settings or {}).items():
        if name in _SHARED_SETTINGS:
            shared[name] = value
        elif name in HYPERPARAMETERS:
            fixed[name] = _parse_stickiness(value) if name == "stickiness" else parse_number(name, value)
        else:
            raise unknown_setting(name, (*HYPERPARAMETERS, *_SHARED_SETTINGS))
    design = make_design(table, "paper", shared)
    return replace(design, settings=replace(design.settings, fixed=fixed))


def _parse_stickiness(value: Any) -> float:
    try:
        return parse_number("rho", value)
    except InputError:
        raise InputError(f"Setting stickiness must be at least 0 and below 1, not {value!r}.") from None


class LogDirichlet(dist.Distribution):
    """The logs of a Dirichlet draw, which cannot underflow. The density is that of its log ratios."""

    support: Any = constraints.real_vector
    pytree_data_fields = ("concentration",)

    def __init__(self, concentration: Float[Array, "*batch state"]) -> None:
        self.concentration = jnp.maximum(concentration, 1e-300)
        super().__init__(concentration.shape[:-1], concentration.shape[-1:], validate_args=False)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Array:
        shapes = jnp.broadcast_to(self.concentration, self.shape(sample_shape))
        return jax.nn.log_softmax(log_gamma(key, shapes))

    def log_prob(self, value: Any) -> Array:
        shapes = self.concentration
        return (shapes * value - gammaln(shapes)).sum(axis=-1) + gammaln(shapes.sum(axis=-1))


class MarkovPaths(dist.Distribution):
    """Markov chains laid end to end, each beginning where `starts` is true."""

    support: Any = constraints.independent(constraints.nonnegative_integer, 1)
    pytree_data_fields = ("log_initial", "log_transition", "starts")

    def __init__(self, log_initial: Any, log_transition: Any, starts: Any) -> None:
        self.log_initial, self.log_transition = jnp.asarray(log_initial), jnp.asarray(log_transition)
        self.starts = jnp.asarray(starts)
        super().__init__((), self.starts.shape, validate_args=False)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Array:
        def step(previous: Array, given: tuple[Array, Array]) -> tuple[Array, Array]:
            logits = jnp.where(given[1], self.log_initial, self.log_transition[previous])
            return (jax.random.categorical(given[0], logits),) * 2

        keys = jax.random.split(key, len(self.starts))
        return jnp.moveaxis(jax.lax.scan(step, jnp.zeros(sample_shape, int), (keys, self.starts))[1], 0, -1)

    def log_prob(self, value: Any) -> Array:
        moved = self.log_transition[jnp.roll(value, 1, axis=-1), value]
        return jnp.where(self.starts, self.log_initial[value], moved).sum(axis=-1)
