"""The sticky HDP-HMM's sampler against its NumPyro model, and through `fit`."""

import itertools
from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpyro import handlers
from numpyro.infer.util import log_density
from scipy.special import gammaln, logsumexp, softmax
from scipy.stats import multivariate_normal, rankdata

import entscene
from entscene.features.errors import InputError
from entscene.inference.keys import chain_key
from entscene.inference.problem import fill
from entscene.inference.runner import Schedule, run_chains
from entscene.inference.sticky import StickyGibbs
from entscene.inference.sticky_state import StickyState, make_path
from entscene.models.runtime import use_compilation_cache
from entscene.models.sticky_hdp_hmm import (
    HYPERPARAMETERS,
    LogDirichlet,
    make_sticky_design,
    starts_chain,
    sticky_hdp_hmm_model,
)

# Moves in every sweep, a slice that cuts deep and a floor that nearly always binds.
STRESSED = StickyGibbs(move_rate=1.0, margin=0.5, log_floor=-2.0)


def tiny(lengths=(5, 2, 2), **settings):
    rng = np.random.default_rng(0)
    return make_sticky_design([rng.normal(size=(n, 2)) for n in lengths], {"components": 6} | settings)


def simulate(key, design, given=None):
    model = handlers.substitute(handlers.seed(sticky_hdp_hmm_model, key), data=given or {})
    return {
        name: site["value"] for name, site in handlers.trace(model).get_trace(design.unobserved()).items()
    }


def holding(sites, problem):
    """The state and the problem that hold a draw of the whole model."""
    features = fill(problem.features, sites["features"])
    problem = replace(problem, features=features, sum_of_squares=(features.astype(float) ** 2).sum())
    path = make_path(fill(jnp.zeros_like(problem.label), sites["entity"]), problem)
    return problem, StickyState(
        {name: sites[name] for name in HYPERPARAMETERS},
        fill(jnp.full(problem.n_slots, -jnp.inf), sites["log_weight"]),
        fill(jnp.zeros(path.total.shape, jnp.float32), sites["entity_mean"]),
        path,
    )


def geweke_scores(kernel, replicates, rounds=6):
    """Independent replicates start from the model, then alternate a sweep with fresh features."""
    use_compilation_cache()
    design = tiny()
    problem = kernel.prepare(design)

    def replicate(key):
        def alternate(count, sites):
            sweep_key, data_key = jax.random.split(jax.random.fold_in(key, count))
            observed, state = holding(sites, problem)
            moved = kernel.sites(kernel.step(sweep_key, state, observed), design, observed)
            return jax.tree.map(
                lambda new, old: new.astype(old.dtype), simulate(data_key, design, moved), sites
            )

        first = simulate(key, design)
        return first, jax.lax.fori_loop(0, rounds, alternate, first)

    def statistics(sites):
        entity, (one, other) = sites["entity"], np.triu_indices(design.n_items, 1)
        mean = np.take_along_axis(sites["entity_mean"], entity[..., None], axis=1)
        return np.column_stack(
            [
                *(sites[name] for name in HYPERPARAMETERS),
                (np.diff(np.sort(entity), axis=1) > 0).sum(axis=1),
                (np.diff(entity, axis=1) != 0).sum(axis=1),
                entity[:, one] == entity[:, other],
                np.take_along_axis(sites["log_weight"], entity, axis=1),
                np.sort(sites["log_weight"], axis=1),
                (mean**2).sum(axis=2),
                (sites["entity_mean"] ** 2).sum(axis=(1, 2)),
            ]
        )

    ends = jax.jit(partial(jax.lax.map, replicate))(jax.random.split(chain_key(0), replicates))
    ranks = (
        rankdata(np.vstack([statistics(each) for each in jax.device_get(ends)]), axis=0) / (2 * replicates)
        - 0.5
    )
    change = np.hstack([np.subtract(*np.split(values, 2)) for values in (ranks, ranks**2)])
    return change.mean(axis=0) / change.std(axis=0).clip(1e-12) * replicates**0.5


def test_a_sweep_leaves_the_joint_law_unchanged():
    assert np.abs(geweke_scores(STRESSED, 4000)).max() < 4


@pytest.mark.slow
@pytest.mark.parametrize("kernel", [STRESSED, StickyGibbs()], ids=["stressed", "default"])
def test_a_sweep_leaves_the_joint_law_unchanged_at_finer_resolution(kernel):
    assert np.abs(geweke_scores(kernel, 40_000)).max() < 4


@pytest.mark.slow
def test_the_joint_law_notices_a_move_without_its_proposal_terms(monkeypatch):
    monkeypatch.setattr("entscene.inference.sticky_moves._log_prob_of_choice", lambda path: 0 * path.size)
    monkeypatch.setattr("entscene.inference.sticky_moves.gammaln", jnp.zeros_like)
    assert np.abs(geweke_scores(STRESSED, 4000)).max() > 6


def transition_counts(entity, design):
    counts = np.zeros((design.components,) * 2)
    np.add.at(counts, (np.roll(entity, 1), entity), ~starts_chain(design))
    return counts


def test_lp_is_the_log_density_with_the_transitions_integrated_out():
    design, kernel = tiny(), StickyGibbs()
    problem = kernel.prepare(design)

    @jax.jit
    def both(key):
        sites = simulate(key, design)
        observed, state = holding(sites, problem)
        joint = log_density(sticky_hdp_hmm_model, (design.unobserved(),), {}, sites)[0]
        return sites, joint, kernel.draw(state, observed).stats["lp"]

    for seed in range(10):
        sites, joint, lp = both(chain_key(seed))
        stay = sites["stickiness"]
        shapes = sites["concentration"] * ((1 - stay) * np.exp(sites["log_weight"]) + stay * np.eye(6))
        given_path = LogDirichlet(shapes + transition_counts(sites["entity"], design))
        assert abs(joint - given_path.log_prob(sites["log_transition"]).sum() - lp) < 1e-3


@pytest.mark.slow
@pytest.mark.parametrize("named", [False, True])
def test_draws_match_the_posterior_over_all_paths(named):
    fixed = {"stickiness": 0.4, "concentration": 3.0, "gamma": 4.5, "noise_var": 0.4, "entity_var": 1.0}
    design = tiny((4, 2), components=3, **fixed)
    design = replace(design, label=np.array([0, -1, -1, 1, -1, -1])) if named else design
    paths = np.array(list(itertools.product(range(3), repeat=6)))
    paths = paths[((paths == design.label) | (design.label < 0)).all(axis=1)]
    weights = np.random.default_rng(0).dirichlet([1.5] * 3, 20_000)
    shapes = 3.0 * (0.6 * weights[:, None] + 0.4 * np.eye(3))
    rising = gammaln(shapes + np.arange(5)[:, None, None, None]) - gammaln(shapes)

    def log_posterior(path):
        counts = transition_counts(path, design).astype(int)
        given_weights = sum(rising[counts[j, k], :, j, k] for j, k in np.ndindex(3, 3))
        given_weights += np.log(weights[:, path[starts_chain(design)]]).sum(axis=1)
        features = multivariate_normal(cov=0.4 * np.eye(6) + (path == path[:, None])).logpdf(
            design.features.T
        )
        return logsumexp(given_weights) - gammaln(3.0 + counts.sum(axis=1)).sum() + features.sum()

    one, other = np.triu_indices(6, 1)
    exact = softmax([log_posterior(path) for path in paths]) @ (paths[:, one] == paths[:, other])
    run = run_chains(StickyGibbs(), design, Schedule(chains=2, warmup=100, draws=20_000, keep_labels=20_000))
    batches = (run.chains.entity[..., one] == run.chains.entity[..., other]).reshape(40, -1, 15).mean(axis=1)
    assert (np.abs(batches.mean(axis=0) - exact) < 4 * batches.std(axis=0) / 40**0.5 + 0.003).all()


def separated(n_points, n_states, seed=0):
    rng = np.random.default_rng(seed)
    states = rng.permutation(np.arange(n_points // 20) % n_states).repeat(20)
    return rng.normal(size=(n_states, 128))[states] + 0.6 * rng.normal(size=(n_points, 128)), states


def fit(table, **options):
    return entscene.fit(table, "sticky-hdp-hmm", **{"chains": 2, "warmup": 200, "draws": 50} | options)


def test_fit_finds_states_and_their_runs(tmp_path):
    points, states = separated(600, 5)
    result = fit(points)
    assert (
        pd.crosstab(result.tracklets.entity, states).astype(bool).to_numpy().sum()
        == 5
        == len(result.entities)
    )
    assert result.scenes.first_row.tolist() == np.flatnonzero(np.diff(states, prepend=-1)).tolist()
    assert 0.9 < result.posterior["posterior"]["stickiness"].mean() < 0.99
    result.save(tmp_path / "out")
    assert entscene.load(tmp_path / "out").run["model"] == "sticky-hdp-hmm"


@pytest.mark.parametrize("init", ["one", "random"])
def test_poor_starts_reach_the_true_states(init):
    result = fit(separated(600, 5)[0], init=init, warmup=400)
    assert (result.posterior["posterior"]["n_entities"] == 5).all()


def test_names_stay_with_their_rows_and_spread_to_their_states():
    points, states = separated(600, 5)
    names = np.where((states < 2) & (np.arange(600) % 7 == 0), np.array(["ann", "bob"])[states % 2], None)
    result = fit(pd.DataFrame({"features": list(points), "entity": names}))
    assert ((result.tracklets.entity == "ann") == (states == 0)).all()
    assert ((result.tracklets.entity == "bob") == (states == 1)).all()


@pytest.mark.slow
def test_every_seed_finds_twelve_states():
    for seed in range(10):
        result = fit(separated(3000, 12, seed)[0], seed=seed, chains=1)
        assert (result.posterior["posterior"]["n_entities"] == 12).all()


@pytest.mark.slow
def test_a_crowded_truncation_is_raised():
    design = make_sticky_design(separated(1600, 70)[0])

    class Unplanned(StickyGibbs):
        def plan(self, design):
            return design

    chains = run_chains(Unplanned(move_rate=1.0), design, Schedule(chains=1, warmup=600, draws=10)).chains
    assert design.components == 64 and chains.design.components == 128
    assert (chains.parameters["n_entities"] > 64).all()


@pytest.mark.slow
@pytest.mark.parametrize(
    "table",
    [np.ones((1, 3)), np.ones((9, 3)), pd.DataFrame({"entity": ["a", "a", None, "a", "b", "b"]})],
    ids=["one row", "constant", "labels only"],
)
def test_degenerate_tables_fit(table):
    result = fit(table)
    assert np.isfinite(result.posterior["sample_stats"]["lp"]).all()
    assert len(result.entities) == (1 if isinstance(table, np.ndarray) else 2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"settings": {"looks": True}}, "Unknown setting 'looks'"),
        ({"settings": {"stickiness": 1}}, "stickiness must be at least 0 and below 1"),
        ({"sampler": "mi-bgs"}, "does not run on the model sticky-hdp-hmm"),
        ({"sampler": "single-site"}, "does not run on the model sticky-hdp-hmm"),
    ],
)
def test_what_the_model_lacks_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        fit(np.eye(4), **options)
