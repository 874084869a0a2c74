"""A test of any kernel against the enumerated posterior of a tiny design."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import jax
import numpy as np
import pandas as pd
from jaxtyping import Array, PRNGKeyArray
from scipy import stats

from entscene.inference.enumeration import events, exact_posterior
from entscene.inference.kernel import Kernel
from entscene.inference.keys import chain_key
from entscene.models.design import Design
from entscene.models.runtime import use_compilation_cache
from entscene.models.settings import parse_settings

_ROUND = 50
_HYPERPARAMETERS = {
    **{"kappa": 0.45, "gap_weight": 0.6, "duration_weight": 0.4, "context_weight": -0.5},
    **{"gamma": 4.0, "alpha_rate": 0.7, "cast_size": 1.5, "rho": 0.35, "rho_track": 0.6, "eps": 0.2},
    **{"look_concentration": 1.3, "look_variety": 0.8},
    **{"entity_var": 0.7, "look_var": 0.5, "track_var": 0.15, "noise_var": 0.3},
}


def enumerable_design(
    model: str = "entscene",
    settings: Mapping[str, Any] | None = None,
    *,
    features: bool = True,
    links: bool = True,
    labels: tuple[int, ...] = (-1,) * 6,
) -> Design:
    """Six items in two videos, three components and fixed hyperparameters, with one of each awkward thing:
    a unit of two items, a unit of none, an overlap, and a link across a candidate. -1 is no label."""
    paper_casts = {} if parse_settings(model, settings).cast_prior else {"beta": 1.5}
    chosen = parse_settings(model, _HYPERPARAMETERS | paper_casts | dict(settings or {}))
    label = np.array(labels)
    item = np.repeat(np.arange(6), [2, 1, 3, 1, 1, 1] if features and chosen.track_noise else 1)
    centres = np.array([[0.9, 0.2], [0.6, -0.3], [-0.8, 0.5], [0.1, 0.9], [-1.0, -0.2], [0.8, 0.0]])
    overlaps = np.array([[1, 2]])[: int(chosen.overlap and (label[1:3] < 0).any())]
    return Design(
        settings=chosen,
        components=3,
        n_dims=2 * features,
        item=item,
        unit=np.array([0, 1, 1, 2, 4, 5]),
        predecessor=np.array([-1, 0, -1, 1, -1, -1]) if links else np.full(6, -1),
        same_track=np.array([0, 0, 0, 1, 0, 0], bool),
        unit_video=np.array([0, 0, 0, 0, 0, 1]),
        covariates=np.array([[0, 0.3, 2, 0, 1, 0], [0, 1, -1, 0.5, 2, 0]]).T,
        overlaps=overlaps,
        label=label,
        features=centres[item] + np.random.default_rng(0).normal(0, 0.4, (len(item), 2))
        if features
        else None,
        together=np.ones(len(overlaps), int),
    )


def enumeration_test(
    kernel: Kernel, design: Design | None = None, *, chains: int = 40, draws: int = 250, seed: int = 0
) -> pd.Series:
    """A z score for each event's frequency against its exact probability; standard normal if the kernel is
    exact. Errors come from the spread of independent chains, and include the enumeration's own."""
    use_compilation_cache()
    design = design or enumerable_design()
    exact, problem = exact_posterior(design, seed=seed), kernel.prepare(design)
    frequencies = []
    for chain in range(chains):
        state = kernel.start(np.random.default_rng([seed, chain]), design, problem, "auto")
        state, rounds = jax.device_put(state), []
        for count in range(1 + -(-draws // _ROUND)):
            state, drawn = _round(kernel, np.array([seed, chain, count]), state, problem)
            rounds.append(drawn)
        # The first round is warm-up.
        boundary, *labels = map(np.concatenate, zip(*rounds[1:], strict=True))
        labels = [each[:, : design.n_items] for each in labels]
        frequencies.append(events(design, boundary[:, : design.n_units], *labels).mean())

    frequency = pd.DataFrame(frequencies)
    exact = exact.loc[frequency.columns]
    # A rare event's spread over chains can be 0 by luck, so it is taken to be at least that of free draws.
    spread = np.fmax(frequency.var(), exact.probability * (1 - exact.probability) / draws)
    error = np.sqrt(spread / chains + exact.error**2 + 1e-16)
    ratio = (frequency.mean() - exact.probability) / error
    return (np.sign(ratio) * stats.norm.isf(stats.t.sf(ratio.abs(), chains - 1))).rename("z")


@partial(jax.jit, static_argnums=0)
def _round(kernel: Kernel, seed: Array, state: Any, problem: Any) -> tuple[Any, tuple[Array, ...]]:
    def sweep(state: Any, key: PRNGKeyArray) -> tuple[Any, tuple[Array, ...]]:
        state = kernel.step(key, state, problem)
        draw = kernel.draw(state, problem)
        copied = [state.copied] if hasattr(state, "copied") else []
        return state, (draw.boundary, draw.entity, draw.look, *copied)

    key = jax.random.fold_in(jax.random.fold_in(chain_key(seed[0]), seed[1]), seed[2])
    return jax.lax.scan(sweep, state, jax.random.split(key, _ROUND))
