import json
from types import SimpleNamespace

import pandas as pd
import pytest

import entscene
from entscene.cli import main
from entscene.features.writing import write_csv

TRUTH = pd.DataFrame(
    {"start": range(0, 40, 4), "true_scene": [0] * 5 + [1] * 5, "true_entity": [*"aabbaaccaa"]}
)
RESULT = TRUTH[["start"]].assign(video="pilot", scene=[0] * 6 + [1] * 4, entity=[*"xxyyxxzzxx"])


@pytest.fixture
def folder(tmp_path):
    write_csv(RESULT, tmp_path / "tracklets.csv")
    write_csv(pd.DataFrame({"first_frame": [0, 11, 50, 90]}), tmp_path / "shots.csv")
    write_csv(pd.DataFrame({"object": ["cup_1", "cup_1", None, "cup_2"]}), tmp_path / "detections.csv")
    return tmp_path


def test_every_form_of_input_gives_the_same_scores(folder):
    scores = entscene.evaluate(folder, TRUTH)
    assert scores[["pk", "adjusted_rand", "boundary_recall", "tolerance_seconds"]].tolist() == [0.25, 1, 1, 5]
    both = RESULT.assign(**TRUTH)
    for arguments in [
        (RESULT, TRUTH),
        (folder / "tracklets.csv", [TRUTH[:4], TRUTH[4:]]),
        (SimpleNamespace(tracklets=both),),
        (both.sample(frac=1, random_state=0),),
    ]:
        pd.testing.assert_series_equal(entscene.evaluate(*arguments), scores)
    assert entscene.evaluate(folder, TRUTH, tolerance=3)["boundary_recall"] == 0


def test_a_list_of_scenes_as_truth(folder):
    scenes = pd.DataFrame({"start": ["0:00", "0:19"], "name": ["kitchen", "hall"]})
    assert entscene.evaluate(folder, scenes, columns={"true_scene": "name"})["pk"] == 0.25


def test_the_truth_picks_the_table(folder):
    objects = pd.DataFrame({"true_object": ["a", "a", "b", None]})
    assert entscene.evaluate(folder, objects).to_dict() == {"identity_accuracy": pytest.approx(2 / 3)}
    transitions = pd.DataFrame(
        {"video": ["a.mp4", "a.mp4", "b.mp4"], "first": [9, 40, 90], "last": [9, 60, 90]}
    )
    scores = entscene.evaluate(folder, transitions, video="a")
    assert scores[["shot_precision", "shot_recall", "shot_f"]].tolist() == pytest.approx([2 / 3, 1, 0.8])
    with pytest.raises(entscene.InputError, match=r"--video one of a\.mp4, b\.mp4"):
        entscene.evaluate(folder, transitions)


@pytest.mark.parametrize(
    ("truth", "message"),
    [
        (TRUTH[:9], "10 rows and the truth has 9"),
        (TRUTH[::-1], "line 2: 'start' differs"),
        (TRUTH[["start"]], "--column true_scene="),
        (None, "give a labelled table"),
    ],
)
def test_truth_that_does_not_fit(folder, truth, message):
    with pytest.raises(entscene.InputError, match=message):
        entscene.evaluate(folder, truth)


def test_command(folder, capsys):
    write_csv(TRUTH, folder / "truth.csv")
    command = ["evaluate", str(folder), str(folder / "truth.csv")]
    assert main(command) == 0
    assert capsys.readouterr().out.split()[:2] == ["pk", "0.250"]
    assert main([*command, "--json", "--by-video", "--tolerance", "1"]) == 0
    assert json.loads(capsys.readouterr().out)["pilot"]["boundary_recall"] == 0
