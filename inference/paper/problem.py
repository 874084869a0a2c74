"""What the paper's samplers read, with the constants that the paper tunes by hand."""

from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from entscene.features.geometry import group_means
from entscene.inference.problem import pad, padded_length
from entscene.inference.start import clusters
from entscene.models.design import Design
from entscene.models.entscene import NOISE_FLOOR
from entscene.models.runtime import bucket
from entscene.models.settings import MAX_COMPONENTS

_LOOSENESS = 2
"""Cuts the tree of rows at half the squared distance of a random pair."""


class Constants(NamedTuple):
    """Under the names that `--set` uses. `gamma` is the rule's alpha_0."""

    kappa: Float[Array, ""]
    rho: Float[Array, ""]
    rho_track: Float[Array, ""]
    alpha: Float[Array, ""]
    gamma: Float[Array, ""]
    noise_var: Float[Array, ""]
    entity_var: Float[Array, ""]


class PaperProblem(NamedTuple):
    """Items and units are padded to one length."""

    constants: Constants
    n_units: Int[Array, ""]
    n_dims: Float[Array, ""]
    first_item: Int[Array, " unit+1"]
    starts_video: Bool[Array, " unit+1"]
    """Also true past the last unit."""
    features: Float[Array, "item dim"]
    label: Int[Array, " item"]
    predecessor: Int[Array, " item"]
    copy_prob: Float[Array, " item"]
    unreserved: Bool[Array, " slot"]
    """The slots in which an item without a label may open a component."""


def choose_constants(design: Design, kappa: float) -> dict[str, float]:
    """Those that the user has not set: the variances and the chances of a copy come from the data."""
    given = dict(design.settings.fixed)
    if given.keys() >= set(Constants._fields):
        return given
    group, noise_var = design.label, 1.0
    if design.features is not None:
        if not design.all_named:
            group = clusters(design.features, design.n_dims, _LOOSENESS, MAX_COMPONENTS, MAX_COMPONENTS)[0]
        group = np.unique(group, return_inverse=True)[1]
        scatter = ((design.features - group_means(design.features, group)[group]) ** 2).mean(axis=1).sum()
        noise_var = float(scatter + 0.1) / (len(group) - int(group.max()))
    linked = (design.predecessor >= 0) & (group >= 0) & (group[design.predecessor] >= 0)
    repeats = group == group[design.predecessor]
    by_chance = float(((np.bincount(group[group >= 0]) / (group >= 0).sum()) ** 2).sum())

    def copy_rate(links: np.ndarray) -> float:
        """The repeats beyond those that fresh draws would give."""
        return max(0.0, 1 - float(((~repeats[links]).sum() + 1) / (links.sum() * (1 - by_chance) + 2)))

    return {
        "kappa": kappa,
        "rho": copy_rate(linked & ~design.same_track),
        "rho_track": copy_rate(linked & design.same_track),
        "alpha": 0.003,
        # Where all rows are alike, nothing else would stop the rule from opening copies of one component.
        "gamma": 1.0 if by_chance < 1 else 1e-6,
        "noise_var": noise_var,
        "entity_var": max(1 - given.get("noise_var", noise_var), 0.1),
    } | given


def make_problem(design: Design, kappa: float) -> PaperProblem:
    constants = choose_constants(design, kappa)
    constants["noise_var"] += NOISE_FLOOR
    length = padded_length(max(design.n_items, design.n_units))
    features = np.zeros((design.n_items, 0)) if design.features is None else design.features
    copy_prob = np.where(design.same_track, constants["rho_track"], constants["rho"])
    # Within an iteration, a component that is dropped keeps its slot while its successor takes another.
    slot = np.arange(bucket(design.components * (2 if design.n_dims else 1), smallest=64))
    fields = {
        "constants": Constants(*(np.float32(constants[name]) for name in Constants._fields)),  # type: ignore[arg-type]
        "n_units": np.int32(design.n_units),
        "n_dims": np.float32(design.n_dims),
        "first_item": pad(np.searchsorted(design.unit, np.arange(length + 1)), length + 1),
        "starts_video": pad(design.starts_video, length + 1, True),
        "features": pad(features, (length, -(-design.n_dims // 64) * 64), dtype=np.float32),
        "label": pad(design.label, length, -1),
        "predecessor": pad(design.predecessor, length, -1),
        "copy_prob": pad(np.where(design.predecessor < 0, 0, copy_prob), length, dtype=np.float32),
        "unreserved": slot > design.label.max() if design.n_dims else slot < design.components,
    }
    return PaperProblem(**jax.device_put(fields))
