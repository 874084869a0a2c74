"""How much likelier a shot's look is beside a given shot than beside any shot of its neighbourhood.

Everything is held in bands: entry `[shot, REACH + k]` relates `shot` to `shot + k`.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

REACH = 128
BALANCING_ROUNDS = 5

Band = Float[Array, "shot band"]


def neighbours(size: int, count: Int[Array, ""]) -> tuple[Int[Array, "shot band"], Bool[Array, "shot band"]]:
    """Which shot each entry of a band points to, and whether both are distinct shots among `count`."""
    shot = jnp.arange(size, dtype=jnp.int32)[:, None]
    other = shot + jnp.arange(-REACH, REACH + 1, dtype=jnp.int32)
    return other.clip(0, size - 1), (other >= 0) & (other < count) & (other != shot) & (shot < count)


def row_mean(band: Band, real: Bool[Array, "shot band"]) -> Float[Array, "shot 1"]:
    return (band * real).sum(1, keepdims=True) / real.sum(1, keepdims=True, dtype=band.dtype).clip(1)


def standardise(band: Band, real: Bool[Array, "shot band"]) -> Band:
    """Standard scores within each row: this is where the data set the scale of similarity."""
    centred = (band - row_mean(band, real)) * real
    spread = jnp.sqrt(row_mean(centred**2, real))
    return centred / jnp.where(spread > 1e-4, spread, jnp.inf)


@jax.jit
def similarity_scores(vectors: Float[Array, "shot width"], count: Int[Array, ""]) -> Band:
    """Standardised dot products with the neighbours. The rows are padded to a multiple of REACH."""
    tiles = vectors.reshape(-1, REACH, vectors.shape[1])
    around = jnp.concatenate([jnp.roll(tiles, shift, axis=0) for shift in (1, 0, -1)], axis=1)
    products = jnp.einsum("tiw,tjw->tij", tiles, around, precision="highest").reshape(len(vectors), -1)
    column = jnp.arange(len(vectors))[:, None] % REACH + jnp.arange(2 * REACH + 1)
    return standardise(jnp.take_along_axis(products, column, axis=1), neighbours(len(vectors), count)[1])


def likelihood_ratios(scores: Band, count: Int[Array, ""], sharpness: float) -> Band:
    """An exponential kernel of the scores, balanced to average one along rows and along columns.

    The balancing (Sinkhorn's) keeps a bland shot, which resembles every other, from gluing scenes together.
    """
    other, real = neighbours(len(scores), count)
    scores = standardise(scores, real)
    mutual = (scores + scores[other, jnp.arange(2 * REACH, -1, -1)]) / 2
    kernel = jnp.exp((sharpness * mutual).clip(max=30)) * real

    def balance(_: int, scale: Array) -> Array:
        mean = row_mean(kernel * scale[other], real)[:, 0]
        return jnp.sqrt(scale / jnp.where(mean > 0, mean, 1))

    scale = jax.lax.fori_loop(0, 2 * BALANCING_ROUNDS, balance, jnp.ones(len(scores), scores.dtype))
    return kernel * scale[:, None] * scale[other]
