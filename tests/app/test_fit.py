import json
import signal
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest
from tiny import embeddings_of_one_person

import entscene
from entscene.cli import main
from entscene.inference import checkpoint, runner
from entscene.inference.measures import adjusted_rand

slow = pytest.mark.slow
BRIEF = {"chains": 2, "warmup": 30, "draws": 40, "progress": False}
CASTS = [("Ann", "=Bo"), ("Cy", "Di", "007"), ("Ann", "Eve")]


@pytest.fixture(scope="module")
def turns():
    """Three scenes of 30 turns, with plainly different casts."""
    rng = np.random.default_rng(0)
    start = 2.0 * np.arange(90) + np.repeat([0, 20, 40], 30)
    entity = np.concatenate([rng.choice(cast, 30) for cast in CASTS])
    return pd.DataFrame(
        {"start": start, "end": start + 1.5, "entity": entity, "true_scene": np.arange(90) // 30}
    )


@pytest.fixture(scope="module")
def result(turns):
    return entscene.fit(turns, keep_labels=5, progress=False)


@pytest.fixture(scope="module")
def episode():
    return entscene.simulate(1200, seed=1)


def shared_episode(shared, name):
    with np.load(shared / f"data/episodes/{name}.npz") as stored:
        return pd.DataFrame({column: list(values) for column, values in stored.items()})


def test_it_runs_until_converged_and_finds_the_scenes(result, turns):
    assert result.converged and result.run["verdict"].startswith("Converged")
    required = result.diagnostics.query("required").dropna()
    assert {"n_scenes", "kappa", "gamma", "alpha"} <= set(required.quantity)
    assert required.rhat.max() <= 1.01 and required.ess.min() >= 400
    assert result.tracklets.scene.tolist() == turns.true_scene.tolist()
    assert [set(cast.split("; ")) for cast in result.scenes.cast] == [set(cast) for cast in CASTS]
    assert (result.scenes.start_low <= result.scenes.start).all() and (
        result.scenes.start <= result.scenes.start_high
    ).all()
    assert result.entities.set_index("entity").scenes.to_dict()["Ann"] == 2
    assert result.entities.screen_time.sum() == pytest.approx(90 * 1.5)
    assert (result.appearances.entities != result.appearances.entities.shift())[
        result.appearances.scene.diff() == 0
    ].all()


def test_the_posterior_agrees_with_the_tables(result):
    posterior = result.posterior.posterior
    assert posterior.boundary.dims == ("chain", "draw", "candidate")
    assert (posterior.n_scenes == 1 + posterior.boundary.sum("candidate")).all()
    at_candidates = result.tracklets.boundary_prob[result.posterior.constant_data.candidate_row.values]
    np.testing.assert_allclose(at_candidates, posterior.boundary.mean(("chain", "draw")))
    assert result.posterior.labels.entity.shape == (4, 5, 90)


@pytest.mark.filterwarnings(r"ignore:\s*ArviZ is undergoing")
def test_a_saved_result_loads_whole_and_opens_in_arviz(result, tmp_path):
    import arviz

    result.save(tmp_path)
    loaded = entscene.load(tmp_path)
    for name in ("tracklets", "scenes", "entities", "appearances", "diagnostics"):
        pd.testing.assert_frame_equal(getattr(loaded, name), getattr(result, name), check_dtype=False)
    assert loaded.run == result.run and loaded.posterior.equals(result.posterior)
    opened = arviz.from_netcdf(tmp_path / "posterior.nc")
    assert {"n_scenes", "n_entities", "boundary", "kappa"} <= set(opened.posterior.data_vars)
    assert np.isfinite(opened.sample_stats["lp"]).all()


def test_only_the_seed_changes_the_result(turns):
    first = entscene.fit(turns, **BRIEF)
    shuffled = turns.sample(frac=1, random_state=0).assign(true_scene=0)
    again = entscene.fit(shuffled, **BRIEF)
    np.testing.assert_array_equal(
        again.tracklets.boundary_prob, first.tracklets.boundary_prob[shuffled.index]
    )
    assert not entscene.fit(turns, seed=1, **BRIEF).posterior.posterior.kappa.equals(
        first.posterior.posterior.kappa
    )


def test_the_command_says_when_chains_have_not_converged(turns, tmp_path, capsys):
    turns.to_csv(tmp_path / "turns.csv", sep=";", decimal=",", index=False, encoding="utf-8-sig")
    assert not main(
        [
            "fit",
            str(tmp_path / "turns.csv"),
            "--out",
            str(tmp_path / "out"),
            "--draws",
            "20",
            "--set",
            "kappa=0.95",
        ]
    )
    run = json.loads((tmp_path / "out" / "run.json").read_text())
    assert "NOT CONVERGED" in capsys.readouterr().out and run["converged"] is False
    assert (
        run["settings"]["kappa"] == 0.95
        and "kappa" not in entscene.load(tmp_path / "out").posterior.posterior
    )


@pytest.mark.parametrize(
    "option", [["--set", "lokes=false"], ["--chains", "0"], ["--model", "x"], ["--sampler", "x"]]
)
def test_bad_options_exit_2_and_write_nothing(turns, tmp_path, option, capsys):
    turns.to_csv(tmp_path / "turns.csv")
    assert main(["fit", str(tmp_path / "turns.csv"), "--out", str(tmp_path / "out"), *option]) == 2
    assert option[1].split("=")[0] in capsys.readouterr().err and not (tmp_path / "out").exists()


@pytest.mark.parametrize("stop_after", [2, 7])
def test_a_resumed_run_gives_the_draws_of_an_unbroken_one(turns, tmp_path, monkeypatch, stop_after):
    options = {"chains": 2, "max_draws": 200, "progress": False, "checkpoint": tmp_path / "checkpoint.npz"}
    unbroken, advance, calls = entscene.fit(turns, **options), runner._Workers.advance, []

    def interrupted(self, *args):
        calls.append(args[1])
        if len(calls) == stop_after:
            raise KeyboardInterrupt
        return advance(self, *args)

    monkeypatch.setattr(checkpoint.Checkpoint, "is_due", lambda self: True)
    monkeypatch.setattr(runner._Workers, "advance", interrupted)
    with pytest.raises(KeyboardInterrupt):
        entscene.fit(turns, **options)
    with pytest.raises(entscene.InputError, match="other input"):
        entscene.fit(turns, seed=1, resume=True, **options)
    resumed = entscene.fit(turns, resume=True, **options)
    assert calls[stop_after] == calls[stop_after - 1]
    assert resumed.posterior.equals(unbroken.posterior) and resumed.tracklets.equals(unbroken.tracklets)


@slow
def test_resume_after_a_kill(turns, tmp_path):
    turns.to_csv(tmp_path / "turns.csv")

    def command(out):
        return [
            sys.executable,
            "-m",
            "entscene",
            "fit",
            tmp_path / "turns.csv",
            "--out",
            tmp_path / out,
            "--draws",
            "6000",
        ]

    with subprocess.Popen(command("broken")) as process:
        while process.poll() is None and not (tmp_path / "broken" / "checkpoint.npz").exists():
            time.sleep(0.1)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    subprocess.run([*command("broken"), "--resume"], check=True)
    subprocess.run(command("whole"), check=True)
    assert entscene.load(tmp_path / "broken").posterior.equals(entscene.load(tmp_path / "whole").posterior)
    assert not (tmp_path / "broken" / "checkpoint.npz").exists()


@slow
def test_chains_on_two_devices_give_the_same_draws(turns, tmp_path):
    turns.to_csv(tmp_path / "turns.csv")
    program = """
import jax, numpyro
numpyro.set_host_device_count(2)
import entscene
from entscene.inference.blocked import BlockedGibbs
from entscene.models.design import make_design
assert jax.local_device_count() == 2
entscene.fit("turns.csv", chains=2, warmup=30, draws=40).save("out")
mcmc = numpyro.infer.MCMC(BlockedGibbs(), num_warmup=30, num_samples=20, num_chains=2, progress_bar=False)
mcmc.run(jax.random.key(0), make_design("turns.csv"))
assert 2.5 < mcmc.get_samples()["n_scenes"].mean() < 5
"""
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
    here = entscene.fit(tmp_path / "turns.csv", **BRIEF)
    assert entscene.load(tmp_path / "out").posterior.posterior.boundary.equals(
        here.posterior.posterior.boundary
    )


@pytest.mark.parametrize("init", ["auto", "one", "random"])
def test_every_start_finds_the_simulated_persons(episode, init):
    # All four chains: one random start in twenty leaves a look with the wrong person for hundreds of sweeps.
    found = entscene.fit(episode, init=init, warmup=150, draws=50, progress=False).tracklets
    assert adjusted_rand(found.true_entity, found.entity) > 0.95


@slow
def test_no_chain_stays_at_one_person_where_faces_share_the_screen(shared):
    episode = shared / "data/episodes/bbt_s01e04.npz"
    result = entscene.fit(episode, init="one", chains=8, warmup=40, draws=10, progress=False)
    assert result.posterior.posterior.n_entities.min() >= 8


def test_the_demo_finds_its_persons_and_scenes():
    scores = entscene.evaluate(entscene.demo(progress=False))
    assert scores.adjusted_rand > 0.95 and scores.pk < 0.25


def test_a_few_names_name_the_clusters(episode):
    leads = episode.true_entity.value_counts().index[:2]
    named = episode.assign(
        entity=episode.true_entity.where(episode.true_entity.isin(leads) & ~episode.true_entity.duplicated())
    )
    result = entscene.fit(named, **BRIEF)
    is_lead = episode.true_entity.isin(leads)
    assert (result.tracklets.entity == episode.true_entity)[is_lead].mean() > 0.97
    assert result.tracklets.entity[~is_lead].str.startswith("entity_").mean() > 0.97
    assert (result.tracklets.entity[result.entities.typical_row].to_numpy() == result.entities.entity).all()


@slow
@pytest.mark.parametrize(
    "table",
    [
        pd.DataFrame({"entity": ["Ann"]}),
        pd.DataFrame({"entity": ["Ann"] * 12}),
        np.ones((1, 3)),
        np.ones((12, 3)),
        np.column_stack([np.ones(40), np.random.default_rng(0).normal(size=(40, 32))]),
        embeddings_of_one_person(),
    ],
    ids=[
        "one row",
        "one person",
        "one row of features",
        "constant features",
        "one person's features",
        "one person's looks",
    ],
)
def test_the_smallest_inputs_are_valid(table, tmp_path):
    result = entscene.fit(table, **BRIEF)
    result.save(tmp_path)
    assert len(result.entities) == 1 and len(entscene.load(tmp_path).tracklets) == len(table)
    assert np.isfinite(result.posterior.sample_stats.lp).all()


@slow
@pytest.mark.parametrize(("n_persons", "dims"), [(3, 2), (8, 16), (30, 64), (70, 512)])
def test_tight_clusters_are_persons_and_the_truncation_makes_room(n_persons, dims):
    rng = np.random.default_rng(0)
    person = np.concatenate([rng.permutation(n_persons) for _ in range(240 // n_persons)])
    means = rng.normal(size=(n_persons, dims)) if dims > 2 else np.eye(3)[:, :2] * 3
    result = entscene.fit(
        means[person] + 0.15 * rng.normal(size=(len(person), dims)), **BRIEF | {"warmup": 100}
    )
    assert adjusted_rand(person, result.tracklets.entity) > 0.95
    assert result.run["settings"]["components"] > n_persons / 0.8


@slow
@pytest.mark.parametrize("ranks", [[0], [1], [2], [0, 5]])
def test_a_real_lead_stays_whole_alone_or_beside_a_guest(shared, ranks):
    table = shared_episode(shared, "bbt_s01e02")
    table = table[table.true_entity.isin(table.true_entity.value_counts().index[ranks])]
    found = entscene.fit(table, **BRIEF | {"warmup": 100}).tracklets
    assert found.groupby("true_entity").entity.nunique().max() == 1
    assert found.entity.nunique() == len(ranks)


@slow
@pytest.mark.parametrize(("share", "length_spread"), [(0.6, 0), (0.8, 0), (0.7, 0.25)])
def test_a_real_lead_with_most_of_the_screen_time_stays_whole(shared, share, length_spread):
    table = shared_episode(shared, "bbt_s01e01")
    lengths = np.random.default_rng(0).lognormal(0, length_spread, table.track.max() + 1)
    table["features"] = list(np.stack(table.features) * lengths[table.track, None])
    is_lead = table.true_entity == table.true_entity.mode()[0]
    others = table[~is_lead].groupby("track").size().sample(frac=1, random_state=0).cumsum()
    table = table[is_lead | table.track.isin(others.index[others <= is_lead.sum() * (1 - share) / share])]
    found = entscene.fit(table, chains=2, warmup=100, draws=100, progress=False).tracklets
    assert adjusted_rand(found.true_entity, found.entity) > 0.85


@slow
def test_strangers_in_a_short_clip_stay_apart(shared):
    table = shared_episode(shared, "bbt_s01e04")
    longest = table.value_counts(["true_entity", "track"]).reset_index().drop_duplicates("true_entity")
    found = entscene.fit(table[table.track.isin(longest.track[:8])].groupby("track").head(6), **BRIEF)
    assert len(found.entities) >= 5


@slow
def test_a_large_even_cast_in_many_dimensions_is_neither_split_nor_joined():
    settings = {"components": 30, "gamma": 300, "cast_prior": False, "beta": 4.0, "kappa": 0.9}
    table = entscene.simulate(3000, dims=512, settings=settings)
    result = entscene.fit(table, **BRIEF | {"warmup": 100})
    assert abs(len(result.entities) - table.true_entity.nunique()) <= 1
    assert adjusted_rand(table.true_entity, result.tracklets.entity) > 0.99


@slow
def test_a_truncation_set_by_hand_never_binds_silently(episode):
    assert "components" in entscene.fit(episode, settings={"components": 3}, **BRIEF).run["verdict"]
