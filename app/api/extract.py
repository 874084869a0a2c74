"""From a video file to the tables that `fit`, `lsu` and `reid` read."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float

from entscene.api import _video_tables as tables
from entscene.api._video_cuts import NetworkCuts, PaperCuts
from entscene.api._video_networks import face_networks, scene_networks
from entscene.api._video_pass import check_cut_options, open_stages, read_video
from entscene.features.errors import InputError
from entscene.features.linking import TRACKLET_FRAMES
from entscene.features.video.decode import VideoInfo, probe
from entscene.features.video.faces import FaceSampler
from entscene.features.video.images import from_jpeg, resize, to_jpeg
from entscene.features.video.stages import unpack
from entscene.features.video.weights import Name
from entscene.features.writing import staged, write_csv, write_npz

FORMAT_VERSION = 1
IMAGE_GLOBS = tuple(f"thumbnails/*_{8 * '[0-9a-f]'}_{kind}_[0-9]*.jpg" for kind in ("face", "shot"))
"""Pass these to `staged(replaces=...)`, so that an earlier run's pictures do not linger."""
_KEY_FRAME_SIDE = 480


@dataclass(frozen=True, eq=False)
class Extraction:
    """One video's tables, with vectors as columns of arrays."""

    video: str
    info: VideoInfo
    checksum: str
    times: Float[np.ndarray, " frame+1"] = field(repr=False)
    """When each frame starts, and then when the last one ends."""
    tracklets: pd.DataFrame = field(repr=False)
    shots: pd.DataFrame = field(repr=False)
    detections: pd.DataFrame = field(repr=False)
    images: dict[str, bytes] = field(repr=False)
    """JPEG files, under the names in the `thumbnail` columns."""
    face_width: int
    object_names: tuple[str, ...] = field(repr=False)
    place_names: tuple[str, ...] = field(repr=False)
    settings: dict[str, Any] = field(repr=False)
    left_out: dict[str, str]
    warnings: tuple[str, ...]

    @property
    def rate(self) -> Fraction:
        return self.info.rate

    @property
    def duration(self) -> float:
        return float(self.times[-1])

    def about(self) -> dict[str, Any]:
        return {
            "video": self.video,
            "file": self.info.path.name,
            "sha256": self.checksum,
            "width": self.info.width,
            "height": self.info.height,
            "rate": str(self.rate),
            "frames": len(self.times) - 1,
            "duration": self.duration,
            "left_out": self.left_out,
            "warnings": list(self.warnings),
        }

    def save(self, out: str | PathLike[str]) -> None:
        with staged(out, replaces=IMAGE_GLOBS) as folder:
            write_extractions([self], folder)


def write_extractions(extractions: Sequence[Extraction], folder: Path) -> None:
    """Write the tables and pictures of videos that one `Extractor` has read."""
    first = extractions[0]
    tracklets, shots, detections = (
        pd.concat([getattr(extraction, table) for extraction in extractions], ignore_index=True)
        for table in ("tracklets", "shots", "detections")
    )
    features = np.array(tracklets.pop("features").tolist(), np.float32).reshape(-1, first.face_width)
    write_npz(tracklets, {"features": features}, folder / "tracklets.npz", format_version=FORMAT_VERSION)
    blocks = {
        name: np.stack(shots.pop(name).tolist()) for name in ("place", "colour", "objects") if name in shots
    }
    write_npz(shots, blocks, folder / "shots.npz", format_version=FORMAT_VERSION)
    write_csv(detections, folder / "detections.csv")
    about = {
        "format_version": FORMAT_VERSION,
        "videos": [extraction.about() for extraction in extractions],
        "settings": first.settings,
        "object_names": first.object_names,
        "place_names": first.place_names,
    }
    (folder / "extract.json").write_text(json.dumps(about, indent=2) + "\n", "utf-8")
    (folder / "thumbnails").mkdir(exist_ok=True)
    for extraction in extractions:
        for name, image in extraction.images.items():
            (folder / name).write_bytes(image)


class Extractor:
    """Checks the options and loads the networks once, for any number of videos. See `extract`."""

    def __init__(
        self,
        *,
        preset: str | None = None,
        face_detector: Name | None = None,
        face_recogniser: Name | None = None,
        object_detector: Name | None = None,
        depth_model: Name | None = None,
        place_model: Name | None = None,
        method: str = "network",
        threshold: float | None = None,
        face_rate: float = 6.0,
        tracklet_frames: int = TRACKLET_FRAMES,
        cache: bool = True,
        progress: bool | None = None,
    ) -> None:
        check_cut_options(method, threshold)
        if not face_rate > 0:
            raise InputError(f"--face-rate is {face_rate}; give a positive number of frames a second")
        if tracklet_frames < 1:
            raise InputError(f"--tracklet-frames is {tracklet_frames}; give 1 or more")
        self.faces = face_networks(preset, face_detector, face_recogniser)
        self.networks = scene_networks(preset, place_model, object_detector, depth_model)
        self.method, self.threshold, self.cache, self.progress = method, threshold, cache, progress
        self.face_rate, self.tracklet_frames = face_rate, tracklet_frames

    @property
    def settings(self) -> dict[str, Any]:
        """Each network is given by its checksum."""
        used = (*self.faces, self.networks.place, self.networks.detector, self.networks.depth)
        roles = ("face_detector", "face_recogniser", "place_model", "object_detector", "depth_model")
        return {
            **{name: getattr(self, name) for name in ("method", "threshold", "face_rate", "tracklet_frames")},
            **{role: getattr(network, "key", None) for role, network in zip(roles, used, strict=True)},
        }

    def __call__(self, video: str | PathLike[str] | VideoInfo, name: str | None = None) -> Extraction:
        info = video if isinstance(video, VideoInfo) else probe(video)
        name, networks = name or info.path.stem, self.networks
        stages = open_stages(info, self.cache)
        finder = PaperCuts(info, networks) if self.method == "paper" else NetworkCuts()
        sampler = FaceSampler(info, *self.faces, self.face_rate)
        found = read_video(info, stages, finder, self.threshold, self.progress, sampler)
        described = tables.describe_views(found, stages, networks, self.progress)

        tracklets, faces = tables.tracklet_table(found, self.tracklet_frames)
        shots, views = tables.shot_table(found, described, networks)
        detections = tables.detection_table(found, described, networks, info)
        stem = f"thumbnails/{re.sub(r'[^A-Za-z0-9-]+', '-', name)[-40:].strip('-')}_{stages.checksum[:8]}"
        face_images = {
            f"{stem}_face_{i:06}.jpg": unpack(found.faces, r).tobytes() for i, r in enumerate(faces)
        }
        shot_images = {
            f"{stem}_shot_{i:05}.jpg": _key_frame(unpack(found.views, r)) for i, r in enumerate(views)
        }
        for table, images in ((tracklets, face_images), (shots, shot_images)):
            table["thumbnail"] = pd.Series(list(images), dtype="str")
        for table in (tracklets, shots, detections):
            table.insert(0, "video", pd.Series(name, table.index, "str"))
        return Extraction(
            video=name,
            info=info,
            checksum=stages.checksum,
            times=found.cuts["times"],
            tracklets=tracklets,
            shots=shots,
            detections=detections,
            images=face_images | shot_images,
            face_width=self.faces[1].width,
            object_names=networks.detector.names if networks.detector else (),
            place_names=networks.place.names,
            settings=self.settings,
            left_out=networks.left_out,
            warnings=tuple(found.cuts["warnings"].tolist()),
        )


def _key_frame(view: np.ndarray) -> bytes:
    picture = from_jpeg(view)
    height, width = (
        max(1, round(n * min(1, _KEY_FRAME_SIDE / max(picture.shape)))) for n in picture.shape[:2]
    )
    return to_jpeg(resize(picture, width, height), 80)


def extract(video: str | PathLike[str], **options: Any) -> Extraction:
    """Find the shots, face tracklets and objects of a video file, in one pass over it.

    `face_detector`, `face_recogniser`, `object_detector`, `depth_model` and `place_model` are each a file or
    a hub name; "none" turns objects or depth off, and `place_model="colour"` uses histograms.
    `preset="paper"` downloads nothing. `method` and `threshold` are those of `shots`. Faces are sought in
    `face_rate` frames a second, and averaged over `tracklet_frames` frames.
    """
    info = probe(video)
    return Extractor(**options)(info)
