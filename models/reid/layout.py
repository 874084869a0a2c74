"""The default re-identification: from a table of detections to the compiled sweep, and back."""

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from entscene.models.reid.atlas import Sightings
from entscene.models.reid.geometry import measure
from entscene.models.reid.matching import Constants
from entscene.models.reid.sweep import Sizes, sweep
from entscene.models.reid.views import CORNERS, gather_views
from entscene.models.runtime import bucket
from entscene.models.story.descriptors import directions
from entscene.models.story.grouping import means

LOOK_WIDTH = 32
LEAST_LOOK_SPREAD = 0.6  # so that a table of identical objects is not told apart by its noise
LEAST_CANDIDATES = 16
REVISITS = 3
REVISITED_VIEWS = 200  # later views met a full atlas the first time
DEFAULTS = Constants()


def compress_looks(features: Float[np.ndarray, "sighting width"]) -> tuple[np.ndarray, np.ndarray]:
    """The leading principal components, scaled to the table's spread, and which rows have any."""
    present = features.any(axis=1)
    looks = np.zeros((len(features), LOOK_WIDTH), np.float32)
    if present.any():
        centred = features[present] - features[present].mean(axis=0)
        sample = centred[:: len(centred) // 1000 + 1]
        reduced = centred @ np.linalg.svd(sample, full_matrices=False)[2][:LOOK_WIDTH].T
        spread = max(2 * np.square(reduced).sum(axis=1).mean(), LEAST_LOOK_SPREAD)
        looks[present, : reduced.shape[1]] = reduced / np.sqrt(spread)
    return looks, present


def in_matching_order(boxes: pd.DataFrame) -> pd.DataFrame:
    """The fullest views first, and in each the most telling boxes first.

    The order depends on what the views hold and not on when they come, so neither does the result.
    """
    views = boxes.groupby("view")
    keys = boxes.assign(
        fullness=-views["label"].transform("size"),
        variety=-views["label"].transform("nunique"),
        alike=boxes.groupby(["view", "label"])["label"].transform("size"),
        **{f"median_{corner}": views[corner].transform("median") for corner in CORNERS},
    )
    of_view = ["place", "fullness", "variety", *(f"median_{corner}" for corner in CORNERS), "view"]
    return keys.sort_values([*of_view, "alike", *CORNERS, "label"])


def allot_slots(boxes: pd.DataFrame) -> tuple[np.ndarray, np.ndarray, Sizes]:
    """The first slot and the number of slots of each box's class in its place's atlas."""
    classes = boxes.groupby(["place", "label"])["alike"]
    room = np.minimum(classes.size(), np.maximum(LEAST_CANDIDATES, 2 * classes.max()))
    ends = room.groupby("place").cumsum()
    candidates = bucket(int(room.max()), LEAST_CANDIDATES)
    sizes = Sizes(
        bucket(-int(boxes["fullness"].min()), 16), candidates, bucket(int(ends.max()) + candidates, 256)
    )
    kind = classes.ngroup().to_numpy()
    return (ends - room).to_numpy()[kind], room.to_numpy()[kind], sizes


def plan_visits(boxes: pd.DataFrame) -> tuple[Int[np.ndarray, "visit 2"], Int[np.ndarray, " place"]]:
    """The first row and size of each view to visit, and the visit at which each place starts."""
    first = np.flatnonzero(np.diff(boxes["view"], prepend=-1))
    views = np.column_stack([first, np.diff(first, append=len(boxes))])
    plans = []
    for place in np.split(views, np.flatnonzero(np.diff(boxes["place"].to_numpy()[first])) + 1):
        early = place[:REVISITED_VIEWS]
        plans.append(np.concatenate([*[early] * REVISITS, place]))
    return np.concatenate(plans), np.cumsum([0, *map(len, plans)])


def padded(array: np.ndarray, length: int) -> np.ndarray:
    array = array.astype(np.int32 if array.dtype.kind == "i" else np.float32)
    return np.pad(array, [(0, length - len(array))] + [(0, 0)] * (array.ndim - 1))


def identify(
    detections: pd.DataFrame,
    features: Float[np.ndarray, "row width"] | None = None,
    constants: Constants = DEFAULTS,
) -> tuple[Int[np.ndarray, " row"], Float[np.ndarray, " row"]]:
    """Each detection's object and the confidence in it.

    `detections` is sorted by shot and frame, and has integer `place`, `shot`, `frame` and `label`, the
    corners, `width`, `height`, `depth` and `focal`, the last two NaN where unknown.
    """
    view, sighting, track = gather_views(detections)
    sighting = np.unique(sighting, return_inverse=True)[1]
    grouped = detections.assign(view=view, track=track).groupby(sighting)
    boxes = grouped[[*CORNERS, "width", "height", "depth", "focal"]].median()
    boxes = in_matching_order(boxes.join(grouped[["place", "label", "view", "track"]].first()))

    pooled = np.zeros((len(boxes), 1)) if features is None else means(directions(features), sighting)
    look, has_look = compress_looks(pooled[boxes.index])
    first_slot, slots, sizes = allot_slots(boxes)
    followed = (pd.factorize(boxes["track"])[0] + 1) * boxes["track"].duplicated(keep=False).to_numpy()
    columns = {
        "look": look,
        "has_look": has_look,
        "first_slot": first_slot,
        "slots": slots,
        "track": followed,
    }
    length = bucket(len(boxes) + sizes.view, 4096)
    sightings = Sightings(**{name: padded(part, length) for name, part in (measure(boxes) | columns).items()})
    visits, place_starts = plan_visits(boxes)
    labels = sweep(
        sightings,
        padded(visits, (REVISITS + 1) * length),
        padded(place_starts, length),
        np.int32(len(place_starts) - 1),
        sizes,
        constants,
    )
    rows = boxes.index.to_numpy().argsort()[sighting]
    return np.asarray(labels.serial)[rows], np.asarray(labels.prob)[rows].clip(0, 1).astype(float)
