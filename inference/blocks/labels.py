"""Labels and copy flags, given the scenes' shares and the means."""

import jax
import jax.numpy as jnp
from jax.scipy.special import logit
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from entscene.inference.gaussians import item_points, spread
from entscene.inference.lattice import redraw_hyper
from entscene.inference.problem import LABEL_BATCH, Problem
from entscene.inference.scenes import Scenes, current_scenes
from entscene.inference.state import Hyper, State
from entscene.models import quick
from entscene.models.entscene import copy_probability
from entscene.models.log_gamma import log_gamma
from entscene.models.sticky_chain import sample_sticky_chain

# Finite stand-ins for log 0 keep the filter's sums exact where only a copy can explain a label.
_OUT_OF_CAST, _FORBIDDEN = -1e6, -1e12


def resample_labels(key: PRNGKeyArray, state: State, problem: Problem) -> State:
    """Forward filtering and backward sampling along each chain, then the flags. A label here is a look,
    or an entity where there are no looks."""
    if problem.batches is None and not problem.has_links:
        return state
    share_key, filter_key, flag_key = jax.random.split(key, 3)
    scenes = current_scenes(state, problem)
    if problem.look_slots:
        label, owner = state.look, spread(state.entity, state.look, problem.look_slots, problem)
    else:
        label, owner = state.entity, jnp.arange(problem.entity_slots, dtype=jnp.int32)
    log_probs = _scene_log_probs(share_key, state, problem, scenes, owner)
    if problem.batches is not None:
        label = _filter(filter_key, label, owner, log_probs, state, problem, scenes)

    state = state._replace(entity=owner[label], look=label if problem.look_slots else state.look)
    return _redraw_copies(
        flag_key, label == label[problem.predecessor], log_probs[scenes.of_item, label], state, problem
    )


def _copy_prob(hyper: Hyper, problem: Problem) -> Float[Array, " item"]:
    return copy_probability(problem.predecessor, problem.same_track, hyper.rho, hyper.rho_track)


def _redraw_copies(
    key: PRNGKeyArray,
    repeats: Bool[Array, " item"],
    log_if_drawn: Float[Array, " item"],
    state: State,
    problem: Problem,
) -> State:
    """Redraw the chances of a copy with the flags summed out, since rare copies would hold them still."""
    rate_key, flag_key = jax.random.split(key)

    if_drawn = jnp.where(repeats, jnp.exp(log_if_drawn).clip(1e-30), 1)

    def log_likelihood(hyper: Hyper) -> Array:
        copy_prob = _copy_prob(hyper, problem)
        return quick.dot_rows(quick.log(copy_prob * repeats + (1 - copy_prob) * if_drawn), problem.real_item)

    # The log odds are known to about the smaller step where copies are common, and the larger where rare.
    directions = jnp.vstack([3 / jnp.sqrt(1.0 + problem.n_items) * jnp.eye(2), jnp.eye(2)])
    hyper = redraw_hyper(
        rate_key, state.hyper, problem.fixed, ("rho", "rho_track"), log_likelihood, directions
    )
    log_odds = logit(_copy_prob(hyper, problem)) - log_if_drawn
    copied = repeats & (jax.random.logistic(flag_key, repeats.shape) < log_odds)
    return state._replace(hyper=hyper, copied=copied)


def _scene_log_probs(
    key: PRNGKeyArray, state: State, problem: Problem, scenes: Scenes, owner: Int[Array, " label"]
) -> Float[Array, "unit label"]:
    """The chance of each label at a fresh draw. Looks' shares are drawn here and then forgotten."""
    counts = scenes.tally(state.look, problem.look_slots) if problem.look_slots else None

    def add(chunk: Array, scene: Array, _: Array, table: Array) -> Array:
        log_probs = jax.nn.log_softmax(jnp.where(state.cast[scene], state.log_share[scene], -jnp.inf))
        if counts is not None:
            weights = state.hyper.look_concentration * jnp.append(state.look_weight, state.unseen_weight)
            shape = weights + jnp.pad(counts[scene], ((0, 0), (0, problem.entity_slots)))
            shares = log_gamma(jax.random.fold_in(key, chunk), shape.astype(jnp.float32).clip(1e-30)).T
            group = jnp.append(owner, jnp.arange(problem.entity_slots, dtype=jnp.int32))
            shares -= jax.ops.segment_max(shares, group, problem.entity_slots)[group]
            shares -= jnp.log(jax.ops.segment_sum(jnp.exp(shares), group, problem.entity_slots))[group]
            log_probs = log_probs[:, owner] + shares[: len(owner)].T
        return table.at[scene].set(log_probs.clip(_OUT_OF_CAST), mode="drop")

    return scenes.fold(add, jnp.zeros((len(state.boundary), len(owner)), jnp.float32))


def _filter(
    key: PRNGKeyArray,
    label: Int[Array, " item"],
    owner: Int[Array, " label"],
    log_probs: Float[Array, "unit label"],
    state: State,
    problem: Problem,
    scenes: Scenes,
) -> Int[Array, " item"]:
    """Redraw one batch at a time, given the labels of all the others."""
    assert problem.batches is not None
    batches, n_items, labels = problem.batches, len(label), jnp.arange(len(owner))
    rank_key, batch_key = jax.random.split(key)
    rank = jnp.where(problem.real_item, jax.random.uniform(rank_key, (n_items,)), 2)
    if problem.look_slots:
        # Unseen looks have no mean, so no look may be born or die here: each keeps its lowest-ranked item.
        lowest_rank = jax.ops.segment_min(rank, label, len(owner))
        stays = rank == lowest_rank[label]
        means = state.entity_mean[owner] + state.look_offset
    else:
        lowest_rank, stays, means = (
            jnp.where(problem.real_entity, 0, 3),
            jnp.zeros(n_items, bool),
            state.entity_mean,
        )
    points, half_squares = item_points(state.hyper, problem), quick.dot_rows(means, means) / 2
    products = points.mean.astype(jnp.float32) @ means.T
    linked = jnp.where(problem.predecessor < 0, n_items, problem.predecessor)
    successor = (
        jnp.full(n_items, -1, jnp.int32).at[linked].set(jnp.arange(n_items, dtype=jnp.int32), mode="drop")
    )
    copy_prob = _copy_prob(state.hyper, problem)
    log_copy, log_draw = jnp.log(copy_prob), jnp.log1p(-copy_prob)

    def redraw(batch: Array, label: Array) -> Array:
        place = batches.first_item[batch] + jnp.arange(min(LABEL_BATCH, n_items))
        item = jnp.where(place < batches.first_item[batch + 1], batches.items[place], n_items)
        own, before, after = label[item], problem.predecessor[item], successor[item]

        evidence = (
            points.precision[item, None] * (products[item] - half_squares)
            + _overlap_evidence(batch, owner[label], state, problem)[:, owner]
        )
        named = problem.label[item, None]
        allowed = ((named < 0) | (named == owner)) & (lowest_rank <= rank[item, None])
        allowed &= ~stays[item, None] | (labels == own[:, None])

        # A link that leaves the batch is evidence for the label at its other end.
        inside = (before == jnp.roll(item, 1).at[0].set(n_items)) & (item < n_items)
        follows_outside = (after >= 0) & ~jnp.roll(inside, -1)
        by_draw = log_draw[after] + log_probs[scenes.of_item[after], label[after]]
        mismatch = jnp.where(follows_outside, by_draw - jnp.logaddexp(by_draw, log_copy[after]), 0)
        evidence += jnp.where(labels == label[after, None], 0, mismatch[:, None])
        draw = log_draw[item, None] + log_probs[scenes.of_item[item]]
        by_copy = jnp.where(inside, -jnp.inf, log_copy[item])
        either = jnp.logaddexp(by_copy, draw[jnp.arange(len(item)), label[before]])
        draw = jnp.where(labels == label[before, None], either[:, None], draw)

        drawn = sample_sticky_chain(
            jax.random.fold_in(batch_key, batch),
            jnp.where(inside, log_copy[item], -jnp.inf),
            draw,
            jnp.where(allowed, evidence, _FORBIDDEN),
        )
        return label.at[item].set(drawn, mode="drop")

    return jax.lax.fori_loop(jnp.int32(0), batches.n_batches, redraw, label)


def _overlap_evidence(
    batch: Array, entity: Int[Array, " item"], state: State, problem: Problem
) -> Float[Array, "place entity"]:
    assert problem.batches is not None
    batches, size = problem.batches, min(LABEL_BATCH, len(entity))
    low, high = batches.first_edge[batch], batches.first_edge[batch + 1]

    def add(chunk: Array, evidence: Array) -> Array:
        edge = low + chunk * size + jnp.arange(size)
        place, other, pair = batches.edges[edge].T
        terms = jnp.where(edge < high, log_odds_if_same(state, problem)[pair], 0)
        return evidence.at[place - batches.first_item[batch], entity[other]].add(terms, mode="drop")

    return jax.lax.fori_loop(
        jnp.int32(0), (high - low + size - 1) // size, add, jnp.zeros((size, problem.entity_slots))
    )


def log_odds_if_same(state: State, problem: Problem) -> Float[Array, " pair"]:
    """What each overlap flag adds to the log density if its two items are one entity."""
    log_odds = jnp.log(state.hyper.eps) - jnp.log1p(-state.hyper.eps)
    return jnp.where(problem.together, log_odds, -log_odds) * problem.real_pair
