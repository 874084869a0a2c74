"""One posterior over a video's cuts, from the model of faces and the model of story units.

The model of faces has one candidate for each *stretch*: the cuts from one shot with faces to the next.
"""

import numpy as np
from jaxtyping import Bool, Float, Int


def carry_evidence(
    log_factor: Float[np.ndarray, " shot"], face_shots: Int[np.ndarray, " unit"]
) -> Float[np.ndarray, " unit"]:
    """The log Bayes factor for a boundary at some cut of each stretch: that of the cuts' mean factor."""
    total = np.cumsum(np.exp(log_factor))[face_shots]
    return np.append(0.0, np.log(np.diff(total) / np.diff(face_shots)))[: len(face_shots)]


def join_draws(
    rng: np.random.Generator,
    story: Bool[np.ndarray, "draw shot"],
    story_prob: Float[np.ndarray, " shot"],
    faces: Bool[np.ndarray, "draw unit"],
    face_shots: Int[np.ndarray, " unit"],
) -> Bool[np.ndarray, "draw shot"]:
    """Draws of the shots at which scenes start.

    The faces say whether a stretch has a boundary, and the story units at which cut. The story units alone
    rule where faces have nothing to say: before the first, after the last, and on scenes without any.
    """
    joined = story.copy()
    for before, after, parted in zip(face_shots[:-1], face_shots[1:], faces.T[1:], strict=True):
        stretch = joined[:, before + 1 : after + 1]
        boundaries = stretch.sum(axis=1)
        # Where no draw has just one boundary, the cuts' own probabilities must do.
        alone = stretch[boundaries == 1].sum(axis=0) + story_prob[before + 1 : after + 1] + 1e-9
        stretch[boundaries < 2] = False
        chosen = np.flatnonzero((boundaries < 2) & parted)
        stretch[chosen, rng.choice(len(alone), len(chosen), p=alone / alone.sum())] = True
    return joined
