"""The sum of each video's weights."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from entscene.inference.problem import Problem
from entscene.inference.scenes import current_scenes
from entscene.inference.state import State
from entscene.models import quick
from entscene.models.entscene import WEIGHT_FLOOR, prior
from entscene.models.sequences import count_earlier


def resample_alpha(key: PRNGKeyArray, state: State, problem: Problem) -> State:
    """Rescale each video's weights, and then all of them against alpha_rate, by Metropolis steps.

    Where alpha is large, the exposures and table counts all but fix it, so it is moved without them.
    """
    if problem.alpha is not None:
        return state
    hyper, scenes, video = state.hyper, current_scenes(state, problem), problem.item_video
    weight = jnp.where(problem.real_entity, jnp.exp(state.log_weight), 0)
    earlier, n_draws = count_earlier(state.entity, scenes.fresh, scenes.of_item), scenes.n_draws()

    def log_likelihood(log_scale: Array) -> Array:
        scaled = jnp.exp(log_scale)[:, None] * weight + WEIGHT_FLOOR

        def add(_: Array, scene: Array, real: Array, total: Array) -> Array:
            mass = (state.cast[scene] * scaled[problem.unit_video[scene]]).sum(axis=1)
            terms = jnp.subtract(*quick.gammaln(jnp.stack([mass, mass + n_draws[scene]])))
            return total.at[problem.unit_video[scene]].add(jnp.where(real & (n_draws[scene] > 0), terms, 0))

        urn = quick.log(scaled[video, state.entity] + earlier) * scenes.fresh
        return scenes.fold(add, jax.ops.segment_sum(urn, video, len(scaled)))

    def step(carry: tuple[Array, Array, Array], given: tuple[Array, Array, Array]) -> tuple[Any, None]:
        (log_scale, rate, score), (together, jump, margin) = carry, given
        new_score, new_rate = log_likelihood(log_scale + jump), rate * jnp.exp(-jump[0])
        of_sums = hyper.gamma * jump - rate * weight.sum(axis=1) * jnp.exp(log_scale) * jnp.expm1(jump)
        of_rate = jnp.subtract(*prior("alpha_rate").log_prob(jnp.stack([new_rate, rate]))) - jump[0]
        all_accepted = ((new_score - score).sum() + of_rate > margin[0]) & jnp.isnan(problem.fixed.alpha_rate)
        accepted = jnp.where(together, all_accepted, new_score - score + of_sums > margin)
        rate = jnp.where(together & all_accepted, new_rate, rate)
        return (log_scale + accepted * jump, rate, jnp.where(accepted, new_score, score)), None

    # The first step stays put, and so scores the present values.
    together = jnp.array([False, False, True])
    jumps, margins = jax.random.logistic(key, (2, 3, problem.video_slots))
    shared_jump = jnp.full(problem.video_slots, 2.5 * jumps[2, 0] / jnp.sqrt(10.0 + scenes.n_scenes))
    jumps = jnp.stack([0 * jumps[0], jumps[1] / jnp.sqrt(2 + hyper.gamma), shared_jump])
    start = (jnp.zeros(problem.video_slots), hyper.alpha_rate, jnp.full(problem.video_slots, -jnp.inf))
    (log_scale, rate, _), _ = jax.lax.scan(step, start, (together, jumps, jax.nn.log_sigmoid(margins)))
    return state._replace(
        hyper=hyper._replace(alpha_rate=rate), log_weight=state.log_weight + log_scale[:, None]
    )
