"""Every command in a fresh process, cold and warm, and its Python function; then `fit` at scale.

    python benchmarks/commands.py [commands] [scale]

Cold is with an empty compilation cache. The function is timed on its second call in one process.
"""

import json
import sys
import tempfile
import time
from pathlib import Path

from timing import DATA, in_process, print_table, require_data

import entscene

BRIEF = {"chains": 2, "warmup": 50, "draws": 100}
FLAGS = [word for name, value in BRIEF.items() for word in (f"--{name}", value)]


def command(folder, *arguments):
    out = [] if arguments[0] in ("--help", "evaluate") else ["--out", folder / arguments[0]]
    return in_process(["-m", "entscene", *arguments, *out], ENTSCENE_CACHE=str(folder / "cache"))


def second_call(function):
    function()
    began = time.perf_counter()
    function()
    return time.perf_counter() - began


def commands(folder):
    table, turns = folder / "simulate" / "tracklets.npz", folder / "turns.csv"
    simulated = entscene.simulate(600, dims=1, seed=9)
    simulated.drop(columns="features").rename(columns={"true_entity": "entity"}).to_csv(turns)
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
        "lsu": ([shots], lambda: entscene.lsu(shots)),
        "reid": ([detections], lambda: entscene.reid(detections)),
        "shots": ([video, "--no-cache"], lambda: entscene.shots(video, cache=False)),
        "run": (
            [video, "--preset", "paper", "--no-cache", *FLAGS],
            lambda: entscene.run(video, preset="paper", cache=False, **BRIEF),
        ),
    }
    rows = []
    for name, (arguments, function) in cases.items():
        (cold, _), (warm, memory) = (command(folder, name, *arguments) for _ in range(2))
        rows.append(
            [
                f"`{name}`",
                f"{cold:.1f}",
                f"{warm:.1f}",
                f"{second_call(function):.1f}" if function else "",
                f"{memory:.1f}",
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
        wall, memory = command(folder, "fit", table, "--warmup", 25, "--draws", 25)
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
                f"{memory:.2f}",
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
