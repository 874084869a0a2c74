import itertools

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logsumexp, softmax
from synthetic_sets import episode

from entscene.inference.measures import adjusted_rand
from entscene.models.story import grouping, model, posterior
from entscene.models.story.likeness import REACH, likelihood_ratios
from entscene.models.story.paper import context_vectors

CONSTANTS = model.Constants()


def inputs(shots):
    return {"place": shots["place"]}, shots["last_frame"] - shots["first_frame"] + 1.0


def test_probabilities_equal_a_sum_over_every_partition():
    blocks, durations = inputs(episode(np.random.default_rng(0), [4, 4]))
    scores, pace = posterior.prepare(blocks, durations)
    ratios = np.asarray(jax.jit(likelihood_ratios)(scores, np.int32(8), CONSTANTS.sharpness))
    edge = np.asarray(pace.normal_score)

    def urn(shots):
        total = 0
        for at, shot in enumerate(shots):
            weights = {other: 1 / abs(other - shot) for other in shots[:at]}
            seen = sum(weight * ratios[shot, REACH + other - shot] for other, weight in weights.items())
            total += np.log((CONSTANTS.novelty + seen) / (CONSTANTS.novelty + sum(weights.values())))
        return total

    def weigh(shots):
        prior = CONSTANTS.length_power * np.log(len(shots)) + np.log(
            durations[shots].mean() / durations.mean()
        )
        prior += CONSTANTS.edge_weight * (edge[shots[0]] + edge[shots[-1]])
        return prior, CONSTANTS.temper * (urn(shots) + urn(shots[::-1])) / 2

    starts = np.array([(1, *cuts) for cuts in itertools.product((0, 1), repeat=7)])
    scenes = [np.split(np.arange(8), np.flatnonzero(row)[1:]) for row in starts]
    prior, evidence = np.array([np.sum([weigh(shots) for shots in each], axis=0) for each in scenes]).T
    prior = prior + (CONSTANTS.log_rate + np.array(posterior.RATE_OFFSETS))[:, None] * starts.sum(axis=1)
    prior += np.log(posterior.RATE_PROBS)[:, None] - logsumexp(prior, axis=1, keepdims=True)
    expected = softmax(prior + evidence).sum(axis=0) @ starts
    np.testing.assert_allclose(posterior.segment(blocks, durations).boundary_prob, expected, atol=2e-4)


def test_scenes_longer_than_the_first_span_stay_whole():
    found = posterior.segment(*inputs(episode(np.random.default_rng(1), [150, 200, 150])))
    assert np.flatnonzero(found.starts).tolist() == [0, 150, 350]


@given(st.lists(st.integers(1, 12), min_size=1, max_size=5), st.floats(-20, 20), st.integers(0, 99))
def test_units_and_the_direction_of_time_do_not_matter(lengths, log_scale, seed):
    blocks, durations = inputs(episode(np.random.default_rng(seed), lengths))
    found = posterior.segment(blocks, durations)
    other = posterior.segment({"place": blocks["place"][::-1] * np.exp(log_scale)}, 2.5 * durations[::-1])
    assert found.starts[0]
    assert found.boundary_prob[0] == 1
    np.testing.assert_allclose(other.boundary_prob[:0:-1], found.boundary_prob[1:], atol=5e-3)


def test_64_bit_mode_changes_nothing():
    given = inputs(episode(np.random.default_rng(2), [8, 8, 8]))
    with jax.enable_x64(True):
        wide = posterior.segment(*given)
    np.testing.assert_allclose(wide.boundary_prob, posterior.segment(*given).boundary_prob, atol=1e-3)


@pytest.mark.parametrize("largest_part", [3000, 50])
def test_setups_recur_also_when_the_shots_are_split_for_linkage(monkeypatch, largest_part):
    monkeypatch.setattr(grouping, "LARGEST_PART", largest_part)
    shots = episode(np.random.default_rng(3), [20] * 8, places=[0, 1, 2, 3] * 2)
    assert adjusted_rand(shots["true_setup"], grouping.find_setups(grouping.embed(inputs(shots)[0]))) == 1


def test_one_noisy_camera_is_one_setup():
    looks = 1 + 0.2 * np.random.default_rng(4).normal(size=(12, 64))
    assert not grouping.find_setups(grouping.embed({"place": looks})).any()


def test_equation_5_weighs_place_twice():
    vectors = context_vectors({"place": np.array([[3, 0], [4, 3]]), "objects": np.array([[1, 0], [0, 2]])})
    assert vectors[0] @ vectors[1] == pytest.approx((2 * 0.8 + 0) / 3)
