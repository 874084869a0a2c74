"""Match one view to the atlas: a beam search over one-to-one assignments, with the yaw integrated out.

Every score is a log likelihood ratio against the sighting being of an object not seen before.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.special import i0e
from jaxtyping import Array, Float, Int

from entscene.models.reid.atlas import Atlas, Sightings

NEW = -1
ANCHORS = 6  # how many of the sightings before it each one is measured from


class Constants(NamedTuple):
    log_new: float = -3.0  # prior log odds of a new object against the class's most seen one
    popularity: float = 0.5  # the power of an object's count of views in its prior
    tilt: float = 0.3  # error of a direction in radians, from the camera's unknown pitch and roll
    same_side: float = 3.0  # concentration of the yaw: cameras mostly keep to one side of the action
    reverse_prob: float = 0.1  # the chance that a camera stands anywhere
    trait_spread: float = 2.0  # how much more traits vary between objects than between views
    look_weight: float = 8.0
    track_bonus: float = 8.0
    unseen_pair: float = 0.25  # the count credited to two objects never yet seen together


class Match(NamedTuple):
    slot: Int[Array, " sighting"]
    prob: Float[Array, " sighting"]
    yaw: Float[Array, ""]
    score: Float[Array, ""]


def own_scores(atlas: Atlas, seen: Sightings, slots: Int[Array, " slot"], constants: Constants) -> Array:
    """How well one sighting, taken alone, fits each object: by popularity, traits and look."""
    views = atlas.views[slots] * (jnp.arange(len(slots)) < seen.slots)
    prior = constants.popularity * jnp.log(views / views.max().clip(1))

    weight, total = jnp.moveaxis(atlas.traits[slots], 1, 0)
    known = weight.clip(1e-3)
    variance = 1 / seen.trait_weight.clip(1e-3) + 1 / known
    error = (seen.traits - total / known) ** 2
    wider = variance + constants.trait_spread**2
    traits = (
        jnp.log(wider / variance) / 2 - 2.5 * jnp.log((4 + error / variance) / (4 + error / wider))
    ).sum(1)

    looks = atlas.looks[slots]
    distance = seen.look @ seen.look + (looks[:, 1] - 2 * looks[:, 2:] @ seen.look) / looks[:, 0].clip(1)
    look = constants.look_weight * (0.5 - distance).clip(-1) * seen.has_look * (looks[:, 0] > 0.5)
    return jnp.where(views > 0.5, prior + traits + look, -jnp.inf)


def pair_scores(
    sums: Float[Array, "5 ..."], offset: Array, variance: Array, reach: Array, constants: Constants
) -> tuple[Array, Array, Array]:
    """Compare offsets with the atlas's: a score free of yaw, and the cosine and sine parts of the rest."""
    count = sums[0].clip(1)
    distance, x, y, z = (sums[part] / count for part in range(1, 5))
    seen_x, seen_y, seen_z = jnp.moveaxis(offset, -1, 0)
    length = jnp.linalg.norm(offset, axis=-1)
    variance = variance * (1 + 1 / count)
    radial = 0.5 * jnp.log1p(reach**2 / variance) - 4 * jnp.log1p((length - distance) ** 2 / variance / 7)
    # A von Mises-Fisher law for the direction, against a uniform one.
    concentration = 1 / (constants.tilt**2 + variance / (length * distance).clip(1e-9))
    scale = concentration / (length * jnp.sqrt(x * x + y * y + z * z)).clip(1e-9)
    direction = scale * seen_y * y - concentration + jnp.log1p(2 * concentration)
    return radial + direction, scale * (seen_x * x + seen_z * z), scale * (seen_x * z - seen_z * x)


def damped_sum(terms: Float[Array, "anchor ..."], counted: Array) -> Array:
    """Measurements of one position from several anchors are far from independent."""
    return jnp.where(counted, terms, 0).sum(axis=0) / jnp.sqrt(counted.sum(axis=0, dtype=jnp.float32).clip(1))


def log_over_yaw(cosine: Array, sine: Array, constants: Constants) -> Array:
    """Log of the prior mean of exp(cosine * cos(yaw) + sine * sin(yaw))."""

    def log_bessel(x: Array) -> Array:
        return jnp.log(i0e(x)) + x

    same_side = jnp.float32(constants.same_side)
    near = log_bessel(jnp.hypot(cosine + same_side, sine)) - log_bessel(same_side)
    anywhere = log_bessel(jnp.hypot(cosine, sine))
    reverse = jnp.float32(constants.reverse_prob)
    return jnp.logaddexp(near + jnp.log1p(-reverse), anywhere + jnp.log(reverse))


def match_view(
    atlas: Atlas,
    view: Sightings,
    size: Int[Array, ""],
    followed: Int[Array, " sighting"],
    candidates: int,
    width: int,
    constants: Constants,
) -> Match:
    """Assign the first `size` sightings, keeping `width` hypotheses. `followed` is each track's serial."""

    zero, shape = jnp.int32(0), (1, 5, candidates)

    def extend(row: Array, beam: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        chosen, parts, _ = beam
        seen = jax.tree.map(lambda column: column[row], view)
        slots = seen.first_slot + jnp.arange(candidates, dtype=jnp.int32)
        own = own_scores(atlas, seen, slots, constants)
        own += constants.track_bonus * (atlas.serial[slots] == followed[row]).astype(jnp.float32)
        taken = (chosen[:, :, None] == slots).any(axis=1)

        rows = row - 1 - jnp.arange(ANCHORS, dtype=jnp.int32)
        anchors = jnp.where(rows >= 0, chosen[:, rows], NEW).T
        stretch = jax.vmap(lambda anchor: jax.lax.dynamic_slice(atlas.pairs, (anchor, zero, slots[0]), shape))
        sums = jnp.moveaxis(stretch(anchors.ravel()).reshape(ANCHORS, width, 5, candidates), 2, 0)
        # Without the barrier, the compiler repeats the gather inside every term below.
        sums = jax.lax.optimization_barrier(sums)
        offset = (seen.position - view.position[rows])[:, None, None]
        variance = (seen.variance + view.variance[rows])[:, None, None]
        pair = pair_scores(sums, offset, variance, seen.position[2] / 3, constants)
        placed = (anchors != NEW)[:, :, None]
        known = placed & (sums[0] > 0.5)
        score, cosine, sine = (damped_sum(part, known) for part in pair)
        chances = jnp.minimum(atlas.views[slots], atlas.views[anchors][:, :, None])
        score += damped_sum(jnp.log((2 * sums[0] + constants.unseen_pair) / (chances + 1)), placed)
        added = jnp.stack([jnp.where(taken, -jnp.inf, own + score), cosine, sine])

        new = jnp.zeros((3, width, 1), jnp.float32).at[0].set(constants.log_new)
        parts = (parts[:, :, None] + jnp.concatenate([added, new], axis=2)).reshape(3, -1)
        total, best = jax.lax.top_k(parts[0] + log_over_yaw(parts[1], parts[2], constants), width)
        parent, option = jnp.divmod(best, candidates + 1)
        return chosen[parent].at[:, row].set(jnp.append(slots, NEW)[option]), parts[:, best], total

    total = jnp.full(width, -jnp.inf, jnp.float32).at[0].set(0)
    start = jnp.full((width, len(followed)), NEW, jnp.int32), jnp.pad(total[None], ((0, 2), (0, 0))), total
    chosen, parts, total = jax.lax.fori_loop(0, size, extend, start)
    prob = jax.nn.softmax(total) @ (chosen == chosen[0]).astype(jnp.float32)
    return Match(chosen[0], prob, jnp.arctan2(parts[2, 0], parts[1, 0] + constants.same_side), total[0])
