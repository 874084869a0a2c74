"""Which items share a look, and how each entity weighs its looks."""

import jax
import jax.numpy as jnp
from jax.nn import log_sigmoid
from jax.ops import segment_sum
from jaxtyping import Array, Float, Int, PRNGKeyArray

from entscene.inference.gaussians import random_partners, run_points, spread
from entscene.inference.lattice import redraw_hyper
from entscene.inference.problem import Problem
from entscene.inference.regroup import Move, Prior, gaussian_score, pool, regroup
from entscene.inference.scenes import Scenes, current_scenes
from entscene.inference.state import Hyper, State
from entscene.models import quick
from entscene.models.log_gamma import log_gamma
from entscene.models.sequences import count_earlier


def resample_looks(key: PRNGKeyArray, state: State, problem: Problem) -> State:
    """Split, merge and exchange each entity's looks, with their means integrated out; then redraw
    which items recalled their look from the repertoire."""
    if not problem.look_slots:
        return state
    move_key, recall_key = jax.random.split(key)
    hyper, n_slots, scenes = state.hyper, problem.look_slots, current_scenes(state, problem)
    points, run = run_points(state, problem)
    points = points._replace(mean=points.mean - state.entity_mean[state.entity])
    prior = Prior(hyper.look_var, problem.n_dims)

    def pair_up(key: PRNGKeyArray) -> tuple[Array, Array]:
        partner, priority = random_partners(key, problem, far=0.1)
        return run[partner], jnp.where(state.entity == state.entity[partner], priority, jnp.inf)

    def evaluate(
        key: PRNGKeyArray, move: Move, parameters: tuple[Array, Array]
    ) -> tuple[tuple[Array, Array], Array, Array]:
        weight, old_n_scenes = parameters
        earlier = count_earlier(move.labels, scenes.fresh, scenes.of_item)
        n_scenes = segment_sum((scenes.fresh & (earlier == 0)).astype(float), move.labels, n_slots)

        # Two looks' weights add up to the merged one's, so no other look is touched.
        apart = jnp.where(
            move.splits,
            n_scenes[move.other] / n_scenes[move.home],
            old_n_scenes[move.other] / old_n_scenes[move.home],
        )
        present = jnp.log(weight[move.other] / weight[move.home] / apart)
        deviation = jnp.where(move.splits, jax.random.logistic(key, apart.shape), present)
        log_odds = jnp.where(move.splits, jnp.log(apart) + deviation, -jnp.inf)
        total = weight[move.home] + weight[move.other]
        slots = jnp.where(jnp.tile(move.splits | move.merges, 2), jnp.append(move.other, move.home), n_slots)
        weight = weight.at[slots].set(
            jnp.tile(total, 2) * jax.nn.sigmoid(jnp.append(log_odds, -log_odds)), mode="drop"
        )
        log_proposal = log_sigmoid(deviation) + log_sigmoid(-deviation)

        urn = jnp.where(scenes.fresh, quick.log(hyper.look_concentration * weight[move.labels] + earlier), 0)
        score = segment_sum(urn, move.labels, n_slots) + (n_scenes > 0) * jnp.log(hyper.look_variety)
        score += gaussian_score(pool(points, move.labels, n_slots), prior)
        return (
            (weight, n_scenes),
            score,
            jnp.select([move.splits, move.merges], [-log_proposal, log_proposal]),
        )

    look, (weight, _) = regroup(
        move_key,
        state.look,
        (state.look_weight, jnp.zeros(n_slots)),
        points,
        prior,
        jnp.ones(n_slots, bool),
        pair_up,
        evaluate,
        rounds=2 if problem.filters_features else 6,
        refinements=2,
        labelled=False,
    )
    look = look[run]
    base = hyper.look_concentration * weight[look]
    earlier = count_earlier(look, scenes.fresh, scenes.of_item)
    recalled = scenes.fresh & (jax.random.uniform(recall_key, look.shape) * (base + earlier) <= base)
    return state._replace(look=look, look_weight=weight, recalled=recalled)


def resample_repertoires(key: PRNGKeyArray, state: State, problem: Problem) -> State:
    """Redraw look_concentration and look_variety with the looks' weights integrated out, then those."""
    if not problem.look_slots:
        return state
    hyper_key, weight_key = jax.random.split(key)
    scenes = current_scenes(state, problem)
    seen, recalls = count_earlier(state.entity, scenes.fresh, scenes.of_item), recalls_by_look(state, problem)
    n_events = jnp.stack([(state.recalled & (seen > 0)).sum(), (recalls > 0).sum()])
    hyper = redraw_hyper(
        hyper_key,
        state.hyper,
        problem.fixed,
        ("look_concentration", "look_variety"),
        lambda hyper: repertoire_log_prob(hyper, seen, recalls, scenes, state, problem),
        jnp.diag(1.5 / jnp.sqrt(jnp.array([150.0, 2.0]) + n_events)),
    )
    return draw_look_weights(weight_key, state._replace(hyper=hyper), problem)


def draw_look_weights(key: PRNGKeyArray, state: State, problem: Problem) -> State:
    recalls = recalls_by_look(state, problem)
    owner = spread(state.entity, state.look, problem.look_slots, problem)
    shape = jnp.append(recalls.clip(1), jnp.full(problem.entity_slots, state.hyper.look_variety))
    seen, unseen = jnp.split(jnp.exp(log_gamma(key, shape)).clip(1e-300), [problem.look_slots])
    seen *= recalls > 0
    total = unseen.at[owner].add(seen)
    return state._replace(look_weight=seen / total[owner], unseen_weight=unseen / total)


def recalls_by_look(state: State, problem: Problem) -> Float[Array, " look"]:
    return segment_sum(state.recalled.astype(float), state.look, problem.look_slots)


def repertoire_log_prob(
    hyper: Hyper,
    seen: Int[Array, " item"],
    recalls: Float[Array, " look"],
    scenes: Scenes,
    state: State,
    problem: Problem,
) -> Float[Array, ""]:
    """The terms of the sites `recalled` and `look` that hold a hyperparameter."""
    variety, concentration = hyper.look_variety, hyper.look_concentration
    by_entity = segment_sum(state.recalled.astype(float), state.entity, problem.entity_slots)
    in_scenes = (
        recalls.sum() * jnp.log(concentration)
        - jnp.where(scenes.fresh, quick.log(concentration + seen), 0).sum()
    )
    return (
        in_scenes
        + (recalls > 0).sum() * jnp.log(variety)
        + (quick.gammaln(variety) - quick.gammaln(variety + by_entity)).sum()
    )
