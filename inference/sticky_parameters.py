"""The sticky HDP-HMM's weights, means and hyperparameters given its path, and its log density."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax.ops import segment_sum
from jax.scipy.special import gammaln
from jaxtyping import Array, Float, PRNGKeyArray

from entscene.inference.lattice import lattice_walk
from entscene.inference.sticky_state import StickyProblem, StickyState, log_urn_weights, pseudocounts
from entscene.models.log_gamma import log_gamma
from entscene.models.sticky_hdp_hmm import VARIANCE_PRIORS, prior

_LARGEST_LOG = 20.0
"""Twelve prior standard deviations out. Beyond it, differences of log-gammas are lost to rounding."""


def resample_concentration(key: PRNGKeyArray, state: StickyState, problem: StickyProblem) -> StickyState:
    """Only changes of state are seated at tables. Seating the many repeats would pin the concentration."""
    table_key, walk_key = jax.random.split(key)
    path, stay = state.path, state.hyper["stickiness"]
    changes = problem.follows & (path.entity != jnp.roll(path.entity, 1))
    n_tables = (changes & _open_tables(table_key, state, problem)[0]).sum()
    repeats = segment_sum((problem.follows & ~changes).astype(float), path.entity, problem.n_slots)
    share = jnp.where(repeats > 0, stay + (1 - stay) * jnp.exp(state.log_weight), 1)

    def log_likelihood(concentration: Array) -> Array:
        of_repeats = gammaln(concentration * share + repeats) - gammaln(concentration * share)
        return (
            n_tables * jnp.log(concentration) + (of_repeats + _log_denominators(concentration, state)).sum()
        )

    return _walk(walk_key, "concentration", log_likelihood, n_tables, state, problem)


def resample_weights(key: PRNGKeyArray, state: StickyState, problem: StickyProblem) -> StickyState:
    """Seat all transitions at tables. Given the tables, draw gamma, then the weights and the stickiness."""
    table_key, walk_key, gamma_key = jax.random.split(key, 3)
    by_weight, by_stickiness = _open_tables(table_key, state, problem)
    # A video's first state is drawn straight from the weights.
    consults = by_weight | (problem.real_item & ~problem.follows)
    tables, n_states = (
        segment_sum(consults.astype(float), state.path.entity, problem.n_slots),
        problem.real_state.sum(),
    )

    def log_likelihood(gamma: Array) -> Array:
        of_states = gammaln(gamma / n_states + tables) - gammaln(gamma / n_states)
        return of_states.sum() + gammaln(gamma) - gammaln(gamma + tables.sum())

    state = _walk(walk_key, "gamma", log_likelihood, (tables > 0).sum(), state, problem)
    of_stickiness = 1.0 + jnp.stack([by_stickiness.sum(), by_weight.sum()])
    draws = log_gamma(gamma_key, jnp.append(state.hyper["gamma"] / n_states + tables, of_stickiness))
    return state._replace(
        hyper=_updated(state, {"stickiness": jax.nn.sigmoid(draws[-2] - draws[-1])}, problem),
        log_weight=jax.nn.log_softmax(jnp.where(problem.real_state, draws[:-2], -jnp.inf)),
    )


def _open_tables(key: PRNGKeyArray, state: StickyState, problem: StickyProblem) -> tuple[Array, Array]:
    """The transitions that open a table served by the weights, and those that open one served by kappa."""
    from_weights, from_stickiness = pseudocounts(state, problem)
    seat = jax.random.uniform(key, from_weights.shape) * (from_weights + from_stickiness + state.path.earlier)
    opens = problem.follows & (seat < from_weights + from_stickiness)
    return opens & (seat < from_weights), opens & (seat >= from_weights)


def _walk(
    key: PRNGKeyArray,
    name: str,
    log_likelihood: Callable[[Array], Array],
    n_informative: Array,
    state: StickyState,
    problem: StickyProblem,
) -> StickyState:
    """Redraw a positive hyperparameter. The step lies between what the prior and the counts suggest."""
    if name not in problem.sampled:
        return state

    def log_density(point: Array) -> Array:
        value = jnp.exp(point[0])
        density = log_likelihood(value) + prior(name).log_prob(value) + point[0]
        return jnp.where(point[0] < _LARGEST_LOG, density, -jnp.inf)

    step_key, walk_key = jax.random.split(key)
    step = 1.5 * (1.0 + n_informative) ** (-jax.random.uniform(step_key, (1, 1)) / 2)
    point = lattice_walk(walk_key, jnp.log(state.hyper[name])[None], log_density, step)
    return state._replace(hyper=state.hyper | {name: jnp.exp(point[0])})


def resample_means(key: PRNGKeyArray, state: StickyState, problem: StickyProblem) -> StickyState:
    """The means in use, then the variances, then the other means, which would only slow the variances."""
    mean_key, variance_key = jax.random.split(key)
    path, hyper, n_dims = state.path, state.hyper, problem.real_dim.sum()
    noise = jax.random.normal(mean_key, path.total.shape, jnp.float32) * problem.real_dim
    variance = 1 / (1 / hyper["entity_var"] + path.size / hyper["noise_var"])[:, None]
    used = (path.size > 0)[:, None]
    mean = jnp.where(used, variance * path.total / hyper["noise_var"] + jnp.sqrt(variance) * noise, 0)

    prior_shape, prior_scale = jnp.array([VARIANCE_PRIORS[name] for name in ("noise_var", "entity_var")]).T
    shape = prior_shape + n_dims * jnp.stack([path.size.sum(), used.sum()]) / 2
    scale = prior_scale + jnp.stack([_squared_miss(mean, state, problem), (mean**2).sum()]) / 2
    noise_var, entity_var = scale / jnp.exp(log_gamma(variance_key, shape))
    hyper = _updated(state, {"noise_var": noise_var, "entity_var": entity_var}, problem)
    mean = jnp.where(used, mean, jnp.sqrt(hyper["entity_var"]) * noise * problem.real_state[:, None])
    return state._replace(hyper=hyper, entity_mean=mean.astype(jnp.float32))


def log_joint(state: StickyState, problem: StickyProblem) -> Float[Array, ""]:
    """The model's log density, with the transition probabilities integrated out."""
    hyper, n_states, n_dims = state.hyper, problem.real_state.sum(), problem.real_dim.sum()
    shape, mean = hyper["gamma"] / n_states, state.entity_mean.astype(float)

    def log_normal(squares: Array, count: Array, variance: Array) -> Array:
        return -(squares / variance + count * n_dims * jnp.log(2 * jnp.pi * variance)) / 2

    return (
        sum(prior(name).log_prob(hyper[name]) for name in problem.sampled)
        + gammaln(hyper["gamma"])
        + jnp.where(problem.real_state, shape * state.log_weight - gammaln(shape), 0).sum()
        + log_urn_weights(state, problem).sum()
        + _log_denominators(hyper["concentration"], state).sum()
        + log_normal((mean**2).sum(), n_states, hyper["entity_var"])
        + log_normal(_squared_miss(mean, state, problem), state.path.size.sum(), hyper["noise_var"])
    )


def _log_denominators(concentration: Array, state: StickyState) -> Float[Array, " state"]:
    return gammaln(concentration) - gammaln(concentration + state.path.departures)


def _squared_miss(mean: Float[Array, "state dim"], state: StickyState, problem: StickyProblem) -> Array:
    return problem.sum_of_squares + (mean * (state.path.size[:, None] * mean - 2 * state.path.total)).sum()


def _updated(state: StickyState, drawn: dict[str, Array], problem: StickyProblem) -> dict[str, Array]:
    return state.hyper | {name: value for name, value in drawn.items() if name in problem.sampled}
