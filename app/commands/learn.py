"""Learn kappa and the boundary weights from episodes with labelled scenes.

Prints the options that carry them to `fit` or `run` on other episodes.
"""

import argparse

from entscene.commands._options import add_table_options
from entscene.commands._sampling import add_model_options, sampling_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("tables", nargs="+", metavar="TABLE", help="tables of tracklets, as for fit")
    parser.add_argument(
        "--scene", default="scene", metavar="COLUMN", help="the column of labelled scenes (default: scene)"
    )
    add_model_options(parser)
    add_table_options(parser)


def main(args: argparse.Namespace) -> None:
    from entscene.api.learn import learn

    options = {name: value for name, value in sampling_options(args).items() if name != "seed"}
    learnt = learn(args.tables, args.scene, **options)
    print(f"{learnt.boundaries:,} boundaries at {learnt.candidates:,} candidates. Modes and 90% intervals:")
    print(learnt.table.to_string(index=False, float_format="{:.4f}".format))
    print(f"\n{learnt.options}")
