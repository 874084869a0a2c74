"""The option of the commands that run independent jobs."""

import argparse


def add_scheduler_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--scheduler",
        metavar="ADDRESS",
        help="run the jobs on the Dask cluster at this address (needs the cluster extra)",
    )
