"""Objects and metric depth from Ultralytics, with its analytics and self-installing off."""

import os
import tempfile
from contextlib import suppress
from functools import cached_property
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from jaxtyping import Float

from entscene.features.errors import InputError
from entscene.features.video.images import Picture, crop
from entscene.features.video.stages import cache_folder, checksum
from entscene.features.video.weights import DownloadError, Name, locate

DETECTOR, DEPTH_MODEL = "yolo26n.pt", "yolo26n-depth.pt"
INSTALL = 'in the project\'s folder, run: pip install ".[objects]"'
_SWITCHES = {
    "YOLO_OFFLINE": "true",
    "YOLO_AUTOINSTALL": "false",
    "ULTRALYTICS_SAFE_LOAD": "true",
    "YOLO_VERBOSE": "false",
}
_LEAST_SCORE = 0.3


def installed() -> bool:
    return find_spec("ultralytics") is not None


def load_ultralytics() -> Any:
    os.environ.update(_SWITCHES)
    threads = cv2.getNumThreads()
    import ultralytics
    from ultralytics.nn import tasks
    from ultralytics.utils import checks, events

    cv2.setNumThreads(threads)  # Importing it leaves OpenCV with one thread.
    # The caller may have imported it before the switches were set.
    events.events.enabled = False
    vars(checks)["AUTOINSTALL"] = False
    vars(tasks)["SAFE_LOAD"] = True
    return ultralytics


def _locate(name: Name, option: str, usual_file: str) -> Path:
    """As `locate`, and also the bare name of one of Ultralytics' released networks."""
    path = Path(name)
    if path.exists() or len(path.parts) != 1:
        return locate(name, option, usual_file)
    kept = cache_folder() / "weights" / path.name
    if not kept.is_file():
        downloads = load_ultralytics().utils.downloads
        if path.name not in downloads.GITHUB_ASSETS_NAMES:
            return locate(name, option, usual_file)
        with suppress(OSError):
            kept.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=kept.parent) as scratch:
                fetched = Path(downloads.attempt_download_asset(Path(scratch, path.name), retry=0))
                fetched.replace(kept)
    if not kept.is_file():
        source = "https://github.com/ultralytics/assets/releases"
        raise DownloadError(path.name, option, source, f"do without it, by {option} none")
    return kept


class _Network:
    option: str
    default: str
    task: str

    def __init__(self, name: Name) -> None:
        if not installed():
            raise InputError(f"{self.option} needs Ultralytics; {INSTALL}")
        self.path = _locate(name, self.option, self.default)
        self.key = f"{checksum(self.path)} {load_ultralytics().__version__} {version('torch')}"
        try:
            self.model = load_ultralytics().YOLO(self.path.absolute(), task=self.task)
            self.sample = self._predict(np.zeros((64, 64, 3), np.uint8))
        except Exception as error:  # Each backend has errors of its own for a file that it cannot read.
            cause = str(error).strip().partition("\n")[0][:200]
            raise InputError(
                f"{self.option}: Ultralytics cannot run {self.path} ({cause}). "
                f"Give a .pt or .onnx file such as {self.default}."
            ) from error
        if getattr(self.sample, "boxes" if self.task == "detect" else "depth") is None:
            raise InputError(f"{self.option}: {self.path} is for another task; give one like {self.default}.")

    def _predict(self, picture: Picture) -> Any:
        return self.model.predict(picture, conf=_LEAST_SCORE, verbose=False, save=False)[0]


class ObjectDetector(_Network):
    option, default, task = "--object-detector", DETECTOR, "detect"

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(self.sample.names[index] for index in range(len(self.sample.names)))

    def __call__(self, picture: Picture) -> Float[np.ndarray, "object 6"]:
        """Rows of x1, y1, x2, y2, score and class."""
        rows = self._predict(picture).boxes.data.cpu().numpy().astype(np.float64)
        return rows[(rows[:, 2:4] - rows[:, :2] >= 1).all(1)]

    def tags(self, rows: Float[np.ndarray, "object 6"]) -> Float[np.ndarray, " name"]:
        """The best score of each class."""
        best = np.zeros(len(self.names), np.float32)
        np.maximum.at(best, rows[:, 5].astype(int), rows[:, 4])
        return best


class DepthModel(_Network):
    option, default, task = "--depth-model", DEPTH_MODEL, "depth"

    def __call__(self, picture: Picture, boxes: Float[np.ndarray, "object 4"]) -> list[float]:
        """Metres to each object: the median over the middle of its box, since the rim is background."""
        depth = self._predict(picture).depth.data.squeeze().cpu().numpy()
        return [float(np.median(crop(depth, box, 0.5))) for box in boxes]
