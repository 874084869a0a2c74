import json
from concurrent.futures import ThreadPoolExecutor

import clips
import numpy as np
import opentimelineio as otio
import pandas as pd
import pytest

import entscene
from entscene.api._run_names import read_names, template
from entscene.cli import main
from entscene.features.video import faces

QUICK = {"preset": "paper", "chains": 2, "warmup": 50, "draws": 100, "progress": False}
TRACKLETS = pd.DataFrame(
    [
        ("a", 0, 0.0, 1.0, 10, 10, 50, 50, "entity_1"),
        ("a", 1, 0.5, 1.0, 100, 10, 150, 50, "entity_2"),
        ("a", 2, 1.0, 2.0, 10, 10, 50, 50, "entity_2"),
        ("b", 0, 0.0, 1.0, 10, 10, 50, 50, "entity_3"),
    ],
    columns=["video", "track", "start", "end", "x1", "y1", "x2", "y2", "entity"],
).assign(thumbnail="face.jpg")


def dialogue(place, shots):
    """Two camera set-ups in turn, of 20 frames each, in the place's own light."""
    tint = np.roll([1.0, 0.55, 0.3], place)
    return np.concatenate([clips.shot(2 * place + turn % 2, 20) * tint for turn in range(shots)])


@pytest.fixture(scope="module")
def two_places(tmp_path_factory):
    frames = np.concatenate([dialogue(0, 6), dialogue(1, 6)])
    return clips.write(tmp_path_factory.mktemp("clips") / "two places.mp4", frames)


def assert_one_list(result):
    for about in result.run["videos"]:
        scenes = result.scenes[result.scenes.video == about["video"]]
        assert scenes.scene.tolist() == list(range(len(scenes)))
        assert [*scenes.first_frame, about["frames"]] == [0, *scenes.last_frame + 1]
        assert [*scenes.start, about["duration"]] == [0, *scenes.end]
    for table in (result.shots, result.tracklets, result.appearances):
        rows = table.merge(result.scenes, on=["video", "scene"], suffixes=("", "_scene"))
        assert len(rows) == len(table)
        assert ((rows.start >= rows.start_scene) & (rows.end <= rows.end_scene)).all()


def test_video_without_faces_is_cut_by_place_and_its_folder_loads(two_places, tmp_path):
    out = tmp_path / "out"
    assert main(["run", str(two_places), "--preset", "paper", "--out", str(out)]) == 0
    result = entscene.load(out)
    assert_one_list(result)
    assert result.scenes.first_frame.tolist() == [0, 120]
    assert result.scenes.place.tolist() == [0, 1]
    assert result.converged and result.tracklets.empty
    clips_of_timeline = otio.adapters.read_from_file(str(out / "scenes.otio")).find_clips()
    assert [clip.source_range.start_time.value for clip in clips_of_timeline] == [0, 120]
    page = (out / "report.html").read_text(encoding="utf-8")
    assert page.count('alt="Key frame"') == 6
    assert "two%20places.mp4" in page and str(two_places.parent) not in page

    typed = 'name;time\n"=Ann, the first";0:03\n'
    (out / "names.csv").write_text(typed)
    result.save(out)
    assert read_names(out / "names.csv").rows[["name", "time"]].values.tolist() == [["=Ann, the first", 3]]
    (out / "names.csv").write_text("half a thought\nAnn\n")
    entscene.load(out).save(out)
    assert (out / "names.csv").read_text() == "half a thought\nAnn\n"
    result.save(tmp_path / "copy")
    assert (tmp_path / "copy/scenes.csv").read_bytes() == (out / "scenes.csv").read_bytes()


def test_a_title_card_is_no_scene_and_an_executor_changes_nothing(two_places, tmp_path):
    card = np.full((60, clips.HEIGHT, clips.WIDTH, 3), 8.0)
    card[:, 44:48, 50:110] = 230
    titled = clips.write(tmp_path / "Two Places.mp4", np.concatenate([card, dialogue(0, 6), dialogue(1, 6)]))
    here = entscene.run([two_places, titled], **QUICK)
    assert_one_list(here)
    assert here.scenes.first_frame.tolist() == [0, 120, 0, 180]
    assert here.scenes.place.tolist() == [0, 1, 0, 1]
    with ThreadPoolExecutor(2) as pool:
        pd.testing.assert_frame_equal(
            entscene.run([two_places, titled], executor=pool, **QUICK).scenes, here.scenes
        )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.mp4"], "absent.mp4"),
        (["notes.txt"], "notes.txt"),
        (["VIDEO"], "given twice"),
        (["--set", "lokos=false"], "Did you mean looks"),
        (["--set", "context_weight=1:2:3"], "context_weight"),
        (["--chains", "0"], "chains"),
        (["--sampler", "best"], "Unknown sampler"),
        (["--sampler", "smi", "--model", "entscene"], "Choose the model paper"),
        (["--model", "sticky-hdp-hmm"], "cannot use"),
        (["--names", "notes.txt"], "needs the columns"),
        (["--names", "names.csv"], "names faces in 'other'"),
    ],
)
def test_everything_is_checked_before_any_video_is_decoded(
    two_places, tmp_path, monkeypatch, capsys, decodes, arguments, message
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes.txt").write_text("some,notes\n1,2\n")
    (tmp_path / "names.csv").write_text("name,video,time\nAnn,other,1\n")
    arguments = [str(two_places) if each == "VIDEO" else each for each in ["VIDEO", *arguments]]
    assert main(["run", *arguments, "--preset", "paper"]) == 2
    assert message in capsys.readouterr().err
    assert not decodes and not (tmp_path / "out").exists()


def test_a_filled_template_names_the_same_faces_after_another_extraction():
    entities = pd.DataFrame({"entity": ["entity_1", "entity_2", "entity_3"], "typical_row": [0, 1, 3]})
    blank = template(TRACKLETS, entities, read_names(None).rows)
    names = read_names(blank.assign(name=["Ann", "Bo", None]))
    moved = TRACKLETS.assign(start=TRACKLETS.start + 0.1, x1=TRACKLETS.x1 + 5)[::-1].reset_index(drop=True)
    assert names.labels(moved, ["a", "b"]).fillna("").tolist() == ["", "", "Bo", "Ann"]
    again = template(TRACKLETS, entities.assign(entity=["Ann", "Bo", "entity_1"]), names.rows, names.rows)
    assert again.name.fillna("").tolist() == ["Ann", "Bo", ""]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([("Ann", "a", 0.7)], "several faces"),
        ([("Ann", "a", 9)], "no such face"),
        ([("Ann", "a", 1.2), ("Bo", "a", 1.8)], "also named 'Ann'"),
        ([("Ann", None, 1.2)], "'video' is empty"),
        ([("Ann", "a", None)], "'time' is empty"),
    ],
)
def test_doubtful_names_are_refused(rows, message):
    with pytest.raises(entscene.InputError, match=message):
        read_names(pd.DataFrame(rows, columns=["Name", "Video", "Time"])).labels(TRACKLETS, ["a", "b"])


@pytest.mark.slow
def test_faces_places_and_names_make_one_list(tmp_path, monkeypatch):
    def detect(_, picture):
        """Nobody is seen in the second of the three places, whose light is green."""
        seen = picture.mean(axis=(0, 1)).argmax() != 1
        return np.float32([[50, 20, 40, 40, *[0] * 10, 0.9]])[: int(seen)]

    monkeypatch.setattr(faces.ViolaJones, "__call__", detect)
    frames = np.concatenate([dialogue(place, 6) for place in (0, 1, 2)])
    videos = [
        clips.write(tmp_path / f"{name}.mp4", part) for name, part in (("a", frames), ("b", frames[120:]))
    ]
    out = tmp_path / "out"
    entscene.run(videos, **QUICK).save(out)
    names = pd.read_csv(out / "names.csv", dtype={"name": str})
    names.loc[0, "name"] = "Ann"
    names.to_csv(out / "names.csv", index=False)
    entscene.run(videos, names=out / "names.csv", seed=1, **QUICK).save(out)

    result = entscene.load(out)
    assert_one_list(result)
    assert result.scenes.first_frame.tolist() == [0, 120, 240, 0, 120]
    assert result.scenes.cast.isna().tolist() == [False, True, False, True, False]
    assert result.tracklets.set_index("thumbnail").entity[names.thumbnail[0]] == "Ann"
    assert (result.tracklets.entity == "Ann").sum() > 2
    assert result.matches.query("video == 'a' and scene == 2").other_scene.tolist() == [1]
    assert pd.read_csv(out / "names.csv").name.dropna().tolist() == ["Ann"]
    assert len(list(out.glob("scenes_00?_*.vtt"))) == 2
    assert "context_place" in np.load(out / "tracklets.npz")
    assert json.loads((out / "run.json").read_text())["settings"]["context_weight"] == [0.5, 0.5]
    assert_one_list(entscene.run(videos, sampler="smi", settings={"shared_entities": False}, **QUICK))
