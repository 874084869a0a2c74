"""The log weight of every scene that a window of candidates could hold.

A Dirichlet-multinomial is a product over its draws, taken in any order. So each item inside the window
adds one term that depends on how many like it the scene already has, and the head and the tail enter
only as counts. Their own terms are the same in every partition and are left out.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from entscene.inference.problem import Problem
from entscene.inference.state import State
from entscene.models import quick
from entscene.models.sequences import MATURE_AGE, youth

_STRIDE = 32


class Draws(NamedTuple):
    """The fresh draws in order. Labels count entities first, then looks."""

    labels: Int[Array, "draw level"]
    first_of_unit: Int[Array, " unit+1"]
    checkpoints: Int[Array, "checkpoint label"]
    """The counts before every `_STRIDE`-th draw."""

    def before(self, draw: Int[Array, " query"]) -> Int[Array, "query label"]:
        index = (draw - draw % _STRIDE)[:, None] + jnp.arange(_STRIDE)
        query = jnp.arange(len(draw))[:, None, None]
        return (
            self.checkpoints[draw // _STRIDE]
            .at[query, self.labels[index]]
            .add((index < draw[:, None])[..., None])
        )


class Window(NamedTuple):
    n_candidates: Int[Array, ""]
    real: Bool[Array, " atom"]
    """Whether a scene may start at the atom. The others are empty, but for the last, the tail."""
    start: Int[Array, " atom"]
    end: Int[Array, " atom"]
    """The units at which a scene with this first atom starts, and one with this last atom has ended."""
    labels: Int[Array, "draw level"]
    """The draws between the first candidate and the last."""
    atom: Int[Array, " draw"]
    """The atom of each of those draws; beyond the tail for padding."""
    head: Int[Array, " label"]
    tail: Int[Array, " label"]

    def drawn(self, last: Int[Array, " first"], n_entities: int) -> Bool[Array, "first entity"]:
        """The entities that the scene from each first atom to its `last` draws."""
        first = jnp.arange(len(last))[:, None]
        inside = (first <= self.atom) & (self.atom <= last[:, None])
        is_entity = self.labels[:, :1] == jnp.arange(n_entities)
        outside = (first == 0) * self.head[:n_entities] + (last[:, None] == len(last) - 1) * self.tail[
            :n_entities
        ]
        return inside.astype(jnp.float32) @ is_entity.astype(jnp.float32) + outside > 0


class LabelTerms(NamedTuple):
    n_draws: Int[Array, "first last"]
    log_urn: Float[Array, "first last"]
    """The factors that do not depend on the undrawn members of the cast."""
    by_node: Float[Array, "node first last"]


def make_draws(state: State, problem: Problem) -> Draws:
    fresh = problem.real_item & ~state.copied
    n_before = jnp.append(jnp.int32(0), jnp.cumsum(fresh, dtype=jnp.int32))
    levels = [state.entity, problem.entity_slots + state.look] if problem.look_slots else [state.entity]
    labels = jnp.stack(levels, axis=1)
    n_labels = problem.entity_slots + problem.look_slots
    checkpoints = jnp.zeros((len(fresh) // _STRIDE + 2, n_labels), jnp.int32)
    checkpoints = checkpoints.at[n_before[:-1, None] // _STRIDE + 1, labels].add(fresh[:, None])
    packed = jnp.zeros_like(labels).at[jnp.where(fresh, n_before[:-1], len(fresh))].set(labels, mode="drop")
    return Draws(packed, n_before[problem.first_item], jnp.cumsum(checkpoints, axis=0, dtype=jnp.int32))


def open_window(
    first: Int[Array, ""],
    most: Int[Array, ""],
    scene_start: Int[Array, ""],
    next_boundary: Int[Array, " unit+1"],
    width: int,
    draws: Draws,
    problem: Problem,
) -> Window:
    """Up to `most` candidates from `first` on, as many as have room for the draws between them."""
    room = min(2 * width + 2, len(problem.unit))
    candidates = first + jnp.arange(width, dtype=jnp.int32)
    low = draws.first_of_unit[first]
    offset = draws.first_of_unit[candidates] - low
    real = (jnp.arange(width) < most) & (offset <= room)
    n_candidates = real.sum(dtype=jnp.int32)
    n_inside = jnp.where(real, offset, 0).max()
    scene_end = next_boundary[first + n_candidates]
    before = draws.before(
        jnp.stack([draws.first_of_unit[scene_start], low, low + n_inside, draws.first_of_unit[scene_end]])
    )
    place = jnp.arange(room)
    return Window(
        n_candidates=n_candidates,
        real=jnp.append(True, real),
        start=jnp.append(scene_start, candidates),
        end=jnp.append(candidates, scene_end),
        labels=draws.labels[low + place],
        atom=jnp.where(place < n_inside, (offset <= place[:, None]).sum(axis=1), width + 1),
        head=before[1] - before[0],
        tail=before[3] - before[2],
    )


def duration_terms(
    window: Window, log_odds: Float[Array, " unit"], duration_weight: Float[Array, ""], problem: Problem
) -> Float[Array, "first last"]:
    """The prior of each scene: it goes on at every candidate inside it, and stops at the next."""
    # Further on, every scene is mature, and its terms are the same wherever it started.
    unit = window.start[1] + jnp.arange(len(window.start) + MATURE_AGE)
    by_age = (duration_weight * youth(jnp.arange(MATURE_AGE + 1))).astype(jnp.float32)

    def hazard(unit: Array) -> Array:
        return log_odds[unit].astype(jnp.float32) + by_age[(unit - window.start[:, None]).clip(0, MATURE_AGE)]

    goes_on = jnp.where(unit > window.start[:, None], quick.log_sigmoid(-hazard(unit)), 0)
    stops = jnp.where(problem.starts_video[window.end], 0, quick.log_sigmoid(hazard(window.end)))
    log_prior = goes_on @ (unit[:, None] < window.end).astype(jnp.float32) + stops
    return jnp.where(window.real[:, None] & jnp.roll(window.real, -1), log_prior, -jnp.inf)


def label_terms(
    window: Window,
    weight: Float[Array, " entity"],
    log_if_drawn: Float[Array, "node entity"],
    state: State,
) -> LabelTerms:
    n_atoms, n_entities = len(window.start), len(weight)
    atoms, place, entity = jnp.arange(n_atoms), jnp.arange(len(window.atom)), window.labels[:, 0]
    has_looks = window.labels.shape[1] > 1
    concentration = state.hyper.look_concentration
    base = jnp.append(weight, concentration * state.look_weight) if has_looks else weight
    has_head, has_tail = atoms[:, None] == 0, atoms == n_atoms - 1

    from_first = (window.atom >= atoms[:, None]) & (window.atom < n_atoms)

    def count_alike(label: Int[Array, " draw"]) -> Float[Array, "2 first draw"]:
        """How many like it each draw finds in a scene from each first atom, without the tail and with it."""
        earlier_alike = (label[:, None] == label) & (place[:, None] < place)
        alike = (
            from_first.astype(jnp.float32) @ earlier_alike.astype(jnp.float32) + has_head * window.head[label]
        )
        return alike + jnp.arange(2)[:, None, None] * window.tail[label]

    alike = count_alike(entity)
    urn = weight[entity].astype(jnp.float32) + alike
    if has_looks:
        look = window.labels[:, 1]
        urn *= (base[look].astype(jnp.float32) + count_alike(look)) / (
            concentration.astype(jnp.float32) + alike
        )
    terms = jnp.where(from_first, jnp.log(urn), 0)
    is_new = (from_first & (alike == 0)).astype(jnp.float32)

    up_to_last = (window.atom[:, None] <= atoms).astype(jnp.float32)
    log_urn = jnp.where(has_tail, terms[1].sum(axis=1, keepdims=True), terms[0] @ up_to_last)
    n_head, n_tail = window.head[:n_entities].sum(), window.tail[:n_entities].sum()
    n_draws = (
        (from_first.astype(jnp.float32) @ up_to_last).astype(jnp.int32)
        + has_head * n_head
        + has_tail * n_tail
    )

    in_head, in_tail = window.head[:n_entities] > 0, window.tail[:n_entities] > 0
    outside = jnp.stack([in_head, in_tail, in_head | in_tail], axis=1)
    picked = jnp.hstack([outside, jnp.arange(n_entities)[:, None] == entity]).astype(jnp.float32)
    # A product picks the rows, since XLA would fuse a gather into the loop below and not vectorise it.
    of_head, of_tail, of_either, gain = jnp.split(log_if_drawn @ picked, [1, 2, 3], axis=1)
    short = (gain[:, None] * is_new[0]) @ up_to_last + has_head * of_head[:, None]
    long = (gain @ is_new[1].T)[..., None] + jnp.where(has_head, of_either[:, None], of_tail[:, None])

    # One scene from head to tail draws the tail's labels on top of the head's.
    level = [(base, window.head, window.tail)]
    if has_looks:
        level.append(
            (jnp.full(n_entities, concentration), window.head[:n_entities], window.tail[:n_entities])
        )
    prior, head, tail = (jnp.concatenate(each) for each in zip(*level, strict=True))
    both, neither, only_head, only_tail = quick.gammaln(
        prior + jnp.stack([head + tail, 0 * head, head, tail])
    )
    sign = jnp.where(jnp.arange(len(prior)) < len(base), 1, -1)
    joined = jnp.where((head > 0) & (tail > 0), sign * (both + neither - only_head - only_tail), 0).sum()
    return LabelTerms(n_draws, log_urn + (has_head & has_tail) * joined, jnp.where(has_tail, long, short))
