"""One pass over a video, which feeds every stage that is not yet on disk."""

import hashlib
import tempfile
from array import array
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from tqdm import tqdm

from entscene.api._video_cuts import CutFinder
from entscene.features.errors import InputError
from entscene.features.video import decode
from entscene.features.video.decode import Decoder, Frame, Thumbnailer, VideoInfo
from entscene.features.video.stages import Arrays, Stages, checksum
from entscene.models.shots.transitions import WEIGHTS, Transition

if TYPE_CHECKING:
    from entscene.features.video.faces import FaceSampler

_BAR = "{desc}: {percentage:3.0f}%|{bar}| {n:.0f}/{total:.0f} {unit} [{elapsed} spent, {remaining} left]"


@dataclass(frozen=True)
class Pass:
    shots: pd.DataFrame
    cuts: Arrays
    views: Arrays
    faces: Arrays
    views_key: list[str]


@cache
def _code() -> list[str]:
    """Part of every stage's key, so that no other version's results are served."""
    folders = (Path(decode.__file__).parent, WEIGHTS.parent)
    files = [*(path for f in folders for path in f.glob("*.py")), *Path(__file__).parent.glob("_video_*.py")]
    return [version("av"), *sorted(map(checksum, files))]


def open_stages(info: VideoInfo, keep: bool) -> Stages:
    return Stages(info.path, _code(), keep=keep)


def check_cut_options(method: str, threshold: float | None) -> None:
    if method not in ("network", "paper"):
        raise InputError(f"--method is {method!r}; choose network or paper")
    if threshold is not None and not 0 < threshold < 1:
        raise InputError(f"--threshold is {threshold}; give a number between 0 and 1")


def progress_bar(what: str, total: float | None, unit: str, progress: bool | None) -> tqdm:
    """`progress=None` shows the bar only on a terminal."""
    hidden = None if progress is None else not progress
    layout = _BAR if total else "{desc}: {n:.0f} {unit} [{elapsed} spent]"
    return tqdm(desc=what, total=total, unit=unit, disable=hidden, bar_format=layout, leave=False)


def _shown(decoder: Decoder, progress: bool | None) -> Generator[Frame, None, None]:
    total = decoder.info.declared_seconds
    with progress_bar(decoder.info.path.name, total, "s", progress) as bar, closing(iter(decoder)) as frames:
        for frame in frames:
            bar.update(min(frame.time, total or np.inf) - bar.n)
            yield frame


def shot_table(transitions: list[Transition], times: np.ndarray) -> pd.DataFrame:
    opening = [Transition(0, 0, 0, "start", 1.0), *transitions]
    first = np.array([transition.frame for transition in opening])
    stop = np.append(first[1:], len(times) - 1)
    return pd.DataFrame(
        {
            "shot": np.arange(len(first)),
            "first_frame": first,
            "last_frame": stop - 1,
            "start": times[first],
            "end": times[stop],
            "transition": [transition.kind for transition in opening],
            "transition_first": [transition.first for transition in opening],
            "transition_last": [transition.last for transition in opening],
            "transition_prob": np.round([transition.prob for transition in opening], 3),
        }
    )


def _spans(shots: pd.DataFrame) -> np.ndarray:
    """Each shot's frames outside gradual transitions (all, if none would be left), then all its frames."""
    whole = shots[["first_frame", "last_frame"]].to_numpy()
    ends = np.append(shots["transition_first"].to_numpy()[1:] - 1, whole[-1, 1])
    steady = np.stack([shots["transition_last"].to_numpy(), ends], axis=1)
    return np.hstack([np.where(steady[:, :1] <= steady[:, 1:], steady, whole), whole])


def read_video(
    info: VideoInfo,
    stages: Stages,
    finder: CutFinder,
    threshold: float | None,
    progress: bool | None,
    sampler: "FaceSampler | None" = None,
) -> Pass:
    """The shots and, given a `sampler`, the faces and each shot's views."""
    rough = sampler is None and finder.key[0] == "network"
    cuts_key = ["cuts", rough, *finder.key]

    def tabulate(cuts: Arrays) -> tuple[pd.DataFrame, list[str]]:
        shots = shot_table(finder.transitions(cuts, threshold), cuts["times"])
        return shots, ["views", hashlib.sha256(_spans(shots).tobytes()).hexdigest()]

    cuts = stages.load(cuts_key)
    faces = stages.load(sampler.key) if sampler else {}
    views = {} if sampler is None else cuts and stages.load(tabulate(cuts)[1])
    with ExitStack() as stack:
        if views is None:
            from entscene.features.video.views import ViewSpool

            spool = ViewSpool(info, stack.enter_context(tempfile.TemporaryFile()))
        if cuts is None:
            worker = ThreadPoolExecutor(1)
            stack.callback(worker.shutdown, cancel_futures=True)
            finder.start(worker)
        if cuts is None or views is None or faces is None:
            decoder, shrink, change = Decoder(info, rough=rough), Thumbnailer(info), array("f")
            before = None
            for frame in stack.enter_context(closing(_shown(decoder, progress))):
                thumbnail = shrink(frame)
                if not rough:
                    now = thumbnail.astype(np.int16)
                    change.append(0 if before is None else np.abs(now - before).mean() / 255)
                    before = now
                if cuts is None:
                    finder.add(frame, thumbnail)
                if views is None:
                    spool.add(frame, change[-1])
                if sampler and faces is None:
                    sampler.add(frame)
            if cuts is None:
                about = {"times": decoder.times, "warnings": np.array(decoder.warnings, str)}
                cuts = stages.store(cuts_key, {**finder.finish(), **about, "change": np.array(change)})
            if sampler and faces is None:
                faces = stages.store(sampler.key, sampler.finish(len(decoder.times) - 1))
        shots, views_key = tabulate(cuts)
        if views is None:
            views = stages.store(views_key, spool.finish(_spans(shots), cuts["times"]))
    assert faces is not None
    return Pass(shots, cuts, views, faces, views_key)
