"""Print the installed versions of all that `.[dev]` needs: python .ci/pin.py > .ci/constraints.txt"""

import tomllib
from importlib.metadata import distribution
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

PROJECT = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text(encoding="utf-8"))["project"]


def requirements(name: str, extra: str) -> list[Requirement]:
    if name == PROJECT["name"]:
        lines = PROJECT["optional-dependencies"][extra] if extra else PROJECT["dependencies"]
    else:
        lines = distribution(name).requires or []
    needs = map(Requirement, lines)
    return [need for need in needs if need.marker is None or need.marker.evaluate({"extra": extra})]


def main() -> None:
    seen: set[tuple[str, str]] = set()
    waiting = {(PROJECT["name"], ""), (PROJECT["name"], "dev")}
    while waiting:
        seen |= waiting
        needs = [need for package in waiting for need in requirements(*package)]
        waiting = {
            (canonicalize_name(need.name), extra) for need in needs for extra in ("", *need.extras)
        } - seen
    print("# The versions tested on Python 3.11 and Linux, written by .ci/pin.py.")
    # setuptools is left free, since the build and PyTorch each ask for their own.
    for name in sorted({name for name, _ in seen} - {PROJECT["name"], "setuptools"}):
        print(f"{name}=={distribution(name).version}")


if __name__ == "__main__":
    main()
