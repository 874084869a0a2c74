from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from entscene.features.errors import InputError
from entscene.features.timeline import OVERLAP_REACH
from entscene.features.tracklets import read_tracklets


def turns(*times, **columns):
    return pd.DataFrame(times, columns=["start", "end"]).assign(**{"entity": "a"} | columns)


def test_links_candidates_and_gaps_from_times():
    found = read_tracklets(turns((0, 2), (1, 3), (2.9995, 4), (5, 6), (7.5, 8)))
    assert found.predecessor.tolist() == [-1, -1, 1, 2, -1]
    assert found.unit.tolist() == [0, 0, 1, 2, 3]
    assert found.gap.tolist() == [0, 0, 1, 1.5]
    assert found.overlaps.tolist() == [[0, 1]]
    assert not found.same_track.any()


def test_a_scene_cannot_change_within_a_track_unless_the_shot_does():
    table = turns((0, 1), (1.5, 2), (3, 4), (4, 5), track=[7, None, 7, None])
    found = read_tracklets(table)
    assert found.unit.tolist() == [0, 0, 0, 1]
    assert found.predecessor.tolist() == [-1, -1, 0, 2]
    assert found.same_track.tolist() == [False, False, True, False]
    found = read_tracklets(table.assign(shot=["x", "x", "y", "x"]))
    assert found.unit.tolist() == [0, 0, 1, 2]
    assert found.predecessor.tolist() == [-1, -1, 0, -1]


def test_without_times_row_order_is_time():
    found = read_tracklets(pd.DataFrame({"video": ["e10", "e2", "e10", "e2"], "entity": [*"zyxw"]}))
    assert found.video_names == ("e2", "e10")
    assert found.order.tolist() == [1, 3, 0, 2]
    assert found.predecessor.tolist() == [-1, 0, -1, 2]
    assert found.unit.tolist() == [0, 1, 2, 3]
    assert found.label_names == ("w", "x", "y", "z")


def test_labels():
    names = ["Ann", "ANN", " Ann", "Unknown", "", None, "a", "A", "Zoe\u0308", "Zoë", "Zoë"]
    found = read_tracklets(pd.DataFrame({"entity": names}), unknown="unknown")
    assert found.label_names == ("A", "Ann", "Zoë", "a")
    assert found.label.tolist() == [1, 1, 1, -1, -1, -1, 3, 0, 2, 2, 2]
    assert read_tracklets(pd.DataFrame({"entity": [1, None, -1]}), unknown=-1).label_names == ("1",)


def test_small_tables_and_columns_named_like_outputs():
    table = turns((0, 1), scene="x", entity_prob=2, context_b=0.5)
    found = read_tracklets(table)
    assert found.table["scene"].tolist() == ["x"]
    assert found.context.tolist() == [[0.5]]
    assert found.overlaps.shape == (0, 2)
    assert read_tracklets(found) is found
    assert "video" not in table
    assert read_tracklets(np.ones((1, 1), np.float16)).features.dtype == np.float32


def test_several_files(tmp_path):
    paths = [tmp_path / name for name in ("s1/pilot.npz", "s2/pilot.npz", "s2/finale.npz")]
    for path in paths:
        path.parent.mkdir(exist_ok=True)
        np.savez(path, features=np.eye(2), track=[0, 0])
    found = read_tracklets(paths)
    assert found.video_names == ("s1/pilot", "s2/pilot", "finale")
    assert found.predecessor.tolist() == [-1, 0, -1, 2, -1, 4]
    assert len(found.checksums) == 3
    assert read_tracklets([turns((0, 1), video=0)] * 2).video_names == ("video_1/0", "video_2/0")
    with pytest.raises(InputError, match="given twice"):
        read_tracklets([paths[0], paths[0]])
    with pytest.raises(InputError, match="has 2 features and table 2 has 3"):
        read_tracklets([paths[0], np.eye(3)])


def test_a_crowd_keeps_a_bounded_number_of_partners():
    overlaps = read_tracklets(turns(*[(0, 1)] * 2000)).overlaps
    assert np.bincount(overlaps.ravel()).max() == 2 * OVERLAP_REACH


@st.composite
def tables(draw):
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    rows = draw(st.integers(1, 25))
    start = rng.integers(0, 20, rows) / 2
    table = pd.DataFrame({"start": start, "end": start + rng.integers(1, 4, rows) / 2})
    table = table.assign(video=rng.choice(["a", "b"], rows), f0=rng.normal(size=rows))
    if draw(st.booleans()):
        table["track"] = rng.choice([1, 2, 3, 4, np.nan, np.nan], rows)
    if draw(st.booleans()):
        table["shot"] = (start + rng.integers(0, 2, rows)) // 3
    return table


@given(tables())
def test_row_order_and_truth_change_nothing(table):
    one = read_tracklets(table)
    other = read_tracklets(table.sample(frac=1, random_state=0).assign(true_scene=range(len(table))))
    for name in ("features", "video", "predecessor", "same_track", "unit", "gap", "overlaps"):
        np.testing.assert_array_equal(getattr(one, name), getattr(other, name))


@given(tables())
def test_structure_agrees_with_the_definitions(table):
    found = read_tracklets(table)
    rows = list(found.table.iloc[found.order].itertuples())
    owners = [
        (row.video, row.track) if getattr(row, "track", np.nan) > 0 else (row.video, -1 - i)
        for i, row in enumerate(rows)
    ]
    linked = found.predecessor[found.predecessor >= 0]
    assert len(set(linked)) == len(linked)
    for i, row in enumerate(rows):
        earlier = [j for j in range(i) if rows[j].video == row.video]
        mates = [j for j in earlier if owners[j] == owners[i]]
        assert found.same_track[i] == bool(mates)
        if owners[i][1] > 0:
            assert found.predecessor[i] == max(mates, default=-1)
        if not earlier:
            candidate = True
        elif "shot" in table:
            candidate = row.shot != rows[i - 1].shot
        else:
            running = {owners[j] for j in earlier}
            candidate = all(r.end <= row.start for r, o in zip(rows, owners, strict=True) if o in running)
        assert candidate == (i == 0 or found.unit[i] > found.unit[i - 1])
        if candidate:
            last_end = max((rows[j].end for j in earlier), default=row.start)
            assert found.gap[found.unit[i]] == max(0, row.start - last_end)
    together = {
        (i, j)
        for i, j in combinations(range(len(rows)), 2)
        if rows[i].video == rows[j].video and rows[j].start < rows[i].end and owners[i] != owners[j]
    }
    assert set(map(tuple, found.overlaps)) <= together
    pairs = [frozenset((owners[i], owners[j])) for i, j in found.overlaps]
    assert len(pairs) == len(set(pairs))
    assert set(pairs) == {frozenset((owners[i], owners[j])) for i, j in together}


def test_every_true_boundary_of_a_real_episode_is_a_candidate(shared):
    found = read_tracklets(shared / "data/episodes/bbt_s01e01.npz")
    changes = np.diff(found.table["true_scene"].to_numpy()[found.order]) != 0
    assert changes.sum() == 15
    assert (np.diff(found.unit)[changes] == 1).all()
