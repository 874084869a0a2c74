"""From the network's labels of single frames to a list of transitions. Loads no JAX."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from jaxtyping import Bool, Float

KINDS = ("none", "cut", "dissolve", "wipe", "fade")
MARGIN = 48
"""A frame's label depends on this many frames to each side."""
WEIGHTS = Path(__file__).with_name("weights.npz")
# A black or white stretch no longer than this is part of a transition, not a shot.
_BRIEF_BLANK_SECONDS = 0.5


@dataclass(frozen=True)
class Transition:
    """A new shot starts at `frame`. A gradual transition spans `first` to `last`, inclusive."""

    frame: int
    first: int
    last: int
    kind: str
    prob: float


def _runs(mask: Bool[np.ndarray, " frame"]) -> list[tuple[int, int]]:
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False))
    return list(zip(edges[::2].tolist(), edges[1::2].tolist(), strict=True))


def _in_run(probs: Float[np.ndarray, "frame kind"], offset: int, threshold: float) -> list[Transition]:
    """The transitions in one unbroken run of frames that may belong to one."""
    cut, gradual = probs[:, 1], probs[:, 2:].sum(1)
    either = cut + gradual
    if gradual.sum() > max(1.0, cut.sum()):
        # The best few frames must agree: single frames of a pan or a passer-by can look like a wipe.
        prob = float(np.sort(either)[-max(2, len(probs) // 3) :].mean())
        if prob >= threshold:
            inside = offset + np.flatnonzero(either >= min(0.5, prob))
            frame = offset + round(float(np.average(np.arange(len(probs)), weights=either)) + 0.25)
            kind = KINDS[2 + int(probs[:, 2:].sum(0).argmax())]
            return [Transition(frame, min(frame, int(inside[0])), max(frame, int(inside[-1])), kind, prob)]
    # A cut through an interlaced or blended frame shares its probability with a neighbour.
    padded = np.pad(cut, 1)
    peak = (cut > padded[:-2]) & (cut >= padded[2:])
    total = np.minimum(1, cut + np.maximum(padded[:-2], padded[2:]) + gradual * (cut > gradual))
    return [
        Transition(offset + at, offset + at, offset + at, "cut", float(total[at]))
        for at in np.flatnonzero(peak & (total >= threshold)).tolist()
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
    if kept and kept[0].kind != "cut" and (kept[0].first < 2 or blank[: kept[0].first].all()):
        kept.pop(0)
    if kept and kept[-1].kind != "cut" and blank[kept[-1].last + 1 :].all():
        kept.pop()
    return kept


def find_transitions(
    probs: Float[np.ndarray, "frame kind"],
    blank: Bool[np.ndarray, " frame"],
    times: Float[np.ndarray, " frame+1"],
    threshold: float = 0.5,
) -> list[Transition]:
    """Transitions in order. `blank` marks the frames of one flat colour."""
    found = [
        transition
        for start, stop in _runs(1 - probs[:, 0] > threshold / 2.5)
        for transition in _in_run(probs[start:stop], start, threshold)
        if transition.frame > 0
    ]
    return _absorb_blanks(found, blank, times)
