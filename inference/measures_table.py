"""The measures of whole tables, which hold the guess beside the `true_` columns."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass

import numpy as np
import pandas as pd

from entscene.features.errors import InputError
from entscene.inference import measures


@dataclass(frozen=True)
class Tolerance:
    """How far a boundary may lie from the true one."""

    seconds: float = 5.0
    """For scenes, where the table has times."""
    rows: float = 2
    """For scenes, where it has none."""
    frames: float = 2
    """For shot transitions."""

    def __post_init__(self) -> None:
        for unit, value in asdict(self).items():
            if not 0 <= value < np.inf:
                raise InputError(f"a tolerance of {value} {unit} is not possible; give 0 or more")


DEFAULT_TOLERANCE = Tolerance()


def score_tracklets(frame: pd.DataFrame, tolerance: Tolerance = DEFAULT_TOLERANCE) -> dict[str, float]:
    """Every measure that the columns allow, averaged over the videos. Serves shots and detections too."""
    return summarise(score_videos(frame, tolerance))


def score_videos(frame: pd.DataFrame, tolerance: Tolerance = DEFAULT_TOLERANCE) -> pd.DataFrame:
    """One row a video, one column a measure."""
    scores = {}
    for video, rows in _videos(frame):
        scores[video] = _scenes(rows, tolerance) | _entities(rows)
        if "true_object" in rows and "object" in rows:
            accuracy = measures.identity_accuracy(rows["true_object"], rows["object"])
            scores[video]["identity_accuracy"] = accuracy
    return pd.DataFrame(list(scores.values()), index=pd.Index(list(scores), name="video"), dtype=float)


def score_transitions(
    shots: pd.DataFrame, transitions: pd.DataFrame, tolerance: Tolerance = DEFAULT_TOLERANCE
) -> pd.DataFrame:
    """One row a video. Both tables have `video`; a transition spans the frames `first` to `last`."""
    scores = {}
    for video, rows in _videos(shots):
        true = transitions[transitions["video"] == video]
        cuts = np.sort(rows["first_frame"])[1:]
        hits = measures.transition_hits(true["first"], true["last"], cuts, tolerance.frames)
        scores[video] = _shot_scores(hits, len(true), len(cuts)) | {"tolerance_frames": tolerance.frames}
    return pd.DataFrame(list(scores.values()), index=pd.Index(list(scores), name="video"), dtype=float)


def summarise(videos: pd.DataFrame) -> dict[str, float]:
    """The mean over videos, except that shot transitions are pooled."""
    summary = {str(name): float(value) for name, value in videos.mean().items()}
    if "shot_hits" in videos:
        summary |= _shot_scores(*videos[["shot_hits", "true_transitions", "cuts"]].sum())
    return summary


def _shot_scores(hits: float, true: float, cuts: float) -> dict[str, float]:
    scores = {f"shot_{name}": value for name, value in measures.retrieval(hits, true, cuts)._asdict().items()}
    return scores | {"shot_hits": hits, "true_transitions": true, "cuts": cuts}


def _videos(frame: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    """Each video's rows in time order."""
    for video, rows in frame.groupby("video", dropna=False) if "video" in frame else [("video", frame)]:
        clock = next((name for name in ("start", "first_frame") if name in rows), None)
        yield str(video), rows if clock is None else rows.sort_values(clock, kind="stable")


def _scenes(rows: pd.DataFrame, tolerance: Tolerance) -> dict[str, float]:
    if "true_scene" not in rows or "scene" not in rows:
        return {}
    rows = rows[rows["true_scene"].notna()]
    if "track" in rows:
        # A track counts once, however many tracklets it was cut into.
        rows = rows[rows["track"].isna() | ~rows["track"].duplicated()]
    if rows.empty:
        return {}
    truth, guess = measures.segments(rows["true_scene"]), measures.segments(rows["scene"])
    timed = "start" in rows and bool(rows["start"].notna().all())
    position = rows["start"].to_numpy(float) if timed else np.arange(len(rows))
    unit, reach = ("seconds", tolerance.seconds) if timed else ("rows", tolerance.rows)
    found = measures.boundary_scores(
        position[1:][np.diff(truth) > 0], position[1:][np.diff(guess) > 0], reach
    )
    coverage, overflow = measures.coverage_overflow(truth, guess)
    return {
        "pk": measures.pk(truth, guess),
        "window_diff": measures.window_diff(truth, guess),
        "f_scene": measures.f_scene(truth, guess),
        "coverage": coverage,
        "overflow": overflow,
        "s2": measures.s2(truth, guess),
        "sp2": measures.segment_purity(truth, guess),
        "ns2": guess[-1] + 1,
        "true_scenes": truth[-1] + 1,
        **{f"boundary_{name}": value for name, value in found._asdict().items()},
        f"tolerance_{unit}": reach,
    }


def _entities(rows: pd.DataFrame) -> dict[str, float]:
    if "true_entity" not in rows or "entity" not in rows:
        return {}
    truth, guess = rows["true_entity"], rows["entity"]
    scene = rows["scene"] if "scene" in rows else np.zeros(len(rows), int)
    purity, coverage, selected = measures.purity_and_coverage(truth, guess, scene)
    return {
        "adjusted_rand": measures.adjusted_rand(truth, guess),
        "purity": purity,
        "person_coverage": coverage,
        "selected_clusters": selected,
        "entities": guess.nunique(),
        "true_entities": truth.nunique(),
    }
