"""One whole sweep of the blocked sampler beside Dynamax's sweep of a plain HMM, at D = 128 and K = 100.

python benchmarks/sweeps.py [ROWS ...]
"""

import sys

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


def measure(table, model, settings, sweeps, peer):
    """One chain, as `fit` runs it: recording and `lp` included. Taking turns puts both under one load."""
    design = make_design(table, model, settings | {"components": 100})

    def run():
        return run_chains(BlockedGibbs(), design, Schedule(chains=1, warmup=sweeps, draws=sweeps)).seconds

    compiling = run()["compiling"]
    turns = [
        (1000 * run()["sampling"] / (2 * sweeps), milliseconds(peer, sweeps // 4, sweeps // 4)[0])
        for _ in range(5)
    ]
    return design.n_items, *np.median(turns, axis=0), compiling


def main(sizes):
    rows = []
    for size in sizes:
        table, sweeps = entscene.simulate(size, seed=3), max(15, 300_000 // size)
        peer = dynamax_sweep(size, 128, 100)
        for name, (model, settings, dropped) in CASES.items():
            items, ours, theirs, setup = measure(table.drop(columns=dropped), model, settings, sweeps, peer)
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
    print_table(["Rows", "Model", "Items", "Sweep, ms", "Dynamax, ms", "Ratio", "Compiling, s"], rows)


if __name__ == "__main__":
    jax.config.update("jax_enable_compilation_cache", False)
    main([int(size) for size in sys.argv[1:]] or [3000, 30_000])
