"""One whole sweep of the blocked sampler beside Dynamax's sweep of a plain HMM, at D = 128 and K = 100.

python benchmarks/sweeps.py [ROWS ...]
"""

import sys
import time

import jax
import numpy as np
from dynamax_sweep import dynamax_sweep
from timing import milliseconds, print_table

import entscene
from entscene.inference.blocked import BlockedGibbs
from entscene.inference.runner import Schedule, run_chains
from entscene.models.design import make_design

CASES = {
    "entscene": ("entscene", {}, []),
    "entscene, all 128 dimensions": ("entscene", {"dimensions": 128}, []),
    "entscene, no `track` column": ("entscene", {}, ["track"]),
    "paper": ("paper", {}, []),
}


def measure(table, model, settings, sweeps):
    """One chain, as `fit` runs it: recording and `lp` included."""
    design = make_design(table, model, settings | {"components": 100})
    began = time.perf_counter()
    run_chains(BlockedGibbs(), design, Schedule(chains=1, warmup=sweeps, draws=1))
    cold = time.perf_counter() - began
    seconds = run_chains(BlockedGibbs(), design, Schedule(chains=1, warmup=sweeps, draws=sweeps)).seconds
    return design.n_items, 1000 * seconds["sampling"] / (2 * sweeps), cold - seconds["sampling"] / 2


def main(sizes):
    rows = []
    for size in sizes:
        table, sweeps = entscene.simulate(size, seed=3), max(25, 300_000 // size)
        peer = dynamax_sweep(size, 128, 100)
        for name, (model, settings, dropped) in CASES.items():
            items, ours, setup = measure(table.drop(columns=dropped), model, settings, sweeps)
            theirs = np.median([milliseconds(peer, 3, 3)[0] for _ in range(5)])
            rows.append(
                [
                    f"{size:,}",
                    name,
                    f"{items:,}",
                    f"{ours:.1f}",
                    f"{theirs:.1f}",
                    f"{theirs / ours:.1f}",
                    f"{setup:.0f}",
                ]
            )
            print(*rows[-1], file=sys.stderr)
    print_table(
        ["Rows", "Model", "Items", "Sweep, ms", "Dynamax, ms", "Ratio", "Set-up and compiling, s"], rows
    )


if __name__ == "__main__":
    jax.config.update("jax_enable_compilation_cache", False)
    main([int(size) for size in sys.argv[1:]] or [3000, 30_000])
