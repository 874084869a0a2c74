"""The paper's predictive rule, and its three samplers through `fit`."""

import itertools

import jax
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import multivariate_normal

import entscene
from entscene.features.errors import InputError
from entscene.inference.paper.algorithms import MergeInference, SplitMergeInference, SweepMergeInference
from entscene.inference.paper.problem import Constants
from entscene.inference.paper.rule import log_prob_of_draws
from entscene.inference.restarts import run_step
from entscene.models.design import make_design
from entscene.models.runtime import use_compilation_cache

SAMPLERS = ("mi-bgs", "spmi", "smi")
CONSTANTS = Constants(*np.array([0.9, 0, 0, 0.3, 0.7, 1, 1], np.float32))
counts = st.lists(st.integers(0, 4), min_size=4, max_size=4).map(lambda values: np.array(values, np.float32))


def dialogues(casts=("ab", "cd", "ef", "ab"), turns=40):
    """Scenes in which two persons take turns."""
    return pd.DataFrame({"entity": [cast[turn % 2] for cast in casts for turn in range(turns)]})


def with_faces(table, seed=0):
    rng = np.random.default_rng(seed)
    person = [ord(name) if isinstance(name, str) else name for name in table.entity]
    return np.random.default_rng(9).normal(size=(200, 32))[person] + 0.3 * rng.normal(size=(len(table), 32))


def states_of(kernel, design, steps, seed=0):
    use_compilation_cache()
    problem = kernel.prepare(design)
    states = [jax.device_put(kernel.start(None, design, problem, "auto"))]
    for step in range(steps):
        states.append(run_step(kernel, np.array([seed, 0, step]), states[-1], problem)[0])
    return jax.device_get(states[1:])


@given(counts, counts, counts)
def test_the_closed_form_is_the_rule_applied_draw_by_draw(draws, in_segment, segments):
    expected, so_far = 0.0, in_segment.copy()
    for component in np.repeat(np.arange(4), draws.astype(int)):
        weight = np.where(so_far > 0, so_far, 0.3 * segments)
        expected += np.log((weight[component] or 0.7) / (weight.sum() + 0.7))
        so_far[component] += 1
    with jax.enable_x64(True):
        found = jax.jit(log_prob_of_draws)(draws, in_segment, segments, CONSTANTS)
    assert float(found) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    "kernel", [MergeInference(), SplitMergeInference(), SweepMergeInference()], ids=SAMPLERS
)
def test_each_components_count_of_segments_stays_true(kernel):
    labels = np.random.default_rng(0).choice([*"aaabbcde", None], size=(2, 60))
    design = kernel.plan(
        make_design([pd.DataFrame({"entity": each}) for each in labels], "paper", {"alpha": 0.5})
    )
    states = states_of(kernel, design, 2 if kernel.name == "smi" else 6)
    for state in states:
        entity, fresh = state.labelling.entity[:120], state.labelling.fresh[:120]
        drawn = np.unique(np.column_stack([np.cumsum(state.boundary)[design.unit], entity])[fresh], axis=0)
        assert (np.bincount(drawn[:, 1], minlength=64) == state.segments).all()
        assert (entity == entity[design.predecessor])[~fresh].all()
        assert (entity == design.label)[design.label >= 0].all() and entity.max() < 5
        assert state.boundary[[0, 60]].all()
    splits = sum((after.boundary & ~before.boundary).sum() for before, after in itertools.pairwise(states))
    assert (splits > 0) == (kernel.name == "spmi")


def test_a_merger_is_accepted_at_the_rate_that_the_rule_gives():
    kernel, settings = SweepMergeInference(), {"kappa": 0.4, "rho": 0, "alpha": 0.5, "gamma": 2.0}
    design = kernel.plan(make_design(pd.DataFrame({"entity": ["a"] * 2 + ["b"] * 18}), "paper", settings))
    merged = np.mean([not states_of(kernel, design, 2, seed)[1].boundary[1] for seed in range(600)])
    joined, alone = 0.4 * 1 / (1 + 0.5 * 18 + 2), 0.6 * 0.5 / (0.5 * 19 + 2)
    assert merged == pytest.approx(joined / (joined + alone), abs=4 * 0.5 / 600**0.5)


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_results_say_that_they_are_approximate(sampler, tmp_path):
    result = entscene.fit(dialogues(), sampler=sampler, chains=3)
    assert (result.run["model"], result.run["exact"], result.converged) == ("paper", False, False)
    assert "R-hat and ESS do not apply" in result.run["verdict"] and "3 restarts" in result.run["verdict"]
    assert result.diagnostics[["rhat", "ess"]].isna().all(axis=None)
    assert result.posterior["posterior"]["n_scenes"].shape == (3, 1)
    assert all(np.abs(result.scenes.first_row - start).min() <= 2 for start in (40, 80, 120))
    assert result.tracklets.equals(entscene.fit(dialogues(), sampler=sampler, chains=3).tracklets)
    result.save(tmp_path / "out")
    assert not entscene.load(tmp_path / "out").converged


def test_a_restart_that_is_cut_short_is_reported():
    assert "met the cap" in entscene.fit(dialogues(), sampler="spmi", max_draws=3).run["verdict"]


@pytest.mark.parametrize(
    "sampler", [pytest.param(name, marks=pytest.mark.slow) for name in SAMPLERS[:2]] + ["smi"]
)
def test_videos_share_their_components(sampler):
    tables = [dialogues(), dialogues(("cd", "ag"))]
    result = entscene.fit([with_faces(table, seed) for seed, table in enumerate(tables)], sampler=sampler)
    pairs = pd.crosstab(result.tracklets.entity, pd.concat(tables).entity.to_numpy())
    assert pairs.shape == (7, 7) and (pairs > 0).sum(axis=None) == 7


def test_a_new_components_evidence_is_its_marginal_likelihood():
    kernel, settings = SweepMergeInference(), {"rho": 0, "gamma": 1.0, "noise_var": 0.5, "entity_var": 2.0}
    table = pd.DataFrame({"features": list(with_faces(dialogues()[:20])), "entity": "a", "shot": 0})
    design = kernel.plan(make_design(table, "paper", settings | {"components": 128}))
    features = multivariate_normal(cov=0.5001 * np.eye(20) + 2.0).logpdf(design.features.T).sum()
    assert states_of(kernel, design, 1)[0].lp == pytest.approx(features - np.log(20), abs=0.01)


@pytest.mark.slow
def test_the_truncation_never_binds_silently():
    faces = with_faces(pd.DataFrame({"entity": np.arange(300) // 2}))
    result = entscene.fit(faces, sampler="smi", settings={"noise_var": 0.1}, chains=1)
    assert result.run["settings"]["components"] == 256
    assert (pd.Series(np.arange(300) // 2).groupby(result.tracklets.entity).nunique() == 1).all()
    with pytest.raises(InputError, match="needs more than 128 components"):
        entscene.fit(faces, sampler="smi", settings={"noise_var": 0.1, "components": 128})


@pytest.mark.slow
@pytest.mark.parametrize("sampler", SAMPLERS)
@pytest.mark.parametrize("table", [np.ones((1, 3)), np.ones((9, 3))], ids=["one row", "constant"])
def test_degenerate_tables_fit(sampler, table):
    result = entscene.fit(table, sampler=sampler)
    assert len(result.entities) == 1 and np.isfinite(result.posterior["sample_stats"]["lp"]).all()


@pytest.mark.slow
def test_an_episode_has_about_as_many_components_as_the_paper_reports(shared):
    result = entscene.fit(shared / "data/episodes/bbt_s01e02.npz", sampler="smi", chains=2)
    assert 60 <= result.posterior["posterior"]["n_entities"].mean() <= 120


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "entscene"}, "Choose the model paper"),
        ({"settings": {"gaps": True}}, "no use for gaps=true"),
        ({"settings": {"beta": 2}}, "no use for beta"),
    ],
)
def test_what_the_paper_lacks_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        entscene.fit(dialogues(), sampler="mi-bgs", **options)
