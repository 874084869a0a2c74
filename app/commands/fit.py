"""Find the scenes and entities in tables of tracklets."""

import argparse

from entscene.commands._options import add_out_option, add_table_options
from entscene.commands._sampling import add_sampling_options, print_result, sampling_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "tables", nargs="+", metavar="TABLE", help="CSV, Parquet, NPZ or RTTM; several are fitted together"
    )
    add_out_option(parser, protect=("tracklets.csv", "scenes.csv", "entities.csv", "appearances.csv"))
    parser.add_argument(
        "--keep-labels", type=int, metavar="N", help="add N thinned draws of the labels to posterior.nc"
    )
    parser.add_argument(
        "--resume", action="store_true", help="go on from where a stopped run into --out had come to"
    )
    add_sampling_options(parser)
    add_table_options(parser)


def main(args: argparse.Namespace) -> None:
    from entscene.api.fit import fit
    from entscene.api.result import CHECKPOINT

    result = fit(args.tables, checkpoint=args.out / CHECKPOINT, resume=args.resume, **sampling_options(args))
    result.save(args.out)
    print_result(result)
    print(f"Saved in {args.out}")
