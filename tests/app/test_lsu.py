import numpy as np
import pandas as pd
import pytest
from synthetic_sets import episode

import entscene
from entscene.cli import main
from entscene.inference.measures import f_scene


@pytest.fixture
def shots():
    return episode(np.random.default_rng(0), [15, 20, 12, 18, 15], places=[0, 1, 2, 0, 3])


def test_scenes_and_recurring_places_are_found(shots):
    found = entscene.lsu(shots)
    assert np.flatnonzero(found.shots.boundary_prob > 0.5).tolist() == [0, 15, 35, 47, 65]
    assert found.shots.scene.tolist() == shots["true_scene"].tolist()
    assert found.shots.place.tolist() == shots["true_place"].tolist()
    assert (found.shots.context_place[[15, 35, 47, 65]] > 1).all()
    assert not found.shots.context_objects.any()
    assert found.scenes.first_frame[1:].tolist() == (found.scenes.last_frame[:-1] + 1).tolist()


def test_videos_in_one_shuffled_table_are_cut_apart_and_share_places(shots):
    order = np.random.default_rng(1).permutation(160)
    both = {name: np.concatenate([column, column]) for name, column in shots.items()}
    both["video"] = np.repeat(["a", "b"], 80)
    found = entscene.lsu({name: column[order] for name, column in both.items()}).shots
    alone = entscene.lsu(shots).shots
    for column in ("first_frame", "scene", "place"):
        assert found[column].tolist() == np.tile(alone[column], 2)[order].tolist()


def test_objects_alone_give_evidence(shots):
    tags = np.eye(5)[shots["true_scene"]]
    found = entscene.lsu(shots | {"place": np.ones((80, 3)), "objects": tags}).shots
    assert set(found.context_objects.nlargest(4).index) == {15, 35, 47, 65}
    assert not found.context_place.any()


@pytest.mark.parametrize("count", [1, 2, 3, 40])
@pytest.mark.parametrize("value", [0, 7])
def test_shots_that_nothing_tells_apart_are_one_scene(count, value):
    frames = 10 * np.arange(count)
    found = entscene.lsu(
        {"first_frame": frames, "last_frame": frames + 9, "colour": np.full((count, 4), value)}
    )
    assert len(found.scenes) == 1
    assert found.shots.boundary_prob.between(0, 1).all()


def test_the_papers_method_cuts_where_similarity_falls():
    looks = np.array([[1, 0], [1, 0.2], [0, 1], [0.1, 1]])
    found = entscene.lsu({"first_frame": range(4), "last_frame": range(4), "place": looks}, method="paper")
    assert found.shots.scene.tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"last_frame": np.zeros(80)}, "row 1.*before 'first_frame'"),
        ({"first_frame": np.zeros(80)}, "same 'first_frame'"),
        ({"place": np.full((80, 2), np.nan)}, "NaN"),
        ({"place": np.zeros(80)}, "no descriptors"),
        ({"start": np.ones(80), "end": np.zeros(80)}, "before 'start'"),
    ],
)
def test_bad_tables_are_explained(shots, change, message):
    with pytest.raises(entscene.InputError, match=message):
        entscene.lsu(shots | change)


def test_the_command_keeps_the_users_columns(shots, tmp_path):
    np.savez(tmp_path / "in.npz", **shots, scene=np.arange(80))
    assert main(["lsu", str(tmp_path / "in.npz"), "--out", str(tmp_path)]) == 0
    saved = pd.read_csv(tmp_path / "shots.csv")
    assert saved.scene.tolist() == entscene.lsu(shots).shots.scene.tolist()
    assert saved.scene_input.tolist() == list(range(80))


@pytest.mark.parametrize(("name", "target"), [("rai", 0.76), ("bbc", 0.73), ("ovsd", 0.73)])
def test_labelled_videos(shared, name, target):
    found = [entscene.lsu(path).shots for path in shared.glob(f"data/shot-features/{name}_*.npz")]
    assert np.mean([f_scene(shots.true_scene, shots.scene) for shots in found]) >= target
