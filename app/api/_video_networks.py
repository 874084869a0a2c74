"""Checks the options of the video commands, and loads the networks that they name."""

from dataclasses import dataclass, field
from typing import TypeVar

from entscene.features.errors import InputError
from entscene.features.video import faces, objects, places
from entscene.features.video.weights import DownloadError, Name

_Network = TypeVar("_Network", objects.ObjectDetector, objects.DepthModel)


@dataclass
class SceneNetworks:
    """What describes a whole picture, and what could not be had."""

    place: places.PlaceModel
    detector: objects.ObjectDetector | None = None
    depth: objects.DepthModel | None = None
    left_out: dict[str, str] = field(default_factory=dict)


def _is_paper(preset: str | None) -> bool:
    if preset not in (None, "default", "paper"):
        raise InputError(f"--preset is {preset!r}; choose default or paper")
    return preset == "paper"


def face_networks(
    preset: str | None, detector: Name | None, recogniser: Name | None
) -> tuple[faces.Detector, faces.Recogniser]:
    paper = _is_paper(preset)
    if paper and detector is None:
        if recogniser is not None:
            raise InputError(
                "--face-recogniser needs YuNet's landmarks, which Viola-Jones lacks; give --face-detector too"
            )
        return faces.ViolaJones(), faces.Pixels()
    found = faces.YuNet(detector or faces.DETECTOR)
    return found, faces.Pixels() if paper and recogniser is None else faces.SFace(
        recogniser or faces.RECOGNISER
    )


def _optional(kind: type[_Network], name: Name | None, paper: bool) -> tuple[_Network | None, str]:
    """The network, or the reason for doing without it."""
    if name == "none":
        return None, f"{kind.option} is none."
    if name is not None:
        return kind(name), ""
    if paper:
        return None, f"--preset paper downloads nothing; give {kind.option} to add it."
    if not objects.installed():
        return None, f"Ultralytics is not installed; {objects.INSTALL}"
    try:
        return kind(kind.default), ""
    except DownloadError as error:
        return None, str(error)


def scene_networks(
    preset: str | None, place_model: Name | None, object_detector: Name | None, depth_model: Name | None
) -> SceneNetworks:
    """A network that the user names must load. Default object and depth networks may be left out."""
    paper = _is_paper(preset)
    by_colour = place_model == "colour" or (paper and place_model is None)
    place = places.PlaceModel() if by_colour else places.load_place_model(place_model or places.DEFAULT)
    detector, no_objects = _optional(objects.ObjectDetector, object_detector, paper)
    if detector is None:
        if depth_model not in (None, "none"):
            raise InputError(f"--depth-model measures the depth of objects, which are left out: {no_objects}")
        return SceneNetworks(place, left_out={"objects and depth": no_objects})
    depth, no_depth = _optional(objects.DepthModel, depth_model, paper)
    return SceneNetworks(place, detector, depth, {} if depth else {"depth": no_depth})
