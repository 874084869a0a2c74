"""Prior and posterior predictive checks: does the model make scenes like those that it found?"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array, Bool, Int, PRNGKeyArray

from entscene.features.errors import InputError
from entscene.features.geometry import spread_sample
from entscene.inference.chains import Chains
from entscene.inference.geweke import simulate_sites
from entscene.inference.keys import chain_key
from entscene.inference.separate import fitted_apart
from entscene.inference.subsets import select_videos
from entscene.models.design import Design
from entscene.models.entscene import prior
from entscene.models.runtime import use_compilation_cache

_MOST_UNITS = 1500
"""Videos are checked from the first on, until they have this many units."""


@dataclass(frozen=True)
class Checks:
    """One row a draw, one column a statistic."""

    observed: pd.DataFrame
    """Of the table itself, under each posterior draw of its scenes and entities."""
    prior: pd.DataFrame
    posterior: pd.DataFrame

    @property
    def table(self) -> pd.DataFrame:
        """Means, 90% intervals, and the chance that a replicate is above the table's own value."""
        parts = {}
        for kind in ("prior", "posterior"):
            replicated = getattr(self, kind)
            parts[kind] = pd.DataFrame(
                {
                    "observed": self.observed.mean(),
                    "replicated": replicated.mean(),
                    "low": replicated.quantile(0.05),
                    "high": replicated.quantile(0.95),
                    "p_value": ((1 + np.sign(replicated - self.observed)) / 2).mean(),
                }
            )
        return pd.concat(parts, names=["kind", "statistic"]).reset_index()


def predictive_checks(fitted: Any, *, replicates: int = 100, seed: int = 0) -> Checks:
    """Check a `Result` of `fit`, or its `Chains`.

    A replicate is a new video on the same timeline, with new boundaries, weights, casts and labels. Its
    hyperparameters are a draw from their prior, or from their posterior.
    """
    chains = getattr(fitted, "chains", fitted)
    if not isinstance(chains, Chains) or type(chains.design) is not Design:
        raise InputError(
            "Predictive checks need a fresh fit of entscene or paper; a saved one has no labels."
        )
    use_compilation_cache()
    whole, apart = chains.design, fitted_apart(chains.design)
    n_videos = 1 if apart else whole.unit_video[:_MOST_UNITS][-1] + 1
    design = select_videos(whole, np.arange(n_videos)).unobserved()
    design = replace(design, n_dims=0, overlaps=design.overlaps[:0])

    n_kept = chains.entity.shape[0] * chains.entity.shape[1]
    chain, kept = np.divmod(np.resize(spread_sample(n_kept, replicates), replicates), chains.entity.shape[1])
    draw = chains.label_draws[kept]
    hyper = {
        name: _draws_of(chains, name, apart)[chain, draw].reshape(replicates, *shape)
        for name, shape in design.sampled.items()
    }
    simulate = jax.jit(partial(_replicates, design))
    keys = jax.random.split(chain_key(seed), replicates)
    draws = [
        (chains.boundary[chain, draw, : design.n_units], chains.entity[chain, kept, : design.n_items]),
        *(jax.device_get(simulate(keys, hyper, from_prior)) for from_prior in (True, False)),
    ]
    return Checks(*(pd.DataFrame(map(partial(statistics, design), *each)) for each in draws))


def _draws_of(chains: Chains, name: str, apart: bool) -> np.ndarray:
    """Of videos fitted apart, the first one's."""
    if not apart:
        return chains.parameters[name]
    columns = [key for key in chains.parameters if key.rstrip("_0123456789") == name]
    return np.stack([chains.parameters[key][..., 0] for key in columns], axis=-1)


def _replicates(
    design: Design, keys: PRNGKeyArray, hyper: dict[str, Array], from_prior: Bool[Array, ""]
) -> tuple[Array, Array]:
    def one(given: tuple[PRNGKeyArray, dict[str, Array]]) -> tuple[Array, Array]:
        key, *hyper_keys = jax.random.split(given[0], 1 + len(hyper))
        values = {
            name: jnp.where(from_prior, prior(name).sample(hyper_key, value.shape), value)
            for hyper_key, (name, value) in zip(hyper_keys, given[1].items(), strict=True)
        }
        sites = simulate_sites(key, design, values)
        return sites["boundary"] > 0, sites["entity"]

    return jax.lax.map(one, (keys, hyper))


def statistics(
    design: Design, boundary: Bool[np.ndarray, " unit"], entity: Int[np.ndarray, " item"]
) -> dict[str, float]:
    """Lengths count items. A *turn* is a stretch of one entity's items within a scene."""
    _, scene, length = np.unique(np.cumsum(boundary)[design.unit], return_inverse=True, return_counts=True)
    pair = scene * (int(entity.max()) + 1) + entity
    opens_turn = np.diff(pair, prepend=-1) != 0
    turn, turn_scene = pair[opens_turn], scene[opens_turn]
    n_thirds, n_followers = (turn_scene[2:] == turn_scene[:-2]).sum(), len(scene) - len(length)
    return {
        "scene_length": length.mean(),
        "scene_length_spread": np.log(length).std(),
        "cast_size": len(np.unique(pair)) / len(length),
        "alternation": (turn[2:] == turn[:-2]).sum() / n_thirds if n_thirds else np.nan,
        "repetition": (~opens_turn).sum() / n_followers if n_followers else np.nan,
    }
