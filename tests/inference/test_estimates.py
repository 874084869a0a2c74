from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tiny import tiny_design

from entscene.inference.chains import Record
from entscene.inference.diagnostics import diagnose, rhat_and_ess
from entscene.inference.estimates import best_boundaries, best_clustering, start_intervals
from entscene.inference.kernel import Draw

seeds = st.integers(0, 2**31)


@given(seeds)
def test_the_boundaries_minimise_binders_loss(seed):
    rng = np.random.default_rng(seed)
    draws, size = rng.random((30, 7)) < rng.random(7), rng.integers(1, 5, size=7).astype(float)
    draws[:, 0] = True

    def same(starts):
        scene = np.cumsum(starts, axis=-1)
        return scene[..., None] == scene[..., None, :]

    def loss(starts):
        return (np.abs(same(starts) - same(draws).mean(axis=0)) * np.outer(size, size)).sum()

    least = min(loss((1, *cuts)) for cuts in product((0, 1), repeat=6))
    assert loss(best_boundaries(draws, size, np.arange(7) == 0)) == pytest.approx(least, abs=0.02)


def test_a_boundary_of_uncertain_place_is_kept_with_an_interval():
    draws = np.zeros((300, 40), bool)
    draws[:, 0] = draws[np.arange(300), 18 + np.arange(300) % 5] = True
    chosen = np.flatnonzero(best_boundaries(draws, np.ones(40), np.arange(40) == 0))
    assert chosen.tolist() == [0, 20]
    assert start_intervals(draws, chosen).T.tolist() == [[0, 0], [18, 22]]


@given(seeds)
def test_the_clustering_ignores_how_draws_are_numbered_and_keeps_names(seed):
    rng = np.random.default_rng(seed)
    truth = np.repeat(np.arange(4), 5)
    draws = np.tile(truth, (50, 1))
    draws[:15, 7] = 2
    renumbered = np.array([np.append(0, 1 + rng.permutation(9))[draw] for draw in draws])
    found = best_clustering(renumbered, np.ones(20), n_named=1)
    assert (found.entity[:5] == 0).all()
    np.testing.assert_array_equal(found.entity[:, None] == found.entity, truth[:, None] == truth)
    np.testing.assert_allclose(found.probability, np.where(np.arange(20) == 7, 0.7, 1))


def test_constant_chains_agree_only_on_one_value():
    assert rhat_and_ess(np.full((4, 200), 7)) == (1, 800)
    assert rhat_and_ess(np.repeat([[7], [7], [8]], 200, axis=1))[0] == np.inf


def record_of(boundary, n_chunks=1):
    rng, record = np.random.default_rng(0), Record(most_labels=20)
    for chunk in np.array_split(boundary, n_chunks, axis=1):
        labels = np.broadcast_to(record.length + np.arange(chunk.shape[1])[:, None], chunk.shape)
        noise = rng.normal(size=chunk.shape[:2])
        record.add(Draw(chunk, labels, labels, {"kappa": noise}, {"lp": noise}), tiny_design(features=False))
    return record


def test_chains_with_equal_counts_but_other_boundaries_have_not_converged():
    boundary = np.zeros((4, 300, 8), bool)
    boundary[:, :, 0] = boundary[:, :, 2] = True
    assert diagnose(record_of(boundary).chains(tiny_design(features=False))).converged
    boundary[:2, :, 2], boundary[:2, :, 4] = False, True
    diagnosis = diagnose(record_of(boundary).chains(tiny_design(features=False)))
    assert (
        not diagnosis.converged and "NOT CONVERGED" in diagnosis.verdict and "boundary" in diagnosis.verdict
    )


@given(st.integers(1, 400), st.integers(1, 9))
def test_labels_are_thinned_evenly_however_they_arrive(n_draws, n_chunks):
    chains = record_of(np.ones((1, n_draws, 8), bool), min(n_chunks, n_draws)).chains(
        tiny_design(), n_draws // 5
    )
    np.testing.assert_array_equal(chains.entity[0, :, 0], n_draws // 5 + chains.label_draws)
    assert 1 <= len(chains.label_draws) <= 20 and len(set(np.diff(chains.label_draws))) <= 1
