import csv
import errno
import os

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from entscene.features.table import read_table
from entscene.features.writing import read_csv, staged, write_csv, write_npz

EARLIER = {"a.csv": "old", "matches.csv": "old", "faces/mine.txt": "mine", "notes.txt": "mine"}


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_text() for path in files}


def fill(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)


def test_publishing_replaces_only_results(tmp_path):
    fill(tmp_path, EARLIER)
    with staged(tmp_path, replaces=["matches.csv"]) as folder:
        fill(folder, {"a.csv": "new", "faces/1.jpg": "new"})
        assert (tmp_path / "a.csv").read_text() == "old"
    assert contents(tmp_path) == {
        "a.csv": "new",
        "faces/1.jpg": "new",
        "faces/mine.txt": "mine",
        "notes.txt": "mine",
    }
    assert not list(tmp_path.glob(".*"))


def test_a_full_disk_leaves_the_earlier_result(tmp_path):
    fill(tmp_path, EARLIER)
    for out in (tmp_path, tmp_path / "new" / "deeper"):
        with pytest.raises(OSError, match="earlier result is intact"), staged(out) as folder:
            fill(folder, {"a.csv": "half"})
            raise OSError(errno.ENOSPC, "No space left on device")
    assert contents(tmp_path) == EARLIER
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize("moves", range(5))
def test_an_interrupt_while_publishing_is_rolled_back(tmp_path, monkeypatch, moves):
    fill(tmp_path, EARLIER)
    replace, calls = os.replace, iter(range(99))

    def interrupted(source, target):
        replace(source, target)
        if next(calls) == moves:
            raise KeyboardInterrupt

    monkeypatch.setattr(os, "replace", interrupted)
    with pytest.raises(KeyboardInterrupt), staged(tmp_path, replaces=["matches.csv"]) as folder:
        fill(folder, {"a.csv": "new", "b.csv": "new", "z.csv": "new"})
    assert contents(tmp_path) == EARLIER


TEXT = st.text("=+-@'\",;\t\r\n 01aé", min_size=1, max_size=5) | st.sampled_from(["NA", "007", "true", "1.0"])
ROW = st.tuples(TEXT | st.none(), st.floats(), st.integers(-(2**62), 2**62), st.booleans(), st.integers(0, 9))


@given(st.lists(ROW, min_size=1, max_size=5), st.lists(TEXT, min_size=5, max_size=5, unique=True))
def test_csv_loads_back_whole_and_holds_no_formula(tmp_path_factory, rows, names):
    path = tmp_path_factory.mktemp("csv") / "a.csv"
    frame = pd.DataFrame([*rows, (None, 1, 0, True, None)]).astype({0: "str", 1: float, 4: "Int64"})
    frame.columns = names
    write_csv(frame, path)
    pd.testing.assert_frame_equal(read_csv(path), frame, check_exact=True)
    with open(path, newline="", encoding="utf-8") as file:
        header, *body = csv.reader(file)
    assert not any(cell.lstrip().startswith(tuple("=+-@")) for cell in [*header, *(row[0] for row in body)])
    assert [int(row[2]) for row in body] == frame[names[2]].tolist()


def test_saved_tables_are_inputs_again(tmp_path):
    frame = pd.DataFrame({"entity": ["=1+1", None, "007"], "start": [-1.0, 2.0, 3.5], "file": [1, 2, 3]})
    block = np.arange(6.0).reshape(3, 2)
    write_csv(frame.assign(place=list(block)), tmp_path / "a.csv")
    write_npz(frame, {"place": block}, tmp_path / "a.npz", fps=25.0)
    for name in ("a.csv", "a.npz"):
        table = read_table(tmp_path / name)
        pd.testing.assert_frame_equal(table.frame, frame)
        np.testing.assert_array_equal(table.block("place"), block)
    assert table.extras == {"fps": 25.0}


def test_a_table_with_no_rows_keeps_its_header(tmp_path):
    write_csv(pd.DataFrame({"label": [], "x1": []}), tmp_path / "a.csv")
    assert list(read_csv(tmp_path / "a.csv")) == ["label", "x1"]
    assert list(read_table(tmp_path / "a.csv", allow_empty=True).frame) == ["label", "x1"]
