"""Exact birth, death, split, merge and exchange moves, for any clustering of Gaussian points.

Each round, every point names a partner and draws a priority. A pair *claims* the one or two clusters
that hold it if no pair of higher priority touches them. Whatever it then does to their points, the same
pairs claim the same sets afterwards, so all claims are proposed at once and accepted one by one:

- a pair in one cluster splits it between them, or gives birth to a cluster for the first alone;
- a pair in two clusters merges them, deals their points afresh, or moves one point across.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.ops import segment_sum
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from entscene.inference.scenes import positions
from entscene.models import quick
from entscene.models.sequences import group_order

_MERGE, _MOVE_ONE = 0.5, 0.3
_BY_DISTANCE, _ALONE, _BY_COIN = 0.75, 0.2, 0.05
_NO_TICKET = 2**62


class Points(NamedTuple):
    mean: Float[Array, "point dim"]
    precision: Float[Array, " point"]
    """0 for padding."""


class Prior(NamedTuple):
    """Clusters' means are Normal(0, variance) in each of `n_dims` dimensions."""

    variance: Any
    n_dims: Any


class Move(NamedTuple):
    """One round's proposals. Pairs that are not in use have their slots out of bounds."""

    labels: Int[Array, " point"]
    home: Int[Array, " pair"]
    """The cluster of the pair's second point, which it keeps."""
    other: Int[Array, " pair"]
    """The first point's cluster when they are apart: filled by a split, emptied by a merge."""
    splits: Bool[Array, " pair"]
    merges: Bool[Array, " pair"]


PairUp = Callable[[PRNGKeyArray], tuple[Int[Array, " point"], Float[Array, " point"]]]
"""Each point's partner and positive priority (low goes first, inf never), whatever the labels are."""
Evaluate = Callable[[PRNGKeyArray, Move, Any], tuple[Any, Float[Array, " slot"], Float[Array, " pair"]]]
"""From a move and the clusters' parameters (a tree of arrays, slots first): their proposed parameters,
each cluster's log density, and any further term of each pair's log acceptance ratio."""


def pool(points: Points, labels: Int[Array, " point"], n_slots: int) -> Points:
    """Each cluster as one point."""
    precision = segment_sum(points.precision, labels, n_slots)
    total = segment_sum(points.precision[:, None] * points.mean, labels, n_slots)
    return Points(total / jnp.where(precision > 0, precision, 1)[:, None], precision)


def pick_partners(
    uniform: Float[Array, " point"],
    far: Bool[Array, " point"],
    neighbours: Int[Array, "point rank"],
    n_real: Array,
) -> Int[Array, " point"]:
    """One of each point's neighbours, or where `far`, any point at all."""
    near = neighbours[jnp.arange(len(uniform)), (uniform * neighbours.shape[1]).astype(jnp.int32)]
    return jnp.where(far, (uniform * n_real).astype(jnp.int32), near)


def gaussian_score(clusters: Points, prior: Prior) -> Float[Array, " slot"]:
    """Log marginal likelihoods, less what no clustering changes."""
    ratio = prior.variance * clusters.precision
    explained = clusters.precision * ratio / (1 + ratio) * quick.dot_rows(clusters.mean, clusters.mean)
    return (explained - prior.n_dims * jnp.log1p(ratio)) / 2


def regroup(
    key: PRNGKeyArray,
    labels: Int[Array, " point"],
    parameters: Any,
    points: Points,
    prior: Prior,
    usable: Bool[Array, " slot"],
    pair_up: PairUp,
    evaluate: Evaluate,
    *,
    rounds: int,
    refinements: int,
    labelled: bool,
    scored: bool = True,
) -> tuple[Int[Array, " point"], Any]:
    """Run rounds of moves, and return the labels and the parameters.

    `labelled` says that the density is over labellings of the usable slots, as in a finite mixture;
    otherwise it is over partitions. `refinements` steps, at least one, sharpen each split. `scored` is false
    where `evaluate` gives whole ratios and no log densities, which saves scoring the present state.
    """
    n_slots, n_pairs = len(usable), min(-(-len(usable) // 2), len(labels))
    rough = Points(*(each.astype(jnp.float32) for each in points))  # proposals need no more

    def propose(key: PRNGKeyArray, labels: Array, empty: Array) -> tuple[Move, Array, Array]:
        pair_key, turn_key, slot_key, deal_key = jax.random.split(key, 4)
        partner, priority = pair_up(pair_key)
        first = _some(turn_key, _claims(labels, partner, priority, points.precision > 0, n_slots), n_pairs)
        if labelled:
            spare = group_order(
                jnp.where(empty, jax.random.bits(slot_key, (n_slots,), jnp.uint32) >> 1, 2**31)
            )
        else:
            spare = positions(empty, n_slots)
        return _propose(
            deal_key, labels, rough, prior, first, partner[first], spare, empty.sum(), refinements
        )

    def stay(_: PRNGKeyArray, labels: Array, __: Array) -> tuple[Move, Array, Array]:
        nowhere, never = jnp.full(n_pairs, n_slots, labels.dtype), jnp.zeros(n_pairs, bool)
        return (
            Move(labels, nowhere, nowhere, never, never),
            jnp.full_like(labels, n_pairs),
            jnp.zeros(n_pairs),
        )

    def one_round(count: Array, carry: tuple[Array, Any, Array]) -> tuple[Array, Any, Array]:
        labels, parameters, score = carry
        move_key, evaluate_key, accept_key = jax.random.split(jax.random.fold_in(key, count), 3)
        empty = usable & (segment_sum(points.precision, labels, n_slots) == 0)
        # Round 0 proposes nothing and scores the present state, so that `evaluate` is compiled once.
        move, pair, log_ratio = jax.lax.cond(count > 0, propose, stay, move_key, labels, empty)

        proposed, new_score, correction = evaluate(evaluate_key, move, parameters)
        gain = new_score - score
        margin = gain[move.home] + gain[move.other] + correction + log_ratio
        margin += jax.random.exponential(accept_key, margin.shape)
        accepted = _accept_in_turn(margin, move, empty.sum()) if labelled else margin > 0
        changed = jnp.full(n_slots, count == 0)
        changed = changed.at[jnp.append(move.home, move.other)].set(jnp.tile(accepted, 2), mode="drop")
        parameters, score = jax.tree.map(
            lambda new, old: jnp.where(jnp.expand_dims(changed, range(1, new.ndim)), new, old),
            (proposed, new_score),
            (parameters, score),
        )
        return jnp.where(jnp.append(accepted, False)[pair], move.labels, labels), parameters, score

    initial = (labels, parameters, jnp.zeros(n_slots))
    return jax.lax.fori_loop(jnp.int32(not scored), jnp.int32(rounds + 1), one_round, initial)[:2]


def _tickets(priority: Float[Array, " point"], valid: Bool[Array, " point"]) -> Int[Array, " point"]:
    """Priorities as integers without ties."""
    bits = jax.lax.bitcast_convert_type(priority.astype(jnp.float32), jnp.int32).astype(jnp.int64)
    return jnp.where(valid, (bits << 24) + jnp.arange(len(priority)), _NO_TICKET)


def _claims(
    labels: Array, partner: Array, priority: Array, real: Array, n_slots: int
) -> Bool[Array, " point"]:
    """Marks the first points of the pairs that claim their clusters."""
    valid = real & real[partner] & (partner != jnp.arange(len(partner))) & jnp.isfinite(priority)
    ticket = _tickets(priority, valid)
    best = jnp.full(n_slots, _NO_TICKET).at[jnp.append(labels, labels[partner])].min(jnp.tile(ticket, 2))
    return valid & (best[labels] == ticket) & (best[labels[partner]] == ticket)


def _some(key: PRNGKeyArray, marked: Bool[Array, " point"], size: int) -> Int[Array, " size"]:
    """Up to `size` of the marked points, from a random place on, and then `len(marked)`."""
    shift = (jax.random.uniform(key) * len(marked)).astype(jnp.int32)
    found = positions(jnp.roll(marked, -shift), size)
    return jnp.where(found < len(marked), (found + shift) % len(marked), found)


def _propose(
    key: PRNGKeyArray,
    labels: Array,
    points: Points,
    prior: Prior,
    first: Array,
    second: Array,
    spare: Array,
    n_spare: Array,
    refinements: int,
) -> tuple[Move, Int[Array, " point"], Float[Array, " pair"]]:
    """The move, each point's pair, and each pair's log ratio of reverse to forward proposal."""
    n_points, n_pairs, n_slots = len(labels), len(first), len(spare)
    together = labels[first] == labels[second]
    # Pairs are served in order while spare slots last; the same ones are served after any move.
    wanted = jnp.cumsum(together, dtype=jnp.int32)
    served = (first < n_points) & (wanted <= n_spare)
    home = jnp.where(served, labels[second], n_slots)
    other = jnp.where(served, jnp.where(together, spare[wanted - 1], labels[first]), n_slots)
    numbers = jnp.tile(jnp.arange(n_pairs, dtype=jnp.int32), 2)
    pair_of_slot = jnp.full(n_slots, n_pairs, jnp.int32).at[jnp.append(home, other)].set(numbers, mode="drop")
    pair = jnp.where(points.precision > 0, pair_of_slot[labels], n_pairs)
    is_first, is_second = (anchor[pair] == jnp.arange(n_points) for anchor in (first, second))
    dealt = (pair < n_pairs) & ~is_first & ~is_second

    noise = jax.random.uniform(key, (3 * n_pairs + n_points,), jnp.float32)
    kind, manner, launch, coin = jnp.split(noise, [n_pairs, 2 * n_pairs, 3 * n_pairs])
    merges, moves_one = served & ~together & (kind < _MERGE), ~together & (kind >= 1 - _MOVE_ONE)
    logit = _logit_of_first_side(points, prior, pair, first, second, launch < 0.5, refinements)
    by_distance, by_coin = manner < _BY_DISTANCE, manner >= 1 - _BY_COIN
    drawn = coin < jnp.where(by_distance[pair], jax.nn.sigmoid(logit), 0.5 * by_coin[pair])
    was = labels == other[pair]
    ticket = _tickets(coin, dealt)
    crosses = jax.ops.segment_min(ticket, pair, n_pairs)[pair] == ticket
    side = jnp.where(dealt, jnp.where(moves_one[pair], was ^ crosses, drawn), is_first) & ~merges[pair]

    sides = jnp.stack([was, side], axis=1)
    terms = [
        quick.log_sigmoid(jnp.where(sides, logit[:, None], -logit[:, None])),
        sides,
        jnp.ones_like(sides),
    ]
    log_prob, n_first, n_dealt = jnp.moveaxis(
        segment_sum(jnp.stack(terms, axis=1).astype(float), jnp.where(dealt, pair, n_pairs), n_pairs), 1, 0
    )
    alone = jnp.where(n_first == 0, jnp.log(_ALONE), -jnp.inf)
    reverse, forward = jnp.logaddexp(
        jnp.logaddexp(jnp.log(_BY_DISTANCE) + log_prob, alone), jnp.log(_BY_COIN) - n_dealt * jnp.log(2.0)
    ).T
    log_ratio = jnp.where(together, jnp.log(_MERGE), reverse) - jnp.where(merges, jnp.log(_MERGE), forward)
    proposed = jnp.where(pair < n_pairs, jnp.where(side, other[pair], home[pair]), labels)
    return Move(proposed, home, other, served & together, merges), pair, jnp.where(moves_one, 0, log_ratio)


def _logit_of_first_side(
    points: Points,
    prior: Prior,
    pair: Int[Array, " point"],
    first: Int[Array, " pair"],
    second: Int[Array, " pair"],
    starts_alone: Bool[Array, " pair"],
    refinements: int,
) -> Float[Array, " point"]:
    """Divide each claimed set between its anchors, or start with the first alone; then let every point
    go where the others predict it best. This reads the claimed set, never how that is now divided."""
    mean, precision = points
    prior_precision, n_dims = jnp.float32(1 / prior.variance), jnp.float32(prior.n_dims)
    is_first, is_second = (anchor[pair] == jnp.arange(len(pair)) for anchor in (first, second))
    squares, sides = quick.dot_rows(mean, mean), jnp.arange(2)[:, None]

    def refine(_: Array, logit: Array) -> Array:
        side = (is_first | ((logit > 0) & ~is_second)).astype(jnp.int32)
        part, parts = 2 * pair + side, 2 * pair + sides
        total = segment_sum(precision[:, None] * mean, part, 2 * len(first))
        weight, count = segment_sum(
            jnp.stack([precision, jnp.ones_like(precision)], 1), part, 2 * len(first)
        ).T
        # Each point is left out of its own side.
        own = (side == sides) * precision
        along = jnp.stack([quick.dot_rows(total[each], mean) for each in parts])
        length = quick.dot_rows(total, total)[parts] - 2 * own * along + own**2 * squares
        shrink = 1 / (weight[parts] - own + prior_precision)
        miss = squares - 2 * shrink * (along - own * squares) + shrink**2 * length
        variance, others = shrink + 1 / precision, count[parts] - (side == sides) + 0.1
        misfit = n_dims * jnp.log(variance[1] / variance[0]) + miss[1] / variance[1] - miss[0] / variance[0]
        return jnp.nan_to_num(jnp.log(others[1] / others[0]) - misfit / 2)

    nearer = (
        quick.dot_rows(mean, (mean[first] - mean[second])[pair])
        - (squares[first] - squares[second])[pair] / 2
    )
    # Tempered, since all points are dealt at once and each may be wrong about the others.
    return 0.6 * jax.lax.fori_loop(0, refinements, refine, jnp.where(starts_alone[pair], -1, nearer))


def _accept_in_turn(margin: Array, move: Move, n_empty: Array) -> Bool[Array, " pair"]:
    """A new cluster could have taken any empty slot, and how many there are changes as moves are accepted."""

    def step(n_empty: Array, pair: tuple[Array, Array]) -> tuple[Array, Array]:
        margin, births = pair
        accepted = margin + births * jnp.log(jnp.maximum(1, n_empty + (births < 0))) > 0
        return n_empty - accepted * births, accepted

    return jax.lax.scan(step, n_empty.astype(float), (margin, move.splits.astype(float) - move.merges))[1]
