#!/usr/bin/env python3
"""Set EntScene up in .venv beside this file, then run it. Needs only Python 3.11 or later.

    python3 start.py demo             run `entscene demo`; any other command works too
    python3 start.py test [OPTIONS]   run the fast tests; options go to pytest
    python3 start.py install EXTRAS   only install, with extras such as `video` or `dev`

ENTSCENE_VENV names another folder for the environment.
"""

from __future__ import annotations

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = Path(os.environ.get("ENTSCENE_VENV") or ROOT / ".venv").absolute()
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
TEST_EXTRAS = {"test", "video", "cluster"}
VIDEO_COMMANDS = {"shots", "extract", "run"}


def install(extras: set[str]) -> None:
    """Install the project with these extras, unless that was done since its requirements last changed."""
    constraints = ROOT / ".ci" / "constraints.txt"
    recipe = bytes(ROOT) + (ROOT / "pyproject.toml").read_bytes() + constraints.read_bytes()
    digest = hashlib.sha256(recipe).hexdigest()
    record = VENV / "entscene-installed.txt"
    done = set(record.read_text().split()) if record.exists() and PYTHON.exists() else set()
    if extras | {digest} <= done:
        return
    print(f"Installing EntScene in {VENV}. This takes a few minutes, once.", file=sys.stderr)
    if not done:
        venv.create(VENV, with_pip=True, symlinks=os.name != "nt")
    target = f".[{','.join(sorted(extras))}]" if extras else "."
    pip = [str(PYTHON), "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    # The pinned versions are those tested on Python 3.11. A later Python takes the releases made for it.
    if sys.version_info[:2] == (3, 11) and sys.platform == "linux":
        pip += ["--constraint", str(constraints.relative_to(ROOT))]
    subprocess.run([*pip, "--editable", target], cwd=ROOT, check=True, stdout=sys.stderr)
    record.write_text(" ".join(sorted(extras | (done if digest in done else {digest}))))


def run(*arguments: str) -> int:
    """Hand over to the environment's Python, so that it gets Ctrl-C and sets the exit status."""
    command = [str(PYTHON), *arguments]
    os.environ["PATH"] = f"{PYTHON.parent}{os.pathsep}{os.environ.get('PATH', '')}"
    if os.name != "nt":
        os.execv(PYTHON, command)
    return subprocess.call(command)


def main(arguments: list[str]) -> int:
    if not arguments:
        print(__doc__)
        return 2
    command, *rest = arguments
    if command == "install":
        install({extra for word in rest for extra in word.split(",")})
        return 0
    if command == "test":
        install(TEST_EXTRAS)
        os.chdir(ROOT)
        return run("-m", "pytest", "--numprocesses", "2", "--dist", "loadfile", *rest)
    install({"video"} if command in VIDEO_COMMANDS else set())
    return run("-m", "entscene", *arguments)


if __name__ == "__main__":
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit(f"EntScene needs Python 3.11 or later, and this is {sys.version.split()[0]}.")
    try:
        sys.exit(main(sys.argv[1:]))
    except subprocess.CalledProcessError:
        sys.exit("The installation failed; the messages above say why. Run the same command to try again.")
    except KeyboardInterrupt:
        sys.exit(130)
