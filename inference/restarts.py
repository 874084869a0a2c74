"""Runs a sampler that has a stopping rule of its own. Each restart gives one draw: its last state."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import jax
import numpy as np
import pandas as pd
from tqdm.auto import tqdm

from entscene.inference.chains import Chains, Record, count_distinct
from entscene.inference.diagnostics import Diagnosis
from entscene.inference.kernel import Draw, Kernel
from entscene.inference.keys import chain_key
from entscene.models.design import Design


@partial(jax.jit, static_argnums=0)
def run_step(kernel: Kernel, numbers: np.ndarray, state: Any, problem: Any) -> tuple[Any, Draw]:
    seed, restart, iteration = numbers
    state = kernel.step(
        jax.random.fold_in(jax.random.fold_in(chain_key(seed), restart), iteration), state, problem
    )
    return state, kernel.draw(state, problem)


def run_restarts(
    kernel: Kernel, design: Design, restarts: int, seed: int, init: str, most_steps: int, progress: bool
) -> tuple[Chains, Diagnosis, int, dict[str, float]]:
    """The fields of a `Run`."""
    design = kernel.plan(design)
    problem = kernel.prepare(design)
    states = [
        kernel.start(np.random.default_rng([seed, each]), design, problem, init) for each in range(restarts)
    ]
    seconds, steps = {"compiling": 0.0, "sampling": 0.0}, 0
    draws: list[Any] = [None] * restarts

    def advance(restart: int) -> None:
        states[restart], draw = run_step(kernel, np.array([seed, restart, steps]), states[restart], problem)
        draws[restart] = jax.device_get(draw)

    with (
        ThreadPoolExecutor(os.cpu_count()) as pool,
        tqdm(desc=kernel.name, unit=" iterations", disable=None if progress else True, leave=False) as bar,
    ):
        running = list(range(restarts))
        while running and steps <= most_steps:
            began = time.perf_counter()
            if steps == 0:
                states = jax.device_put(states)
                run_step.lower(kernel, np.zeros(3, int), states[0], problem).compile()
            compiled = time.perf_counter()
            list(pool.map(advance, running))
            seconds["compiling"] += compiled - began
            seconds["sampling"] += time.perf_counter() - compiled
            bar.update()
            n_entities = max(int(count_distinct(draw.entity[: design.n_items])) for draw in draws)
            if grown := kernel.grow(states, design, problem, n_entities, n_entities):
                (states, design, problem), steps, running = grown, 0, list(range(restarts))
            else:
                steps, running = steps + 1, [each for each in running if not kernel.has_stopped(states[each])]

    record = Record(most_labels=1)
    record.add(jax.tree.map(lambda *leaves: np.stack(leaves)[:, None], *draws), design)
    chains = record.chains(design)
    return chains, _spread(chains, kernel.name, len(running)), steps - 1, seconds


def _spread(chains: Chains, name: str, n_unfinished: int) -> Diagnosis:
    ends = pd.DataFrame({key: values[:, 0] for key, values in (chains.parameters | chains.stats).items()})
    table = pd.DataFrame(
        {"mean": ends.mean(), "rhat": np.nan, "ess": np.nan, "converged": False}
        | {"sd": ends.std(), "low": ends.min(), "high": ends.max()}
    )
    scenes, entities = (
        " to ".join(dict.fromkeys(f"{table[end][count]:.0f}" for end in ("low", "high")))
        for count in ("n_scenes", "n_entities")
    )
    verdict = (
        f"APPROXIMATE: {name} does not sample the posterior, so R-hat and ESS do not apply, and "
        f"probabilities are shares of restarts. Over {len(ends)} restart{'s' * (len(ends) != 1)}: "
        f"{scenes} scenes, {entities} entities."
    )
    if n_unfinished:
        verdict += (
            f" {n_unfinished} met the cap on iterations before their own stopping rule; raise max_draws."
        )
    return Diagnosis(table, False, verdict)
