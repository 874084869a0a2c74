"""Small operations on BGR pictures."""

import cv2
import numpy as np
from jaxtyping import Float, UInt8

Picture = UInt8[np.ndarray, "height width 3"]
COLOUR_BINS = (12, 3, 3)


def to_jpeg(picture: Picture, quality: int = 88) -> bytes:
    return cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()


def from_jpeg(data: UInt8[np.ndarray, " byte"]) -> Picture:
    picture = cv2.imdecode(data, cv2.IMREAD_COLOR)
    assert picture is not None
    return picture


def resize(picture: Picture, width: int, height: int) -> Picture:
    shrinks = width * height < picture.shape[0] * picture.shape[1]
    return cv2.resize(picture, (width, height), interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR)


def crop(picture: np.ndarray, box: Float[np.ndarray, "4"], scale: float = 1.0) -> np.ndarray:
    """The part of a box, scaled about its centre, that lies in the picture; one pixel at least."""
    size = np.array(picture.shape[1::-1])
    centre, half = (box[:2] + box[2:]) / 2, (box[2:] - box[:2]) / 2 * scale
    low = np.clip(np.rint(centre - half), 0, size - 1).astype(int)
    high = np.clip(np.rint(centre + half), low + 1, size).astype(int)
    return picture[low[1] : high[1], low[0] : high[0]]


def colour_histogram(picture: Picture) -> Float[np.ndarray, " bin"]:
    """Shares of the pixels by hue, saturation and value. Black bars are left out."""
    small = resize(picture, 128, 72)
    lit = small.max(-1) > 12
    if lit.any():
        small = small[lit.any(1)][:, lit.any(0)]
    hsv = cv2.cvtColor(np.ascontiguousarray(small), cv2.COLOR_BGR2HSV)
    # The hue of a grey or very dark pixel is noise.
    hsv[(hsv[..., 1] < 24) | (hsv[..., 2] < 24), :2] = 0
    counts = cv2.calcHist([hsv], [0, 1, 2], None, COLOUR_BINS, [0, 180, 0, 256, 0, 256]).ravel()
    return counts / counts.sum()


def imagenet_input(picture: Picture, width: int, height: int) -> Float[np.ndarray, "height width 3"]:
    rgb = resize(picture, width, height)[..., ::-1] / 255
    return ((rgb - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)).astype(np.float32)
