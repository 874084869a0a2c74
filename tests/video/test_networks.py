"""The large networks, for real."""

import os
import pickle

import clips
import numpy as np
import pytest

from entscene.api.extract import extract
from entscene.features.errors import InputError
from entscene.features.table import read_table
from entscene.features.video import objects, places
from entscene.features.video.decode import Decoder, probe
from entscene.features.video.weights import DownloadError

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def dinov2():
    try:
        return places.load_place_model(places.DEFAULT)
    except DownloadError as error:
        pytest.skip(str(error))


@pytest.fixture
def ultralytics(tmp_path, monkeypatch):
    if not objects.installed():
        pytest.skip("the objects extra is not installed")
    monkeypatch.setattr(objects, "cache_folder", lambda: tmp_path)
    return objects.load_ultralytics()


def test_dinov2_matches_the_reference_implementation(dinov2):
    """The values are from Dinov2Model in Transformers 5.27.1, on PyTorch."""
    image = np.sin(np.arange(126 * 224 * 3, dtype=np.float64) ** 1.1 / 300).reshape(1, 126, 224, 3)
    tokens = dinov2.encoder(image.astype(np.float32))[0]
    reference = [
        [-0.4286, 0.6382, -2.8457, -0.3452],
        [-0.5693, -0.9621, -3.015, -0.3235],
        [-0.8608, 0.7612, -2.4553, -1.3962],
    ]
    np.testing.assert_allclose(tokens[[0, 1, 144], :4], reference, atol=2e-3)


def test_dinov2_knows_a_view_again(dinov2):
    pictures = [clips.shot(seed, 30)[at].astype(np.uint8) for seed in range(3) for at in (0, 10)]
    for described in (dinov2.places(pictures), dinov2.appearances(pictures)):
        assert (described @ described.T - np.eye(6)).argmax(1).tolist() == [1, 0, 3, 2, 5, 4]


def test_objects_and_depth(shared, ultralytics, tmp_path):
    frame = next(iter(Decoder(probe(shared / "data/video/bottles.mp4")))).stored
    picture = frame.to_ndarray(width=1280, height=720, format="rgb24")
    path = clips.write(tmp_path / "bottles.mp4", np.stack([picture] * 5))
    # Untrained, so only the path of its numbers is tested.
    ultralytics.YOLO("yolo26n-depth.yaml").save(tmp_path / "depth.pt")
    networks = {"object_detector": shared / "weights/yolov8n_int8.onnx", "depth_model": tmp_path / "depth.pt"}
    found = extract(path, preset="paper", **networks)
    found.save(tmp_path)
    table = read_table(tmp_path / "detections.csv")
    bottles = table.frame[table.frame["label"] == "bottle"]
    assert np.sort((bottles["x1"] + bottles["x2"]) / 2 / 1280) == pytest.approx([0.17, 0.5, 0.85], abs=0.06)
    assert (table.numbers("depth") > 0).all()
    assert len(table.block("features")) == len(table)
    assert found.object_names[found.shots["objects"][0].argmax()] == "bottle"
    assert found.left_out == {}
    with pytest.raises(InputError, match="another task"):
        objects.ObjectDetector(tmp_path / "depth.pt")


def test_analytics_and_self_installing_are_off(ultralytics):
    assert not ultralytics.utils.events.events.enabled
    assert not ultralytics.utils.checks.AUTOINSTALL


def test_checkpoint_cannot_run_code(ultralytics, tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (tmp_path / "detector.pt").write_bytes(pickle.dumps(MakesFolder(), 2))
    with pytest.raises(InputError, match="--object-detector"):
        objects.ObjectDetector(tmp_path / "detector.pt")
    assert not (tmp_path / "ran").exists()


def test_default_weights_are_fetched_once_or_left_out(ultralytics, monkeypatch, three_shots, shared):
    asked = []

    def download(url, file, **_):
        asked.append(url.rsplit("/", 1)[1])
        if "depth" in url:
            raise ConnectionError("offline")
        ultralytics.YOLO("yolo26n.yaml").save(file)

    monkeypatch.setattr(ultralytics.utils.downloads, "safe_download", download)
    weights = shared / "weights"
    options = {"face_detector": weights / "yunet.onnx", "face_recogniser": weights / "mobilefacenet.onnx"}
    for _ in range(2):
        found = extract(three_shots, place_model="colour", **options)
    assert asked == ["yolo26n.pt", "yolo26n-depth.pt", "yolo26n-depth.pt"]
    assert "--depth-model none" in found.left_out["depth"]
    assert "objects" in found.shots
