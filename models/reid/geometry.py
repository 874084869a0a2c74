"""From boxes to points in front of the camera."""

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float

FOCAL_PER_SIDE = 0.9  # a field of view of 58 degrees along the frame's longer side
EDGE = 0.01
DEPTH_NOISE = 0.04  # of the distance to the camera
EXTENT_NOISE = 0.1  # of the object's size: a box's centre is no fixed point of the object
GUESSED_DEPTH_NOISE = 0.1
SIZE_NOISE, RANGE_NOISE = 0.25, 0.3
OWN_SIZE_SHARE = 0.5  # how far a guessed depth follows the box, against the rest of its view


def focal_lengths(boxes: pd.DataFrame) -> Float[np.ndarray, " box"]:
    return boxes["focal"].fillna(FOCAL_PER_SIDE * boxes[["width", "height"]].max(axis=1)).to_numpy()


def corners(boxes: pd.DataFrame) -> tuple[np.ndarray, np.ndarray, Bool[np.ndarray, "box 2"]]:
    """Centres and sides as seen at unit depth, and whether the frame cuts off the width and the height."""
    frame = boxes[["width", "height"]].to_numpy()
    low, high = boxes[["x1", "y1"]].to_numpy(), boxes[["x2", "y2"]].to_numpy()
    focal = focal_lengths(boxes)[:, None]
    cut_off = (low < EDGE * frame) | (high > (1 - EDGE) * frame)
    return (low + high - frame) / 2 / focal, np.maximum(high - low, 1e-3 * focal) / focal, cut_off


def fill_depths(boxes: pd.DataFrame) -> Float[np.ndarray, " box"]:
    """Measured depths, or else guesses from how large each box and its view's others are for their class."""
    _, sides, cut_off = corners(boxes)
    log_size = pd.Series(np.log(sides).mean(axis=1), boxes.index)
    log_depth = pd.Series(np.log(boxes["depth"].to_numpy(float)), boxes.index)
    kind = [boxes["place"], boxes["label"]]
    usual_depth = log_depth.groupby(boxes["place"]).transform("median").fillna(0)
    true_size = (log_size + log_depth).groupby(kind).transform("median")
    true_size = true_size.fillna(log_size.groupby(kind).transform("median") + usual_depth)
    own = log_depth.fillna(true_size - log_size)
    trust = pd.Series(np.where(cut_off.any(axis=1), 0.2, 1), boxes.index)
    shared = (own * trust).groupby(boxes["view"]).transform("sum") / trust.groupby(boxes["view"]).transform(
        "sum"
    )
    return np.exp(log_depth.fillna(shared + OWN_SIZE_SHARE * trust * (own - shared)).to_numpy())


def back_project(boxes: pd.DataFrame, depth: Float[np.ndarray, " box"]) -> Float[np.ndarray, "box 3"]:
    """The centres of the boxes in the camera's frame, where distances do not depend on the camera."""
    return np.column_stack([corners(boxes)[0], np.ones(len(boxes))]) * depth[:, None]


def measure(boxes: pd.DataFrame) -> dict[str, np.ndarray]:
    """Each box's position with its variance, and its traits: width, height and distance from the camera."""
    depth, guessed = fill_depths(boxes), boxes["depth"].isna().to_numpy()
    _, sides, cut_off = corners(boxes)
    extent = sides * depth[:, None]
    variance = (np.where(guessed, GUESSED_DEPTH_NOISE, DEPTH_NOISE) * depth) ** 2
    variance += ((EXTENT_NOISE * extent * (1 + cut_off)) ** 2).mean(axis=1)
    return {
        "position": back_project(boxes, depth),
        "variance": variance,
        "traits": np.column_stack([np.log(extent) / SIZE_NOISE, np.log(depth) / RANGE_NOISE]),
        "trait_weight": np.column_stack([np.where(cut_off, 0.1, 1), np.ones(len(boxes))]),
    }
