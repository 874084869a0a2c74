"""NumPyro's own samplers behind the kernel interface."""

import numpy as np
import numpyro
import pandas as pd
import pytest
from numpyro.infer import NUTS, DiscreteHMCGibbs

import entscene
from entscene.features.errors import InputError
from entscene.inference.diagnostics import rhat_and_ess
from entscene.models.entscene import entscene_model

TURNS = pd.DataFrame({"entity": list("ababbcdccd")})
POINTS = np.array([[0.0, 0.1], [0.3, 0.0], [1.0, 1.2], [0.6, 0.4], [1.3, 0.9]])
# NUTS is at ease where no Gamma shape is tiny, which keeps these runs short.
EASY = {"gamma": 12.0, "alpha": 6.0}


def mean_and_variance_of_mean(draws):
    return draws.mean(), draws.var() / rhat_and_ess(draws)[1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("table", "settings"), [(TURNS, EASY), (POINTS, EASY | {"components": 3})], ids=["labels", "features"]
)
def test_it_agrees_with_the_blocked_sampler(table, settings):
    theirs, ours = (
        entscene.fit(table, "paper", sampler, settings, chains=2, warmup=300, draws=2500).posterior
        for sampler in ("numpyro", "blocked")
    )
    assert set(theirs["posterior"]) == set(ours["posterior"])
    for name in set(ours["posterior"]) - {"boundary", "same_entity"}:
        (one, one_error), (other, other_error) = (
            mean_and_variance_of_mean(np.log(each["posterior"][name].to_numpy())) for each in (theirs, ours)
        )
        assert abs(one - other) <= 4 * (one_error + other_error) ** 0.5, name
    difference = (theirs["posterior"]["boundary"] - ours["posterior"]["boundary"]).mean(("chain", "draw"))
    assert abs(difference).max() < 0.08


@pytest.mark.slow
def test_a_users_own_numpyro_kernel_runs_on_the_default_model():
    sampler = DiscreteHMCGibbs(NUTS(entscene_model, max_tree_depth=4), modified=True)
    result = entscene.fit(POINTS, sampler=sampler, settings={"components": 3}, chains=2, warmup=30, draws=60)
    assert result.run["sampler"] == "DiscreteHMCGibbs"
    assert np.isfinite(result.posterior["sample_stats"]["lp"]).all()
    assert result.posterior["posterior"]["n_looks"].std() > 0


def test_a_large_table_is_refused_before_anything_compiles():
    with pytest.raises(InputError, match="too large for the sampler numpyro"):
        entscene.fit(np.random.default_rng(0).normal(size=(1000, 32)), "paper", "numpyro")


def test_a_kernel_of_another_model_is_refused():
    def other_model(design):
        numpyro.sample("x", numpyro.distributions.Normal())

    with pytest.raises(InputError, match="not built on entscene_model"):
        entscene.fit(TURNS, sampler=NUTS(other_model))
