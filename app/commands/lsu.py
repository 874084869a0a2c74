"""Cut a table of shots into story units, and group recurring set-ups and places."""

import argparse

from entscene.commands._options import add_out_option, add_table_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "shots", metavar="SHOTS", help="a shot table with place, objects or colour descriptors"
    )
    parser.add_argument(
        "--method",
        choices=("bayes", "paper"),
        default="bayes",
        help="bayes (default) gives each boundary a probability; paper thresholds Equation 5",
    )
    add_out_option(parser, protect=("shots.csv", "story_units.csv"))
    add_table_options(parser, unknown=False)


def main(args: argparse.Namespace) -> None:
    from entscene.api.lsu import lsu

    units = lsu(args.shots, method=args.method, columns=args.columns)
    units.save(args.out)
    shots = units.shots
    print(
        f"Shots: {len(shots):,}. Story units: {len(units.scenes):,}. Set-ups: {shots['setup'].nunique():,}. "
        f"Places: {shots['place'].nunique():,}. Saved in {args.out}"
    )
