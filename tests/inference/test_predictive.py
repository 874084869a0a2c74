"""Held-out scores against enumeration and dense Gaussians, and the statistics of the predictive checks."""

from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, logsumexp, poch, softmax
from scipy.stats import multivariate_normal

from entscene.features.tracklets import read_tracklets
from entscene.inference.blocked import BlockedGibbs
from entscene.inference.checks import statistics
from entscene.inference.enumeration import exact_posterior
from entscene.inference.enumeration_check import enumerable_design
from entscene.inference.held_out import FITTED, MOST_ROWS, UNUSED, gather, hold_out
from entscene.inference.predictive import held_out_scores, log_predictive
from entscene.inference.runner import Schedule
from entscene.inference.subsets import select_items
from entscene.models.entscene import NOISE_FLOOR, WEIGHT_FLOOR

WEIGHT, CAST_LOGIT = np.array([0.3, 2.0, 0.02]), np.array([0.5, -1.0, 0.2])


def one_draw(design, entity):
    """Sites with one scene a video, in which every item is a fresh draw with a look of its own."""
    fresh = np.zeros(len(entity), int)
    return {
        **{"boundary": design.starts_video, "entity": np.array(entity), "copied": fresh},
        **{"look": np.arange(len(entity)), "recalled": fresh + 1},
        **{"log_weight": np.log([WEIGHT, WEIGHT]), "cast_logit": CAST_LOGIT},
    }


def scene_probability(drawn):
    weight, counts, total = WEIGHT + WEIGHT_FLOOR, np.bincount(drawn, minlength=3), 0
    for cast in map(np.array, product([False, True], repeat=3)):
        if cast[drawn].all():
            chance = expit(np.where(cast, CAST_LOGIT, -CAST_LOGIT)).prod()
            total += chance * poch(weight, counts).prod() / poch(weight[cast].sum(), len(drawn))
    return total


@given(st.lists(st.integers(0, 2), min_size=6, max_size=6))
def test_a_held_out_label_has_its_probability_with_the_cast_summed_out(labels):
    design = enumerable_design(features=False, labels=tuple(labels))
    chain = np.array([FITTED] * 4 + [0, FITTED])
    fitted = select_items(design, chain < 0)
    found = log_predictive(fitted, one_draw(design, fitted.label), gather(design, chain))
    assert np.exp(found) == pytest.approx(scene_probability(labels[:5]) / scene_probability(labels[:4]), 1e-4)


def test_a_held_out_chain_sums_over_its_labels_and_copies():
    design = enumerable_design(features=False)
    chain = np.array([0, 0, FITTED, 0, FITTED, FITTED])
    fitted = select_items(design, chain < 0)
    sites = one_draw(design, [1, 0, 2])
    scores = [
        log_predictive(fitted, sites, gather(replace(design, label=np.array([a, b, -1, c, -1, -1])), chain))
        for a, b, c in product(range(3), repeat=3)
    ]
    assert logsumexp(scores) == pytest.approx(0, abs=1e-9)


def test_a_track_of_a_known_entity_has_the_conditional_gaussian_density():
    design = replace(enumerable_design(settings={"sparse": False}, labels=(0,) * 6), components=1)
    chain, fixed = np.where(design.item == 2, 0, FITTED), design.fixed
    fitted = select_items(design, np.arange(6) != 2)
    sites = one_draw(design, [0] * 5) | {"log_weight": np.zeros((2, 1))}

    def density(look, rows):
        look, item = np.array(look)[design.item[rows]], design.item[rows]
        covariance = fixed["entity_var"] + (fixed["noise_var"] + NOISE_FLOOR) * np.eye(len(item))
        covariance += fixed["look_var"] * (look[:, None] == look) + fixed["track_var"] * (
            item[:, None] == item
        )
        return multivariate_normal(cov=covariance).pdf(design.features[rows].T).prod()

    # It repeats one of the scene's four looks, or recalls one of all five or a new one.
    concentration, variety = fixed["look_concentration"], fixed["look_variety"]
    chance = np.array([1, 1, 0, 1, 1, 0]) + concentration * np.array([1, 1, variety, 1, 1, 1]) / (5 + variety)
    joint = [density([0, 1, look, 3, 4, 5], slice(None)) for look in range(6)]
    expected = chance @ joint / (4 + concentration) / density(range(6), chain < 0)
    assert np.exp(log_predictive(fitted, sites, gather(design, chain))) == pytest.approx(expected, 1e-6)


@pytest.mark.slow
def test_the_scores_of_a_run_give_the_enumerated_posterior_of_a_hidden_label():
    labels = [0, 0, 1, 2, -1, 0]
    exact = exact_posterior(enumerable_design(labels=tuple(labels))).probability
    scores = []
    for labels[4] in range(3):
        design = enumerable_design(labels=tuple(labels))
        chain = np.where(design.item == 4, 0, FITTED)
        scores.append(held_out_scores(BlockedGibbs(), design, chain, Schedule(8, 50, 600))[:, 0])
    by_chain = softmax(scores, axis=0)
    error = by_chain.mean(axis=1) - exact[[f"same_entity[{item},4]" for item in (0, 2, 3)]]
    assert (abs(error) < 5 * by_chain.std(axis=1, ddof=1) / 8**0.5 + 0.003).all()


@given(st.lists(st.integers(1, 50), min_size=10, max_size=30), st.integers(0, 9))
def test_tracks_are_held_out_whole(lengths, seed):
    track = np.repeat(np.arange(len(lengths)), lengths)
    chain = hold_out(read_tracklets(pd.DataFrame({"track": track, "entity": "a"})), 0.2, seed)
    held = np.unique(track[chain != FITTED])
    assert len(held) == chain.max() + 1 == round(0.2 * len(lengths))
    assert (np.isin(track, held) == (chain != FITTED)).all()
    assert (chain == UNUSED).sum() == (np.array(lengths)[held] - MOST_ROWS).clip(0).sum()


def test_the_statistics_of_a_known_scene():
    design = enumerable_design()
    found = statistics(design, design.starts_video, np.array([0, 1, 1, 0, 2, 2]))
    assert found == pytest.approx(
        {"scene_length": 3, "scene_length_spread": np.log(5) / 2, "cast_size": 2}
        | {"alternation": 1 / 2, "repetition": 1 / 4}
    )
