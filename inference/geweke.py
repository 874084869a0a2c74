"""Geweke's joint-distribution test of a sweep against the NumPyro model's own simulator."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array, PRNGKeyArray
from numpyro import handlers
from scipy.stats import rankdata

from entscene.inference.blocked import BlockedGibbs
from entscene.inference.keys import chain_key
from entscene.inference.sites import from_sites, to_sites
from entscene.models.design import Design
from entscene.models.entscene import entscene_model
from entscene.models.runtime import use_compilation_cache


def simulate_sites(
    key: PRNGKeyArray, design: Design, given: dict[str, Array] | None = None
) -> dict[str, Array]:
    """One draw of every site of the model that is not given."""
    model = handlers.substitute(handlers.seed(entscene_model, key), data=given or {})
    trace = handlers.trace(model).get_trace(design.unobserved())
    return {name: site["value"] for name, site in trace.items() if site["type"] == "sample"}


def geweke_test(
    kernel: BlockedGibbs,
    design: Design,
    *,
    replicates: int = 2000,
    rounds: int = 3,
    sweeps: int = 2,
    seed: int = 0,
) -> pd.Series:
    """A z score for each of many statistics; all are standard normal if the kernel is exact.

    Each replicate starts from a draw of the whole model, and then alternates `sweeps` sweeps with a fresh
    draw of the features. An exact kernel leaves the joint law unchanged. Replicates are independent, so
    the errors need no estimate of autocorrelation. Only the design's structure matters: keep it tiny.
    """
    use_compilation_cache()
    problem = kernel.prepare(design)

    @jax.jit
    @jax.vmap
    def prepare(key: PRNGKeyArray, sites: dict[str, Array]) -> tuple[dict[str, Array], Any, Any]:
        data_key, state_key = jax.random.split(key)
        sites = simulate_sites(
            data_key, design, {name: sites[name] for name in sites.keys() - {"features", "together"}}
        )
        return sites, from_sites(state_key, sites, design, problem), problem.observing(design, sites)

    first_keys, *keys = jax.random.split(chain_key(seed), (2 * rounds + 1, replicates))
    first = sites = jax.jit(jax.vmap(partial(simulate_sites, design=design)))(first_keys)
    for data_keys, sweep_keys in zip(keys[::2], keys[1::2], strict=True):
        sites, states, problems = prepare(data_keys, sites)
        states = sweep_each(kernel, sweep_keys, states, problems, sweeps)
        moved = jax.jit(jax.vmap(partial(to_sites, design=design)))(states)
        sites = sites | {name: value.astype(sites[name].dtype) for name, value in moved.items()}

    before, after = (_statistics(jax.device_get(each), design) for each in (first, sites))
    scores = {}
    for name in before:
        ranks = rankdata([before[name], after[name]]).reshape(2, -1) / (2 * replicates) - 0.5
        for suffix, values in (("", ranks), (" spread", ranks**2)):
            change = values[1] - values[0]
            if np.isnan(change).any() or change.std() > 1e-9:
                scores[name + suffix] = np.nan_to_num(
                    change.mean() / change.std() * replicates**0.5, nan=np.inf
                )
    return pd.Series(scores, name="z")


@partial(jax.jit, static_argnums=0)
def sweep_each(kernel: BlockedGibbs, keys: PRNGKeyArray, states: Any, problems: Any, sweeps: int) -> Any:
    def one(given: tuple[PRNGKeyArray, Any, Any]) -> Any:
        key, state, problem = given
        return jax.lax.fori_loop(
            0, sweeps, lambda count, state: kernel.step(jax.random.fold_in(key, count), state, problem), state
        )

    return jax.lax.map(one, (keys, states, jax.tree.map(jnp.asarray, problems)))


def _statistics(sites: dict[str, Any], design: Design) -> dict[str, np.ndarray]:
    """Functions of the sites that do not depend on how entities are numbered, nor on unused sites."""
    entity, each = sites["entity"], np.arange(len(sites["entity"]))[:, None]
    scene = np.maximum.accumulate(sites["boundary"] * np.arange(design.n_units), axis=1)[:, design.unit]
    cast = sites.get("cast", np.ones_like(sites["log_share"]))[each, scene]
    log_share = sites["log_share"][each, scene]
    weight = sites["log_weight"][:, design.unit_video[design.unit]]
    one, other = np.triu_indices(design.n_items, 1)

    def own(values: np.ndarray) -> np.ndarray:
        return np.take_along_axis(values, entity[..., None], axis=2)[..., 0]

    found = {
        name: sites[name] for name in (*design.sampled, "boundary", "copied", "recalled") if name in sites
    } | {
        "n_scenes": sites["boundary"].sum(axis=1),
        "n_entities": (np.diff(np.sort(entity), axis=1) > 0).sum(axis=1),
        "same_entity": entity[:, one] == entity[:, other],
        "cast_members": cast.sum(axis=2),
        "own_weight": own(weight),
        "own_share": own(log_share),
        "own_in_cast": own(cast),
        "largest_weight": sites["log_weight"].max(axis=2),
        "smallest_weight": sites["log_weight"].min(axis=2),
        "largest_share": log_share.max(axis=2),
    }
    if "cast_logit" in sites:
        found |= {
            "own_cast_logit": sites["cast_logit"][each, entity],
            "smallest_cast_logit": sites["cast_logit"].min(axis=1),
        }
    if design.n_dims:
        mean = sites["entity_mean"][each, entity]
        found |= {
            "own_mean": (mean**2).sum(axis=2),
            "all_means": (sites["entity_mean"] ** 2).sum(axis=(1, 2)),
        }
        if design.looks:
            look = sites["look"]
            offset = sites["look_offset"][each, look]
            mean = mean + offset
            found |= {"own_offset": (offset**2).sum(axis=2), "same_look": look[:, one] == look[:, other]}
            found["n_looks"] = (look == np.arange(design.n_items)).sum(axis=1)
        found["miss"] = ((sites["features"] - mean[:, design.item]) ** 2).sum(axis=2)
    return {
        f"{name}[{index}]" if values.ndim > 1 else name: column.astype(float)
        for name, values in found.items()
        for index, column in enumerate(values.reshape(len(values), -1).T)
    }
