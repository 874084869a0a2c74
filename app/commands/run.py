"""Find the scenes of videos, each with its cast, place and objects.

Writes all that `extract`, `fit`, `lsu` and `reid` write, the scenes as chapters, and one report.
"""

import argparse
import sys

from entscene.commands._executors import add_scheduler_option
from entscene.commands._options import add_out_option
from entscene.commands._sampling import add_sampling_options, print_result, sampling_options
from entscene.commands._video_options import add_extract_options, video_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "videos", nargs="+", metavar="VIDEO", help="several share persons, places and objects"
    )
    add_out_option(parser)
    parser.add_argument(
        "--names", metavar="FILE", help="the names.csv of an earlier run, with names filled in"
    )
    parser.add_argument(
        "--resume", action="store_true", help="go on sampling from where a stopped run into --out had come to"
    )
    add_scheduler_option(parser)
    add_extract_options(parser, prefix="shot-")
    add_sampling_options(parser)


def main(args: argparse.Namespace) -> None:
    from entscene.api.result import CHECKPOINT
    from entscene.api.run import run

    result = run(
        args.videos,
        names=args.names,
        executor=args.scheduler,
        checkpoint=args.out / CHECKPOINT,
        resume=args.resume,
        **video_options(args),
        **sampling_options(args),
    )
    result.save(args.out)
    for note in result.run["notes"]:
        print(f"entscene: note: {note}", file=sys.stderr)
    print_result(result)
    print(f"Saved in {args.out}; open {args.out / 'report.html'}")
