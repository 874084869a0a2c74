"""Parts of a design, in the feature space of the whole."""

from dataclasses import replace

import numpy as np
from jaxtyping import Bool, Int

from entscene.models.design import Design


def select_items(design: Design, kept: Bool[np.ndarray, " item"]) -> Design:
    """Links and overlaps with the other items are cut. Every unit stays, even one that is left empty."""
    number = np.where(kept, np.cumsum(kept) - 1, -1)
    predecessor = np.where(design.predecessor < 0, -1, number[design.predecessor])[kept]
    rows, pairs = kept[design.item], kept[design.overlaps].all(axis=1)
    return replace(
        design,
        item=number[design.item[rows]],
        unit=design.unit[kept],
        predecessor=predecessor,
        same_track=design.same_track[kept] & (predecessor >= 0),
        overlaps=number[design.overlaps[pairs]],
        label=design.label[kept],
        features=None if design.features is None else design.features[rows],
        together=None if design.together is None else design.together[pairs],
    )


def select_videos(design: Design, videos: Int[np.ndarray, " chosen"]) -> Design:
    units = np.isin(design.unit_video, videos)
    part = select_items(design, units[design.unit])
    return replace(
        part,
        unit=(np.cumsum(units) - 1)[part.unit],
        unit_video=np.unique(design.unit_video[units], return_inverse=True)[1],
        covariates=design.covariates[units],
    )
