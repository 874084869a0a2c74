"""Every command in a fresh process, cold and warm, and its Python function; then `fit` at scale.

    python benchmarks/commands.py [commands] [scale]

Cold is with an empty compilation cache. The function is timed on its second call in one process.
"""

import json
import shutil
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from timing import DATA, in_process, print_table, require_data

import entscene

BRIEF = {"chains": 2, "warmup": 50, "draws": 100}
FLAGS = [word for name, value in BRIEF.items() for word in (f"--{name}", value)]


def command(folder, *arguments):
    out = [] if arguments[0] in ("--help", "evaluate", "learn") else ["--out", folder / arguments[0]]
    return in_process(["-m", "entscene", *arguments, *out], ENTSCENE_CACHE=str(folder / "cache"))


def second_call(function):
    function()
    began = time.perf_counter()
    function()
    return time.perf_counter() - began


def write_boxes(path, n_frames=15_000):
    """Ten minutes of two faces, which change every 100 frames."""
    rng, (frame, side) = np.random.default_rng(9), np.divmod(np.arange(2 * n_frames), 2)
    features = rng.normal(size=(n_frames // 50, 128))[frame // 100 * 2 + side] + rng.normal(
        0, 0.3, (len(frame), 128)
    )
    np.savez(
        path, frame=frame, x1=300 * side, y1=0 * side, x2=300 * side + 80, y2=0 * side + 80, features=features
    )
    return path


def commands(folder):
    table, turns = folder / "simulate" / "tracklets.npz", folder / "turns.csv"
    simulated = entscene.simulate(600, dims=1, seed=9)
    simulated.drop(columns="features").assign(
        entity=simulated.true_entity, known=simulated.true_scene
    ).to_csv(turns)
    boxes = write_boxes(folder / "boxes.npz")
    shots, detections = DATA / "shot-features" / "bbc_06.npz", DATA / "kitchen" / "detections.csv"
    video, samplers = DATA / "video" / "sintel_trailer.mp4", ["blocked", "single-site"]
    cases = {
        "--help": ([], None),
        "demo": ([], entscene.demo),
        "simulate": (["--seed", 9], lambda: entscene.simulate(seed=9)),
        "fit": ([table], lambda: entscene.fit(table)),
        "evaluate": ([folder / "fit", table], lambda: entscene.evaluate(folder / "fit", table)),
        "compare": (
            [turns, "--samplers", ",".join(samplers), *FLAGS],
            lambda: entscene.compare(turns, samplers, **BRIEF),
        ),
        "ablate": ([turns, *FLAGS], lambda: entscene.ablate(turns, **BRIEF)),
        "learn": ([turns, "--scene", "known"], lambda: entscene.learn(turns, scene="known")),
        "tracklets": ([boxes, "--fps", 25], lambda: entscene.tracklets(boxes, fps=25)),
        "lsu": ([shots], lambda: entscene.lsu(shots)),
        "reid": ([detections], lambda: entscene.reid(detections)),
        "shots": ([video, "--no-cache"], lambda: entscene.shots(video, cache=False)),
        "extract": (
            [video, "--preset", "paper", "--no-cache"],
            lambda: entscene.extract(video, preset="paper", cache=False),
        ),
        "run": (
            [video, "--preset", "paper", "--no-cache", *FLAGS],
            lambda: entscene.run(video, preset="paper", cache=False, **BRIEF),
        ),
    }
    rows = []
    for name, (arguments, function) in cases.items():
        shutil.rmtree(folder / "cache", ignore_errors=True)
        cold, warm = (command(folder, name, *arguments) for _ in range(2))
        rows.append(
            [
                f"`{name}`",
                f"{cold.wall:.2f}" if cold.wall < 1 else f"{cold.wall:.1f}",
                f"{warm.wall:.2f}" if warm.wall < 1 else f"{warm.wall:.1f}",
                f"{second_call(function):.1f}" if function else "",
                f"{warm.megabytes / 1024:.1f}",
            ]
        )
        print(*rows[-1], file=sys.stderr, flush=True)
    print_table(["Command", "Cold, s", "Warm, s", "Function, s", "Peak GB"], rows)


def scale(folder):
    rows = []
    for name, size, videos in (
        ("Simulated", 3000, 1),
        ("Simulated", 30_000, 1),
        ("Simulated season", 100_000, 24),
        ("Friends, seasons 2 to 4", 18_552, 71),
    ):
        table = DATA / "casts" / "friends_seasons_2_to_4.csv"
        if name.startswith("Simulated"):
            command(folder, "simulate", "--rows", size, "--videos", videos, "--seed", 11)
            table = folder / "simulate" / "tracklets.npz"
        wall, _, megabytes = command(folder, "fit", table, "--warmup", 25, "--draws", 25)
        run = json.loads((folder / "fit" / "run.json").read_text())
        sweep = 1000 * run["seconds"]["sampling"] / (run["warmup"] + run["draws"])
        rows.append(
            [
                name,
                f"{size:,}",
                videos,
                f"{sweep:.0f}",
                f"{run['seconds']['compiling']:.0f}",
                f"{wall:.0f}",
                f"{megabytes / 1024:.2f}",
            ]
        )
        print(*rows[-1], file=sys.stderr, flush=True)
    print_table(
        ["Table", "Rows", "Videos", "A sweep of 4 chains, ms", "Compiling, s", "Whole command, s", "Peak GB"],
        rows,
    )


if __name__ == "__main__":
    require_data()
    for part in sys.argv[1:] or ["commands", "scale"]:
        with tempfile.TemporaryDirectory() as scratch:
            globals()[part](Path(scratch))
