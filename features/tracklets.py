"""The tracklet table, in the order and with the links that the models need."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int


@dataclass(frozen=True)
class Tracklets:
    """Rows sorted by video and time. A *unit* is the run of rows between two candidate boundaries."""

    table: pd.DataFrame
    """The input's rows in the input's order, without the features, and always with `video`."""
    order: Int[np.ndarray, " row"]
    """Row `i` of the arrays below is row `order[i]` of `table`."""
    features: Float[np.ndarray, "row dim"] | None
    label: Int[np.ndarray, " row"]
    """Index into `label_names`, or -1 where the entity is unobserved."""
    label_names: tuple[str, ...]
    video: Int[np.ndarray, " row"]
    video_names: tuple[str, ...]
    predecessor: Int[np.ndarray, " row"]
    """An earlier row of the same video, or -1. No row precedes two others."""
    same_track: Bool[np.ndarray, " row"]
    """Whether the link to the predecessor lies within a track, not between neighbouring rows."""
    unit: Int[np.ndarray, " row"]
    """Counts up from 0 over the whole table; each video starts a new unit."""
    gap: Float[np.ndarray, " unit"]
    """Seconds with no tracklet just before the unit; 0 at a video's start and without times."""
    context: Float[np.ndarray, "unit context"]
    """The `context_*` columns at the unit's first row."""
    context_names: tuple[str, ...]
    overlaps: Int[np.ndarray, "pair 2"]
    """Pairs of rows, earlier row first, that are on screen together. One pair for two tracks."""
    checksums: dict[str, str]
    """SHA-256 of each input, by name."""
