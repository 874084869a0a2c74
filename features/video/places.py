"""Describes where a picture was taken: by DINOv2, by a Places-365 classifier, or by colour alone."""

import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np
from jaxtyping import Float
from safetensors import SafetensorError, safe_open

from entscene.features.errors import InputError
from entscene.features.video.images import Picture, colour_histogram, imagenet_input
from entscene.features.video.stages import checksum
from entscene.features.video.weights import Name, beside, locate, onnx_bytes

if TYPE_CHECKING:
    from entscene.features.video.dinov2 import Encoder

DEFAULT = "facebook/dinov2-small"
BATCH = 4
_OPTION = "--place-model"
_Vectors = Float[np.ndarray, "picture dim"]


def _unit(vectors: _Vectors) -> _Vectors:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


class PlaceModel:
    """Colour histograms, which need no network."""

    key = "colour"
    names: tuple[str, ...] = ()

    def places(self, pictures: Sequence[Picture]) -> _Vectors:
        return np.stack([colour_histogram(picture) for picture in pictures])

    def appearances(self, crops: Sequence[Picture]) -> _Vectors:
        """Unit vectors that help to tell one object of a class from another."""
        return np.sqrt(np.stack([colour_histogram(crop) for crop in crops]))


class DinoPlaces(PlaceModel):
    def __init__(self, path: Path) -> None:
        self.path, self.key = path, checksum(path)
        try:
            with safe_open(path, "numpy") as file:
                names = set(file.keys())
        except SafetensorError:
            names = set()
        needed = {"encoder.layer.0.layer_scale1.lambda1", "encoder.layer.0.mlp.fc1.weight"}
        if not needed <= names or "embeddings.register_tokens" in names:
            raise InputError(
                f"{_OPTION}: {path} is not DINOv2 (small, base or large, without registers). "
                "Give its model.safetensors, or a Places-365 classifier as an ONNX file."
            )

    @cached_property
    def encoder(self) -> "Encoder":
        from entscene.features.video.dinov2 import Encoder

        return Encoder(self.path)

    def _tokens(self, pictures: Sequence[Picture], width: int, height: int) -> np.ndarray:
        images = np.zeros((-(-len(pictures) // BATCH) * BATCH, height, width, 3), np.float32)
        images[: len(pictures)] = [imagenet_input(picture, width, height) for picture in pictures]
        batches = images.reshape(-1, BATCH, height, width, 3)
        return np.concatenate([self.encoder(batch) for batch in batches])[: len(pictures)]

    def places(self, pictures: Sequence[Picture]) -> _Vectors:
        aspect = pictures[0].shape[1] / pictures[0].shape[0]
        size = (224, 126) if aspect > 1.2 else (126, 224) if aspect < 1 / 1.2 else (168, 168)
        tokens = self._tokens(pictures, *size)
        # The class token dwells on the subject; the mean patch adds the surroundings.
        return _unit(np.hstack([_unit(tokens[:, 0]), _unit(tokens[:, 1:].mean(1))]))

    def appearances(self, crops: Sequence[Picture]) -> _Vectors:
        return _unit(self._tokens(crops, 112, 112)[:, 0])


class PlaceClassifier(PlaceModel):
    """An ONNX classifier of 224 by 224 RGB pictures with ImageNet's scaling, as Places-365's are."""

    def __init__(self, path: Path, categories: Path) -> None:
        lines = categories.read_text("utf-8-sig", "replace").splitlines()
        # The published list has lines such as "/k/kitchen 203".
        self.names = tuple(re.sub(r"^/\w/|\s+\d+$", "", line.strip()) for line in lines if line.strip())
        self.key = checksum(path) + checksum(categories)
        try:
            self.network = cv2.dnn.readNetFromONNX(onnx_bytes(path, 224))
            classes = self.places([np.zeros((224, 224, 3), np.uint8)]).shape[1]
        except (cv2.error, ValueError) as error:
            raise InputError(
                f"{_OPTION}: {path} is not an ONNX classifier of 224 by 224 pictures."
            ) from error
        if classes != len(self.names):
            raise InputError(
                f"{_OPTION}: {path} has {classes} classes and {categories} names {len(self.names)}; "
                "list one name a line, in the classifier's order."
            )

    def _classify(self, picture: Picture) -> Float[np.ndarray, " place"]:
        self.network.setInput(
            np.ascontiguousarray(imagenet_input(picture, 224, 224).transpose(2, 0, 1)[None])
        )
        scores = self.network.forward().ravel()
        if scores.min() < 0 or abs(scores.sum() - 1) > 1e-3:
            scores = np.exp(scores - scores.max())
        return scores / scores.sum()

    def places(self, pictures: Sequence[Picture]) -> _Vectors:
        return np.stack([self._classify(picture) for picture in pictures])


def load_place_model(name: Name) -> PlaceModel:
    path = locate(name, _OPTION, "model.safetensors")
    if path.suffix.lower() != ".onnx":
        return DinoPlaces(path)
    if path.with_suffix(".txt").is_file():
        return PlaceClassifier(path, path.with_suffix(".txt"))
    try:
        categories = beside(name, _OPTION, "categories_places365.txt")
    except InputError as error:
        raise InputError(
            f"{_OPTION}: {path} needs the names of its classes, one a line. "
            f"Put them beside it as categories_places365.txt or {path.stem}.txt."
        ) from error
    return PlaceClassifier(path, categories)
