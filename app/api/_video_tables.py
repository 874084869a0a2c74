"""The stages that follow the pass over a video, and the tables made of them."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from entscene.api._video_networks import SceneNetworks
from entscene.api._video_pass import Pass, progress_bar
from entscene.features.linking import Detections, cut_tracklets, link
from entscene.features.video.decode import VideoInfo
from entscene.features.video.images import Picture, colour_histogram, crop, from_jpeg
from entscene.features.video.places import BATCH
from entscene.features.video.stages import Arrays, Stages, unpack
from entscene.models.runtime import use_compilation_cache

_SURE_FACE = 0.85
"""A face that is seen only once must have this score."""


def _batches(views: Arrays, what: str, progress: bool | None) -> Iterator[tuple[range, list[Picture]]]:
    count = len(views["frame"])
    with progress_bar(what, count, "frames", progress) as bar:
        for first in range(0, count, 4 * BATCH):
            rows = range(first, min(count, first + 4 * BATCH))
            yield rows, [from_jpeg(unpack(views, row)) for row in rows]
            bar.update(len(rows))


def describe_views(found: Pass, stages: Stages, networks: SceneNetworks, progress: bool | None) -> Arrays:
    """Places and colours of each view, and its objects. Each network's result is a stage of its own."""
    use_compilation_cache()
    views, place, detector, depth = found.views, networks.place, networks.detector, networks.depth

    def places() -> Arrays:
        parts = [
            (place.places(pictures), [colour_histogram(picture) for picture in pictures])
            for _, pictures in _batches(views, "places", progress)
        ]
        return {
            name: np.concatenate([part[i] for part in parts]) for i, name in enumerate(("place", "colour"))
        }

    described = stages.run([*found.views_key, "places", place.key], places)
    if detector is None:
        return described

    def objects() -> Arrays:
        rows = [detector(picture) for _, batch in _batches(views, "objects", progress) for picture in batch]
        return {
            "object": np.concatenate(rows),
            "object_ends": np.cumsum([0, *map(len, rows)]),
            "tags": np.stack([detector.tags(row) for row in rows]),
            "view_width": np.array(from_jpeg(unpack(views, 0)).shape[1]),
        }

    key = [*found.views_key, "objects", detector.key]
    described |= stages.run(key, objects)
    boxes = np.split(described["object"][:, :4], described["object_ends"][1:-1])

    def appearances() -> Arrays:
        parts = []
        for rows, pictures in _batches(views, "appearance", progress):
            crops = [crop(p, box) for row, p in zip(rows, pictures, strict=True) for box in boxes[row]]
            parts += [place.appearances(crops)] if crops else []
        return {"appearance": np.concatenate(parts) if parts else np.empty((0, 0), np.float32)}

    def depths() -> Arrays:
        assert depth is not None
        metres = [
            depth(picture, boxes[row]) if len(boxes[row]) else []
            for rows, pictures in _batches(views, "depth", progress)
            for row, picture in zip(rows, pictures, strict=True)
        ]
        return {"depth": np.concatenate(metres)}

    described |= stages.run([*key, "appearance", place.key], appearances)
    return described | (stages.run([*key, "depth", depth.key], depths) if depth else {})


def shot_table(found: Pass, described: Arrays, networks: SceneNetworks) -> tuple[pd.DataFrame, np.ndarray]:
    """The shots with the mean of each block over their views, and each shot's middle view."""
    counts = np.bincount(found.views["shot"])
    firsts = np.cumsum(counts) - counts
    middle = firsts + counts // 2
    table = found.shots.assign(key_frame=found.views["frame"][middle])
    for block, name in (("place", "place"), ("colour", "colour"), ("objects", "tags")):
        if name in described:
            means = np.add.reduceat(described[name], firsts) / counts[:, None]
            table[block] = list(means.astype(np.float32))
    if networks.place.names:
        table["place_name"] = [networks.place.names[row.argmax()] for row in table["place"]]
    return table, middle


def tracklet_table(found: Pass, frames: int) -> tuple[pd.DataFrame, np.ndarray]:
    """The tracklets, and the face that stands for each."""
    faces, times = found.faces, found.cuts["times"]
    shot = np.searchsorted(found.shots["first_frame"], faces["frame"], "right") - 1
    until = np.minimum(faces["until"], found.shots["last_frame"].to_numpy()[shot] + 1)
    seen = Detections(faces["frame"], until, shot, faces["box"], faces["score"], faces["features"])
    track = link(seen, times.take)
    # A face in a dissolve may belong to either shot.
    edges = found.shots[["transition_first", "transition_last"]].to_numpy()
    mixed = np.searchsorted(edges[:, 0], seen.frame, "right") > np.searchsorted(
        edges[:, 1], seen.frame, "right"
    )
    kept = np.flatnonzero(((np.bincount(track)[track] > 1) | (seen.score >= _SURE_FACE)) & ~mixed)
    track = np.unique(track[kept], return_inverse=True)[1]
    table, features, best = cut_tracklets(seen.take(kept), track, times.take, frames)
    return table.assign(features=list(features)), kept[best]


def detection_table(found: Pass, described: Arrays, networks: SceneNetworks, info: VideoInfo) -> pd.DataFrame:
    rows = described.get("object", np.empty((0, 6)))
    view = np.repeat(np.arange(len(found.views["frame"])), np.diff(described.get("object_ends", [0, 0])))
    frame, names = found.views["frame"][view], networks.detector.names if networks.detector else ()
    boxes = rows[:, :4] * info.width / described.get("view_width", 1)
    table = pd.DataFrame(
        {
            "frame": frame,
            "time": found.cuts["times"][frame],
            "shot": found.views["shot"][view],
            "label": pd.Series([names[int(index)] for index in rows[:, 5]], dtype="str"),
            **dict(zip(("x1", "y1", "x2", "y2"), boxes.T.round(1), strict=True)),
            "width": info.width,
            "height": info.height,
            "score": rows[:, 4].round(4),
        }
    )
    if "depth" in described:
        table["depth"] = described["depth"].round(3)
    if "appearance" in described:
        table["features"] = list(described["appearance"].astype(np.float64).round(4))
    return table
