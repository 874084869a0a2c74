"""Descriptor blocks on a common footing, whatever their units."""

import numpy as np
from jaxtyping import Float

# The paper weighs place twice as much as objects, which detectors often miss. Colour describes place too.
BLOCK_WEIGHTS = {"place": 1.0, "colour": 1.0, "objects": 0.5}

Block = Float[np.ndarray, "shot width"]


def unit_rows(block: Block, negligible: float = 0.0) -> Block:
    """Rows of length one, or of zeros where the length was negligible."""
    block = np.asarray(block, np.float64)
    length = np.linalg.norm(block, axis=1, keepdims=True)
    return (block / np.where(length > negligible, length, np.inf)).astype(np.float32)


def directions(block: Block) -> Block:
    """Unit vectors. Counts and activations are square-rooted first, so that no one bin dominates."""
    counts = block.min() >= 0
    parts = np.array_split(block, len(block) // 4096 + 1)  # to keep the 64-bit copies small
    return np.concatenate([unit_rows(np.sqrt(part) if counts else part) for part in parts])


def contrasts(block: Block) -> Block:
    """The direction in which each shot differs from the average one; zero for a shot with an empty row."""
    vectors = directions(block)
    present = vectors.any(axis=1, keepdims=True)
    average = vectors.sum(axis=0, dtype=np.float64) / max(present.sum(), 1)
    return unit_rows((vectors - average) * present, negligible=1e-5)
