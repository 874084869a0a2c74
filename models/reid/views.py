"""Follow boxes through each shot, and gather the frames in which nothing moves into one view."""

from itertools import pairwise

import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from scipy.optimize import linear_sum_assignment

CORNERS = ["x1", "y1", "x2", "y2"]
FOLLOW_OVERLAP = 0.4
STILL_OVERLAP = 0.6

Boxes = Float[np.ndarray, "... 4"]


def overlap(one: Boxes, other: Boxes) -> Float[np.ndarray, "..."]:
    """Intersection over union."""
    sides = (np.minimum(one[..., 2:], other[..., 2:]) - np.maximum(one[..., :2], other[..., :2])).clip(0)
    shared = sides[..., 0] * sides[..., 1]
    areas = sum((box[..., 2] - box[..., 0]) * (box[..., 3] - box[..., 1]) for box in (one, other))
    return shared / np.maximum(areas - shared, 1e-9)


def gather_views(detections: pd.DataFrame) -> tuple[Int[np.ndarray, " row"], ...]:
    """Each detection's view, sighting (one object in one view) and track, each named by its first row.

    The detections are sorted by `shot`, then `frame`.
    """
    boxes, labels = detections[CORNERS].to_numpy(), detections["label"].to_numpy()
    shot, frame = detections["shot"].to_numpy(), detections["frame"].to_numpy()
    starts = np.flatnonzero(np.r_[True, (shot[1:] != shot[:-1]) | (frame[1:] != frame[:-1]), True])
    view = np.repeat(starts[:-1], np.diff(starts))
    sighting, track = np.arange(len(boxes)), np.arange(len(boxes))
    latest = np.arange(0)  # the last detection of each sighting of the open view
    for start, stop in pairwise(starts):
        rows = np.arange(start, stop)
        if start == 0 or shot[start] != shot[start - 1]:
            latest = rows
            continue
        same_class = labels[rows, None] == labels[latest]
        fit = overlap(boxes[rows, None], boxes[latest])
        fit *= same_class & (fit > FOLLOW_OVERLAP)
        now, before = linear_sum_assignment(fit, maximize=True)
        linked = fit[now, before] > 0
        now, before = now[linked], before[linked]
        track[rows[now]] = track[latest[before]]
        same_class[now] = same_class[:, before] = False
        origins = sighting[latest[before]]
        # A box that is lost while another of its class turns up may have jumped, so matching must decide.
        if (
            len(now)
            and not same_class.any()
            and overlap(boxes[rows[now]], boxes[origins]).min() > STILL_OVERLAP
        ):
            view[rows], sighting[rows[now]] = view[start - 1], origins
            latest = np.concatenate([rows, np.delete(latest, before)])
        else:
            latest = rows
    return view, sighting, track
