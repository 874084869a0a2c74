"""The blocked kernel as a NumPyro user meets it."""

import jax
import numpy as np
import pytest
from arviz_base import from_numpyro
from numpyro import handlers
from numpyro.infer import MCMC, Predictive
from numpyro.infer.util import log_density
from tiny import tiny_design

from entscene.inference.blocked import BlockedGibbs
from entscene.inference.geweke import simulate_sites
from entscene.inference.keys import chain_key
from entscene.inference.log_joint import log_joint
from entscene.inference.sites import from_sites, to_sites
from entscene.models.entscene import entscene_model

slow = pytest.mark.slow


def reference_lp(design, sites):
    """NumPyro's log density, less the prior terms of units that start no scene and of unused offsets."""
    sites = {name: value.astype(float if value.dtype.kind == "f" else int) for name, value in sites.items()}
    total, trace = log_density(entscene_model, (design,), {}, sites)
    unused = {"cast": sites["boundary"] == 0, "log_share": sites["boundary"] == 0}
    if design.looks:
        unused["look_offset"] = sites["look"] != np.arange(design.n_items)
    for name in unused.keys() & trace.keys():
        total -= (trace[name]["fn"].base_dist.log_prob(sites[name]) * unused[name][:, None]).sum()
    return total


@pytest.mark.parametrize(
    "options",
    [
        {"model": "paper", "alpha": 2},
        pytest.param({"features": False, "named": range(8)}, marks=slow),
        pytest.param({"sparse": False, "links": False}, marks=slow),
    ],
    ids=str,
)
def test_lp_is_the_log_density_of_states_from_the_prior(options):
    design = tiny_design(**options)
    problem = BlockedGibbs().prepare(design)

    def both(key):
        given = {"entity": design.label} if design.all_named else {}
        state = from_sites(key, simulate_sites(key, design, given), design, problem)
        return log_joint(state, problem), reference_lp(design, to_sites(state, design))

    ours, theirs = jax.jit(jax.vmap(both))(jax.random.split(chain_key(0), 40))
    possible = np.isfinite(theirs)
    assert possible.sum() > 10
    np.testing.assert_allclose(ours[possible], theirs[possible], rtol=1e-6)


@pytest.fixture(scope="module")
def mcmc():
    mcmc = MCMC(
        BlockedGibbs(),
        num_warmup=10,
        num_samples=40,
        num_chains=2,
        chain_method="vectorized",
        progress_bar=False,
    )
    mcmc.run(jax.random.key(0), tiny_design())
    return mcmc


def test_lp_is_the_log_density_of_the_draws(mcmc):
    theirs = jax.jit(jax.vmap(lambda sites: reference_lp(tiny_design(), sites)))(mcmc.get_samples())
    assert np.isfinite(theirs).all()
    np.testing.assert_allclose(mcmc.get_extra_fields()["lp"], theirs, rtol=1e-6)


def test_arviz_and_predictive_take_the_draws(mcmc):
    design = tiny_design()
    tree = from_numpyro(mcmc, dims={"boundary": ["unit"]}, log_likelihood=True)
    assert tree.posterior.boundary.sizes == {"chain": 2, "draw": 40, "unit": 8}
    assert (tree.posterior.n_scenes == tree.posterior.boundary.sum("unit")).all()
    assert np.isfinite(tree.sample_stats.lp).all() and np.isfinite(tree.log_likelihood.features).all()
    assert not np.array_equal(*tree.posterior.kappa.values)

    replicated = Predictive(entscene_model, mcmc.get_samples())(jax.random.key(1), design.unobserved())
    assert replicated["features"].shape == (80, *design.features.shape)


@slow
@pytest.mark.parametrize("progress_bar", [True, False])
def test_chains_in_sequence_continue_from_warm_up(progress_bar):
    design = tiny_design(features=False, named=range(8))
    mcmc = MCMC(
        BlockedGibbs(),
        num_warmup=5,
        num_samples=20,
        num_chains=2,
        chain_method="sequential",
        progress_bar=progress_bar,
    )
    mcmc.warmup(jax.random.key(0), design)
    mcmc.run(jax.random.key(1), design)
    samples = mcmc.get_samples(group_by_chain=True)
    assert samples["kappa"].shape == (2, 20) and "entity" not in samples
    one = {name: values[0, -1] for name, values in samples.items()}
    trace = handlers.trace(handlers.substitute(entscene_model, one)).get_trace(design)
    assert trace["n_scenes"]["value"] == one["boundary"].sum()
