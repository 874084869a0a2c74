"""Boundaries and casts, given the labels, with the scenes' shares integrated out.

Windows of candidates are redrawn in turn. A window's `width` candidates cut the items between the
nearest boundaries outside it into `width + 1` atoms: the head, the units inside, and the tail. Arrays
below are indexed by a possible scene's first atom, and then by its last.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.special import gammaln
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from entscene.inference.problem import Problem
from entscene.inference.scenes import log_prob_unused
from entscene.inference.state import State
from entscene.inference.window_terms import (
    Window,
    duration_terms,
    label_terms,
    make_draws,
    open_window,
)
from entscene.models import partition, quick
from entscene.models.categorical import choose
from entscene.models.distributions import log_prob_not_empty
from entscene.models.entscene import boundary_log_odds
from entscene.models.scene_likelihood import Grid, log_grid_error, log_integrand, make_grid, sum_nodes
from entscene.models.sequences import latest


class _Tables(NamedTuple):
    """What one sweep's windows share."""

    grid: Grid
    weight: Float[Array, "video entity"]
    log_if_drawn: Float[Array, "video node entity"]
    """What a node's term gains if the scene draws the entity; also its chance of being cast undrawn."""
    log_if_none_drawn: Float[Array, "video node"]
    log_normaliser: Float[Array, " item+1"]
    """log(Gamma(n) * P(the cast is not empty)) for a scene of n draws."""


class _Progress(NamedTuple):
    unit: Int[Array, ""]
    scene_start: Int[Array, ""]
    boundary: Bool[Array, " unit"]
    cast: Bool[Array, "unit entity"]
    tally: Int[Array, " 2"]


def resample_boundaries(
    key: PRNGKeyArray, state: State, problem: Problem, width: int = 31, n_nodes: int = 20
) -> State:
    """Exact for any `width` and `n_nodes`, which set only the cost, the mixing and the acceptance rate."""
    n_units = len(state.boundary)
    width = min(width, n_units - 1)
    shift_key, window_key = jax.random.split(key)
    tables = _make_tables(shift_key, state, problem, n_nodes)
    draws = make_draws(state, problem)
    hyper = state.hyper
    log_odds = boundary_log_odds(problem.covariates, hyper.kappa, hyper.gap_weight, hyper.context_weight)
    # Windows move forwards, so the boundaries ahead of one are still those of the old state.
    next_boundary = n_units - latest((jnp.append(state.boundary, False) | problem.starts_video)[::-1])[::-1]
    next_video = n_units - latest(problem.starts_video[::-1])[::-1]

    def redraw(progress: _Progress) -> _Progress:
        offset_key, proposal_key = jax.random.split(jax.random.fold_in(window_key, progress.unit))
        opens_video = problem.starts_video[progress.unit]
        first, scene_start = (
            progress.unit + opens_video,
            jnp.where(opens_video, progress.unit, progress.scene_start),
        )
        # A first window of random width moves all the edges, independently of the state.
        most = jnp.where(opens_video, 1 + (jax.random.uniform(offset_key) * width).astype(jnp.int32), width)
        most = jnp.minimum(most, next_video[first] - first)
        window = open_window(first, most, scene_start, next_boundary, width, draws, problem)

        prior = duration_terms(window, log_odds, hyper.duration_weight, problem)
        old_starts = jnp.append(True, progress.boundary[window.start[1:]] & window.real[1:])
        video = problem.unit_video[scene_start]
        starts, cast, accepted = _propose(
            proposal_key, window, prior, old_starts, progress.cast[window.start], video, tables, state
        )
        starts = jnp.where(accepted, starts, old_starts)
        return _Progress(
            unit=first + window.n_candidates,
            scene_start=jnp.where(starts, window.start, 0).max(),
            boundary=progress.boundary.at[jnp.where(window.real, window.start, n_units)].set(
                starts, mode="drop"
            ),
            cast=progress.cast.at[jnp.where(starts & accepted, window.start, n_units)].set(cast, mode="drop"),
            tally=progress.tally + jnp.array([accepted, 1], jnp.int32),
        )

    start = _Progress(jnp.int32(0), jnp.int32(0), state.boundary, state.cast, jnp.zeros(2, jnp.int32))
    end = jax.lax.while_loop(lambda progress: progress.unit < problem.n_units, redraw, start)
    return state._replace(
        boundary=end.boundary, cast=end.cast, boundary_acceptance=end.tally[0].astype(float) / end.tally[1]
    )


def _make_tables(key: PRNGKeyArray, state: State, problem: Problem, n_nodes: int) -> _Tables:
    weight = problem.weight(state.log_weight)
    expected_mass = (
        jnp.where(problem.real_weight, weight * jax.nn.sigmoid(state.cast_logit), 0).sum() / problem.n_videos
    )
    grid = make_grid(expected_mass + 0.1, jax.random.uniform(key), n_nodes)
    logit, mass, node = (
        each.astype(jnp.float32) for each in (state.cast_logit, weight[:, None], grid.node[:, None])
    )
    log_normaliser = gammaln(jnp.arange(len(state.boundary) + 1.0)) + log_prob_not_empty(state.cast_logit)
    return _Tables(
        grid,
        weight,
        quick.log_sigmoid(logit - mass * node),
        log_prob_unused(logit, mass, node).sum(axis=2),
        log_normaliser,
    )


def _propose(
    key: PRNGKeyArray,
    window: Window,
    log_prior: Float[Array, "first last"],
    old_starts: Bool[Array, " atom"],
    old_cast: Bool[Array, "atom entity"],
    video: Int[Array, ""],
    tables: _Tables,
    state: State,
) -> tuple[Bool[Array, " atom"], Bool[Array, "atom entity"], Bool[Array, ""]]:
    """Draw boundaries, a node for each scene and its cast, all under the grid, and test the grid's error."""
    partition_key, noise_key = jax.random.split(key)
    atoms, weight, log_if_drawn = (
        jnp.arange(len(old_starts)),
        tables.weight[video],
        tables.log_if_drawn[video],
    )
    terms = label_terms(window, weight, log_if_drawn, state)
    grid = jax.tree.map(lambda each: each.astype(jnp.float32), tables.grid)
    by_node = (
        terms.by_node
        + tables.log_if_none_drawn[video, :, None, None]
        + log_integrand(grid, terms.n_draws.astype(jnp.float32))
    )
    over_nodes = sum_nodes(by_node)
    log_cast = jnp.where(terms.n_draws > 0, over_nodes - tables.log_normaliser[terms.n_draws], 0)
    log_weight = log_prior + terms.log_urn + log_cast
    starts = partition.sample(partition_key, partition.banded(log_weight))

    def last_atom(starts: Array) -> Array:
        return jnp.where(starts & (atoms > atoms[:, None]), atoms, len(atoms)).min(axis=1) - 1

    noise = jax.random.uniform(noise_key, (len(atoms), len(weight) + 3), jnp.float32)
    for_node, for_test, for_cast = jnp.split(noise, [2, 3], axis=1)
    last = last_atom(starts)
    node = choose(for_node.T, jnp.exp(by_node[:, atoms, last] - over_nodes[atoms, last]).T)
    cast = window.drawn(last, len(weight)) | (for_cast < jnp.exp(log_if_drawn)[node])

    n_draws = terms.n_draws[atoms, jnp.stack([last_atom(old_starts), last])].astype(float)
    errors = log_grid_error(tables.grid, jnp.stack([old_cast @ weight, cast @ weight]), n_draws)
    old_error, new_error = jnp.where(jnp.stack([old_starts, starts]), errors, 0).sum(axis=1)
    return starts, cast, jnp.log(for_test[0, 0]) < new_error - old_error
