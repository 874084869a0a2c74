"""Effective draws of the scene count a second: blocked beside single-site and NumPyro, on one posterior.

python benchmarks/samplers.py [episode] [tiny] [small]
"""

import os
import sys
from pathlib import Path

import entscene
from entscene.inference.diagnostics import rhat_and_ess

DATA = Path(os.environ.get("ENTSCENE_SHARED", Path(__file__).parents[2] / "shared")) / "data"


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
        print(f"| {' | '.join(cells)} | {best * sampling / ess:,.1f} |", flush=True)


def episode():
    path = DATA / "episodes/bbt_s01e01.npz"
    if not path.exists():
        print(f"No {path}; set ENTSCENE_SHARED to the shared folder.", file=sys.stderr)
        return
    race(path.stem, path, {}, {"blocked": (100, 400), "single-site": (100, 800)})


def tiny():
    settings = {"components": 6}
    table = entscene.simulate(200, dims=4, settings=settings | {"kappa": 0.7})
    race("200 simulated rows", table, settings, {"blocked": (100, 1000), "numpyro": (100, 300)})


def small():
    settings = {"components": 8}
    table = entscene.simulate(500, dims=32, settings=settings | {"kappa": 0.85})
    race("500 simulated rows", table, settings, {"blocked": (100, 500), "numpyro": (30, 70)})


if __name__ == "__main__":
    columns = "Input | Sampler | Draws | Scenes | R-hat | ESS | Compiling, s | Sampling, s | ESS/s | Ratio"
    print(f"| {columns} |")
    print("|" + " --- |" * 10)
    for part in sys.argv[1:] or ["episode", "tiny", "small"]:
        {"episode": episode, "tiny": tiny, "small": small}[part]()
