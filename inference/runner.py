"""Runs chains side by side until they have converged."""

import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int
from tqdm.auto import tqdm

from entscene.features.errors import InputError
from entscene.inference.chains import Chains, Record, count_distinct
from entscene.inference.checkpoint import Checkpoint, Progress
from entscene.inference.diagnostics import Diagnosis, diagnose
from entscene.inference.kernel import Draw, Kernel
from entscene.inference.keys import chain_key
from entscene.inference.restarts import run_restarts
from entscene.inference.start import INITS
from entscene.models.design import Design
from entscene.models.runtime import use_compilation_cache

_CHUNK, WATCH_EVERY = 25, 5
_WARMUP, _FIRST_CHECK = 100, 150
_MAX_DRAWS, _MAX_DRAWS_OF_NAMES = 4000, 8000
"""Tables of names alone are held to stricter diagnostics."""


@dataclass(frozen=True)
class Schedule:
    """Without `draws`, sampling goes on until the chains converge or have `max_draws` each. Without
    `warmup`, it is 100 sweeps, and then a fifth of any sweeps that convergence takes."""

    chains: int = 4
    warmup: int | None = None
    draws: int | None = None
    max_draws: int | None = None
    seed: int = 0
    init: str = "auto"
    keep_labels: int = 0

    def __post_init__(self) -> None:
        for name, least in {
            "chains": 1,
            "warmup": 0,
            "draws": 1,
            "max_draws": 1,
            "seed": 0,
            "keep_labels": 0,
        }.items():
            value = getattr(self, name)
            if value is not None and not (isinstance(value, int | np.integer) and least <= value < 2**63):
                raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")
        if self.init not in INITS:
            raise InputError(f"Unknown init {self.init!r}. Choose {', '.join(INITS)}.")


@dataclass(frozen=True)
class Run:
    chains: Chains
    diagnosis: Diagnosis
    warmup: int
    """Sweeps discarded from each chain."""
    seconds: dict[str, float] = field(default_factory=dict)


# Each chain has a core to itself, so splitting its loops over threads only costs time.
_ONE_CORE = {"xla_disable_hlo_passes": "cpu-parallel-task-assigner", "xla_cpu_prefer_vector_width": 512}


@partial(jax.jit, static_argnums=0, compiler_options=_ONE_CORE)
def _advance(
    kernel: Kernel,
    seed: Int[Array, " 2"],
    first: Int[Array, ""],
    count: Int[Array, ""],
    state: Any,
    problem: Any,
) -> tuple[Any, Draw]:
    """Up to `_CHUNK` sweeps. A sweep's key depends only on the seed, the chain and its own number."""
    key = jax.random.fold_in(chain_key(seed[0]), seed[1])
    record = jax.jit(kernel.draw)  # so that it is traced once for its shapes and its values

    def one(index: Array, carry: tuple[Any, Draw]) -> tuple[Any, Draw]:
        state = kernel.step(jax.random.fold_in(key, first + index), carry[0], problem)
        return state, jax.tree.map(
            lambda kept, new: kept.at[index].set(new), carry[1], record(state, problem)
        )

    empty = jax.tree.map(
        lambda leaf: jnp.zeros((_CHUNK, *leaf.shape), leaf.dtype), record.eval_shape(state, problem)
    )
    return jax.lax.fori_loop(0, count, one, (state, empty))


class _Workers:
    """Advances each chain on a thread of its own, and spreads the chains over JAX's devices."""

    def __init__(self, kernel: Kernel, seed: int, pool: ThreadPoolExecutor) -> None:
        self.kernel, self.seed, self.pool = kernel, seed, pool
        self.seconds = {"compiling": 0.0, "sampling": 0.0}

    def load(self, problem: Any, states: list[Any]) -> None:
        began = time.perf_counter()
        self.problems = [jax.device_put(problem, device) for device in jax.local_devices()[: len(states)]]
        for chain in range(len(self.problems)):
            self._run(0, 0, chain, states[chain])
        self.seconds["compiling"] += time.perf_counter() - began

    def advance(self, states: list[Any], first: int, count: int) -> tuple[list[Any], Draw]:
        began = time.perf_counter()
        new_states, draws = zip(
            *self.pool.map(partial(self._run, first, count), range(len(states)), states), strict=True
        )
        self.seconds["sampling"] += time.perf_counter() - began
        return list(new_states), jax.tree.map(lambda *leaves: np.stack(leaves)[:, :count], *draws)

    def _run(self, first: int, count: int, chain: int, state: Any) -> tuple[Any, Draw]:
        place = chain % len(self.problems)
        state = jax.device_put(state, jax.local_devices()[place])
        state, draws = _advance(
            self.kernel,
            np.array([self.seed, chain]),
            np.int64(first),
            np.int64(count),
            state,
            self.problems[place],
        )
        return state, jax.device_get(draws)


def run_chains(
    kernel: Kernel,
    design: Design,
    schedule: Schedule,
    *,
    progress: bool = False,
    checkpoint: Path | None = None,
    resume: bool = False,
    watch: Callable[[list[Any], Design, Any], None] | None = None,
) -> Run:
    """Sample. With `checkpoint`, progress is saved to that file now and then, and `resume` goes on from it.

    After warm-up, `watch` is shown the states, the design and the problem every `WATCH_EVERY` sweeps.
    """
    use_compilation_cache()
    max_draws = schedule.max_draws or (_MAX_DRAWS if design.n_dims else _MAX_DRAWS_OF_NAMES)
    if kernel.stops_itself:
        limits = (schedule.chains, schedule.seed, schedule.init, max_draws)
        return Run(*run_restarts(kernel, design, *limits, progress))
    kernel = kernel.for_warmup(_WARMUP if schedule.warmup is None else schedule.warmup)
    store = Checkpoint(checkpoint, kernel, design, schedule)
    design = kernel.plan(design)
    problem = kernel.prepare(design)
    states = [
        kernel.start(np.random.default_rng([schedule.seed, chain]), design, problem, schedule.init)
        for chain in range(schedule.chains)
    ]
    warmup = _WARMUP if schedule.warmup is None else schedule.warmup
    most_labels = max(400 // schedule.chains, 50, 3 * schedule.keep_labels)
    now = Progress(
        states,
        Record(most_labels),
        sweeps=0,
        warm_until=warmup,
        goal=schedule.draws or min(_FIRST_CHECK, max_draws),
    )
    if resume:
        now, design, problem = store.load(now, design, problem)

    with (
        ThreadPoolExecutor(os.cpu_count()) as pool,
        tqdm(
            initial=now.sweeps,
            desc="Compiling",
            unit=" sweeps",
            disable=None if progress else True,
            leave=False,
        ) as bar,
    ):
        workers = _Workers(kernel, schedule.seed, pool)
        workers.load(problem, now.states)
        while True:
            warming = now.sweeps < now.warm_until
            bar.total = now.warm_until + now.goal
            bar.set_description("Warming up" if warming else "Sampling")
            count = min(_CHUNK, now.warm_until - now.sweeps if warming else now.goal - now.record.length)
            count = min(count, WATCH_EVERY) if watch and not warming else count
            now.states, draws = workers.advance(now.states, now.sweeps, count)
            now.sweeps += count
            bar.update(count)

            crowding = [
                int(count_distinct(np.asarray(labels)[:, -1, : design.n_items]).max())
                for labels in (draws.entity, draws.look)
            ]
            if grown := kernel.grow(now.states, design, problem, *crowding):
                # The prior depends on the truncation, so what was drawn under the old one is dropped.
                now.states, design, problem = grown
                now.record, now.warm_until = Record(most_labels), now.sweeps + warmup
                now.growth.append(crowding)
                bar.set_description("Compiling")
                jax.clear_caches()  # the outgrown program holds hundreds of megabytes
                workers.load(problem, now.states)
            elif not warming:
                now.record.add(draws, design)
                if watch:
                    watch(now.states, design, problem)
            if now.record.length == now.goal:
                skip = now.goal // 5 if schedule.warmup is None and schedule.draws is None else 0
                chains = now.record.chains(design, skip)
                diagnosis = diagnose(chains)
                cap = max_draws if schedule.warmup is not None else max_draws * 5 // 4
                if schedule.draws or diagnosis.converged or now.goal >= cap:
                    return Run(chains, diagnosis, now.warm_until + skip, workers.seconds)
                now.goal = min(cap, now.goal + max(2 * _CHUNK, now.goal // 4 // _CHUNK * _CHUNK))
            store.save_if_due(now)
