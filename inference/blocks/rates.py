"""The chances of a boundary and of a mistaken overlap, given what happened."""

import jax
import jax.numpy as jnp
from jax.scipy.special import xlog1py, xlogy
from jaxtyping import Array, Float, PRNGKeyArray

from entscene.inference.lattice import redraw_hyper
from entscene.inference.problem import Problem
from entscene.inference.state import Hyper, State
from entscene.models import quick
from entscene.models.entscene import boundary_log_odds
from entscene.models.sequences import scene_age, youth


def resample_rates(key: PRNGKeyArray, state: State, problem: Problem) -> State:
    """Redraw kappa and the weights of its covariates, then eps."""
    boundary_key, eps_key = jax.random.split(key)
    young = youth(scene_age(state.boundary))
    names = ("kappa", "duration_weight", "gap_weight", "context_weight")
    free = jnp.isnan(jnp.hstack([getattr(problem.fixed, name) for name in names]))
    # Boundaries are rare, so nearly all the information in this regression lies at them.
    predictors = jnp.column_stack([-jnp.ones_like(young), young, problem.covariates]) * free
    at_boundaries = predictors * (state.boundary & ~problem.starts_video[:-1])[:, None]
    information, axes = jnp.linalg.eigh(0.7 * at_boundaries.T @ at_boundaries + jnp.eye(len(free)))
    hyper = redraw_hyper(
        boundary_key,
        state.hyper,
        problem.fixed,
        names,
        lambda hyper: boundary_log_prob(hyper, young, state, problem),
        (axes / jnp.sqrt(information)).T,
    )
    return state._replace(hyper=hyper._replace(eps=_draw_eps(eps_key, state, problem)))


def _draw_eps(key: PRNGKeyArray, state: State, problem: Problem) -> Float[Array, ""]:
    tally = flag_tallies(state, problem)[2]
    direction = jnp.sqrt((1 / (1 + tally)).sum()).reshape(1, 1)
    return redraw_hyper(
        key, state.hyper, problem.fixed, ("eps",), lambda hyper: _log_prob(hyper.eps, tally), direction
    ).eps


def boundary_log_prob(
    hyper: Hyper, young: Float[Array, " unit"], state: State, problem: Problem
) -> Float[Array, ""]:
    log_odds = boundary_log_odds(problem.covariates, hyper.kappa, hyper.gap_weight, hyper.context_weight)
    terms = quick.log_sigmoid(jnp.where(state.boundary, 1, -1) * (log_odds + hyper.duration_weight * young))
    return jnp.where(problem.real_unit & ~problem.starts_video[:-1], terms, 0).sum()


def flag_tallies(state: State, problem: Problem) -> Float[Array, "3 2"]:
    """How often the events of rho, rho_track and eps did and did not happen."""
    linked = problem.predecessor >= 0
    mistaken = jnp.equal(*state.entity[problem.overlaps.T]) == problem.together
    events = [
        (state.copied, linked & ~problem.same_track),
        (state.copied, linked & problem.same_track),
        (mistaken, problem.real_pair),
    ]
    return jnp.array([[(trial & event).sum(), (trial & ~event).sum()] for event, trial in events], float)


def flag_log_prob(hyper: Hyper, tallies: Float[Array, "3 2"]) -> Float[Array, ""]:
    return _log_prob(jnp.stack([hyper.rho, hyper.rho_track, hyper.eps]), tallies)


def _log_prob(prob: Float[Array, "*event"], tally: Float[Array, "*event 2"]) -> Float[Array, ""]:
    return (xlogy(tally[..., 0], prob) + xlog1py(tally[..., 1], -prob)).sum()
