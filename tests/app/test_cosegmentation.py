from itertools import product

import numpy as np
import pandas as pd
import pytest
from dialogues import QUICK, dialogue
from hypothesis import given
from hypothesis import strategies as st

import entscene
from entscene.features.tracklets import read_tracklets
from entscene.inference.chains import Chains
from entscene.inference.estimates import Clustering
from entscene.inference.matching import MOST_VIDEOS, match_by_means, match_scenes
from entscene.inference.separate import split_videos
from entscene.inference.summaries import Estimate
from entscene.models.design import make_design

EPISODES = [dialogue(["ab", "cd", "efg"]), dialogue(["efg", "ab"], video="recap", seed=1)]
APART = {"shared_entities": False}


def faces(casts_of_videos):
    """Tracks of three rows. Each letter has a face of its own."""
    rng = np.random.default_rng(0)
    table = pd.concat([dialogue(casts, video=f"v{n}") for n, casts in enumerate(casts_of_videos)])
    table = table.rename(columns={"entity": "true_entity"}).assign(track=np.arange(len(table)))
    table = table.iloc[np.repeat(np.arange(len(table)), 3)].reset_index(drop=True)
    start = table.start + 0.4 * (table.index % 3)
    features = rng.normal(size=(26, 64))[[ord(name) - ord("a") for name in table.true_entity]]
    features += 0.3 * rng.normal(size=features.shape)
    return table.assign(start=start, end=start + 0.4, features=list(features))


@given(st.integers(2, 8), st.integers(0, 99))
def test_matches_agree_with_sets_compared_one_by_one(n_videos, seed):
    rng, n_draws = np.random.default_rng(seed), 5
    rows = read_tracklets(pd.DataFrame({"video": np.repeat(np.arange(n_videos), 6), "entity": "a"}))
    design = make_design(rows)
    boundary = design.starts_video | (rng.random((n_draws, design.n_units)) < 0.3)
    entity = rng.integers(4, size=(n_draws, design.n_items))
    chains = Chains(design, boundary[None], None, {}, {}, entity[None], None, np.arange(n_draws))
    estimate = Estimate(boundary[0], Clustering(entity[0], None, entity), np.array(list("abcd"), object))
    matches = match_scenes(rows, chains, estimate)

    scene, casts = np.cumsum(boundary, axis=1), {}
    for draw, each in product(range(n_draws), np.unique(scene[0])):
        members = np.flatnonzero(scene[0] == each)
        key = (str(members[0] // 6), each - scene[0, members[0] // 6 * 6])
        casts.setdefault(key, []).append(
            set(entity[draw, scene[draw] == scene[draw, members[len(members) // 2]]])
        )
    assert len(matches) == len(casts) * min(n_videos - 1, MOST_VIDEOS)
    for match in matches.itertuples():
        own = casts[match.video, match.scene]
        others = [cast for (video, _), cast in casts.items() if video == match.other_video]
        distance = np.array([[len(a ^ b) for a, b in zip(own, cast, strict=True)] for cast in others])
        chosen, least = distance[match.other_scene], distance == distance.min(axis=0)
        assert match.hamming == chosen[0]
        assert match.hamming_mean == chosen.mean() == distance.mean(axis=1).min()
        assert match.same_cast_prob == (chosen == 0).mean()
        assert match.match_prob == pytest.approx((least / least.sum(axis=0))[match.other_scene].mean())


def test_videos_fitted_apart_make_one_result_that_saves_and_loads(tmp_path):
    result = entscene.fit(EPISODES, settings=APART, checkpoint=tmp_path / "checkpoint.npz", **QUICK)
    assert result.tracklets.scene.tolist() == result.tracklets.true_scene.tolist()
    recap = result.matches.query("video == 'recap'")
    assert recap[["other_scene", "hamming", "shared"]].to_numpy().tolist() == [
        [2, 0, "e; f; g"],
        [0, 0, "a; b"],
    ]
    posterior = result.posterior["posterior"]
    assert posterior["kappa"].dims == ("chain", "draw", "video")
    assert (posterior["n_scenes"] == posterior["boundary"].sum("candidate") + 2).all()
    assert "n_scenes (recap)" in result.diagnostics.quantity.tolist()
    result.save(tmp_path)
    pd.testing.assert_frame_equal(entscene.load(tmp_path).matches, result.matches)
    assert entscene.fit(EPISODES[0], settings=APART, **QUICK).matches is None


def test_a_name_of_one_video_is_not_offered_to_another():
    table = faces([["ab"], ["cd"]])
    table["entity"] = table.true_entity.where(table.true_entity.isin(["a", "d"]))
    first, second = split_videos(make_design(table, settings=APART))
    assert (first.names.tolist(), second.names.tolist()) == ([0], [1])
    assert set(second.design.label) == {-1, 0}


def test_means_pair_the_same_faces_and_leave_guests_alone():
    table = faces([["ab", "cd"], ["ab", "xy"], ["yc"]])
    design, tracks = make_design(table), table.drop_duplicates("track")
    entity = tracks.groupby(["video", "true_entity"]).ngroup().to_numpy()
    taken_for = match_by_means(design, entity)[entity]
    assert (pd.factorize(taken_for)[0] == pd.factorize(tracks.true_entity)[0]).all()


@pytest.mark.slow
@pytest.mark.parametrize("shared", [True, False])
def test_scenes_are_matched_by_unnamed_faces(shared):
    result = entscene.fit(
        faces([["ab", "cd", "ef"], ["ef", "ab"]]), settings={"shared_entities": shared}, **QUICK
    )
    assert len(result.entities) == (6 if shared else 10)
    assert shared or result.entities.counterpart.nunique() == 6
    recap = result.matches.query("video == 'v1'")
    origin = result.tracklets.groupby(["video", "scene"]).true_scene.agg(lambda scenes: scenes.mode()[0])
    pairs = zip(origin["v1"][recap.scene], origin["v0"][recap.other_scene], strict=True)
    assert set(pairs) == {(0, 2), (1, 0)}
