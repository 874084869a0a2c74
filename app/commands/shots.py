"""Find the shots of a video.

Writes shots.csv: one row a shot, with the cut, dissolve, wipe or fade that begins it.
"""

import argparse

from entscene.commands._options import add_out_option
from entscene.commands._video_options import add_shot_options, print_notes, video_options
from entscene.features.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("video", metavar="VIDEO", help="a video file")
    add_out_option(parser)
    add_shot_options(parser)
    group = parser.add_argument_group("similar frames, with --method paper")
    group.add_argument("--similar-to", type=int, metavar="FRAME", help="write the frames most like it")
    group.add_argument("--top", type=int, default=4, metavar="K", help="how many of them (4)")


def main(args: argparse.Namespace) -> None:
    if args.similar_to is not None and args.video_method != "paper":
        raise InputError("--similar-to compares visual tags; add --method paper")
    from entscene.api.shots import shots

    found = shots(args.video, **video_options(args))
    similar = None if args.similar_to is None else found.similar(args.similar_to, args.top)
    found.save(args.out, similar)
    print_notes(found.warnings, found.left_out)
    kinds = ", ".join(f"{kind}: {n}" for kind, n in found.shots["transition"][1:].value_counts().items())
    print(
        f"{len(found.shots)} shot(s) in {len(found.times) - 1} frames, {found.times[-1]:.1f} s "
        f"({kinds or 'no transition'}). Wrote {args.out / 'shots.csv'}"
    )
    if similar is not None:
        print(similar.to_string(index=False, float_format="{:.3f}".format))
