"""`lp`: the model's log density of a state, less the prior terms of what no scene or item uses.

Those are the cast and shares of each unit that starts no scene, and the look offset of each item that
does not introduce a look.
"""

import jax
import jax.numpy as jnp
from jax.nn import log_sigmoid
from jaxtyping import Array, Float

from entscene.inference.blocks.looks import recalls_by_look, repertoire_log_prob
from entscene.inference.blocks.means import feature_log_prob, normal_log_prob, squared_miss
from entscene.inference.blocks.rates import boundary_log_prob, flag_log_prob, flag_tallies
from entscene.inference.problem import Problem
from entscene.inference.scenes import Scenes, current_scenes
from entscene.inference.state import State
from entscene.models import quick
from entscene.models.distributions import LogGamma, LogitBeta, log_prob_not_empty
from entscene.models.entscene import prior
from entscene.models.sequences import count_earlier, scene_age, youth


def log_joint(state: State, problem: Problem) -> Float[Array, ""]:
    hyper, scenes = state.hyper, current_scenes(state, problem)
    total = boundary_log_prob(hyper, youth(scene_age(state.boundary)), state, problem)
    total += flag_log_prob(hyper, flag_tallies(state, problem)) + _casts_and_draws(state, problem, scenes)
    for name in hyper._fields:
        sampled = jnp.isnan(getattr(problem.fixed, name))
        value = jnp.where(sampled, getattr(hyper, name), 0.5)
        total += jnp.where(sampled, prior(name).log_prob(value), 0).sum()
    if problem.has_features:
        total += normal_log_prob(state.entity_mean, problem.real_entity, hyper.entity_var, problem)
        total += feature_log_prob(hyper, squared_miss(state, problem), problem)
    if problem.look_slots:
        recalls, seen = (
            recalls_by_look(state, problem),
            count_earlier(state.entity, scenes.fresh, scenes.of_item),
        )
        repeats = count_earlier(state.look, scenes.fresh, scenes.of_item)
        total += (
            repertoire_log_prob(hyper, seen, recalls, scenes, state, problem)
            + quick.gammaln(recalls.clip(1)).sum()
        )
        total += jnp.where(scenes.fresh & ~state.recalled, jnp.log(repeats.astype(float)), 0).sum()
        total += normal_log_prob(state.look_offset, recalls > 0, hyper.look_var, problem)
    return total


def _casts_and_draws(state: State, problem: Problem, scenes: Scenes) -> Float[Array, ""]:
    hyper, logit, weight = state.hyper, state.cast_logit, problem.weight(state.log_weight)
    of_weights = LogGamma(hyper.gamma / problem.components, hyper.alpha_rate).log_prob(state.log_weight)
    of_logits = LogitBeta(hyper.cast_size / problem.components, hyper.beta).log_prob(logit)
    total = (
        jnp.where(problem.real_weight, of_weights, 0).sum()
        + jnp.where(problem.real_entity & problem.sparse, of_logits, 0).sum()
    )
    n_draws, log_normaliser = scenes.n_draws(), quick.gammaln(weight)

    def add(_: Array, scene: Array, real: Array, total: Array) -> Array:
        cast, log_share, video = (
            state.cast[scene],
            state.log_share[scene].astype(float),
            problem.unit_video[scene],
        )
        terms = weight[video] * log_share - jnp.exp(log_share) - log_normaliser[video]
        terms += jnp.where(cast, log_sigmoid(logit), log_sigmoid(-logit))
        by_scene = jnp.where(problem.real_entity, terms, 0).sum(axis=1) - log_prob_not_empty(logit)
        return (
            total
            + jnp.where(
                real, by_scene - n_draws[scene] * jax.nn.logsumexp(log_share, axis=1, where=cast), 0
            ).sum()
        )

    return (
        scenes.fold(add, total)
        + jnp.where(scenes.fresh, state.log_share[scenes.of_item, state.entity].astype(float), 0).sum()
    )
