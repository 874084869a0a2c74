"""The frames that stand for each shot, chosen after a pass in which the cuts were not yet known."""

from contextlib import closing
from itertools import pairwise
from typing import IO

import numpy as np
from jaxtyping import Float, Int

from entscene.features.video.decode import Decoder, Frame, Scaler, VideoInfo
from entscene.features.video.images import to_jpeg
from entscene.features.video.stages import Arrays, pack

SECONDS_A_VIEW = 4.0
_SIDE = 960
_SECONDS_A_CANDIDATE = 0.5


class ViewSpool:
    """Writes candidate frames to a scratch file, so that memory does not grow with the video."""

    def __init__(self, info: VideoInfo, file: IO[bytes]) -> None:
        self.info, self.file = info, file
        self.scaler = Scaler(info, _SIDE)
        self.extents: dict[int, tuple[int, int]] = {}
        self.due, self.last_change = 0.0, 0.0

    def add(self, frame: Frame, change: float) -> None:
        """`change` is the difference from the frame before. A leap may be the start of a very short shot."""
        leap = change > 0.02 + 1.5 * self.last_change
        self.last_change = change
        if leap or frame.time >= self.due:
            self.due = frame.time + _SECONDS_A_CANDIDATE
            self._keep(frame)

    def _keep(self, frame: Frame) -> None:
        self.extents[frame.index] = (self.file.tell(), self.file.write(to_jpeg(self.scaler(frame))))

    def _read(self, frame: int) -> bytes:
        offset, size = self.extents[frame]
        self.file.seek(offset)
        return self.file.read(size)

    def finish(self, spans: Int[np.ndarray, "shot 4"], times: Float[np.ndarray, " frame+1"]) -> Arrays:
        """An odd number of evenly spread views of each shot.

        A row of `spans` has the first and last frame of the shot's steady part, then of the whole shot.
        """
        candidates = np.array(list(self.extents))
        bounds = np.searchsorted(candidates, spans + np.array([0, 1, 0, 1]))
        chosen: list[tuple[int, int]] = []
        for shot, (first, last) in enumerate(spans[:, :2].tolist()):
            steady, whole = (candidates[low:high] for low, high in bounds[shot].reshape(2, 2))
            inside = steady if len(steady) else whole if len(whole) else np.array([(first + last) // 2])
            count = 2 * int((times[last + 1] - times[first]) / SECONDS_A_VIEW / 2 + 0.25) + 1
            parts = pairwise(np.linspace(times[first], times[last + 1], count + 1))
            nearest = {int(inside[np.abs(times[inside] - (a + b) / 2).argmin()]) for a, b in parts}
            chosen += [(shot, frame) for frame in sorted(nearest)]
        shots, frames = np.array(chosen).T
        self._fetch(set(frames.tolist()) - set(self.extents))
        return {"shot": shots, "frame": frames, **pack(map(self._read, frames.tolist()))}

    def _fetch(self, missing: set[int]) -> None:
        """Decode again for a shot so short and faint that it held no candidate."""
        if missing:
            with closing(iter(Decoder(self.info))) as frames:
                for frame in frames:
                    if frame.index in missing:
                        self._keep(frame)
                    if frame.index == max(missing):
                        break
