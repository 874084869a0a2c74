"""The colours of detected objects, from a folder of frames."""

import os
import re
from pathlib import Path

import numpy as np
import pandas as pd
from jaxtyping import Float
from PIL import Image

from entscene.features.errors import InputError

BINS = (8, 3, 3)  # hue, saturation, value
_NAME = re.compile(r"(.*?)(\d+)\.(?:jpe?g|png|webp|bmp)", re.IGNORECASE)


def _numbered_images(folder: Path) -> dict[tuple[str, int], Path]:
    named = ((_NAME.fullmatch(path.name), path) for path in sorted(folder.iterdir()))
    return {
        ("shot" if "shot" in name[1].lower() else "frame", int(name[2])): path for name, path in named if name
    }


def _histograms(path: Path, boxes: pd.DataFrame) -> Float[np.ndarray, "box bin"]:
    try:
        with Image.open(path) as image:
            pixels = np.asarray(image.convert("RGB").resize((320, 240)).convert("HSV"), int) * BINS // 256
    except (OSError, Image.DecompressionBombError) as error:
        raise InputError(f"{path} cannot be read as an image ({error}); replace or delete it") from error
    pixels[pixels[..., 1] == 0, 0] = 0  # the hue of grey is noise
    colour = np.ravel_multi_index(tuple(np.moveaxis(pixels, -1, 0)), BINS)
    corners = boxes[["x1", "y1", "x2", "y2"]].to_numpy() / np.tile(boxes[["width", "height"]].to_numpy(), 2)
    crops = (corners.clip(0, 1) * [320, 240, 320, 240]).round().astype(int)
    return np.array([np.bincount(colour[t:b, x:r].ravel(), minlength=np.prod(BINS)) for x, t, r, b in crops])


def crop_colours(detections: pd.DataFrame, folder: str | os.PathLike[str]) -> Float[np.ndarray, "row bin"]:
    """A colour histogram of each box, or zeros where its frame has no image.

    `frame_120.png` or `120.png` shows frame 120, and `shot_07.jpg` the middle one of shot 7's frames with
    detections. Each of several videos has a subfolder of its name.
    """
    folder = Path(folder).expanduser()
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder; --images takes a folder of frames")
    subfolders = {path.name: path for path in folder.iterdir() if path.is_dir()}
    alone = folder if detections["video"].nunique() == 1 else None
    colours = np.zeros((len(detections), np.prod(BINS)), np.float32)
    for video, rows in detections.reset_index(drop=True).groupby("video"):
        home = subfolders.get(str(video), alone)
        images = _numbered_images(home) if home else {}
        middle = rows.groupby("shot")["frame"].quantile(interpolation="lower")
        for _, boxes in rows.groupby(["shot", "frame"]):
            shot, frame = boxes["shot"].iloc[0], boxes["frame"].iloc[0]
            of_shot = images.get(("shot", shot)) if frame == middle[shot] else None
            if path := images.get(("frame", frame), of_shot):
                colours[boxes.index] = _histograms(path, boxes)
    if not colours.any():
        raise InputError(
            f"{folder} has no image of any frame with detections; name them like frame_120.png or "
            "shot_07.jpg, in a subfolder for each video if there are several"
        )
    return colours
