"""The current scenes as the blocks see them, and loops whose cost follows their number."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax.nn import log_sigmoid
from jaxtyping import Array, Bool, Float, Int

from entscene.inference.problem import Problem
from entscene.inference.state import State
from entscene.models import quick
from entscene.models.sequences import latest

Carry = TypeVar("Carry")
_CHUNK = 16


class Scenes(NamedTuple):
    """A scene is named by its first unit."""

    n_scenes: Int[Array, ""]
    first_units: Int[Array, " unit"]
    of_item: Int[Array, " item"]
    fresh: Bool[Array, " item"]
    """The real items that drew their label rather than copied it."""

    def n_draws(self) -> Int[Array, " unit"]:
        return jnp.zeros_like(self.first_units).at[self.of_item].add(self.fresh)

    def tally(self, label: Int[Array, " item"], n_labels: int) -> Int[Array, "unit label"]:
        return jnp.zeros((len(label), n_labels), jnp.int32).at[self.of_item, label].add(self.fresh)

    def fold(self, body: Callable[[Array, Array, Array, Carry], Carry], initial: Carry) -> Carry:
        """Run `body(chunk's number, its scenes, which of them are real, carry)` over the scenes.

        Any unit might start a scene, but few do. Scenes that are not real lie out of bounds, so writes
        to them are dropped.
        """

        def step(chunk: Array, carry: Carry) -> Carry:
            index = chunk * _CHUNK + jnp.arange(_CHUNK, dtype=jnp.int32)
            real = index < self.n_scenes
            return body(chunk, jnp.where(real, self.first_units[index], len(self.first_units)), real, carry)

        return jax.lax.fori_loop(jnp.int32(0), (self.n_scenes + _CHUNK - 1) // _CHUNK, step, initial)


def current_scenes(state: State, problem: Problem) -> Scenes:
    return Scenes(
        n_scenes=state.boundary.sum(dtype=jnp.int32),
        first_units=positions(state.boundary, len(state.boundary)),
        of_item=latest(state.boundary)[problem.unit],
        fresh=problem.real_item & ~state.copied,
    )


def positions(marked: Bool[Array, " n"], size: int) -> Int[Array, " size"]:
    """Where the marks are, in order, and then `len(marked)`."""
    place = jnp.where(marked, jnp.cumsum(marked, dtype=jnp.int32) - 1, size)
    return (
        jnp.full(size, len(marked), jnp.int32)
        .at[place]
        .set(jnp.arange(len(marked), dtype=jnp.int32), mode="drop")
    )


def log_prob_unused(cast_logit: Array, weight: Array, exposure: Array) -> Array:
    """An entity's factor in a scene that never draws it: out of the cast, or in it and passed over."""
    return quick.logaddexp(log_sigmoid(-cast_logit), log_sigmoid(cast_logit) - weight * exposure)


def cast_log_likelihood(
    cast_logit: Float[Array, " entity"],
    weight: Float[Array, "video entity"],
    entity: Int[Array, " item"],
    first_draw: Bool[Array, " item"],
    exposure: Float[Array, " unit"],
    scenes: Scenes,
    problem: Problem,
) -> Float[Array, " entity"]:
    """Each entity's factor from the scenes that do and do not draw it, with the casts summed out."""

    def add(_: Array, scene: Array, real: Array, total: Array) -> Array:
        terms = log_prob_unused(cast_logit, weight[problem.unit_video[scene]], exposure[scene, None])
        return total + jnp.where(real[:, None], terms, 0).sum(axis=0)

    as_if_unused = scenes.fold(add, jnp.zeros_like(cast_logit))
    in_cast = cast_logit[entity] - weight[problem.item_video, entity] * exposure[scenes.of_item]
    return as_if_unused.at[entity].add(jnp.where(first_draw, quick.log_sigmoid(in_cast), 0))
