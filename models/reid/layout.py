"""The default re-identification: from a table of detections to the compiled sweep, and back."""

from typing import NamedTuple

import jax
import numpy as np
import pandas as pd
from jaxtyping import Array, Float, Int

from entscene.features.errors import InputError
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
MAX_SLOTS = 4096
REVISITS = 3
REVISIT_BUDGET = 4000  # views in all, shared among the places
REVISITED_VIEWS = 200  # later views met a full atlas the first time
DEFAULTS = Constants()


class Effort(NamedTuple):
    hasty: bool
    remembered: int  # objects of one class in one place; beyond that, the least seen is forgotten


THOROUGH, QUICK = Effort(False, 32), Effort(True, 16)
THOROUGH_SIGHTINGS = 8000


def compress_looks(features: Float[np.ndarray, "sighting width"]) -> tuple[np.ndarray, np.ndarray]:
    """The leading principal components, scaled to the table's spread, and which rows have any."""
    present = np.count_nonzero(features, axis=1) > 0
    looks = np.zeros((len(features), LOOK_WIDTH), np.float32)
    if present.any():
        centred = features[present] - features[present].mean(axis=0)
        sample = centred[:: len(centred) // 1000 + 1]
        reduced = centred @ np.linalg.svd(sample, full_matrices=False)[2][:LOOK_WIDTH].T
        spread = max(2 * np.square(reduced).sum(axis=1).mean(), LEAST_LOOK_SPREAD)
        looks[present, : reduced.shape[1]] = reduced / np.sqrt(spread)
    return looks, present


def in_matching_order(boxes: pd.DataFrame) -> pd.DataFrame:
    """The fullest shots first, their views in order of time, and in each the most telling boxes first.

    The order depends on what the shots hold and not on when they come, so neither does the result.
    """
    shots = boxes.groupby("shot")
    keys = boxes.assign(
        fullness=-boxes.groupby("view")["label"].transform("size").groupby(boxes["shot"]).transform("max"),
        variety=-shots["label"].transform("nunique"),
        alike=boxes.groupby(["view", "label"])["label"].transform("size"),
        **{f"median_{corner}": shots[corner].transform("median") for corner in CORNERS},
    )
    of_shot = ["place", "fullness", "variety", *(f"median_{corner}" for corner in CORNERS), "shot"]
    return keys.sort_values([*of_shot, "view", "alike", *CORNERS, "label"])


def allot_slots(boxes: pd.DataFrame, effort: Effort) -> tuple[np.ndarray, np.ndarray, Sizes]:
    """The first slot and the number of slots of each box's class in its place's atlas."""
    classes = boxes.groupby(["place", "label"])["alike"]
    room = (2 * classes.max()).clip(lower=effort.remembered).clip(upper=classes.size())
    ends = room.groupby("place").cumsum()
    candidates = bucket(int(room.max()), effort.remembered)
    slots = bucket(int(ends.max()) + candidates, 256)
    if slots > MAX_SLOTS:
        raise InputError(
            f"one place has {room.groupby('place').size().max():,} classes and too many objects to compare "
            f"(the limit is about {MAX_SLOTS:,}); tell places apart with --shots, or drop some classes"
        )
    sizes = Sizes(bucket(-int(boxes["fullness"].min()), 16), candidates, slots, effort.hasty)
    kind = classes.ngroup().to_numpy()
    return (ends - room).to_numpy()[kind], room.to_numpy()[kind], sizes


def plan_visits(boxes: pd.DataFrame) -> tuple[Int[np.ndarray, "visit 2"], Int[np.ndarray, " place"]]:
    """The first row and size of each view to visit, and the visit at which each place starts."""
    first = np.flatnonzero(np.diff(boxes["view"], prepend=-1))
    views = np.column_stack([first, np.diff(first, append=len(boxes))])
    places = np.split(views, np.flatnonzero(np.diff(boxes["place"].to_numpy()[first])) + 1)
    early = [place[: min(REVISITED_VIEWS, 1 + REVISIT_BUDGET // len(places))] for place in places]
    revisits = min(max(REVISIT_BUDGET // sum(map(len, early)), 1), REVISITS)
    plans = [np.concatenate([*[head] * revisits, place]) for head, place in zip(early, places, strict=True)]
    return np.concatenate(plans), np.cumsum([0, *map(len, plans)])


def padded(array: np.ndarray, length: int) -> Array:
    array = array.astype(np.int32 if array.dtype.kind == "i" else np.float32)
    return jax.device_put(np.pad(array, [(0, length - len(array))] + [(0, 0)] * (array.ndim - 1)))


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
    boxes = in_matching_order(boxes.join(grouped[["place", "shot", "label", "view", "track"]].first()))

    pooled = np.zeros((len(boxes), 1)) if features is None else means(directions(features), sighting)
    look, has_look = compress_looks(pooled[boxes.index])
    effort = THOROUGH if len(boxes) <= THOROUGH_SIGHTINGS else QUICK
    first_slot, slots, sizes = allot_slots(boxes, effort)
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
