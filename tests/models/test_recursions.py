"""The pure recursions and draws, against brute force."""

from itertools import pairwise, product

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from entscene.inference.keys import chain_key
from entscene.inference.lattice import lattice_walk
from entscene.models import partition
from entscene.models.log_gamma import log_gamma
from entscene.models.scene_likelihood import log_grid_error, make_grid
from entscene.models.sequences import count_earlier, run_start
from entscene.models.sticky_chain import sample_sticky_chain

seeds = st.integers(0, 2**31)
jitted = {name: jax.jit(getattr(partition, name)) for name in ("best", "log_total", "segment_probs")}


@pytest.fixture(autouse=True, scope="module")
def double_precision():
    jax.config.update("jax_enable_x64", True)


def fits(outcomes, probs):
    """A chi-squared test, with rare outcomes pooled, that the right law fails once in 10,000 runs."""
    counts, expected = np.bincount(outcomes, minlength=len(probs)), len(outcomes) * np.asarray(probs)
    common = expected > 5
    assert not counts[expected == 0].any()
    pooled = [np.append(each[common], each[~common].sum() + 5) for each in (counts, expected)]
    return stats.chisquare(*pooled).pvalue > 1e-4


def all_partitions(log_weight):
    n_items, span = log_weight.shape
    starts = np.array([(1, *cuts) for cuts in product((0, 1), repeat=n_items - 1)], bool)
    segments = [
        [(end - 1, end - 1 - first) for first, end in pairwise([*np.flatnonzero(row), n_items])]
        for row in starts
    ]
    weights = [sum(log_weight[at] if at[1] < span else -np.inf for at in each) for each in segments]
    return starts, segments, np.array(weights)


@given(seeds)
def test_partitions_agree_with_enumeration(seed):
    log_weight = np.random.default_rng(seed).normal(0, 3, (7, 4))
    starts, segments, weights = all_partitions(log_weight)
    probs = np.zeros((7, 7))
    for each, prob in zip(segments, special.softmax(weights), strict=True):
        probs[tuple(np.transpose(each))] += prob
    assert jitted["log_total"](log_weight) == pytest.approx(special.logsumexp(weights))
    np.testing.assert_array_equal(jitted["best"](log_weight), starts[weights.argmax()])
    np.testing.assert_allclose(jitted["segment_probs"](log_weight), probs[:, :4], atol=1e-9)


def test_partitions_are_drawn_by_weight():
    log_weight = np.random.default_rng(0).normal(size=(6, 4))
    drawn = jax.jit(jax.vmap(partition.sample, (0, None)))(jax.random.split(chain_key(0), 20000), log_weight)
    assert fits(
        np.asarray(drawn)[:, 1:] @ 2 ** np.arange(4, -1, -1), special.softmax(all_partitions(log_weight)[2])
    )


@pytest.mark.parametrize("out_of_cast", [False, True])
def test_sticky_chain_paths_are_drawn_by_weight(out_of_cast):
    rng = np.random.default_rng(1)
    log_keep, log_draw, evidence = np.array([-np.inf, 0.3, -1, 0.5]), *rng.normal(size=(2, 4, 3))
    if out_of_cast:
        log_draw[1:3] = -1e6
    paths = np.array(list(product(range(3), repeat=4)))
    kept = np.where(paths == np.roll(paths, 1, axis=1), log_keep, -np.inf)
    weights = (np.logaddexp(kept, log_draw[np.arange(4), paths]) + evidence[np.arange(4), paths]).sum(axis=1)
    draw = jax.jit(jax.vmap(sample_sticky_chain, (0, None, None, None)))
    drawn = np.asarray(draw(jax.random.split(chain_key(0), 20000), log_keep, log_draw, evidence))
    assert fits(drawn @ 3 ** np.arange(3, -1, -1), special.softmax(weights))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_log_gamma_has_the_right_law_at_any_shape(dtype):
    shapes = np.array([1e-4, 0.05, 1, 7.5, 5000])
    drawn = np.asarray(
        jax.jit(log_gamma)(chain_key(0), jnp.tile(shapes[:, None], 20000).astype(dtype)), float
    )
    for shape, values in zip(shapes, drawn, strict=True):
        assert stats.kstest(values, stats.loggamma(shape).cdf).pvalue > 1e-4


def test_derived_keys_give_independent_uniforms():
    root = chain_key(0)
    keys = jnp.concatenate(
        [jax.random.split(root, 200), jax.vmap(jax.random.fold_in, (None, 0))(root, jnp.arange(200))]
    )
    noise = np.asarray(jax.vmap(lambda key: jax.random.uniform(key, (500,)))(keys))
    assert len(np.unique(noise)) == noise.size
    cell = (noise * 8).astype(int)
    for one, other in ((cell[::2], cell[1::2]), (cell[:, ::2], cell[:, 1::2]), (cell[:200], cell[200:])):
        assert fits((8 * one + other).ravel(), np.full(64, 1 / 64))


def test_a_lattice_walk_keeps_a_skewed_law():
    start = np.log(np.random.default_rng(0).gamma(0.7, size=(20000, 1)))
    walk = jax.jit(
        jax.vmap(lambda key, x: lattice_walk(key, x, lambda x: (0.7 * x - jnp.exp(x))[0], jnp.ones((3, 1))))
    )
    moved = np.asarray(walk(jax.random.split(chain_key(0), len(start)), start))
    assert stats.kstest(moved[:, 0], stats.loggamma(0.7).cdf).pvalue > 1e-4
    assert np.corrcoef(start.T, moved.T)[0, 1] < 0.5


@given(st.floats(1, 100), st.floats(0.5, 2), st.floats(3, 100), st.floats(0, 1))
def test_the_grid_is_close_for_usual_scenes(typical_mass, ratio, n_draws, shift):
    grid = make_grid(jnp.array(typical_mass), jnp.array(shift), 32)
    assert abs(log_grid_error(grid, jnp.array([[typical_mass * ratio]]), jnp.array([[n_draws]]))) < 0.5


@given(seeds)
def test_counts_and_runs_agree_with_loops(seed):
    rng = np.random.default_rng(seed)
    label, member, scene = rng.integers(4, size=30), rng.random(30) < 0.7, np.sort(rng.integers(4, size=30))
    expected = [member[i] * (member & (label == label[i]) & (scene == scene[i]))[:i].sum() for i in range(30)]
    np.testing.assert_array_equal(jax.jit(count_earlier)(label, member, scene), expected)

    order, copied = rng.permutation(30), rng.random(30) < 0.6
    copied[order[0]] = False
    source = np.arange(30)
    for before, item in pairwise(order):
        source[item] = source[before] if copied[item] else item
    np.testing.assert_array_equal(jax.jit(run_start)(copied, order), source)
