"""Link another tool's detections into tracklets.

Reads a table of per-frame detections with embeddings, MOT text, or RTTM. Writes tracklets.npz for `fit`.
"""

import argparse

from entscene.commands._options import add_out_option, add_table_options
from entscene.commands._video_options import add_tracklet_frames


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", metavar="FILE", help="frame, x1, y1, x2, y2 and features; or MOT text; or RTTM"
    )
    add_out_option(parser, protect=("tracklets.npz",))
    parser.add_argument("--fps", help="frames a second, such as 25 or 24000/1001")
    parser.add_argument("--embeddings", metavar="FILE", help="one row for each row of FILE, such as a .npy")
    parser.add_argument("--shots", metavar="FILE", help="a shot table, whose cuts no track crosses")
    add_tracklet_frames(parser)
    add_table_options(parser, unknown=False)


def main(args: argparse.Namespace) -> None:
    from entscene.api.tracklets import save_tracklets, tracklets

    table = tracklets(
        args.file,
        fps=args.fps,
        embeddings=args.embeddings,
        shots=args.shots,
        tracklet_frames=args.tracklet_frames,
        columns=args.columns,
    )
    save_tracklets(table, args.out)
    tracks = f" in {len(table[['video', 'track']].drop_duplicates())} track(s)" if "track" in table else ""
    print(f"{len(table)} tracklet(s){tracks}. Wrote {args.out / 'tracklets.npz'}")
