"""Births, deaths, splits and merges of entities, with casts, shares and all means integrated out."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.ops import segment_sum
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from entscene.inference.blocks.labels import log_odds_if_same
from entscene.inference.gaussians import blurred, look_points, random_partners, run_points, spread
from entscene.inference.problem import Problem
from entscene.inference.regroup import Move, Prior, gaussian_score, pool, regroup
from entscene.inference.scenes import Scenes, cast_log_likelihood, current_scenes
from entscene.inference.state import State
from entscene.models import quick
from entscene.models.distributions import LogGamma, LogitBeta
from entscene.models.log_gamma import log_gamma
from entscene.models.sequences import count_earlier


class _Popularity(NamedTuple):
    """An entity's own parameters, which a birth or a death proposes anew."""

    log_weight: Float[Array, "entity video"]
    cast_logit: Float[Array, " entity"]
    log_prior_over_proposal: Float[Array, " entity"]


def resample_entities(key: PRNGKeyArray, state: State, problem: Problem) -> State:
    """Regroup the pieces of entities: whole looks, or without looks, each fresh draw with its copies."""
    if not problem.has_features:
        return state
    hyper, n_slots, scenes = state.hyper, problem.entity_slots, current_scenes(state, problem)
    if problem.look_slots:
        points, piece = blurred(look_points(state, problem), hyper.look_var), state.look
    else:
        points, piece = run_points(state, problem)
    n_pieces, prior = len(points.precision), Prior(hyper.entity_var, problem.n_dims)

    def pair_up(key: PRNGKeyArray) -> tuple[Array, Array]:
        partner, priority = random_partners(key, problem, far=0.7)
        priority = jnp.where(problem.real_item & (piece[partner] != piece), priority, jnp.inf)
        best = jax.ops.segment_min(priority, piece, n_pieces)
        return spread(jnp.where(priority == best[piece], piece[partner], 0), piece, n_pieces, problem), best

    def evaluate(key: PRNGKeyArray, move: Move, old: _Popularity) -> tuple[_Popularity, Array, Array]:
        entity = move.labels[piece]
        earlier = count_earlier(entity, scenes.fresh, scenes.of_item)
        first_draw = scenes.fresh & (earlier == 0)
        resized = move.splits | move.merges
        renewed = jnp.zeros(n_slots, bool).at[move.other].set(resized, mode="drop")
        new = _propose_popularity(key, old, renewed, entity, earlier, scenes, state, problem)

        weight = problem.weight(new.log_weight.T)
        urn = weight[problem.item_video, entity] + earlier
        score = cast_log_likelihood(
            new.cast_logit, weight, entity, first_draw, state.exposure, scenes, problem
        )
        if problem.look_slots:
            urn /= hyper.look_concentration + earlier
            score -= quick.gammaln(
                hyper.look_variety + segment_sum(state.recalled.astype(float), entity, n_slots)
            )
        misnamed = (problem.label >= 0) & (problem.label != entity)
        score = score.at[entity].add(
            jnp.where(misnamed, -jnp.inf, jnp.where(scenes.fresh, quick.log(urn), 0))
        )
        one, two = entity[problem.overlaps.T]
        score = score.at[one].add((one == two) * log_odds_if_same(state, problem))
        score += gaussian_score(pool(points, move.labels, n_slots), prior)
        return (
            new,
            score,
            jnp.where(resized, (new.log_prior_over_proposal - old.log_prior_over_proposal)[move.other], 0),
        )

    labels, popularity = regroup(
        key,
        spread(state.entity, piece, n_pieces, problem),
        _Popularity(state.log_weight.T, state.cast_logit, jnp.zeros(n_slots)),
        points,
        prior,
        problem.real_entity,
        pair_up,
        evaluate,
        rounds=6 if problem.look_slots else 2,
        refinements=3 if problem.look_slots else 1,
        labelled=True,
    )
    return state._replace(
        entity=labels[piece], log_weight=popularity.log_weight.T, cast_logit=popularity.cast_logit
    )


def _propose_popularity(
    key: PRNGKeyArray,
    old: _Popularity,
    renewed: Bool[Array, " entity"],
    entity: Int[Array, " item"],
    earlier: Int[Array, " item"],
    scenes: Scenes,
    state: State,
    problem: Problem,
) -> _Popularity:
    """Propose as if an entity were cast just where it is drawn. For an empty one that is the prior."""
    hyper, first_draw = state.hyper, scenes.fresh & (earlier == 0)
    # Where weights are large nearly every draw opens a table, and where they are small only the first.
    tables = scenes.fresh / (1 + hyper.alpha_rate * earlier)
    tallies = jnp.stack([first_draw, tables, first_draw * state.exposure[scenes.of_item]], axis=1)
    totals = jnp.zeros((*old.log_weight.shape, 3)).at[entity, problem.item_video].add(tallies)
    n_scenes, n_tables, exposure = jnp.moveaxis(totals, 2, 0)
    scenes_of_video = segment_sum((state.exposure > 0).astype(float), problem.unit_video, problem.video_slots)
    missed = jnp.where(n_scenes > 0, scenes_of_video - n_scenes, 0).sum(axis=1)

    shape = jnp.full_like(n_scenes, hyper.gamma / problem.components)
    successes, failures = (
        jnp.full_like(missed, hyper.cast_size / problem.components),
        hyper.beta + state.empty_casts,
    )
    # Some of the scenes that never draw it will have had it in the cast.
    proposed_shapes = (shape + n_tables, successes + n_scenes.sum(axis=1), failures + missed / 2)
    draws = log_gamma(key, jnp.column_stack(proposed_shapes))

    cast_logit = jnp.where(renewed & problem.sparse, draws[:, -2] - draws[:, -1], old.cast_logit)
    log_ratio = LogitBeta(successes, failures).log_prob(cast_logit) - LogitBeta(
        *proposed_shapes[1:]
    ).log_prob(cast_logit)
    log_ratio = jnp.where(problem.sparse, log_ratio, 0)
    if problem.alpha is not None:  # the weights then have a fixed sum, and cannot change one at a time
        return _Popularity(old.log_weight, cast_logit, log_ratio)
    rate = hyper.alpha_rate + exposure
    log_weight = jnp.where(renewed[:, None], draws[:, :-2] - jnp.log(rate), old.log_weight)
    of_weights = LogGamma(shape, hyper.alpha_rate).log_prob(log_weight) - LogGamma(
        proposed_shapes[0], rate
    ).log_prob(log_weight)
    return _Popularity(log_weight, cast_logit, log_ratio + of_weights.sum(axis=1))
