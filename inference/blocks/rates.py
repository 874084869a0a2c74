"""The chances of a boundary, of a copy and of a mistaken overlap, given what happened."""

import jax
import jax.numpy as jnp
from jax.nn import log_sigmoid
from jax.scipy.special import xlog1py, xlogy
from jaxtyping import Array, Float, PRNGKeyArray

from entscene.inference.lattice import redraw_hyper
from entscene.inference.problem import Problem
from entscene.inference.state import Hyper, State
from entscene.models.entscene import boundary_log_odds
from entscene.models.sequences import scene_age, youth


def resample_rates(key: PRNGKeyArray, state: State, problem: Problem) -> State:
    """Redraw kappa and the weights of its covariates, then rho, rho_track and eps."""
    boundary_key, flag_key = jax.random.split(key)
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

    tallies = flag_tallies(state, problem)
    deviation = jnp.sqrt((1 / (1 + tallies)).sum(axis=1))
    names_of_flags = ("rho", "rho_track", "eps")
    hyper = redraw_hyper(
        flag_key,
        hyper,
        problem.fixed,
        names_of_flags,
        lambda hyper: flag_log_prob(hyper, tallies),
        jnp.diag(deviation),
    )
    return state._replace(hyper=hyper)


def boundary_log_prob(
    hyper: Hyper, young: Float[Array, " unit"], state: State, problem: Problem
) -> Float[Array, ""]:
    log_odds = boundary_log_odds(problem.covariates, hyper.kappa, hyper.gap_weight, hyper.context_weight)
    terms = log_sigmoid(jnp.where(state.boundary, 1, -1) * (log_odds + hyper.duration_weight * young))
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
    probs = jnp.stack([hyper.rho, hyper.rho_track, hyper.eps])
    return (xlogy(tallies[:, 0], probs) + xlog1py(tallies[:, 1], -probs)).sum()
