import numpy as np
import pandas as pd
import pytest
from dialogues import QUICK, dialogue

import entscene
from entscene.cli import main
from entscene.features.tracklets import read_tracklets
from entscene.inference.variants import make_variants

TABLE = dialogue(["ab", "cd", "ae", "bcf", "gh", "ad"])


def faces(n_tracks=60):
    rng = np.random.default_rng(0)
    track = np.repeat(np.arange(n_tracks), 4)
    features = rng.normal(size=(3, 64))[track % 3] + 0.4 * rng.normal(size=(n_tracks, 64))[track]
    return pd.DataFrame({"track": track, "features": list(features + 0.2 * rng.normal(size=features.shape))})


def test_the_command_finds_that_a_scene_for_every_turn_predicts_worse(tmp_path):
    TABLE.to_csv(tmp_path / "turns.csv", index=False)
    options = f"--grid kappa=1e-9 --set gaps=false --chains 2 --warmup 30 --draws 40 --out {tmp_path}"
    assert main(["ablate", str(tmp_path / "turns.csv"), *options.split()]) == 0

    table = pd.read_csv(tmp_path / "ablation.csv", index_col="variant")
    worse, pointwise = table.loc["kappa=1e-9"], pd.read_csv(tmp_path / "pointwise.csv")
    assert table.index[0] == "base"
    assert worse.elpd_diff < -2 * worse.elpd_diff_se < 0
    assert worse.pk > table.pk["base"]
    assert table.elpd.tolist() == pytest.approx(pointwise[table.index].sum().tolist())
    checks = pd.read_csv(tmp_path / "checks.csv", index_col=["kind", "statistic"])
    assert checks.observed["posterior", "cast_size"] == pytest.approx(13 / 6, abs=0.3)
    width = checks.high - checks.low
    assert width["posterior", "scene_length"] < width["prior", "scene_length"]
    assert "kappa=1e-9" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_switches_that_change_nothing_are_not_run():
    variants, alike = make_variants(read_tracklets(TABLE), "entscene", None, None)
    assert list(variants) == ["base", "gaps=false", "duration=false", "cast_prior=false", "sparse=false"]
    assert {"looks=false", "whiten=false", "shared_entities=false"} <= set(alike)


def test_only_variants_that_predict_the_same_features_are_comparable():
    variants, _ = make_variants(read_tracklets(faces()), "entscene", None, None)
    assert [name for name, each in variants.items() if not each.comparable] == ["whiten=false"]
    rows_as_items, base = variants["track_noise=false"].design, variants["base"].design
    assert rows_as_items.n_items == 4 * base.n_items
    np.testing.assert_array_equal(rows_as_items.features, base.features)


@pytest.mark.slow
def test_videos_fitted_apart_are_scored_one_by_one():
    table = pd.concat([TABLE, dialogue(["ab", "cd"], video="finale", seed=1)])
    one_shape = {"settings": {"shared_entities": False}, "grid": {"duration": [True, False]}}
    ablation = entscene.ablate(table, **one_shape, **QUICK)
    assert ablation.table.variant.tolist() == ["base", "duration=false"]
    assert set(ablation.pointwise.video) == {"pilot", "finale"}
    # Two speakers at random cost log 2 a turn; not knowing the scene's cast would cost about log 8.
    assert (-ablation.table.elpd / ablation.run["held_out"]["rows"]).between(0.6, 1.2).all()


@pytest.mark.slow
def test_tracks_of_near_copies_are_predicted_better_with_track_noise():
    table = entscene.ablate(faces(), {"track_noise": [False], "whiten": [True, False]}, **QUICK).table
    assert table.comparable.tolist() == [True, True, False]
    assert table.elpd_diff[1] < 0
    assert np.isnan(table.elpd_diff[2])


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (TABLE, {"grid": {"look": [True]}}, "Did you mean looks"),
        (TABLE, {"grid": {"alpha": range(1, 300)}}, "299 combinations"),
        (TABLE, {"holdout": 0.9}, "holdout"),
        (TABLE, {"model": "sticky-hdp-hmm"}, "no parts"),
        (TABLE.head(3), {}, "too few"),
    ],
)
def test_bad_requests_are_refused(table, options, message):
    with pytest.raises(entscene.InputError, match=message):
        entscene.ablate(table, **options)
