"""The enumerator against the model's own simulator, and the blocked sampler against the enumerator."""

from dataclasses import replace
from functools import partial
from unittest.mock import patch

import jax
import numpy as np
import pytest
from tiny import within_chance

from entscene.inference.blocked import BlockedGibbs, single_site
from entscene.inference.blocks.boundaries import resample_boundaries
from entscene.inference.enumeration import events, exact_posterior
from entscene.inference.enumeration_check import enumerable_design, enumeration_test
from entscene.inference.geweke import simulate_sites
from entscene.inference.keys import chain_key
from entscene.models.settings import parse_settings

slow = pytest.mark.slow
NAMED, PARTLY_NAMED = (0, 0, 1, 0, 1, 2), (0, -1, -1, -1, 1, -1)


@slow
@pytest.mark.parametrize(("model", "settings"), [("entscene", {}), ("paper", {"alpha": 2, "sparse": False})])
def test_with_nothing_observed_it_is_the_models_prior(model, settings):
    design, count = enumerable_design(model, settings).unobserved(), 50_000
    simulate = jax.jit(jax.vmap(partial(simulate_sites, design=design)))
    sites = jax.device_get(simulate(jax.random.split(chain_key(0), count)))
    found = events(design, sites["boundary"], sites["entity"], sites.get("look"), sites["copied"]).mean()
    exact = exact_posterior(design)
    variance = exact.probability * (1 - exact.probability) / count + exact.error**2 + 1e-12
    assert within_chance((found - exact.probability) / np.sqrt(variance))


def test_its_stated_error_is_the_spread_over_seeds():
    design = enumerable_design(features=False, labels=NAMED)
    runs = [exact_posterior(design, prior_draws=4000, seed=seed).loc["boundary[2]"] for seed in range(40)]
    probability, error = np.transpose(runs)
    assert 0.65 < probability.std() / error.mean() < 1.5


def test_it_refuses_what_it_cannot_enumerate():
    with pytest.raises(ValueError, match="Set kappa"):
        exact_posterior(replace(enumerable_design(), settings=parse_settings()))
    with pytest.raises(ValueError, match="too large"):
        exact_posterior(replace(enumerable_design(), components=20))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"labels": NAMED},
        pytest.param({"labels": PARTLY_NAMED}, marks=slow),
        *(
            pytest.param({"settings": {switch: False}}, marks=slow)
            for switch in ("track_noise", "overlap", "gaps", "context", "duration", "cast_prior", "sparse")
        ),
        pytest.param({"settings": {"looks": False}}, marks=slow),
        pytest.param({"links": False}, marks=slow),
        pytest.param({"features": False, "labels": NAMED}, marks=slow),
        pytest.param({"features": False, "labels": PARTLY_NAMED}, marks=slow),
        pytest.param({"model": "paper"}, marks=slow),
        pytest.param({"model": "paper", "settings": {"alpha": 2}}, marks=slow),
    ],
    ids=str,
)
def test_blocked_has_the_exact_posterior(options):
    z = enumeration_test(BlockedGibbs(), enumerable_design(**options), draws=150)
    assert within_chance(z), z[z.abs() > 3]


@slow
@pytest.mark.parametrize(
    "kernel",
    [BlockedGibbs({"boundaries": partial(resample_boundaries, width=2, n_nodes=4)}), single_site()],
    ids=["windows of two on four nodes", "single-site"],
)
def test_any_window_and_grid_is_exact(kernel):
    z = enumeration_test(kernel)
    assert within_chance(z), z[z.abs() > 3]


def test_a_slightly_wrong_sampler_is_caught():
    kernel, other = BlockedGibbs(), enumerable_design(settings={"kappa": 0.5})
    # Patching the class leaves the kernel equal to the others, so nothing is compiled again.
    with patch.object(BlockedGibbs, "prepare", return_value=kernel.prepare(other)):
        assert not within_chance(enumeration_test(kernel, draws=150))
