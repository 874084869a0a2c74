"""Find a video's shots."""

from dataclasses import dataclass, field
from fractions import Fraction
from os import PathLike

import numpy as np
import pandas as pd
from jaxtyping import Float

from entscene.api._video_cuts import CutFinder, NetworkCuts, PaperCuts
from entscene.api._video_pass import check_cut_options, open_stages, read_video
from entscene.features.errors import InputError
from entscene.features.video.decode import probe
from entscene.features.video.weights import Name
from entscene.features.writing import staged, write_csv


@dataclass(frozen=True, eq=False)
class Shots:
    shots: pd.DataFrame
    """One row a shot. `transition` is how the shot begins."""
    times: Float[np.ndarray, " frame+1"] = field(repr=False)
    """When each frame starts, and then when the last one ends."""
    rate: Fraction
    warnings: tuple[str, ...]
    left_out: dict[str, str]
    tags: Float[np.ndarray, "sample tag"] | None = field(repr=False)
    """The visual tags of every sixth frame, with `method="paper"`."""

    def similar(self, frame: int, top: int = 4) -> pd.DataFrame:
        """The `top` tagged frames of the video that are most like `frame`, by the paper's Equation 2."""
        if self.tags is None:
            raise InputError("similar frames are found by their visual tags; add --method paper")
        if not 0 <= frame < len(self.times) - 1:
            raise InputError(f"there is no frame {frame}; give one from 0 to {len(self.times) - 2}")
        if top < 1:
            raise InputError(f"--top is {top}; give 1 or more")
        from entscene.models.shots.paper import STRIDE, most_similar

        # The nearest tagged frame may lie across a cut.
        firsts, tagged = self.shots["first_frame"].to_numpy(), np.arange(len(self.tags)) * STRIDE
        shot = np.searchsorted(firsts, tagged, "right") - 1
        elsewhere = shot != np.searchsorted(firsts, frame, "right") - 1
        query = int(np.lexsort((np.abs(tagged - frame), elsewhere))[0])
        found = most_similar(self.tags.astype(np.float32), query, min(top, len(tagged) - 1))
        cosines, rows = map(np.asarray, found)
        frames = tagged[rows]
        return pd.DataFrame(
            {"frame": frames, "time": self.times[frames], "shot": shot[rows], "similarity": cosines}
        )

    def save(self, out: str | PathLike[str], similar: pd.DataFrame | None = None) -> None:
        with staged(out, replaces=["similar.csv"]) as folder:
            write_csv(self.shots, folder / "shots.csv")
            if similar is not None:
                write_csv(similar, folder / "similar.csv")


def shots(
    video: str | PathLike[str],
    *,
    method: str = "network",
    threshold: float | None = None,
    preset: str | None = None,
    place_model: Name | None = None,
    object_detector: Name | None = None,
    cache: bool = True,
    progress: bool | None = None,
) -> Shots:
    """Find the cuts, dissolves, wipes and fades of a video file.

    `threshold` is the probability that a transition must reach (0.7) or, with `method="paper"`, the
    similarity below which frames are parted (0.4). `preset`, `place_model` and `object_detector` choose that
    method's visual tags.
    """
    check_cut_options(method, threshold)
    info, left_out = probe(video), {}
    finder: CutFinder = NetworkCuts()
    if method == "paper":
        from entscene.api._video_networks import scene_networks

        networks = scene_networks(preset, place_model, object_detector, "none")
        finder = PaperCuts(info, networks)
        if networks.detector is None:
            left_out["object tags"] = networks.left_out["objects and depth"]
    elif place_model or object_detector:
        raise InputError("--place-model and --object-detector give the tags of --method paper; add that")
    found = read_video(info, open_stages(info, cache), finder, threshold, progress)
    warnings = tuple(found.cuts["warnings"].tolist())
    return Shots(found.shots, found.cuts["times"], info.rate, warnings, left_out, found.cuts.get("tags"))
