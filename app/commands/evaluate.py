"""Score a result against labels, with the measures of both papers."""

import argparse

from entscene.commands._options import add_table_options

_MEANINGS = {
    "pk": "segmentation error (lower is better)",
    "window_diff": "WindowDiff (lower is better)",
    "f_scene": "harmonic mean of coverage and 1 - overflow",
    "coverage": "share of a true scene kept together",
    "overflow": "spill into neighbouring scenes (lower is better)",
    "s2": "Pk over three windows (lower is better)",
    "sp2": "found scenes that lie within one true scene",
    "ns2": "scenes found",
    "boundary_precision": "found boundaries within the tolerance of a true one",
    "boundary_recall": "true boundaries within the tolerance of a found one",
    "adjusted_rand": "agreement of the entities (0 is chance)",
    "purity": "selected clusters that stand for one person",
    "person_coverage": "persons for whom a selected cluster stands",
    "identity_accuracy": "detections with the right object",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("result", metavar="RESULT", help="a result folder, or one table from it")
    parser.add_argument(
        "truth",
        metavar="TRUTH",
        nargs="*",
        help="labelled tables, in the order in which they were fitted (default: the result's true_ columns)",
    )
    for flag, unit, what in [
        ("--tolerance", "SECONDS", "of a scene boundary (default: 5)"),
        ("--row-tolerance", "ROWS", "of a scene boundary in a table without times (default: 2)"),
        ("--frame-tolerance", "FRAMES", "of a shot transition (default: 2)"),
    ]:
        parser.add_argument(flag, type=float, metavar=unit, help=f"allowed error {what}")
    parser.add_argument("--video", metavar="NAME", help="score only this video of the truth")
    parser.add_argument("--by-video", action="store_true", help="print each video's measures, not their mean")
    parser.add_argument("--json", action="store_true", help="print JSON")
    add_table_options(parser, unknown=False)


def main(args: argparse.Namespace) -> None:
    from entscene.api.evaluate import evaluate

    names = ("tolerance", "row_tolerance", "frame_tolerance", "columns", "video", "by_video")
    options = {name: getattr(args, name) for name in names if getattr(args, name) is not None}
    scores = evaluate(args.result, args.truth or None, **options)
    if args.json:
        print(scores.to_json(orient="index", indent=2))
    elif args.by_video:
        print(scores.T.to_string(float_format="{:.3f}".format, na_rep="undefined"))
    else:
        for name, value in scores.items():
            shown = "undefined" if value != value else f"{value:.3f}"
            print(f"{name:<20}{shown:>10}  {_MEANINGS.get(name, '')}".rstrip())
