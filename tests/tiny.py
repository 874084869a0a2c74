"""Designs small enough for exact checks. All have the same padded shapes, so they share compilations."""

import numpy as np
from scipy.stats import norm

from entscene.models.design import Design
from entscene.models.settings import parse_settings


def tiny_design(model="entscene", *, features=True, links=True, named=(), components=3, **settings):
    """Eight items in two videos, with a unit of two items, a unit of none, tracks and overlaps."""
    chosen = parse_settings(model, settings)
    size = [2, 1, 3, 1, 1, 2, 1, 1] if features and chosen.track_noise else [1] * 8
    label = np.full(8, -1)
    label[list(named)] = 0
    overlaps = np.array([[1, 2], [2, 3], [6, 7]])[: 3 * (chosen.overlap and len(named) < 8)]
    return Design(
        settings=chosen,
        components=components,
        n_dims=2 * features,
        item=np.repeat(np.arange(8), size),
        unit=np.array([0, 1, 1, 2, 4, 5, 6, 7]),
        predecessor=np.array([-1, 0, -1, 1, 3, -1, -1, 6]) if links else np.full(8, -1),
        same_track=np.array([0, 0, 0, 1, 0, 0, 0, 1], bool),
        unit_video=np.array([0, 0, 0, 0, 0, 0, 1, 1]),
        covariates=np.array([[0, 0.3, 2, 0, 1, 0.5, 0, 1.5], [0, 1, -1, 0.5, 2, 0, 0, 1]]).T,
        overlaps=overlaps,
        label=label,
        features=np.random.default_rng(0).normal(size=(sum(size), 2)) if features else None,
        together=np.ones(len(overlaps), int),
    )


def within_chance(z):
    """A Bonferroni bound, which an exact sampler passes 999 times in 1,000."""
    return z.abs().max(skipna=False) < norm.isf(0.001 / 2 / len(z))


def embeddings_of_one_person(offset=1.2):
    """Rows of unit length from 30 looks, about a mean that is `offset` from the origin."""
    rng = np.random.default_rng(0)
    looks = rng.normal(size=(30, 64))[rng.integers(30, size=200)] + 0.5 * rng.normal(size=(200, 64))
    rows = looks + offset * rng.normal(size=64)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)
