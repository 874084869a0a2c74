"""Co-segmentation: pairs scenes of different videos by the Hamming distance between their casts."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int
from scipy import sparse
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from entscene.features.geometry import group_means, spread_sample
from entscene.features.tracklets import Tracklets
from entscene.inference.chains import Chains
from entscene.inference.summaries import SEPARATOR, Estimate
from entscene.models.design import Design

MOST_VIDEOS = 5
"""A scene is paired with its nearest scene in each of at most this many other videos."""
_SCENES_AT_ONCE = 128
_MOST_DRAWS, _FEWEST_DRAWS, _MOST_DISTANCES = 200, 20, 2e8
_NEAR = 0.75
"""Two means can be one entity's if their squared distance is below this share of that of unrelated ones."""


class _Casts(NamedTuple):
    member: sparse.csr_array
    """Scenes by entities."""
    size: Int[np.ndarray, " scene"]

    def distances(self, scenes: slice) -> Int[np.ndarray, "chosen scene"]:
        return self.size[scenes, None] + self.size - 2 * (self.member[scenes] @ self.member.T).toarray()


def match_scenes(
    rows: Tracklets, chains: Chains, estimate: Estimate, counterpart: Int[np.ndarray, " label"] | None = None
) -> pd.DataFrame:
    """The rows of `matches.csv`. A scene's cast is the entities that its items show.

    In a draw, a reported scene stands for the drawn scene that holds its middle item, so doubts about
    boundaries and about entities both count. `counterpart` says which entities of separate fits are one.
    """
    design, best = chains.design, estimate.clustering.entity
    draws = chains.entity.reshape(-1, design.n_items)
    if counterpart is not None:
        aligned = estimate.clustering.aligned
        best, draws = counterpart[best], np.where(aligned < 0, draws + len(counterpart), counterpart[aligned])
    boundaries = chains.boundary[:, chains.label_draws].reshape(-1, design.n_units)

    scene, first, count = np.unique(
        np.cumsum(estimate.boundary)[design.unit] - 1, return_index=True, return_counts=True
    )
    middle, video = design.unit[first + count // 2], design.unit_video[design.unit[first]]
    number = scene + 1 - np.cumsum(estimate.boundary)[design.starts_video][video]
    reported = _casts(design, estimate.boundary, best, middle)
    n_draws = int(np.clip(_MOST_DISTANCES / len(scene) ** 2, _FEWEST_DRAWS, _MOST_DRAWS))
    drawn = [_casts(design, boundaries[i], draws[i], middle) for i in spread_sample(len(draws), n_draws)]
    pairs = pd.concat(
        [
            _nearest(slice(low, low + _SCENES_AT_ONCE), reported, drawn, video)
            for low in range(0, len(scene), _SCENES_AT_ONCE)
        ],
        ignore_index=True,
    )

    one, other, names = pairs.pop("one"), pairs.pop("other"), np.array(rows.video_names, object)
    members = [set(each) for each in reported.member.tolil().rows]
    shared = [sorted(estimate.names[list(members[i] & members[j])]) for i, j in zip(one, other, strict=True)]
    where = {"video": names[video[one]], "scene": number[one]}
    where |= {"other_video": names[video[other]], "other_scene": number[other]}
    text = pd.Series([SEPARATOR.join(each) for each in shared], dtype="str")
    return pd.DataFrame(where).join(pairs).assign(shared=text.mask(text == ""))


def _casts(
    design: Design,
    boundary: Bool[np.ndarray, " unit"],
    entity: Int[np.ndarray, " item"],
    units: Int[np.ndarray, " scene"],
) -> _Casts:
    """The casts of the scenes that hold the given units."""
    scene = np.cumsum(boundary) - 1
    counts = sparse.csr_array((np.ones(len(entity), np.int32), (scene[design.unit], entity)))
    member = counts[scene[units]].sign()
    return _Casts(member, member.sum(axis=1))


def _nearest(
    scenes: slice, reported: _Casts, drawn: list[_Casts], video: Int[np.ndarray, " scene"]
) -> pd.DataFrame:
    hamming = reported.distances(scenes)
    _, firsts, group = np.unique(video, return_index=True, return_inverse=True)

    def share_of_least(values: np.ndarray) -> Float[np.ndarray, "chosen scene"]:
        least = values == np.minimum.reduceat(values, firsts, axis=1)[:, group]
        return least / np.add.reduceat(least, firsts, axis=1, dtype=int)[:, group]

    total, same, nearest = np.zeros((3, *hamming.shape))
    for casts in drawn:
        distance = casts.distances(scenes)
        total += distance
        same += distance == 0
        nearest += share_of_least(distance)
    # The least expected distance wins, and the reported casts break ties.
    ranking = total + hamming / (hamming.max() + 1)
    one, other = np.nonzero((share_of_least(ranking) > 0) & (video[scenes, None] != video))
    pairs = pd.DataFrame(
        {
            "one": one + scenes.start,
            "other": other,
            "video": video[other],
            "hamming": hamming[one, other].astype(int),
            "hamming_mean": total[one, other] / len(drawn),
            "same_cast_prob": same[one, other] / len(drawn),
            "match_prob": nearest[one, other] / len(drawn),
        }
    ).sort_values(["one", "hamming_mean", "match_prob", "other"], ascending=[True, True, False, True])
    return pairs.drop_duplicates(["one", "video"]).drop(columns="video").groupby("one").head(MOST_VIDEOS)


def match_by_means(design: Design, entity: Int[np.ndarray, " item"]) -> Int[np.ndarray, " label"]:
    """The paper's baseline for separate fits: for each entity, the first one that it is taken to be.

    Each video's entities are paired one to one with those of the videos before it, by the distance
    between their mean features. Named entities are only ever themselves.
    """
    counterpart = np.arange(entity.max() + 1)
    if design.features is None:
        return counterpart
    used, code = np.unique(entity, return_inverse=True)
    means = np.zeros((len(counterpart), design.n_dims))
    means[used] = group_means(design.features, code[design.item])
    video, named = design.unit_video[design.unit], counterpart <= design.label.max()
    known = used[named[used]]
    for each in range(design.n_videos):
        own = np.unique(entity[video == each])
        new, free = own[~named[own]], np.setdiff1d(known, own)
        unrelated = (means[new] ** 2).sum(axis=1)[:, None] + (means[free] ** 2).sum(axis=1)
        saving = (_NEAR * unrelated - cdist(means[new], means[free], "sqeuclidean")).clip(0)
        ours, theirs = linear_sum_assignment(saving, maximize=True)
        close = saving[ours, theirs] > 0
        counterpart[new[ours[close]]] = free[theirs[close]]
        known = np.union1d(known, counterpart[own])
    return counterpart
