"""Options that the commands on video files share."""

import argparse
import sys
from collections.abc import Iterable, Mapping
from typing import Any

_NETWORKS = {
    "face_detector": "YuNet (default: opencv/face_detection_yunet)",
    "face_recogniser": "SFace (default: opencv/face_recognition_sface)",
    "place_model": "DINOv2, a Places-365 classifier in ONNX, or colour (default: facebook/dinov2-small)",
    "object_detector": "an Ultralytics detector, or none (default: yolo26n.pt, with the objects extra)",
    "depth_model": "an Ultralytics depth model, or none (default: yolo26n-depth.pt, with the objects extra)",
}


def _add_shot_options(parser: argparse.ArgumentParser, networks: Iterable[str], prefix: str) -> Any:
    group = parser.add_argument_group("networks, each a file or a hub name")
    group.add_argument(
        "--preset",
        choices=("default", "paper"),
        help="paper needs no download: Viola-Jones faces, pixel features, colour histograms for places",
    )
    for name in networks:
        group.add_argument(f"--{name.replace('_', '-')}", metavar="NETWORK", help=_NETWORKS[name])
    group = parser.add_argument_group("video")
    group.add_argument(
        f"--{prefix}method",
        dest="video_method",
        choices=("network", "paper"),
        default="network",
        help="how shots are found: the shot network (default), or the paper's similarity of visual tags",
    )
    group.add_argument(
        f"--{prefix}threshold",
        dest="video_threshold",
        type=float,
        metavar="X",
        help="the probability that a transition must reach (0.7); for paper, the similarity that parts (0.4)",
    )
    group.add_argument(
        "--no-cache", dest="video_cache", action="store_false", help="neither use nor keep finished stages"
    )
    return group


def add_shot_options(parser: argparse.ArgumentParser) -> None:
    _add_shot_options(parser, ("place_model", "object_detector"), "")


def add_extract_options(parser: argparse.ArgumentParser, *, prefix: str = "") -> None:
    """`prefix="shot-"` gives `--shot-method`, for a command with a `--method` of its own."""
    group = _add_shot_options(parser, _NETWORKS, prefix)
    group.add_argument(
        "--face-rate", type=float, default=6.0, metavar="N", help="frames a second searched for faces (6)"
    )
    add_tracklet_frames(group)


def add_tracklet_frames(parser: Any) -> None:
    parser.add_argument("--tracklet-frames", type=int, default=10, metavar="R", help="frames a tracklet (10)")


def video_options(args: argparse.Namespace) -> dict[str, Any]:
    """The keywords for `shots`, `extract` or `Extractor`."""
    given = vars(args)
    names = ("preset", *_NETWORKS, "face_rate", "tracklet_frames")
    shared = {name: given[f"video_{name}"] for name in ("method", "threshold", "cache")}
    return shared | {name: given[name] for name in names if name in given}


def print_notes(warnings: Iterable[str], left_out: Mapping[str, str]) -> None:
    for warning in warnings:
        print(f"entscene: warning: {warning}", file=sys.stderr)
    for what, why in left_out.items():
        print(f"entscene: left out {what}: {why}", file=sys.stderr)
