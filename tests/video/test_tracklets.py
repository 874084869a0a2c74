import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from entscene.api.tracklets import tracklets
from entscene.cli import main
from entscene.features.errors import InputError
from entscene.features.linking import Detections, cut_tracklets, link
from entscene.features.tracklets import read_tracklets

PERSONS = np.random.default_rng(0).normal(size=(4, 32))


def walk(person, frames, x, speed=0.0):
    frames = np.asarray(frames)
    left = x + speed * (frames - frames[0])
    noise = np.random.default_rng([person, frames[0]]).normal(0, 0.4, (len(frames), 32))
    boxes = {"x1": left, "y1": 20.0, "x2": left + 40, "y2": 70.0}
    return pd.DataFrame(
        {"frame": frames, **boxes, "true_entity": f"p{person}", "features": list(PERSONS[person] + noise)}
    )


@pytest.fixture
def crossing():
    """Two persons who pass each other in 40 frames."""
    return pd.concat([walk(0, range(40), 0, 4), walk(1, range(40), 160, -4)], ignore_index=True)


def test_persons_who_cross_keep_their_tracks(crossing):
    found = tracklets(crossing, fps=25)
    assert found.groupby("track")["true_entity"].unique().map(list).tolist() == [["p0"], ["p1"]]
    assert found["start"].tolist() == pytest.approx(np.repeat([0, 0.4, 0.8, 1.2], 2))
    np.testing.assert_allclose(found["features"][0], np.mean(crossing["features"][:10].tolist(), 0))


def test_order_of_rows_does_not_matter(crossing):
    shuffled = crossing.sample(frac=1, random_state=0)
    pd.testing.assert_frame_equal(tracklets(shuffled, fps=25), tracklets(crossing, fps=25))


def test_another_face_in_the_same_place_starts_a_track():
    found = tracklets(pd.concat([walk(0, range(25), 50), walk(1, range(25, 50), 50)]), fps=25)
    assert found.groupby("track")["first_frame"].min().tolist() == [0, 25]


def test_one_person_alone_stays_one_track():
    assert tracklets(walk(0, range(500), 50), fps=25)["track"].nunique() == 1


def test_short_gaps_are_bridged_and_long_ones_are_not():
    found = tracklets(walk(0, [*range(20), *range(28, 40), *range(80, 90)], 50), fps=25)
    assert found.groupby("track")["last_frame"].max().tolist() == [39, 89]


@pytest.mark.parametrize("ids", [{}, {"track": 7}])
def test_no_track_crosses_a_cut(ids):
    shots = pd.DataFrame({"first_frame": [0, 14], "last_frame": [13, 59]})
    found = tracklets(walk(0, range(0, 40, 4), 50).assign(**ids), fps="24000/1001", shots=shots)
    spans = found.groupby("track").agg({"first_frame": "min", "last_frame": "max", "shot": "max"})
    assert spans.to_numpy().tolist() == [[0, 13, 0], [16, 39, 1]]
    assert found["end"].max() == pytest.approx(40 * 1001 / 24000)


def test_ids_are_local_to_their_video():
    both = pd.concat([walk(0, range(20), 0).assign(video=name, track=1) for name in "ab"])
    assert tracklets(both, fps=25)["video"].tolist() == list("aabb")


@pytest.mark.parametrize("form", ["apart", "inline", "deepsort", "spaces", "spreadsheet"])
def test_mot_gives_what_the_table_gives(tmp_path, crossing, form):
    ones, features = np.ones(len(crossing)), np.stack(crossing["features"])
    mot = np.c_[
        crossing["frame"] + 1, -ones, crossing[["x1", "y1"]], 40 * ones, 50 * ones, ones, -np.ones((80, 3))
    ]
    path, options = tmp_path / "det.txt", []
    if form == "deepsort":
        np.save(path := tmp_path / "det.npy", np.c_[mot, features])
    elif form == "spreadsheet":
        np.savetxt(path, np.c_[mot, features], '"%.12f"', ";", header="Faces of episode 1", comments="")
        path.write_text(path.read_text().replace(".", ","))
    elif form == "inline":
        np.savetxt(path, np.c_[mot, features], delimiter=",")
    else:
        np.savetxt(path, mot, "%g", ", " if form == "apart" else " ", newline="\r\n")
        np.savetxt(tmp_path / "vectors.txt", features)
        np.save(tmp_path / "vectors.npy", features)
        options = ["--embeddings", str(tmp_path / ("vectors.npy" if form == "apart" else "vectors.txt"))]
    assert main(["tracklets", str(path), "--fps", "25", "--out", str(tmp_path), *options]) == 0
    written, expected = read_tracklets(tmp_path / "tracklets.npz"), tracklets(crossing, fps=25)
    np.testing.assert_allclose(written.features, np.stack(expected["features"]))
    assert written.table["start"].tolist() == expected["start"].tolist()


def test_rttm_turns_become_tracklets(tmp_path):
    turns = [("a", 0, "SPEAKER_00"), ("a", 2, "SPEAKER_01"), ("b", 0, "SPEAKER_00")]
    lines = [f"SPEAKER {video} 1 {start} 1.5 <NA> <NA> {who} <NA> <NA>\n" for video, start, who in turns]
    (tmp_path / "talk.rttm").write_text("".join(lines))
    assert main(["tracklets", str(tmp_path / "talk.rttm"), "--out", str(tmp_path)]) == 0
    written = read_tracklets(tmp_path / "tracklets.npz")
    assert written.table["end"].tolist() == [1.5, 3.5, 1.5]
    assert len(written.label_names) == 3


@pytest.mark.parametrize(
    ("change", "options", "cause"),
    [
        ({}, {"fps": None}, "--fps"),
        ({}, {"fps": "fast"}, "positive number"),
        ({}, {"embeddings": np.ones((3, 8))}, "one embedding for each"),
        ({"x2": 0.0}, {}, "box is empty"),
        ({"track": 1}, {}, "twice in one frame"),
        ({}, {"shots": pd.DataFrame({"first_frame": [0], "last_frame": [9]})}, "lies in no shot"),
    ],
)
def test_bad_input_names_its_cause(crossing, change, options, cause):
    with pytest.raises(InputError, match=cause):
        tracklets(crossing.assign(**change), **{"fps": 25} | options)


@given(seed=st.integers(0, 10**6), rows=st.integers(0, 80), frames=st.integers(1, 12))
def test_tracklets_partition_any_detections(seed, rows, frames):
    rng = np.random.default_rng(seed)
    frame, corner = np.sort(rng.integers(0, 60, rows)), rng.uniform(0, 100, (rows, 2))
    boxes, features = np.c_[corner, corner + rng.uniform(20, 60, (rows, 2))], rng.normal(size=(rows, 5))
    found = Detections(frame, frame + 1, frame // 17, boxes, rng.random(rows), features)
    track = link(found, lambda at: at / 25)
    assert len(set(zip(track, frame, strict=True))) == rows
    assert len(set(zip(track, found.shot, strict=True))) == len(set(track))
    table, means, best = cut_tracklets(found, track, lambda at: at / 25, frames)
    np.testing.assert_allclose(table["detections"].to_numpy() @ means, features.sum(0), atol=1e-9)
    assert (table["last_frame"] - table["first_frame"]).between(0, frames - 1).all()
    assert (table["first_frame"] // 17 == table["last_frame"] // 17).all()
    assert ((table["first_frame"] <= frame[best]) & (frame[best] <= table["last_frame"])).all()
