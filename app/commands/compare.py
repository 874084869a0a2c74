"""Run several samplers on the same tables, and compare their mixing, cost and accuracy."""

import argparse

from entscene.commands._executors import add_scheduler_option
from entscene.commands._options import add_out_option, add_table_options
from entscene.commands._sampling import add_sampling_options, sampling_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("tables", nargs="+", metavar="TABLE", help="tracklet tables, as for fit")
    parser.add_argument(
        "--samplers",
        metavar="A,B",
        help="of blocked, single-site, numpyro, mi-bgs, spmi and smi (default: blocked,mi-bgs,spmi,smi); "
        "with any of the last three, the model is paper for all",
    )
    add_out_option(parser, protect=("comparison.csv", "boundaries.csv"))
    add_scheduler_option(parser)
    add_sampling_options(parser, sampler=False)
    add_table_options(parser)


def main(args: argparse.Namespace) -> None:
    from entscene.api.compare import DEFAULT_SAMPLERS, compare

    samplers = DEFAULT_SAMPLERS if args.samplers is None else args.samplers
    comparison = compare(args.tables, samplers, executor=args.scheduler, **sampling_options(args))
    comparison.save(args.out)
    print(f"{comparison}\nSaved in {args.out}")
