import subprocess
import sys
from pathlib import Path

import clips
import jax
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from entscene.api._video_pass import shot_table
from entscene.api.shots import shots
from entscene.cli import main
from entscene.features.errors import InputError
from entscene.models.shots import paper
from entscene.models.shots.network import label_frames, load_weights
from entscene.models.shots.transitions import KINDS, MARGIN, find_transitions


def found_in(tmp_path, frames, **options):
    return shots(clips.write(tmp_path / "clip.mp4", frames), **options).shots


def test_command_writes_shots_that_tile_the_video(three_shots, tmp_path):
    assert main(["shots", str(three_shots), "--out", str(tmp_path)]) == 0
    table = pd.read_csv(tmp_path / "shots.csv")
    assert table[["first_frame", "last_frame"]].to_numpy().tolist() == [[0, 39], [40, 74], [75, 124]]
    assert table[["start", "end"]].to_numpy().tolist() == [[0, 1.6], [1.6, 3], [3, 5]]
    assert table["transition"].tolist() == ["start", "cut", "cut"]


def test_cuts_are_exact_at_the_ends_and_across_windows(tmp_path):
    lengths = [3, 200, 4, 305, 256, 60, 2]
    assert found_in(tmp_path, clips.cuts(*lengths))["last_frame"].tolist() == list(np.cumsum(lengths) - 1)


@pytest.mark.parametrize("kind", ["dissolve", "wipe", "black", "white"])
def test_gradual_transitions(tmp_path, kind):
    old, new = clips.shot(1, 120), clips.shot(2, 120)
    mix = np.clip((np.arange(120) - 47.5) / 24, 0, 1)[:, None, None, None]
    if kind == "wipe":
        mix = mix > np.linspace(0, 0.999, clips.WIDTH)[:, None]
    frames = old + mix * (new - old)
    if kind in ("black", "white"):
        level = np.clip(np.abs(2.4 * mix - 1.2) - 0.2, 0, 1)
        frames = level * np.where(mix < 0.5, old, new) + (1 - level) * 255 * (kind == "white")
    table = found_in(tmp_path, frames)
    assert table["transition"].tolist() == ["start", kind if kind in KINDS else "fade"]
    assert 48 <= table["first_frame"][1] <= 72


@pytest.mark.parametrize("event", ["flash", "pan", "caption", "fade in and out"])
def test_events_within_a_shot_are_no_transitions(tmp_path, event):
    frames = clips.shot(3, 100, speed=14 if event == "pan" else 0.6)
    if event == "flash":
        frames[[20, 50, 51, 70]] += 130
    elif event == "caption":
        frames[30:70, 72:90, 10:140] = (240, 240, 20)
    elif event != "pan":
        frames *= np.clip(np.minimum(np.arange(100) - 8, 92 - np.arange(100)) / 15, 0, 1)[:, None, None, None]
    assert len(found_in(tmp_path, frames)) == 1


def test_flat_colours_and_single_frames(tmp_path):
    colours = np.repeat([(200, 30, 30), (30, 30, 200), (30, 160, 60)], 30, 0)
    frames = np.broadcast_to(colours[:, None, None], (90, 48, 64, 3))
    assert found_in(tmp_path, frames)["first_frame"].tolist() == [0, 30, 60]
    assert found_in(tmp_path, frames[:1])[["first_frame", "last_frame", "end"]].to_numpy().tolist() == [
        [0, 0, 0.04]
    ]


def test_network_stays_single_precision_under_x64():
    thumbnails = jax.ShapeDtypeStruct((2 * MARGIN + 5, 32, 48, 3), np.uint8)
    with jax.enable_x64(True):
        labels = jax.eval_shape(label_frames, load_weights(), thumbnails)
    assert (labels.shape, labels.dtype) == ((5, len(KINDS)), np.float32)


@given(seed=st.integers(0, 10**6), frames=st.integers(1, 200), threshold=st.floats(0.05, 0.95))
def test_any_labels_give_shots_that_tile(seed, frames, threshold):
    rng = np.random.default_rng(seed)
    probs = np.repeat(rng.dirichlet([1, 0.2, 0.1, 0.1, 0.1], frames), rng.integers(1, 6, frames), 0)[:frames]
    blank, times = np.repeat(rng.random(frames) < 0.4, 9)[:frames], np.arange(frames + 1) / 25
    sketch = rng.integers(0, 256, (frames, 4), np.uint8)
    table = shot_table(find_transitions(probs, blank, sketch, times, threshold), times)
    assert (table["first_frame"] <= table["last_frame"]).all()
    assert table["first_frame"].between(table["transition_first"], table["transition_last"]).all()
    assert all(a < b for a, b in zip(table["transition_last"], table["transition_first"][1:], strict=False))
    assert table["last_frame"].iloc[-1] == frames - 1


def test_equations_one_to_four():
    tags, frames = np.float32([[1, 0], [3, 4], [0, 0]]), np.float32([0, 6, 12])
    matrix = paper.similarity(tags[:, None], tags[None], frames[:, None] - frames, 600, sigma=0.5)
    np.testing.assert_allclose(np.diag(matrix), 1, atol=1e-6)
    np.testing.assert_allclose(matrix[0, 1:], np.exp(-np.array([0.4 + 0.05, 1 + 0.1]) / 0.5), rtol=1e-5)


def test_paper_method_is_refined_to_the_frame_and_looks_up_similar_frames(tmp_path):
    first = clips.shot(0, 70)
    path = clips.write(tmp_path / "clip.mp4", np.concatenate([first[:40], clips.shot(1, 35), first[40:]]))
    found = shots(path, method="paper", preset="paper")
    assert found.shots["first_frame"].tolist() == [0, 40, 75]
    assert set(found.similar(39, top=10)["shot"]) == {0, 2}
    assert found.similar(40)["shot"].tolist() == [1] * 4
    with pytest.raises(InputError, match="no frame 105"):
        found.similar(105)


def test_threshold_changes_without_decoding_and_a_changed_file_decodes(tmp_path, decodes):
    path = clips.write(tmp_path / "clip.mp4", clips.cuts(30, 30))
    assert len(shots(path).shots) == len(shots(path, threshold=0.3).shots) == 2
    assert len(decodes) == 1
    clips.write(path, clips.cuts(20, 20, 20))
    assert len(shots(path).shots) == 3
    for stage in (tmp_path / "cache/stages").iterdir():
        stage.write_bytes(stage.read_bytes()[:500])
    assert len(shots(path).shots) == 3
    assert len(decodes) == 3


@pytest.mark.parametrize(
    "options", [["--threshold", "2"], ["--similar-to", "3"], ["--place-model", "colour"]], ids=lambda o: o[0]
)
def test_bad_options_exit_2_and_write_nothing(three_shots, tmp_path, capsys, options):
    assert main(["shots", str(three_shots), "--out", str(tmp_path / "out"), *options]) == 2
    assert options[0] in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_real_fades_through_black_and_white(shared):
    assert shots(shared / "data/video/formats/fades.mp4").shots["transition"].tolist() == [
        "start",
        *["fade"] * 5,
    ]


@pytest.mark.slow
def test_labelled_clips(shared):
    hits = reported = 0
    truth = pd.read_csv(shared / "data/video/transitions.csv")
    for name, rows in truth.groupby("video"):
        cuts = shots(shared / "data/video" / name).shots["first_frame"].to_numpy()[1:]
        hits += sum(
            ((first - 2 <= cuts) & (cuts <= last + 2)).any()
            for first, last in rows[["first", "last"]].to_numpy()
        )
        reported += len(cuts)
    assert 2 * hits / (reported + len(truth)) >= 0.95


@pytest.mark.slow
def test_training_script_makes_weights_that_load(three_shots, tmp_path):
    script = Path(__file__).parents[2] / "training/train_shots.py"
    sizes = ["--programmes", "2", "--steps", "25", "--out", tmp_path / "weights.npz"]
    subprocess.run([sys.executable, script, "--films", three_shots, *sizes], check=True)
    shapes = [
        jax.tree.map(np.shape, weights)
        for weights in (load_weights(tmp_path / "weights.npz"), load_weights())
    ]
    assert shapes[0] == shapes[1]
