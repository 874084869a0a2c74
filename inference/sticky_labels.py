"""Forward filtering and backward sampling of all states, at a cost that follows how many are in doubt.

Let an item's *cap* be its best likelihood times exp(-margin). A slice variable, uniform below the lesser of
the cap and the present state's likelihood, leaves every state above the cap its own weight. A state below it
either takes the cap as its weight or drops out. An item that is left one state needs no filtering, and in
many dimensions that is nearly every item. The step is exact for any margin.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.ops import segment_sum
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from entscene.inference.scenes import positions
from entscene.inference.sticky_state import StickyProblem, StickyState
from entscene.models.categorical import choose
from entscene.models.log_gamma import log_gamma

_ROWS_AT_ONCE = 8
_LANES, _SHORTEST_LANE = 8, 32


class _Lanes(NamedTuple):
    """Runs of doubtful items that are filtered side by side, so that a step is one matrix product."""

    free: Bool[Array, " item"]
    items: Int[Array, " item+1"]
    """The doubtful items, and then an index out of bounds."""
    first: Int[Array, " lane"]
    end: Int[Array, " lane"]

    def at(self, step: Array) -> Int[Array, " lane"]:
        return self.items[jnp.where(self.first + step < self.end, self.first + step, -1)]


def resample_states(
    key: PRNGKeyArray, state: StickyState, problem: StickyProblem, margin: float, log_floor: float
) -> Int[Array, " item"]:
    """The filter raises transition probabilities to exp(log_floor), so that it cannot underflow, and a
    Metropolis-Hastings step on each stretch of doubtful items corrects for that."""
    slice_key, lane_key, transition_key, path_key, accept_key = jax.random.split(key, 5)
    entity, slots = state.path.entity, jnp.arange(problem.n_slots, dtype=jnp.int32)
    log_likelihood = _log_likelihood(state, problem)
    own = jnp.take_along_axis(log_likelihood, entity[:, None], axis=1)[:, 0]
    rival = jnp.where(slots == entity[:, None], -jnp.inf, log_likelihood).max(axis=1)
    cap = jnp.maximum(own, rival) - margin
    level = jnp.minimum(own, cap) - jax.random.exponential(slice_key, own.shape, jnp.float32)
    doubtful = problem.real_item & (problem.label < 0) & (rival >= level)

    def redraw() -> Array:
        lanes = _deal(lane_key, doubtful)
        follows_free = problem.follows & jnp.roll(lanes.free, 1)
        may_be_left = (log_likelihood >= jnp.where(lanes.free, level, jnp.inf)[:, None]).any(axis=0)
        may_be_left = may_be_left.at[jnp.roll(entity, 1)].max(lanes.free)
        log_transition = draw_transitions(transition_key, state, problem, may_be_left)
        floored = jnp.maximum(log_transition, log_floor)
        proposed = _filter_and_sample(path_key, entity, lanes, log_likelihood, cap, level, floored, problem)

        def shortfall(path: Array) -> Array:
            step = log_transition[jnp.where(problem.follows, jnp.roll(path, 1), -1), path]
            return jnp.where(lanes.free | follows_free, jnp.minimum(step - log_floor, 0), 0)

        stretch = jnp.cumsum(lanes.free & ~follows_free, dtype=jnp.int32) - 1
        log_ratio = segment_sum(shortfall(proposed) - shortfall(entity), stretch, len(entity))
        accepted = log_ratio + jax.random.exponential(accept_key, log_ratio.shape, jnp.float32) >= 0
        return jnp.where(accepted[stretch], proposed, entity)

    return jax.lax.cond(doubtful.any(), redraw, lambda: entity)


def _log_likelihood(state: StickyState, problem: StickyProblem) -> Float[Array, "item state"]:
    """Less what is the same for all of an item's states."""
    scaled = state.entity_mean / state.hyper["noise_var"].astype(jnp.float32)
    offset = jnp.where(problem.real_state, -(scaled * state.entity_mean).sum(axis=1) / 2, -jnp.inf)
    return problem.features @ scaled.T + offset


def draw_transitions(
    key: PRNGKeyArray, state: StickyState, problem: StickyProblem, wanted: Bool[Array, " state"]
) -> Float[Array, "state+1 state"]:
    """The wanted rows of log transition probabilities, given the path, and then those of a first state."""
    n_slots, entity = problem.n_slots, state.path.entity
    concentration, stay = state.hyper["concentration"], state.hyper["stickiness"]
    expected = (1 - stay) * jnp.exp(state.log_weight) + stay * jnp.eye(n_slots)
    shapes = (
        (concentration * expected).astype(jnp.float32).at[jnp.roll(entity, 1), entity].add(problem.follows)
    )
    rows = positions(wanted, n_slots).reshape(-1, _ROWS_AT_ONCE)

    def draw(batch: Array, drawn: Array) -> Array:
        log_rows = jax.nn.log_softmax(log_gamma(jax.random.fold_in(key, batch), shapes[rows[batch]]))
        return drawn.at[rows[batch]].set(log_rows, mode="drop")

    drawn = jax.lax.fori_loop(0, -(-wanted.sum() // _ROWS_AT_ONCE), draw, jnp.zeros_like(shapes))
    return jnp.vstack([drawn, state.log_weight.astype(jnp.float32)])


def _deal(key: PRNGKeyArray, doubtful: Bool[Array, " item"]) -> _Lanes:
    """Cut the doubtful items into lanes, holding one item still at each cut. The cuts fall at random."""
    count = doubtful.sum(dtype=jnp.int32)
    length = jnp.maximum(_SHORTEST_LANE, -(-count // (_LANES - 1)))
    cuts = length * jnp.arange(_LANES + 1, dtype=jnp.int32) - jax.random.randint(
        key, (), 0, length, jnp.int32
    )
    items = positions(doubtful, len(doubtful) + 1)
    free = doubtful.at[items[jnp.where(cuts < 0, -1, cuts)]].set(False, mode="drop")
    return _Lanes(free, items, jnp.maximum(cuts[:-1] + 1, 0), jnp.minimum(cuts[1:], count))


def _filter_and_sample(
    key: PRNGKeyArray,
    entity: Int[Array, " item"],
    lanes: _Lanes,
    log_likelihood: Float[Array, "item state"],
    cap: Float[Array, " item"],
    level: Float[Array, " item"],
    log_transition: Float[Array, "state+1 state"],
    problem: StickyProblem,
) -> Int[Array, " item"]:
    transition, n_steps = jnp.exp(log_transition.astype(float)), (lanes.end - lanes.first).max()
    source = jnp.where(problem.follows, jnp.roll(entity, 1), problem.n_slots)
    continues, followed = problem.follows & jnp.roll(lanes.free, 1), jnp.roll(problem.follows, -1)

    def forward(step: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        table, predicted = carry
        item = lanes.at(step)
        rows = table[item]
        evidence = jnp.where(rows >= level[item, None], jnp.exp(jnp.maximum(rows - cap[item, None], 0)), 0)
        filtered = jnp.where(continues[item, None], predicted, transition[source[item]]) * evidence
        filtered /= filtered.sum(axis=1, keepdims=True)
        # Each row of likelihoods gives way to the filter's, so that there is one large array.
        return table.at[item].set(_single_log(filtered), mode="drop"), filtered @ transition[:-1]

    log_filtered = jax.lax.fori_loop(0, n_steps, forward, (log_likelihood, transition[:_LANES]))[0]
    arrivals = log_transition[:-1].T

    def backward(count: Array, path: Array) -> Array:
        item = lanes.at(n_steps - 1 - count)
        logits = log_filtered[item] + jnp.where(followed[item, None], arrivals[path[item + 1]], 0)
        noise = jax.random.uniform(jax.random.fold_in(key, count), (2, _LANES), jnp.float32)
        return path.at[item].set(
            choose(noise, jnp.exp(logits - logits.max(axis=1, keepdims=True))), mode="drop"
        )

    return jax.lax.fori_loop(0, n_steps, backward, entity)


def _single_log(values: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """Single-precision logs of doubles, whose own logs XLA does not vectorise."""
    mantissa, exponent = jnp.frexp(values)
    return jnp.log(mantissa.astype(jnp.float32)) + exponent.astype(jnp.float32) * math.log(2)
