"""The casts and their prior, through the auxiliary variables that make them independent."""

import jax
import jax.numpy as jnp
from jax.nn import log_sigmoid
from jaxtyping import Array, PRNGKeyArray

from entscene.inference.lattice import redraw_hyper
from entscene.inference.problem import Problem
from entscene.inference.scenes import cast_log_likelihood, current_scenes
from entscene.inference.state import Hyper, State
from entscene.models import quick
from entscene.models.log_gamma import log_gamma
from entscene.models.sequences import count_earlier


def resample_exposure(key: PRNGKeyArray, state: State, problem: Problem) -> State:
    """Draw each scene's t = -log Beta(cast's weight, draws), and the empty casts rejected before its own."""
    scenes, weight = current_scenes(state, problem), problem.weight(state.log_weight)
    n_draws, log_prob_empty = scenes.n_draws(), log_sigmoid(-state.cast_logit).sum()

    def draw(chunk: Array, scene: Array, real: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        gamma_key, empty_key = jax.random.split(jax.random.fold_in(key, chunk))
        real &= n_draws[scene] > 0
        mass = (state.cast[scene] * weight[problem.unit_video[scene]]).sum(axis=1)
        of_draws, of_mass = log_gamma(gamma_key, jnp.where(real, jnp.stack([n_draws[scene], mass]), 1))
        rejected = jnp.floor(jax.random.exponential(empty_key, scene.shape) / -log_prob_empty)
        exposure = carry[0].at[scene].set(real * jax.nn.softplus(of_draws - of_mass), mode="drop")
        return exposure, carry[1] + jnp.where(real, rejected, 0).sum()

    exposure, empty_casts = scenes.fold(draw, (jnp.zeros_like(state.exposure), jnp.zeros(())))
    return state._replace(exposure=exposure, empty_casts=empty_casts)


def resample_casts(key: PRNGKeyArray, state: State, problem: Problem, steps: int = 2) -> State:
    """Walk each entity's chance of being cast with the casts summed out; draw the casts; then redraw the
    chances' prior with the chances integrated out, and the chances."""
    walk_key, cast_key, hyper_key, logit_key = jax.random.split(key, 4)
    scenes, weight = current_scenes(state, problem), problem.weight(state.log_weight)
    first_draw = scenes.fresh & (count_earlier(state.entity, scenes.fresh, scenes.of_item) == 0)
    movable = problem.sparse & problem.real_entity
    noise = jax.random.logistic(walk_key, (steps + 1, 2, problem.entity_slots))

    def walk(carry: tuple[Array, Array], given: tuple[Array, Array]) -> tuple[tuple[Array, Array], None]:
        (logit, score), (jump, margin) = carry, given
        proposed = logit + jump
        new_score = cast_log_likelihood(
            proposed, weight, state.entity, first_draw, state.exposure, scenes, problem
        )
        new_score += state.hyper.cast_size / problem.components * log_sigmoid(proposed)
        new_score += (state.hyper.beta + state.empty_casts) * log_sigmoid(-proposed)
        accepted = movable & (new_score - score > margin)
        return (jnp.where(accepted, proposed, logit), jnp.where(accepted, new_score, score)), None

    # The first step stays put, and so scores the present values.
    jumps, margins = noise[:, 0].at[0].set(0), log_sigmoid(noise[:, 1])
    (logit, _), _ = jax.lax.scan(
        walk, (state.cast_logit, jnp.full(problem.entity_slots, -jnp.inf)), (jumps, margins)
    )
    drawn = scenes.tally(state.entity, problem.entity_slots)

    def draw(chunk: Array, scene: Array, real: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        exposure = state.exposure[scene, None]
        chance = jax.nn.sigmoid(logit - weight[problem.unit_video[scene]] * exposure)
        cast = (drawn[scene] > 0) | (
            jax.random.uniform(jax.random.fold_in(cast_key, chunk), chance.shape) < chance
        )
        return carry[0].at[scene].set(cast, mode="drop"), carry[1] + (
            cast & real[:, None] & (exposure > 0)
        ).sum(axis=0)

    cast, times_cast = scenes.fold(draw, (state.cast, jnp.zeros(problem.entity_slots)))
    times_left_out = (state.exposure > 0).sum() + state.empty_casts - times_cast

    def shapes(hyper: Hyper) -> Array:
        return jnp.stack([hyper.cast_size / problem.components + times_cast, hyper.beta + times_left_out])

    def log_likelihood(hyper: Hyper) -> Array:
        prior_shapes = jnp.stack([hyper.cast_size / problem.components, hyper.beta])
        both = jnp.column_stack([shapes(hyper), prior_shapes])
        log_beta = jnp.array([1.0, 1.0, -1.0]) @ quick.gammaln(jnp.vstack([both, both.sum(axis=0)]))
        return jnp.where(problem.real_entity, log_beta[:-1] - log_beta[-1], 0).sum()

    deviation = 1.2 / jnp.sqrt(1.0 + (times_cast > 0).sum())
    hyper = redraw_hyper(
        hyper_key,
        state.hyper,
        problem.fixed,
        ("cast_size", "beta"),
        log_likelihood,
        jnp.full((1, 2), deviation),
    )
    logit = jnp.where(movable, jnp.subtract(*log_gamma(logit_key, shapes(hyper))), logit)
    return state._replace(hyper=hyper, cast=cast, cast_logit=logit)
