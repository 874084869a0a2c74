"""The sticky HDP-HMM: a sweep's time beside Dynamax's, recovery of known states, and real sequences.

python benchmarks/sticky.py [sweeps] [recovery] [accuracy]
"""

import sys

import jax
import numpy as np
import pandas as pd
from dynamax_sweep import dynamax_sweep, separated_states
from timing import DATA, milliseconds, show

import entscene
from entscene.inference.keys import chain_key
from entscene.inference.measures import adjusted_rand, identity_accuracy
from entscene.inference.sticky import StickyGibbs
from entscene.models.runtime import use_compilation_cache
from entscene.models.sticky_hdp_hmm import make_sticky_design

SWEEPS_AT_ONCE = 25


def sticky_sweeps(points, n_states):
    """A function that makes 25 sweeps, each with its record, as `fit` does. The chain is warmed up."""
    kernel, design = StickyGibbs(), make_sticky_design(points, {"components": n_states})
    problem = kernel.prepare(design)
    state, calls = jax.device_put(kernel.start(np.random.default_rng(0), design, problem, "auto")), 0

    @jax.jit
    def advance(key, state, problem):
        def one(state, key):
            state = kernel.step(key, state, problem)
            return state, kernel.draw(state, problem)

        return jax.lax.scan(one, state, jax.random.split(key, SWEEPS_AT_ONCE))

    def run():
        nonlocal state, calls
        calls += 1
        state = jax.block_until_ready(advance(chain_key(calls), state, problem))[0]

    for _ in range(4):
        run()
    return run


def sweeps():
    cases = [(3000, 12, 0.6), (30_000, 12, 0.6), (3000, 60, 0.6), (3000, 12, 5.0)]
    for n_points, n_true, noise in cases:
        ours = sticky_sweeps(separated_states(n_points, 128, n_true, noise=noise)[0], 100)
        theirs = dynamax_sweep(n_points, 128, 100)
        # Taking turns puts both under the same load.
        turns = [[milliseconds(ours, 1, SWEEPS_AT_ONCE), milliseconds(theirs, 4, 4)] for _ in range(7)]
        (wall, cpu), (peer_wall, peer_cpu) = np.median(turns, axis=0)
        yield {
            "points": n_points,
            "true states": n_true,
            "noise sd": noise,
            "ms": wall,
            "Dynamax ms": peer_wall,
            "times as fast": peer_wall / wall,
            "CPU ms": cpu,
            "Dynamax CPU ms": peer_cpu,
            "times less CPU": peer_cpu / cpu,
        }


def recovery():
    for init in ("auto", "one", "random"):
        found = []
        for seed in range(10):
            points, states = separated_states(3000, seed=seed)
            options = {
                "chains": 1,
                "warmup": 300,
                "draws": 100,
                "seed": seed,
                "init": init,
                "progress": False,
            }
            entity = entscene.fit(points, "sticky-hdp-hmm", **options).tracklets.entity
            found.append(entity.nunique() == 12 == (pd.crosstab(entity, states) > 0).sum(axis=None))
        yield {"init": init, "seeds of 10 with exactly the 12 states": sum(found)}


def accuracy():
    for settings in ({"components": 12}, {"components": 20}, {"components": 64}, {}):
        options = {"chains": 2, "warmup": 300, "draws": 200, "progress": False}
        result = entscene.fit(DATA / "other/mocap6.npz", "sticky-hdp-hmm", settings=settings, **options)
        truth, found = result.tracklets.true_entity, result.tracklets.entity
        yield {
            "settings": settings,
            "true states": truth.nunique(),
            "found": found.nunique(),
            "adjusted Rand": adjusted_rand(truth, found),
            "one-to-one accuracy": identity_accuracy(truth, found),
            "purity": pd.crosstab(truth, found).max().sum() / len(truth),
            "converged": result.converged,
        }


if __name__ == "__main__":
    use_compilation_cache()
    for part in (sweeps, recovery, accuracy):
        if part is accuracy and not DATA.is_dir():
            print(f"No real data in {DATA}; set ENTSCENE_SHARED to its folder.")
        elif part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            show(part.__name__.capitalize(), part())
