import argparse
import errno
import subprocess
import sys

import pytest

from entscene import InputError
from entscene.cli import main
from entscene.commands import evaluate
from entscene.commands._options import add_out_option, add_table_options, check_out


def loaded_by(code):
    listing = "import sys; print(*sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", f"{code}\n{listing}"], capture_output=True, text=True, check=True
    )
    return set(done.stdout.splitlines()[-1].split())


def test_help_loads_nothing_heavy():
    loaded = loaded_by("from entscene.cli import build_parser; build_parser().format_help()")
    assert "entscene.commands.evaluate" in loaded
    assert not loaded & {"jax", "numpy", "pandas", "av", "cv2", "flax"}


def test_reading_and_scoring_load_no_jax():
    assert "jax" not in loaded_by("import entscene.features.tracklets, entscene.api.evaluate")


def test_version_and_no_command(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])
    assert capsys.readouterr().out.startswith("entscene 0.")
    assert main([]) == 2


@pytest.mark.parametrize(
    ("error", "status", "message"),
    [
        (InputError("a.csv, line 3: mend it"), 2, "a.csv, line 3: mend it"),
        (OSError(errno.ENOSPC, "No space left on device", "out"), 1, "out: No space left"),
        (ModuleNotFoundError(name="av"), 2, 'pip install ".[video]"'),
        (KeyboardInterrupt(), 130, "interrupted"),
    ],
    ids=["input", "disk", "extra", "interrupt"],
)
def test_failures_become_one_message(monkeypatch, capsys, error, status, message):
    def fail(args):
        raise error

    monkeypatch.setattr(evaluate, "main", fail)
    assert main(["evaluate", "out"]) == status
    (line,) = capsys.readouterr().err.strip().splitlines()
    assert message in line


def test_shared_options(tmp_path):
    parser = argparse.ArgumentParser()
    parser.add_argument("tables", nargs="+")
    add_table_options(parser)
    add_out_option(parser, protect=["tracklets.csv"])
    args = parser.parse_args(["a.csv", "--column", "features=emb", "--column", "entity=who"])
    assert args.columns == {"features": "emb", "entity": "who"}
    table = tmp_path / "tracklets.csv"
    table.touch()
    check_out(parser.parse_args([str(table), "--out", str(tmp_path / "new")]))
    for out, message in [(tmp_path, "written over the input"), (table / "out", "is a file")]:
        with pytest.raises(InputError, match=message):
            check_out(parser.parse_args([str(table), "--out", str(out)]))
