"""From the network's labels of single frames to a list of transitions. Loads no JAX."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from jaxtyping import Bool, Float, UInt8

KINDS = ("none", "cut", "dissolve", "wipe", "fade")
MARGIN = 48
"""A frame's label depends on this many frames to each side."""
THRESHOLD = 0.7
WEIGHTS = Path(__file__).with_name("weights.npz")
# A black or white stretch no longer than this is part of a transition, not a shot.
_BRIEF_BLANK_SECONDS = 0.5
# A shorter one is a flash.
_SHORTEST_BLANK_SECONDS = 0.25
_NEAR = 12


@dataclass(frozen=True)
class Transition:
    """A new shot starts at `frame`. A gradual transition spans `first` to `last`, inclusive."""

    frame: int
    first: int
    last: int
    kind: str
    prob: float


def blank_frames(thumbnails: UInt8[np.ndarray, "frame height width 3"]) -> Bool[np.ndarray, " frame"]:
    """Frames that are black or white throughout, apart from the rim, where logos and tickers stay on."""
    middle = thumbnails[:, 5:-9:2, 8:-8:2]
    return (middle.max((1, 2, 3)) < 20) | (middle.min((1, 2, 3)) > 235)


def sketches(thumbnails: UInt8[np.ndarray, "frame height width 3"]) -> UInt8[np.ndarray, "frame pixel"]:
    """A few pixels from the middle of each frame: enough to tell whether two frames show one picture."""
    return thumbnails[:, 4:24:2, 8:40:2, 1].reshape(len(thumbnails), 160)


def _runs(mask: Bool[np.ndarray, " frame"]) -> list[tuple[int, int]]:
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False))
    return list(zip(edges[::2].tolist(), edges[1::2].tolist(), strict=True))


def _cuts(probs: Float[np.ndarray, "frame kind"], threshold: float) -> list[Transition]:
    # A cut through an interlaced or blended frame shares its probability with a neighbour.
    cut, padded = probs[:, 1], np.pad(probs[:, 1], 1)
    peak = (cut > padded[:-2]) & (cut >= padded[2:])
    total = np.minimum(1, cut + np.maximum(padded[:-2], padded[2:]))
    return [
        Transition(at, at, at, "cut", float(total[at]))
        for at in np.flatnonzero(peak & (total >= threshold)).tolist()
    ]


def _gradual(probs: Float[np.ndarray, "frame kind"], start: int, stop: int) -> Transition:
    """The transition in a run of frames that may belong to one, with the mean probability of its core."""
    kinds = probs[start:stop, 2:]
    weights = kinds.sum(1)
    inside = start + np.flatnonzero(weights >= weights.max() / 2)
    frame = start + round(float(np.average(np.arange(len(weights)), weights=weights)) + 0.25)
    prob = float(np.sort(weights)[-max(2, len(weights) // 2) :].sum() / max(2, len(weights) // 2))
    kind = KINDS[2 + int(kinds.sum(0).argmax())]
    return Transition(frame, min(frame, int(inside[0])), max(frame, int(inside[-1])), kind, prob)


def _doubted(gradual: Transition, sketch: UInt8[np.ndarray, "frame pixel"]) -> Transition:
    """A dissolve or wipe that ends on much the picture that it began with may be a shadow or an arm."""
    ends = sketch[np.clip([gradual.first - 2, gradual.last + 2], 0, len(sketch) - 1)]
    before, after = ends - ends.mean(1, keepdims=True)
    correlation = float(before @ after / (np.linalg.norm(before) * np.linalg.norm(after) + 1))
    return (
        gradual if gradual.kind == "fade" else replace(gradual, prob=gradual.prob * min(1, 1.5 - correlation))
    )


def _slow_fades(
    covered: Bool[np.ndarray, " frame"], blank: np.ndarray, times: np.ndarray
) -> list[Transition]:
    """Black or white stretches that came and went too slowly for the network to see."""
    return [
        Transition(stop, start, stop, "fade", 1.0)
        for start, stop in _runs(blank)
        if 0 < start < stop < len(blank)
        and times[stop] - times[start] >= _SHORTEST_BLANK_SECONDS
        and not covered[max(0, start - _NEAR) : stop + _NEAR].any()
    ]


def _absorb_blanks(
    found: list[Transition], blank: Bool[np.ndarray, " frame"], times: Float[np.ndarray, " frame+1"]
) -> list[Transition]:
    """A fade out, a blank screen and a fade in are one transition; at either end of the video, none."""

    def bridged(before: Transition, after: Transition) -> bool:
        start = before.last + (before.kind != "cut")
        if start >= after.first:
            return False
        brief = times[after.first] - times[start] <= _BRIEF_BLANK_SECONDS
        return (brief or "fade" in (before.kind, after.kind)) and blank[start : after.first].mean() > 0.7

    kept: list[Transition] = []
    for transition in found:
        if kept and bridged(kept[-1], transition):
            # The blank stretch stays with the shot that it ends.
            earlier = kept.pop()
            kind = "fade" if "fade" in (earlier.kind, transition.kind) else transition.kind
            prob = max(earlier.prob, transition.prob)
            transition = replace(
                transition, frame=transition.first, first=earlier.first, kind=kind, prob=prob
            )
        kept.append(transition)

    def only_blank(transition: Transition, start: int, stop: int) -> bool:
        brief = times[stop] - times[start] <= _BRIEF_BLANK_SECONDS
        return bool(blank[start:stop].all() and (brief or transition.kind != "cut"))

    if kept and (only_blank(kept[0], 0, kept[0].first) or (kept[0].kind != "cut" and kept[0].first < 2)):
        kept.pop(0)
    if kept and only_blank(kept[-1], kept[-1].last + (kept[-1].kind != "cut"), len(blank)):
        kept.pop()
    return kept


def find_transitions(
    probs: Float[np.ndarray, "frame kind"],
    blank: Bool[np.ndarray, " frame"],
    sketch: UInt8[np.ndarray, "frame pixel"],
    times: Float[np.ndarray, " frame+1"],
    threshold: float = THRESHOLD,
) -> list[Transition]:
    """Transitions in order. `blank` marks the frames that are all black or all white."""
    cuts = {cut.frame: cut for cut in _cuts(probs, threshold)}
    found = []
    for start, stop in _runs(
        probs[:, 2:].sum(1) + np.isin(np.arange(len(probs)), list(cuts)) > threshold / 3
    ):
        gradual = _doubted(_gradual(probs, start, stop), sketch)
        within = [cuts[at] for at in range(start, stop) if at in cuts]
        # A cut is surer than the motion around it, but it may be one side of a fade.
        if gradual.prob >= threshold and (not within or gradual.kind == "fade"):
            within = [gradual]
        found += [transition for transition in within if transition.frame > 0]
    found = _absorb_blanks(found, blank, times)
    covered = np.zeros(len(probs), bool)
    for transition in found:
        covered[transition.first : transition.last + 1] = True
    return sorted(found + _slow_fades(covered, blank, times), key=lambda transition: transition.frame)
