"""Extract face tracklets, shots and objects from a video.

Writes tracklets.npz for `fit`, shots.npz for `lsu`, detections.csv for `reid`, extract.json and thumbnails.
"""

import argparse

from entscene.commands._options import add_out_option
from entscene.commands._video_options import add_extract_options, print_notes, video_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("video", metavar="VIDEO", help="a video file")
    add_out_option(parser)
    add_extract_options(parser)


def main(args: argparse.Namespace) -> None:
    from entscene.api.extract import extract

    found = extract(args.video, **video_options(args))
    found.save(args.out)
    print_notes(found.warnings, found.left_out)
    print(
        f"{len(found.shots)} shot(s), {len(found.tracklets)} tracklet(s) in "
        f"{found.tracklets['track'].nunique()} face track(s) and {len(found.detections)} object detection(s) "
        f"in {found.duration:.1f} s of video. Wrote {args.out}"
    )
