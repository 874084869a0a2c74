"""The second paper's story units: Equation 5, thresholded between successive shots."""

from collections.abc import Mapping

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from entscene.models.runtime import bucket
from entscene.models.story.descriptors import Block, unit_rows

PLACE_WEIGHT, OBJECT_WEIGHT = 2.0, 1.0
# The paper gives no threshold for story units or for re-identification.
THRESHOLD = 0.5


def context_vectors(blocks: Mapping[str, Block]) -> Block:
    """Vectors whose dot product is Equation 5. Colour stands in for place, and an absent block drops out."""
    weighted = [
        (blocks.get("place", blocks.get("colour")), PLACE_WEIGHT),
        (blocks.get("objects"), OBJECT_WEIGHT),
    ]
    present = [(block, weight) for block, weight in weighted if block is not None]
    total = sum(weight for _, weight in present)
    return np.hstack([unit_rows(block) * (weight / total) ** 0.5 for block, weight in present])


@jax.jit
def similarity_to_previous(vectors: Float[Array, "shot width"]) -> Float[Array, " shot"]:
    return jnp.pad((vectors[1:] * vectors[:-1]).sum(axis=1), (1, 0))


def paper_starts(blocks: Mapping[str, Block]) -> Bool[np.ndarray, " shot"]:
    """True at the first shot, and at each that is unlike the one before."""
    vectors = context_vectors(blocks)
    padded = np.pad(vectors, ((0, bucket(len(vectors), 1024) - len(vectors)), (0, 0)))
    return np.asarray(similarity_to_previous(padded))[: len(vectors)] < THRESHOLD
