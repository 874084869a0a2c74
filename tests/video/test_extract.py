import json
import shutil

import clips
import cv2
import numpy as np
import onnx
import pandas as pd
import pytest
from huggingface_hub.errors import LocalEntryNotFoundError
from onnx import helper, numpy_helper

from entscene.api.extract import extract
from entscene.cli import main
from entscene.features.errors import InputError
from entscene.features.table import read_table
from entscene.features.tracklets import read_tracklets
from entscene.features.video import faces, stages
from entscene.features.video.decode import Decoder, probe
from entscene.features.video.views import ViewSpool


@pytest.fixture
def face_files(shared):
    return {
        "face_detector": shared / "weights/yunet.onnx",
        "face_recogniser": shared / "weights/mobilefacenet.onnx",
    }


@pytest.fixture
def no_hub(monkeypatch):
    def refuse(*_):
        raise LocalEntryNotFoundError("offline")

    monkeypatch.setattr("huggingface_hub.hf_hub_download", refuse)


@pytest.fixture
def one_face(monkeypatch):
    """A face at the same place in every frame."""
    monkeypatch.setattr(
        faces.ViolaJones, "__call__", lambda *_: np.float32([[50, 20, 40, 40, *[0] * 10, 0.9]])
    )


def test_video_without_faces_is_valid_and_needs_no_download(three_shots, tmp_path, capsys, no_hub):
    assert main(["extract", str(three_shots), "--preset", "paper", "--out", str(tmp_path)]) == 0
    assert "left out objects and depth" in capsys.readouterr().err
    assert np.load(tmp_path / "tracklets.npz")["features"].shape == (0, 900)
    assert {"frame", "shot", "label", "x1", "y2", "width", "height"} <= set(
        pd.read_csv(tmp_path / "detections.csv")
    )
    table = read_table(tmp_path / "shots.npz")
    assert table.frame["first_frame"].tolist() == [0, 40, 75]
    assert table.frame["key_frame"].between(table.frame["first_frame"], table.frame["last_frame"]).all()
    np.testing.assert_allclose(table.block("colour").sum(1), 1, rtol=1e-5)
    frames = clips.cuts(40, 35, 50)
    for name, frame in table.frame[["thumbnail", "key_frame"]].to_numpy():
        assert np.abs(cv2.imread(str(tmp_path / name), cv2.IMREAD_COLOR_RGB) - frames[frame]).mean() < 5
    about = json.loads((tmp_path / "extract.json").read_text())["videos"][0]
    assert (about["rate"], about["frames"], about["duration"]) == ("25", 125, 5)


def test_tracks_end_at_cuts_and_old_thumbnails_go(three_shots, tmp_path, one_face):
    extract(three_shots, preset="paper", tracklet_frames=4).save(tmp_path)
    extract(three_shots, preset="paper").save(tmp_path)
    table = read_tracklets(tmp_path / "tracklets.npz").table
    assert table.groupby("track")["last_frame"].max().tolist() == [39, 74, 124]
    assert table["first_frame"][:4].tolist() == [0, 10, 20, 30]
    assert sorted(tmp_path.glob("thumbnails/*_face_*")) == [tmp_path / name for name in table["thumbnail"]]


def classifier(folder, names):
    """Names a picture by its strongest primary colour."""
    nodes = [
        helper.make_node("GlobalAveragePool", ["picture"], ["mean"]),
        helper.make_node("Flatten", ["mean"], ["flat"]),
        helper.make_node("MatMul", ["flat", "weights"], ["logits"]),
    ]
    ends = [("picture", ["n", 3, 224, 224]), ("logits", ["n", 3])]
    ends = [[helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)] for name, shape in ends]
    weights = numpy_helper.from_array(3 * np.eye(3, dtype=np.float32), "weights")
    onnx.save(helper.make_model(helper.make_graph(nodes, "places", *ends, [weights])), folder / "places.onnx")
    (folder / "categories_places365.txt").write_text(
        "".join(f"/{n[0]}/{n} {i}\n" for i, n in enumerate(names))
    )
    return folder / "places.onnx"


def test_classifier_names_places(tmp_path):
    frames = clips.cuts(20, 20) * np.repeat([(0.2, 1, 0.2), (1, 0.2, 0.2)], 20, 0)[:, None, None]
    path, options = clips.write(tmp_path / "clip.mp4", frames), {"preset": "paper"}
    found = extract(
        path, place_model=classifier(tmp_path, ["volcano", "forest/broadleaf", "ocean"]), **options
    )
    assert found.shots["place_name"].tolist() == ["forest/broadleaf", "volcano"]
    with pytest.raises(InputError, match="3 classes"):
        extract(path, place_model=classifier(tmp_path, ["volcano"]), **options)


def test_one_pass_and_only_what_changed_is_redone(three_shots, tmp_path, decodes, one_face):
    first = extract(three_shots, preset="paper")
    again = extract(shutil.copy(three_shots, tmp_path), preset="paper")
    pd.testing.assert_frame_equal(first.tracklets, again.tracklets)
    pd.testing.assert_frame_equal(first.shots, again.shots)
    other = extract(three_shots, preset="paper", tracklet_frames=20, place_model=classifier(tmp_path, "abc"))
    assert len(decodes) == 1
    assert (len(other.shots["place"][0]), other.tracklets["last_frame"][0]) == (3, 19)
    sparse = extract(three_shots, preset="paper", face_rate=2)
    assert sparse.tracklets["detections"].sum() < first.tracklets["detections"].sum() / 2
    extract(three_shots, preset="paper", cache=False)
    assert len(decodes) == 3


def test_oldest_stages_make_room(three_shots, monkeypatch):
    monkeypatch.setattr(stages, "LARGEST_CACHE_BYTES", 25_000)
    kept = stages.Stages(three_shots, "code")
    for key in range(4):
        kept.store(key, {"values": np.zeros(10_000, np.uint8)})
    assert len(list(kept.folder.iterdir())) == 2
    assert stages.Stages(three_shots, "other code").load(3) is None


def test_shot_that_held_no_candidate_still_gets_a_view(three_shots, tmp_path):
    decoder = Decoder(probe(three_shots))
    with open(tmp_path / "spool", "w+b") as file:
        spool = ViewSpool(decoder.info, file)
        for frame in decoder:
            spool.add(frame, 0)
        views = spool.finish(np.tile([[0, 1], [2, 4], [5, 124]], 2), decoder.times)
    assert views["frame"][:2].tolist() == [0, 3]
    assert np.diff(views["jpeg_ends"]).all()


def test_failed_download_names_both_ways_out(three_shots, tmp_path, capsys, no_hub, decodes):
    assert main(["extract", str(three_shots), "--out", str(tmp_path / "out")]) == 2
    message = capsys.readouterr().err
    assert "--face-detector" in message
    assert "--preset paper" in message
    assert not decodes


@pytest.mark.parametrize("option", ["face_detector", "place_model"])
def test_wrong_network_files_are_named(three_shots, tmp_path, option, no_hub):
    (tmp_path / "page.onnx").write_text("<html>Not found</html>")
    (tmp_path / "page.txt").write_text("kitchen")
    for name, cause in (("page.onnx", "is not"), ("page.txt", "is not"), ("absent.onnx", "does not exist")):
        with pytest.raises(InputError, match=f"--{option.replace('_', '-')}.*{cause}"):
            extract(three_shots, preset="paper", **{option: str(tmp_path / name)})


def test_without_ultralytics_the_rest_runs(three_shots, face_files, monkeypatch):
    monkeypatch.setattr("entscene.features.video.objects.installed", lambda: False)
    found = extract(three_shots, place_model="colour", **face_files)
    assert ".[objects]" in found.left_out["objects and depth"]
    assert len(found.shots) == 3
    with pytest.raises(InputError, match="needs Ultralytics"):
        extract(three_shots, preset="paper", object_detector="yolo26n.pt")


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_real_faces(shared, face_files, tmp_path, preset):
    """One woman in frames 53 to 151, then another."""
    frames = []
    for frame in Decoder(probe(shared / "data/video/sitcom_clip.mp4")):
        if frame.index == 180:
            break
        if frame.index >= 124:
            frames.append(frame.stored.to_ndarray(width=480, height=270, format="rgb24"))
    options = {"preset": preset} | (face_files if preset == "default" else {})
    found = extract(
        clips.write(tmp_path / "talk.mp4", np.stack(frames)),
        place_model="colour",
        object_detector="none",
        **options,
    )
    assert found.shots["first_frame"].tolist() == [0, 28]
    main_tracks = found.tracklets.groupby("shot")["track"].agg(lambda tracks: tracks.mode()[0])
    rows = found.tracklets[found.tracklets["track"].isin(main_tracks)]
    assert rows.groupby("shot").size().tolist() == [3, 3]
    features = np.stack(rows["features"])
    distances = np.linalg.norm(features[:, None] - features, axis=-1)
    assert max(distances[:3, :3].max(), distances[3:, 3:].max()) < distances[:3, 3:].min()
