"""Give each static object one name across shots, and list its timeline."""

import argparse

from entscene.commands._options import add_out_option, add_table_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("detections", metavar="DETECTIONS", help="a table of boxes with their classes")
    parser.add_argument(
        "--shots",
        metavar="SHOTS",
        help="a shot table, or shots.csv from lsu (default: all shots show one place)",
    )
    parser.add_argument(
        "--images",
        metavar="DIR",
        help="frames named like frame_120.png or shot_07.jpg, for the objects' colours",
    )
    parser.add_argument(
        "--method",
        choices=("layout", "paper"),
        default="layout",
        help="layout (default) matches 3-D layouts against all views; paper follows Equations 6 to 9",
    )
    add_out_option(parser, protect=("detections.csv", "objects.csv"))
    add_table_options(parser, unknown=False)


def main(args: argparse.Namespace) -> None:
    from entscene.api.reid import reid

    found = reid(args.detections, args.shots, method=args.method, images=args.images, columns=args.columns)
    found.save(args.out)
    names = found.detections["object"]
    print(
        f"Detections: {len(names):,}. Objects: {names.nunique():,}. "
        f"Persons and animals left out: {names.isna().sum():,}. Saved in {args.out}"
    )
