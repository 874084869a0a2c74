"""Finds and embeds faces: YuNet and SFace, or the first paper's Viola-Jones and pixels."""

from pathlib import Path
from typing import Protocol

import cv2
import numpy as np
from jaxtyping import Float

from entscene.features.errors import InputError
from entscene.features.video.decode import Frame, Scaler, VideoInfo
from entscene.features.video.images import Picture, crop, resize, to_jpeg
from entscene.features.video.stages import Arrays, checksum, pack
from entscene.features.video.weights import Name, locate, onnx_bytes

DETECTOR, RECOGNISER = "opencv/face_detection_yunet", "opencv/face_recognition_sface"
_DETECTION_SIDE, _EMBEDDING_SIDE, _THUMBNAIL_SIDE = 640, 1280, 96
_SMALLEST_FACE = 16
"""Pixels at the detector's scale. A smaller face tells no one apart."""
_MOST_FACES = 12
_LEAST_SCORE, _SURE_SCORE = 0.8, 0.9
_NO_CONFIG = np.empty(0, np.uint8)

_Faces = Float[np.ndarray, "face 15"]
"""OpenCV's rows: x, y, width, height, five landmarks, score."""


class Detector(Protocol):
    key: str

    def __call__(self, picture: Picture) -> _Faces: ...


class Recogniser(Protocol):
    key: str
    width: int

    def __call__(self, picture: Picture, face: Float[np.ndarray, "15"]) -> Float[np.ndarray, " dim"]: ...


class YuNet:
    def __init__(self, name: Name) -> None:
        path = locate(name, "--face-detector", "face_detection_yunet_2023mar.onnx")
        self.key = checksum(path)
        try:
            self.network = cv2.FaceDetectorYN.create(
                "onnx", onnx_bytes(path, 640), _NO_CONFIG, (64, 64), _LEAST_SCORE
            )
            self(np.zeros((64, 64, 3), np.uint8))
        except (cv2.error, ValueError) as error:
            raise InputError(
                f"--face-detector: {path} is not a YuNet network; give its ONNX file."
            ) from error

    def __call__(self, picture: Picture) -> _Faces:
        self.network.setInputSize(picture.shape[1::-1])
        faces = self.network.detect(picture)[1]
        if faces is None:
            return np.empty((0, 15), np.float32)
        # A doubtful face must show both eyes: heads that are turned away all get much the same embedding.
        eyes_apart = np.linalg.norm(faces[:, 4:6] - faces[:, 6:8], axis=1)
        return faces[(faces[:, 14] >= _SURE_SCORE) | (eyes_apart > 0.2 * faces[:, 2])]


class ViolaJones:
    key = "viola-jones"

    def __init__(self) -> None:
        folder = Path(cv2.__file__).parent / "data"
        self.cascade = cv2.CascadeClassifier(str(folder / "haarcascade_frontalface_alt2.xml"))

    def __call__(self, picture: Picture) -> _Faces:
        grey = cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY)
        boxes, votes = self.cascade.detectMultiScale2(grey, 1.2, 3, minSize=(30, 30))
        faces = np.zeros((len(boxes), 15), np.float32)
        faces[:, :4], faces[:, 14] = np.reshape(boxes, (-1, 4)), 1 - 1 / np.maximum(np.ravel(votes), 1)
        return faces


class SFace:
    def __init__(self, name: Name) -> None:
        path = locate(name, "--face-recogniser", "face_recognition_sface_2021dec.onnx")
        self.key = checksum(path)
        try:
            self.network = cv2.FaceRecognizerSF.create("onnx", onnx_bytes(path, 112), _NO_CONFIG)
            sample = self.network.feature(np.zeros((112, 112, 3), np.uint8))
        except (cv2.error, ValueError) as error:
            raise InputError(
                f"--face-recogniser: {path} is not an SFace network; give its ONNX file."
            ) from error
        if sample.ndim != 2:
            raise InputError(f"--face-recogniser: {path} gives no embedding; give SFace's ONNX file.")
        self.width = sample.size

    def __call__(self, picture: Picture, face: Float[np.ndarray, "15"]) -> Float[np.ndarray, " dim"]:
        embedding = self.network.feature(self.network.alignCrop(picture, face)).ravel()
        return embedding / np.linalg.norm(embedding)


class Pixels:
    key, width = "pixels", 900

    def __call__(self, picture: Picture, face: Float[np.ndarray, "15"]) -> Float[np.ndarray, " dim"]:
        patch = resize(crop(picture, _corners(face)), 30, 30)
        return cv2.cvtColor(patch, cv2.COLOR_BGR2GRAY).ravel() / np.float32(255)


def _corners(face: Float[np.ndarray, "15"]) -> Float[np.ndarray, "4"]:
    return np.concatenate([face[:2], face[:2] + face[2:4]])


def _thumbnail(picture: Picture, face: Float[np.ndarray, "15"]) -> bytes:
    side = min(1.4 * face[2:4].max(), *picture.shape[:2])
    low = np.clip(face[:2] + face[2:4] / 2 - side / 2, 0, np.array(picture.shape[1::-1]) - side)
    return to_jpeg(resize(crop(picture, np.r_[low, low + side]), _THUMBNAIL_SIDE, _THUMBNAIL_SIDE), 80)


class FaceSampler:
    """Looks for faces in about `rate` frames a second of a stream."""

    def __init__(self, info: VideoInfo, detector: Detector, recogniser: Recogniser, rate: float) -> None:
        self.info, self.detector, self.recogniser = info, detector, recogniser
        self.key = ["faces", detector.key, recogniser.key, float(rate), cv2.__version__]
        self.scaler = Scaler(info, _EMBEDDING_SIDE)
        self.pause, self.due = 1 / rate, 0.0
        self.sampled: list[int] = []
        self.rows: list[np.ndarray] = []
        self.features: list[np.ndarray] = []
        self.thumbnails: list[bytes] = []

    def add(self, frame: Frame) -> None:
        if frame.time < self.due:
            return
        self.sampled.append(frame.index)
        picture = self.scaler(frame)
        height, width = picture.shape[:2]
        shrink = max(1.0, max(height, width) / _DETECTION_SIDE)
        faces = self.detector(resize(picture, max(1, round(width / shrink)), max(1, round(height / shrink))))
        faces = faces[np.isfinite(faces).all(1) & (faces[:, 2:4].min(1) >= _SMALLEST_FACE)]
        faces[:, :14] *= shrink
        # Embedding is the dear part, so a crowd is looked at less often.
        self.due = frame.time + self.pause * min(max(1, len(faces) / 3), 2.4) - 0.5 / self.info.rate
        for face in faces[np.lexsort((faces[:, 0], -faces[:, 2] * faces[:, 3]))[:_MOST_FACES]]:
            self.rows.append(np.r_[frame.index, _corners(face) * self.info.width / width, face[14]])
            self.features.append(self.recogniser(picture, face).astype(np.float16))
            self.thumbnails.append(_thumbnail(picture, face))

    def finish(self, frames: int) -> Arrays:
        """`until` is the next frame that was looked at."""
        rows, sampled = np.reshape(self.rows, (-1, 6)), np.array([*self.sampled, frames])
        return {
            "frame": rows[:, 0].astype(np.int64),
            "until": sampled[np.searchsorted(sampled, rows[:, 0], "right")],
            "box": rows[:, 1:5],
            "score": rows[:, 5],
            "features": np.array(self.features, np.float16).reshape(-1, self.recogniser.width),
            **pack(self.thumbnails),
        }
