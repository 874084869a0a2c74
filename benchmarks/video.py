"""Accuracy, speed and memory of `entscene shots` and `entscene extract`, beside PySceneDetect (Linux).

    python benchmarks/video.py [--quick] [--hour]

Needs the shared videos and weights (ENTSCENE_SHARED) and the `benchmarks` extra. Every command runs in a
fresh process with stages off, so start-up counts. The long videos are the 720p sitcom clip, repeated.
"""

import argparse
import os
import tempfile
from pathlib import Path

import av
import pandas as pd
from timing import SHARED, in_process, require_data

VIDEOS, WEIGHTS = SHARED / "data/video", SHARED / "weights"


def repeat(source, times, path):
    """Join copies of a clip without encoding it again, and return the seconds."""
    with av.open(str(path), "w") as joined:
        with av.open(str(source)) as clip:
            stream = joined.add_stream_from_template(clip.streams.video[0])
            ticks, time_base = clip.streams.video[0].duration, clip.streams.video[0].time_base
        for turn in range(times):
            with av.open(str(source)) as clip:
                for packet in clip.demux(video=0):
                    if packet.size:
                        packet.pts, packet.dts = packet.pts + turn * ticks, packet.dts + turn * ticks
                        packet.stream = stream
                        joined.mux(packet)
    return float(times * ticks * time_base)


def measure(*arguments):
    return in_process(["-m", *arguments])


def ours(video, out, *options):
    return measure("entscene", "shots", video, "--no-cache", "--out", out, *options)


def theirs(video, out):
    listing = ("list-scenes", "--skip-cuts", "-f", "peer.csv")
    return measure("scenedetect", "-q", "-i", video, "-o", out, "detect-adaptive", *listing)


def hits(truth, cuts):
    """Transitions with a reported cut within 2 frames. Each cut counts once."""
    free = sorted(cuts)
    for first, last in truth[["first", "last"]].to_numpy():
        near = [cut for cut in free if first - 2 <= cut <= last + 2]
        if near:
            free.remove(near[0])
    return len(cuts) - len(free)


def accuracy(scratch, quick):
    def our_cuts(video, *options):
        ours(video, scratch, *options)
        return pd.read_csv(scratch / "shots.csv")["first_frame"][1:]

    def their_cuts(video):
        theirs(video, scratch)
        return pd.read_csv(scratch / "peer.csv")["Start Frame"][1:] - 1

    paper = ("--method", "paper", "--object-detector", "none")
    detectors = {"entscene shots": our_cuts, "PySceneDetect adaptive": their_cuts}
    if not quick:
        detectors["--method paper, colour tags"] = lambda video: our_cuts(video, *paper, "--preset", "paper")
        detectors["--method paper, DINOv2 tags"] = lambda video: our_cuts(video, *paper)
    truth = pd.read_csv(VIDEOS / "transitions.csv")
    print(f"| Detector | Found of {len(truth)} | False | F1 |\n| --- | --- | --- | --- |")
    for name, detect in detectors.items():
        cuts = {video: detect(VIDEOS / video) for video in truth["video"].unique()}
        found = sum(hits(rows, cuts[video]) for video, rows in truth.groupby("video"))
        reported = sum(map(len, cuts.values()))
        print(f"| {name} | {found} | {reported - found} | {2 * found / (reported + len(truth)):.3f} |")


def speed(scratch, quick, hour):
    def row(name, seconds, runs):
        wall, cpu, memory = min(runs)
        print(f"| {name} | {seconds:.0f} | {wall:.1f} | {cpu:.1f} | {seconds / wall:.1f} | {memory:.0f} |")

    print("\n| Command | Video, s | Wall, s | CPU, s | Times real time | Peak MB |\n" + "| --- " * 6 + "|")
    video, clip = scratch / "long.mp4", VIDEOS / "sitcom_clip.mp4"
    seconds = repeat(clip, 10, video)
    pairs = [(ours(video, scratch), theirs(video, scratch)) for _ in range(1 if quick else 2)]
    row("entscene shots", seconds, [pair[0] for pair in pairs])
    row("PySceneDetect adaptive", seconds, [pair[1] for pair in pairs])
    os.environ["ENTSCENE_CACHE"] = str(scratch / "empty")  # From here on, nothing is compiled beforehand.
    row("entscene shots, first use (compiles)", seconds, [ours(video, scratch)])

    faces = ("--face-detector", WEIGHTS / "yunet.onnx", "--face-recogniser", WEIGHTS / "mobilefacenet.onnx")
    for times in [1, *([] if quick else [3]), *([58] if hour else [])]:
        seconds = repeat(clip, times, video)
        options = (*faces, "--object-detector", "none", "--no-cache", "--out", scratch)
        row("entscene extract", seconds, [measure("entscene", "extract", video, *options)])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="leave out the paper's method and the repeats")
    parser.add_argument(
        "--hour", action="store_true", help="also extract an hour of video (about 12 minutes)"
    )
    parser.add_argument("--only", choices=("accuracy", "speed"))
    args = parser.parse_args()
    require_data()
    with tempfile.TemporaryDirectory() as scratch:
        if args.only != "speed":
            accuracy(Path(scratch), args.quick)
        if args.only != "accuracy":
            speed(Path(scratch), args.quick, args.hour)


if __name__ == "__main__":
    main()
