import jax
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from synthetic_sets import room, shuffle_views

import entscene
from entscene.cli import main
from entscene.inference.measures import adjusted_rand, identity_accuracy
from entscene.models.reid import layout


def accuracy(detections, *shots, **options):
    found = entscene.reid(detections, *shots, **options).detections.dropna(subset="true_object")
    return identity_accuracy(found.true_object, found.object)


def boxes(*rows):
    """Boxes 60 pixels wide, from (shot, label, left edge)."""
    table = pd.DataFrame(rows, columns=["shot", "label", "x1"])
    return table.assign(frame=table.shot * 10, x2=table.x1 + 60, y1=200, y2=280, width=640, height=480)


def names(*tables, **options):
    return entscene.reid(*tables, **options).detections.object.tolist()


def test_the_kitchen_in_any_order(shared):
    kitchen, rng = pd.read_csv(shared / "data/kitchen/detections.csv"), np.random.default_rng(0)
    scores = {accuracy(table) for table in (kitchen, *(shuffle_views(rng, kitchen) for _ in range(3)))}
    assert len(scores) == 1
    assert scores.pop() >= 0.94
    assert accuracy(kitchen.drop(columns="depth")) > 0.85


@settings(max_examples=6)
@given(st.integers(0, 999), st.integers(3, 25))
def test_ids_are_one_to_one_in_a_frame_and_free_of_order(seed, views):
    rng = np.random.default_rng(seed)
    table = room(rng, views).reset_index(names="row")
    found = entscene.reid(table).detections
    assert not found.duplicated(["frame", "object"]).any()
    assert found.object_prob.between(0, 1).all()
    again = entscene.reid(shuffle_views(rng, table)).detections.sort_values("row")
    assert adjusted_rand(found.object, again.object) == 1


@pytest.mark.parametrize(("options", "depth"), [({"yaw_sd": 3}, 1), ({"frames": 8}, 1), ({}, 0.5), ({}, 0)])
def test_simulated_rooms(options, depth):
    rng = np.random.default_rng(1)
    table = room(rng, 40, **options)
    assert accuracy(table.assign(depth=table.depth.where(rng.random(len(table)) < depth))) > 0.85


@pytest.mark.slow
def test_large_tables_and_64_bit_mode(monkeypatch):
    monkeypatch.setattr(layout, "THOROUGH_SIGHTINGS", 0)
    with jax.enable_x64(True):
        assert accuracy(room(np.random.default_rng(2), 400)) > 0.95


def test_identical_objects_are_followed_through_a_pan():
    rows = [
        (frame, thing, 200 * thing - 15 * frame)
        for frame in range(60)
        for thing in range(8)
        if 0 <= 200 * thing - 15 * frame < 580
    ]
    table = boxes(*rows).rename(columns={"label": "true_object"}).assign(shot=0, label="bottle")
    assert accuracy(table) == 1


def test_what_fits_nothing_is_new():
    table = boxes(
        *[(shot, label, x) for shot in range(5) for label, x in (("tv", 100), ("vase", 180), ("cup", 260))]
    )
    table.loc[14, ["x1", "x2"]] = 560, 620
    assert names(table.assign(depth=2.0))[2::3] == ["cup_1"] * 4 + ["cup_2"]


def test_features_and_images_tell_apart_what_layout_cannot(tmp_path):
    table = boxes(*[(shot, "cup", 300) for shot in range(6)])
    assert set(names(table)) == {"cup_1"}
    assert names(table.assign(features=[[1, 0], [0, 1]] * 3)) == ["cup_1", "cup_2"] * 3
    for shot in range(6):
        Image.new("RGB", (64, 48), ("red", "blue")[shot % 2]).save(tmp_path / f"shot_{shot:02}.png")
    assert names(table, images=tmp_path) == ["cup_1", "cup_2"] * 3


@pytest.mark.parametrize("method", ["layout", "paper"])
@pytest.mark.parametrize("place", [["hall", "yard", "hall"], [[1, 0], [0, 1], [1, 0]]])
def test_places_keep_objects_apart(method, place):
    frames = 10 * np.arange(30)
    shots = pd.DataFrame(
        {"first_frame": frames, "last_frame": frames + 9, "place": [p for p in place for _ in range(10)]}
    )
    table = boxes((5, "tv", 100), (15, "tv", 100), (25, "tv", 100))
    assert names(table, shots, method=method) == ["tv_1", "tv_2", "tv_1"]
    with pytest.raises(entscene.InputError, match="another shot"):
        entscene.reid(table.assign(shot=table.shot + 1), shots)
    with pytest.raises(entscene.InputError, match="no such video and shot"):
        entscene.reid(table, shots[:20])


def test_the_papers_graph_survives_a_reverse_angle():
    table = boxes(
        (0, "tv", 0), (0, "cup", 100), (0, "cup", 400), (1, "tv", 500), (1, "cup", 100), (1, "cup", 400)
    )
    assert names(table, method="paper") == ["tv_1", "cup_1", "cup_2", "tv_1", "cup_2", "cup_1"]


def test_only_persons_and_animals():
    found = entscene.reid(boxes((0, "Person", 0), (1, "dog", 0)))
    assert found.detections.object.isna().all()
    assert found.objects.empty


def test_the_command_writes_timelines(tmp_path):
    table = boxes((3, "tv", 100), (0, "person", 5), (0, "tv", 100), (1, "tv", 100))
    table.assign(time=table.frame / 10).to_csv(tmp_path / "in.csv", index=False)
    assert main(["reid", str(tmp_path / "in.csv"), "--out", str(tmp_path)]) == 0
    assert pd.read_csv(tmp_path / "detections.csv").object.fillna("").tolist() == ["tv_1", "", "tv_1", "tv_1"]
    timelines = pd.read_csv(tmp_path / "objects.csv")
    assert timelines[["first_shot", "last_shot", "start", "end"]].to_numpy().tolist() == [
        [0, 1, 0, 1],
        [3] * 4,
    ]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x2": 5}, "ends before it starts"),
        ({"depth": -1}, "'depth' must be above zero"),
        ({"width": 0}, "'width' must be above zero"),
        ({"label": None}, "'label' is empty"),
        ({"x1": 0.1, "x2": 0.2, "y1": 0.1, "y2": 0.2}, "fractions of the frame"),
    ],
)
def test_bad_tables_are_explained(change, message):
    with pytest.raises(entscene.InputError, match=message):
        entscene.reid(boxes((0, "tv", 100)).assign(**change))
