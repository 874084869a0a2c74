"""The atlas of a place: what all the views so far say about its objects and how they lie to one another.

It holds sums only, so a view can be taken out again and matched afresh against all the others.
Each class of object owns a stretch of slots.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int


class Sightings(NamedTuple):
    """Detections in the camera's frame (x right, y down, z ahead), those of one view in successive rows."""

    position: Float[Array, "sighting 3"]
    variance: Float[Array, " sighting"]  # of the position
    traits: Float[Array, "sighting trait"]  # in units of their spread between views of one object
    trait_weight: Float[Array, "sighting trait"]
    look: Float[Array, "sighting width"]  # squared distances average one; zero where unknown
    has_look: Float[Array, " sighting"]
    first_slot: Int[Array, " sighting"]
    slots: Int[Array, " sighting"]
    track: Int[Array, " sighting"]  # shared by sightings that were followed through a shot; else 0


class Atlas(NamedTuple):
    serial: Int[Array, " slot"]  # tells apart the objects that have held a slot
    views: Float[Array, " slot"]
    traits: Float[Array, "slot 2 trait"]  # summed weights and weighted values
    looks: Float[Array, "slot width+2"]  # count, summed squared length and summed vector
    pairs: Float[
        Array, "slot 5 slot"
    ]  # count, summed distance and summed offset, turned to the atlas's frame


def empty_atlas(slots: int, like: Sightings) -> Atlas:
    shapes = (slots,), (slots, 2, like.traits.shape[1]), (slots, like.look.shape[1] + 2), (slots, 5, slots)
    return Atlas(jnp.full(slots, -1, jnp.int32), *(jnp.zeros(shape, jnp.float32) for shape in shapes))


def turn(offsets: Float[Array, "... 3"], yaw: Float[Array, ""]) -> Float[Array, "... 3"]:
    x, y, z = jnp.moveaxis(offsets, -1, 0)
    return jnp.stack([x * jnp.cos(yaw) - z * jnp.sin(yaw), y, x * jnp.sin(yaw) + z * jnp.cos(yaw)], axis=-1)


def record(
    atlas: Atlas,
    view: Sightings,
    size: Int[Array, ""],
    slots: Int[Array, " sighting"],
    held: Bool[Array, " sighting"],
    yaw: Float[Array, ""],
    sign: float,
) -> Atlas:
    """Add a view's `held` sightings to the sums, or with a negative sign take them out."""
    weight = sign * held.astype(jnp.float32)
    position = turn(view.position, yaw)

    def add_pairs(row: Array, pairs: Array) -> Array:
        offset = position - position[row]
        distance = jnp.linalg.norm(offset, axis=1, keepdims=True)
        sums = jnp.hstack([jnp.ones_like(distance), distance, offset])
        return pairs.at[slots[row], :, slots].add((weight * held[row])[:, None] * sums)

    traits = jnp.stack([view.trait_weight, view.trait_weight * view.traits], axis=1)
    looks = jnp.hstack([view.has_look[:, None], (view.look**2).sum(axis=1, keepdims=True), view.look])
    return atlas._replace(
        views=atlas.views.at[slots].add(weight),
        traits=atlas.traits.at[slots].add(weight[:, None, None] * traits),
        looks=atlas.looks.at[slots].add(weight[:, None] * looks),
        pairs=jax.lax.fori_loop(0, size, add_pairs, atlas.pairs),
    )


def vacate(atlas: Atlas, slot: Int[Array, ""], serial: Int[Array, ""]) -> Atlas:
    """Hand a slot to a new object."""
    return Atlas(
        atlas.serial.at[slot].set(serial),
        atlas.views.at[slot].set(0),
        atlas.traits.at[slot].set(0),
        atlas.looks.at[slot].set(0),
        atlas.pairs.at[slot].set(0).at[:, :, slot].set(0),
    )
