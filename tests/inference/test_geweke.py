from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats
from tiny import tiny_design, within_chance

from entscene.inference.blocked import BlockedGibbs
from entscene.inference.blocks.boundaries import resample_boundaries
from entscene.inference.blocks.weights import resample_weights
from entscene.inference.geweke import geweke_test, simulate_sites, sweep_each
from entscene.inference.keys import chain_key
from entscene.inference.sites import from_sites, to_sites

slow = pytest.mark.slow
KNOWN = {"features": False, "named": range(8)}


@pytest.mark.parametrize(
    "options",
    [
        {},
        pytest.param(KNOWN, marks=slow),
        pytest.param({"features": False, "named": [0, 3, 4]}, marks=slow),
        pytest.param({"named": [0, 4]}, marks=slow),
        pytest.param({"links": False}, marks=slow),
        pytest.param({"sparse": False, "track_noise": False}, marks=slow),
        pytest.param({"model": "paper"}, marks=slow),
        pytest.param({"model": "paper", "alpha": 3}, marks=slow),
    ],
    ids=str,
)
def test_the_sweep_keeps_the_joint_law(options):
    z = geweke_test(BlockedGibbs(), tiny_design(**options), replicates=1500)
    assert len(z) > 100
    assert within_chance(z), z[z.abs() > 3]


@slow
def test_narrow_windows_on_a_poor_grid_keep_it():
    kernel = BlockedGibbs({"boundaries": partial(resample_boundaries, width=2, n_nodes=4)})
    z = geweke_test(kernel, tiny_design(**KNOWN), replicates=4000)
    assert within_chance(z), z[z.abs() > 3]


@slow
def test_weights_that_ignore_the_casts_are_caught():
    def as_in_a_plain_hdp(key, state, problem):
        everyone = state._replace(cast=jnp.ones_like(state.cast))
        return resample_weights(key, everyone, problem)._replace(cast=state.cast)

    kernel = BlockedGibbs({"weights": as_in_a_plain_hdp})
    assert not within_chance(geweke_test(kernel, tiny_design(**KNOWN), replicates=1500))


@slow
def test_simulation_based_calibration():
    """Chains that start from an unrelated draw rank the truth uniformly among their draws."""
    kernel, design, replicates, n_draws = BlockedGibbs(), tiny_design(), 300, 9
    problem = kernel.prepare(design)
    truth_keys, start_keys, *keys = jax.random.split(chain_key(0), (n_draws + 2, replicates))
    simulate = jax.jit(jax.vmap(partial(simulate_sites, design=design)))
    truth = simulate(truth_keys)
    problems = jax.jit(jax.vmap(partial(problem.observing, design)))(truth)
    states = jax.jit(jax.vmap(lambda key, sites: from_sites(key, sites, design, problem)))(
        start_keys, simulate(start_keys)
    )

    def summary(sites):
        counts = {"n_scenes": sites["boundary"].sum(axis=1)}
        counts |= {
            name: (np.diff(np.sort(sites[name]), axis=1) > 0).sum(axis=1) for name in ("entity", "look")
        }
        return counts | {name: np.ravel(sites[name]) for name in design.sampled}

    draws = []
    for index, sweep_keys in enumerate(keys):
        states = sweep_each(kernel, sweep_keys, states, problems, 12 if index else 60)
        draws.append(summary(jax.vmap(partial(to_sites, design=design))(states)))

    rng = np.random.default_rng(0)
    p_values = {}
    for name, value in summary(truth).items():
        drawn = np.array([draw[name] for draw in draws])
        rank = (drawn < value).sum(axis=0) + rng.integers((drawn == np.asarray(value)).sum(axis=0) + 1)
        p_values[name] = stats.chisquare(np.bincount(rank, minlength=n_draws + 1)).pvalue
    assert min(p_values.values()) > 0.001 / len(p_values), p_values
