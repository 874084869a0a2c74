"""Results that a release has saved open in every later one. Never rewrite the folders in tests/stored."""

import json
import shutil
from pathlib import Path

import pytest

import entscene

STORED = Path(__file__).parents[1] / "stored"


def test_format_1_opens_whole():
    result = entscene.load(STORED / "format-1")
    assert result.scenes.first_row.tolist() == [0, 10]
    assert sorted(result.entities.entity) == list("ABD")
    assert len(result.tracklets) == 20 and len(result.appearances) and len(result.diagnostics)
    assert result.posterior.posterior.boundary.shape == (2, 10, 19)
    assert result.run["format_version"] == 1


def test_a_later_format_is_refused(tmp_path):
    folder = shutil.copytree(STORED / "format-1", tmp_path / "later")
    (folder / "run.json").write_text(json.dumps({"format_version": 1000}))
    with pytest.raises(entscene.InputError, match="upgrade"):
        entscene.load(folder)
