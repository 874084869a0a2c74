"""The two shot detectors, as consumers of a stream of frames."""

import sys
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING, Protocol

import numpy as np
from jaxtyping import Float, UInt8

from entscene.features.video.decode import THUMBNAIL_HEIGHT, THUMBNAIL_WIDTH, Frame, Scaler, VideoInfo
from entscene.features.video.stages import Arrays, checksum
from entscene.models.shots.transitions import (
    MARGIN,
    THRESHOLD,
    WEIGHTS,
    Transition,
    blank_frames,
    find_transitions,
    sketches,
)

if TYPE_CHECKING:
    from entscene.api._video_networks import SceneNetworks

Thumbnail = UInt8[np.ndarray, "height width 3"]
_WINDOW = 768
_MOST_WAITING = 12


class CutFinder(Protocol):
    key: list[str]

    def start(self, worker: ThreadPoolExecutor) -> None: ...

    def add(self, frame: Frame, thumbnail: Thumbnail) -> None: ...

    def finish(self) -> Arrays:
        """All that `transitions` needs besides `times` and `change`, whatever the threshold."""

    def transitions(self, stage: Arrays, threshold: float | None) -> list[Transition]: ...


def _label(window: UInt8[np.ndarray, "frame height width 3"], count: int) -> Arrays:
    from entscene.models.runtime import use_compilation_cache
    from entscene.models.shots.network import label_frames, load_weights

    use_compilation_cache()
    probs = np.asarray(label_frames(load_weights(), window))[:count]
    inner = window[MARGIN : MARGIN + count]
    return {"probs": probs, "blank": blank_frames(inner), "sketch": sketches(inner)}


def _warm_up(window: UInt8[np.ndarray, "frame height width 3"]) -> None:
    # The decoding thread takes the interpreter's lock several times a frame, and would wait 5 ms each time.
    usual = sys.getswitchinterval()
    sys.setswitchinterval(5e-5)
    try:
        _label(window, 0)
    finally:
        sys.setswitchinterval(usual)


class NetworkCuts:
    """Hands windows of thumbnails to a second thread, which loads JAX while decoding gets under way."""

    def __init__(self) -> None:
        self.key = ["network", checksum(WEIGHTS)]
        self.window = np.zeros((_WINDOW + 2 * MARGIN, THUMBNAIL_HEIGHT, THUMBNAIL_WIDTH, 3), np.uint8)
        self.filled = 0
        self.waiting: deque[Future[Arrays]] = deque()
        self.done: list[Arrays] = []

    def start(self, worker: ThreadPoolExecutor) -> None:
        self.worker = worker
        worker.submit(_warm_up, np.zeros_like(self.window))

    def add(self, frame: Frame, thumbnail: Thumbnail) -> None:
        if frame.index == 0:
            self.window[:MARGIN], self.filled = thumbnail, MARGIN
        self.window[self.filled] = thumbnail
        self.filled += 1
        if self.filled == len(self.window):
            self._submit(_WINDOW)

    def _submit(self, count: int) -> None:
        self.waiting.append(self.worker.submit(_label, self.window.copy(), count))
        self.window[: 2 * MARGIN] = self.window[_WINDOW:]
        self.filled -= _WINDOW
        if len(self.waiting) > _MOST_WAITING:
            self.done.append(self.waiting.popleft().result())

    def finish(self) -> Arrays:
        last = self.window[self.filled - 1].copy()
        while self.filled > MARGIN:
            self.window[self.filled :] = last
            self._submit(min(_WINDOW, self.filled - MARGIN))
        parts = self.done + [future.result() for future in self.waiting]
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def transitions(self, stage: Arrays, threshold: float | None) -> list[Transition]:
        return find_transitions(
            stage["probs"], stage["blank"], stage["sketch"], stage["times"], threshold or THRESHOLD
        )


class PaperCuts:
    """Tags every sixth frame with its place and, given a detector, its objects."""

    def __init__(self, info: VideoInfo, networks: "SceneNetworks") -> None:
        from entscene.features.video.places import BATCH
        from entscene.models.shots import paper

        self.paper, self.batch, self.networks = paper, BATCH, networks
        self.key = ["paper", networks.place.key, networks.detector.key if networks.detector else ""]
        self.scaler = Scaler(info, 640)
        self.pictures: list[np.ndarray] = []
        self.tags: list[Float[np.ndarray, "sample tag"]] = []

    def start(self, worker: ThreadPoolExecutor) -> None:
        from entscene.models.runtime import use_compilation_cache

        use_compilation_cache()

    def add(self, frame: Frame, thumbnail: Thumbnail) -> None:
        if frame.index % self.paper.STRIDE == 0:
            if len(self.pictures) == self.batch:
                self._tag()
            self.pictures.append(self.scaler(frame))

    def _tag(self) -> None:
        places = self.networks.place.places(self.pictures)
        blocks = [places / np.linalg.norm(places, axis=1, keepdims=True)]
        if detector := self.networks.detector:
            scores = np.stack([detector.tags(detector(picture)) for picture in self.pictures])
            # Places count twice as much as objects, as in the paper's Equation 5.
            blocks.append(scores / np.maximum(np.linalg.norm(scores, axis=1, keepdims=True), 1) / np.sqrt(2))
        self.tags.append(np.hstack(blocks).astype(np.float16))
        self.pictures.clear()

    def finish(self) -> Arrays:
        self._tag()
        return {"tags": np.concatenate(self.tags)}

    def transitions(self, stage: Arrays, threshold: float | None) -> list[Transition]:
        return self.paper.find_cuts(stage["tags"], stage["change"], threshold or self.paper.THRESHOLD)
