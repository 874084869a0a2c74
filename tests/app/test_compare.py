import json

import pandas as pd
import pytest
from dialogues import QUICK, dialogue

import entscene
from entscene.cli import main
from entscene.inference.blocked import BlockedGibbs

TABLE = dialogue(["ab", "cd", "ae", "bcf"])


def test_the_command_sets_a_papers_sampler_beside_the_exact_one(tmp_path, capsys):
    TABLE.to_csv(tmp_path / "turns.csv", index=False)
    options = f"--samplers blocked,smi --chains 2 --warmup 30 --draws 100 --out {tmp_path / 'out'}"
    assert main(["compare", str(tmp_path / "turns.csv"), *options.split()]) == 0

    table = pd.read_csv(tmp_path / "out/comparison.csv", index_col="sampler")
    assert table.model.tolist() == ["paper", "paper"]
    assert table.exact.tolist() == [True, False]
    assert table.loc["smi", ["converged", "rhat", "ess", "ess_per_second"]].isna().all()
    blocked = table.loc["blocked"]
    assert blocked.ess_per_second == pytest.approx(blocked.ess / blocked.sampling_seconds)
    assert blocked.pk < 0.05
    boundaries = pd.read_csv(tmp_path / "out/boundaries.csv")
    distance = (boundaries.blocked - boundaries.reference).abs().sum() / boundaries.reference.sum()
    assert 0 < blocked.boundary_distance == pytest.approx(distance)
    assert distance < table.boundary_distance["smi"]
    assert json.loads((tmp_path / "out/comparison.json").read_text())["model"] == "paper"
    assert "smi" in (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert "Approximate" in capsys.readouterr().out


def test_a_row_is_the_fit_of_the_same_options_and_names_stay_apart():
    table = TABLE.drop(columns="true_scene")
    comparison = entscene.compare(table, ["blocked", BlockedGibbs()], **QUICK)
    assert comparison.table.sampler.tolist() == ["blocked", "blocked 2"]
    assert set(comparison.table.model) == {"entscene"}
    assert "pk" not in comparison.table
    pd.testing.assert_frame_equal(comparison.results["blocked 2"].scenes, entscene.fit(table, **QUICK).scenes)


@pytest.mark.slow
def test_a_users_block_that_never_moves_is_shown_up():
    stuck = BlockedGibbs({"boundaries": lambda key, state, problem: state})
    table = entscene.compare(TABLE, {"ours": "blocked", "stuck": stuck}, **QUICK).table.set_index("sampler")
    assert not table.converged["stuck"]
    assert table.boundary_distance["stuck"] > 3 * table.boundary_distance["ours"]


@pytest.mark.slow
def test_all_share_the_variances_of_the_papers_samplers():
    table = entscene.simulate(200, dims=8)
    blocked, smi = entscene.compare(table, ["blocked", "smi"], **QUICK).results.values()
    alone = entscene.fit(table, sampler="smi", **QUICK)
    assert blocked.run["settings"]["noise_var"] == alone.run["settings"]["noise_var"]
    pd.testing.assert_frame_equal(smi.scenes, alone.scenes)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"samplers": ["blocked", "gibbs"]}, "Unknown sampler 'gibbs'"),
        ({"samplers": []}, "list of samplers"),
        ({"model": "entscene"}, "mi-bgs"),
        ({"settings": {"look": False}}, "Did you mean looks"),
        ({"settings": {"sparse": False}}, "no use for sparse"),
        ({"executor": 4}, "executor must be"),
    ],
)
def test_a_bad_choice_is_refused(options, message):
    with pytest.raises(entscene.InputError, match=message):
        entscene.compare(TABLE, **options)
