"""Options that several commands share."""

import argparse
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from entscene.features.errors import InputError


class _MapColumn(argparse.Action):
    def __call__(
        self, parser: argparse.ArgumentParser, namespace: Any, values: Any, option_string: str | None = None
    ) -> None:
        ours, _equals, theirs = (part.strip() for part in values.partition("="))
        if not (ours and theirs):
            parser.error(f"--column takes NAME=YOURS, such as features=embedding, not {values!r}")
        namespace.columns = {**(namespace.columns or {}), ours: theirs}


def add_table_options(parser: argparse.ArgumentParser, *, unknown: bool = True) -> None:
    """Add `--column` (as `args.columns`) and, for tables of tracklets, `--unknown`."""
    group = parser.add_argument_group("input tables")
    group.add_argument(
        "--column",
        action=_MapColumn,
        dest="columns",
        metavar="NAME=YOURS",
        help="read your column YOURS as NAME, such as features=embedding (repeatable)",
    )
    if unknown:
        group.add_argument("--unknown", metavar="LABEL", help="the entity label that stands for unobserved")


def add_out_option(parser: argparse.ArgumentParser, *, protect: Sequence[str] = ()) -> None:
    """Add `--out`. `protect` names the outputs that must not be written over an input."""
    parser.add_argument(
        "--out", type=Path, default=Path("out"), metavar="DIR", help="folder for the results (default: out)"
    )
    parser.set_defaults(_protect=protect)


def check_out(args: argparse.Namespace) -> None:
    """Refuse a useless `--out` before the work is done, not after."""
    if not hasattr(args, "_protect") or args.out is None:
        return
    out = Path(args.out).absolute()
    nearest = next(path for path in (out, *out.parents) if path.exists())
    if not nearest.is_dir():
        raise InputError(f"--out {args.out}: {nearest} is a file; name a folder")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise InputError(f"--out {args.out}: cannot write in {nearest}; name another folder")
    outputs = {os.path.realpath(out / name) for name in args._protect}
    for value in vars(args).values():
        for item in value if isinstance(value, list) else [value]:
            if isinstance(item, str | Path) and os.path.realpath(item) in outputs:
                raise InputError(f"the result would be written over the input {item}; give another --out")
