"""Effective draws of the scene count a second: blocked beside single-site and NumPyro, on one posterior.

python benchmarks/samplers.py [faces] [names] [small] [medium]
"""

import sys

import pandas as pd
from timing import DATA, print_table, require_data

import entscene
from entscene.inference.diagnostics import rhat_and_ess

COLUMNS = [
    "Input",
    "Sampler",
    "Draws",
    "Scenes",
    "R-hat",
    "ESS",
    "Compiling, s",
    "Sampling, s",
    "ESS/s",
    "Ratio",
]


def race(name, table, settings, sweeps):
    """`sweeps` has each sampler's warm-up and draws. Only the seconds of the draws that are kept count."""
    best = None
    for sampler, (warmup, draws) in sweeps.items():
        options = {"chains": 2, "warmup": warmup, "draws": draws, "progress": False}
        result = entscene.fit(table, sampler=sampler, settings=settings, **options)
        n_scenes, seconds = result.posterior["posterior"]["n_scenes"].to_numpy(), result.run["seconds"]
        rhat, ess = rhat_and_ess(n_scenes)
        sampling = seconds["sampling"] * draws / (draws + result.run["warmup"])
        best = best or ess / sampling
        cells = [name, sampler, f"2 x {draws:,}", f"{n_scenes.mean():.1f}", f"{rhat:.2f}", f"{ess:.0f}"]
        cells += [f"{seconds['compiling']:.0f}", f"{sampling:.1f}", f"{ess / sampling:.3g}"]
        yield [*cells, f"{best * sampling / ess:,.1f}"]


def first_episode(name):
    table = pd.read_csv(DATA / "casts" / name)
    return table[table.video == table.video[0]]


def faces():
    sweeps = dict.fromkeys(["blocked", "single-site"], (200, 3000))
    yield from race("Faces of bbt_s01e01", DATA / "episodes/bbt_s01e01.npz", {}, sweeps)


def names():
    sweeps = dict.fromkeys(["blocked", "single-site"], (200, 3000))
    for name in ("bbt.csv", "got.csv"):
        yield from race(f"Names of the first episode of {name}", first_episode(name), {}, sweeps)


def against_numpyro(name, table, settings):
    yield from race(name, table, settings, {"blocked": (100, 2000), "numpyro": (100, 400)})


def simulated(rows):
    settings = {"components": 8}
    table = entscene.simulate(rows, dims=32, settings=settings | {"kappa": 0.85})
    yield from against_numpyro(f"{rows:,} simulated faces", table, settings)


def small():
    yield from simulated(500)
    yield from against_numpyro("The first 300 names of bbt.csv", first_episode("bbt.csv")[:300], {})


def medium():
    yield from simulated(900)


if __name__ == "__main__":
    require_data()
    parts = [globals()[name] for name in sys.argv[1:] or ["faces", "names", "small", "medium"]]
    print_table(COLUMNS, (row for part in parts for row in part()))
