"""Switch each part of the model off in turn, and compare held-out prediction and accuracy."""

import argparse

from entscene.commands._executors import add_scheduler_option
from entscene.commands._options import add_out_option, add_table_options
from entscene.commands._sampling import add_sampling_options, sampling_options


def _axis(text: str) -> tuple[str, list[str]]:
    name, _, listed = text.partition("=")
    values = [value.strip() for value in listed.split(",")]
    if not (name.strip() and all(values)):
        raise argparse.ArgumentTypeError(f"takes NAME=A,B, such as alpha=1,10, not {text!r}")
    return name.strip(), values


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("tables", nargs="+", metavar="TABLE", help="tracklet tables, as for fit")
    parser.add_argument(
        "--grid",
        type=_axis,
        action="append",
        default=[],
        metavar="NAME=A,B",
        help="try every combination of these values instead (repeatable; the names of --set)",
    )
    parser.add_argument(
        "--holdout",
        type=float,
        default=0.2,
        metavar="SHARE",
        help="share of chains to predict (default: 0.2)",
    )
    add_out_option(parser, protect=("ablation.csv", "pointwise.csv", "checks.csv"))
    add_scheduler_option(parser)
    add_sampling_options(parser, sampler=False)
    add_table_options(parser)


def main(args: argparse.Namespace) -> None:
    from entscene.api.ablate import ablate

    grid: dict[str, list[str]] = {}
    for name, values in args.grid:
        grid.setdefault(name, []).extend(values)
    ablation = ablate(
        args.tables, grid, holdout=args.holdout, executor=args.scheduler, **sampling_options(args)
    )
    ablation.save(args.out)
    print(f"{ablation}\nSaved in {args.out}")
