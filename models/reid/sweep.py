"""Build each place's atlas a view at a time, then match the views again against all the others."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from entscene.models.reid.atlas import Atlas, Sightings, empty_atlas, record, vacate
from entscene.models.reid.matching import NEW, Constants, Match, match_view

BEAM, NARROW_BEAM = 16, 3
CONVINCING = 3.0  # log likelihood ratio for each sighting


class Sizes(NamedTuple):
    """The padded sizes that a compiled sweep is specific to."""

    view: int
    candidates: int
    slots: int
    hasty: bool  # whether to try a narrow beam first


class Labels(NamedTuple):
    slot: Int[Array, " sighting"]
    serial: Int[Array, " sighting"]
    prob: Float[Array, " sighting"]
    yaw: Float[Array, " sighting"]


class State(NamedTuple):
    atlas: Atlas
    labels: Labels
    track_serial: Int[Array, " track"]
    objects: Int[Array, ""]


def admit(
    atlas: Atlas, view: Sightings, size: Array, slots: Array, objects: Array, candidates: int
) -> tuple[Atlas, Array, Array]:
    """Give each new object the least seen slot of its class that this view does not use."""

    def waiting(slots: Array) -> Array:
        return (slots == NEW) & (jnp.arange(len(slots)) < size)

    def place(carry: tuple[Atlas, Array, Array]) -> tuple[Atlas, Array, Array]:
        atlas, slots, objects = carry
        row = waiting(slots).argmax()
        options = view.first_slot[row] + jnp.arange(candidates, dtype=jnp.int32)
        free = (jnp.arange(candidates) < view.slots[row]) & (options[:, None] != slots).all(axis=1)
        # Among the equally seen, the oldest goes.
        age_order = atlas.serial[options].astype(jnp.float32) / (2 * objects + 2).astype(jnp.float32)
        slot = options[jnp.where(free, atlas.views[options] + age_order, jnp.inf).argmin()]
        return vacate(atlas, slot, objects), slots.at[row].set(slot), objects + 1

    return jax.lax.while_loop(lambda carry: waiting(carry[1]).any(), place, (atlas, slots, objects))


def visit(
    state: State, sightings: Sightings, first: Array, size: Array, sizes: Sizes, constants: Constants
) -> State:
    """Take a view out of the atlas if it is in, match it, and put it in."""
    view, old = jax.tree.map(
        lambda column: jax.lax.dynamic_slice_in_dim(column, first, sizes.view), (sightings, state.labels)
    )
    real = jnp.arange(sizes.view) < size
    held = real & (old.serial >= 0) & (state.atlas.serial[old.slot] == old.serial)
    atlas = record(state.atlas, view, size * held.any(), old.slot, held, old.yaw[0], -1)
    followed = jnp.where(view.track > 0, state.track_serial[view.track], -2)

    def search(beam: int) -> Match:
        return match_view(atlas, view, size, followed, sizes.candidates, beam, constants)

    if sizes.hasty:
        first_try = search(NARROW_BEAM)
        settled = (first_try.score > CONVINCING * size) & ~(real & (first_try.slot == NEW)).any()
        match = jax.lax.cond(settled, lambda: first_try, lambda: search(BEAM))
    else:
        match = search(BEAM)
    atlas, slots, objects = admit(atlas, view, size, match.slot, state.objects, sizes.candidates)
    atlas = record(atlas, view, size, slots, real, match.yaw, 1)

    new = Labels(slots, atlas.serial[slots], match.prob, jnp.full_like(old.yaw, match.yaw))
    rows = jnp.where(real, first + jnp.arange(sizes.view), len(sightings.track))
    labels = jax.tree.map(lambda column, part: column.at[rows].set(part, mode="drop"), state.labels, new)
    return State(atlas, labels, state.track_serial.at[view.track * real].set(new.serial), objects)


@partial(jax.jit, static_argnames="sizes")
def sweep(
    sightings: Sightings,
    visits: Int[Array, "visit 2"],
    place_starts: Int[Array, " place"],
    places: Int[Array, ""],
    sizes: Sizes,
    constants: Constants,
) -> Labels:
    """Make the visits, each a view's first row and size, with a fresh atlas at each place's start."""

    def one_visit(index: Array, state: State) -> State:
        return visit(state, sightings, visits[index, 0], visits[index, 1], sizes, constants)

    def one_place(place: Array, state: State) -> State:
        state = state._replace(atlas=empty_atlas(sizes.slots, sightings))
        return jax.lax.fori_loop(place_starts[place], place_starts[place + 1], one_visit, state)

    unset, zeros = jnp.full_like(sightings.track, -2), jnp.zeros_like(sightings.variance)
    labels = Labels(jnp.zeros_like(unset), unset, zeros, zeros)
    start = State(empty_atlas(sizes.slots, sightings), labels, unset, jnp.int32(0))
    return jax.lax.fori_loop(0, places, one_place, start).labels
