"""What the sticky HDP-HMM's blocks read and write. Transition probabilities are integrated out."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.ops import segment_sum
from jaxtyping import Array, Bool, Float, Int

from entscene.features.neighbours import neighbours
from entscene.inference.problem import pad, padded_length
from entscene.models.design import Design
from entscene.models.runtime import bucket
from entscene.models.sequences import count_earlier
from entscene.models.sticky_hdp_hmm import sampled, starts_chain


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class StickyProblem:
    """Items, units, states and dimensions are padded."""

    real_item: Bool[Array, " item"]
    real_state: Bool[Array, " state"]
    real_dim: Bool[Array, " dim"]
    follows: Bool[Array, " item"]
    """The real items that are not the first of their video."""
    label: Int[Array, " item"]
    features: Float[Array, "item dim"]
    sum_of_squares: Float[Array, ""]
    neighbours: Int[Array, "item rank"]
    crowd: Float[Array, " item"]
    first_item: Int[Array, " unit"]
    sampled: tuple[str, ...] = field(metadata={"static": True})

    @property
    def n_slots(self) -> int:
        return len(self.real_state)

    @property
    def has_features(self) -> bool:
        return len(self.real_dim) > 0


class Path(NamedTuple):
    """The states, with the statistics of them that several blocks need."""

    entity: Int[Array, " item"]
    earlier: Int[Array, " item"]
    """How many times the transition into each item was made before."""
    size: Float[Array, " state"]
    departures: Float[Array, " state"]
    total: Float[Array, "state dim"]


class StickyState(NamedTuple):
    hyper: dict[str, Float[Array, ""]]
    log_weight: Float[Array, " state"]
    """The log of Fox's beta; -inf for padding."""
    entity_mean: Float[Array, "state dim"]
    path: Path


def make_problem(design: Design) -> StickyProblem:
    length = padded_length(max(design.n_items, design.n_units))
    features = np.zeros((design.n_items, 0), np.float32) if design.features is None else design.features
    near, crowd = neighbours(features) if design.n_dims else (np.zeros((0, 0), int), np.ones(0))
    n_slots = -(-design.components // 8) * 8 if design.n_dims else bucket(design.components, smallest=64)
    n_dims = -(-design.n_dims // 16) * 16
    arrays: dict[str, Any] = {
        "real_item": np.arange(length) < design.n_items,
        "real_state": np.arange(n_slots) < design.components,
        "real_dim": np.arange(n_dims) < design.n_dims,
        "follows": pad(~starts_chain(design), length),
        "label": pad(design.label, length, -1),
        "features": pad(features, (length, n_dims), dtype=np.float32),
        "sum_of_squares": np.einsum("ij,ij->", features, features, dtype=float),
        "neighbours": pad(near, length),
        "crowd": pad(crowd, length, 1, np.float32),
        "first_item": pad(np.searchsorted(design.unit, np.arange(design.n_units)), length),
    }
    return jax.device_put(StickyProblem(**arrays, sampled=sampled(design)))


def make_path(entity: Int[Array, " item"], problem: StickyProblem) -> Path:
    n_slots, previous = problem.n_slots, jnp.roll(entity, 1)
    return Path(
        entity,
        count_earlier(previous * n_slots + entity, problem.follows),
        segment_sum(problem.real_item.astype(float), entity, n_slots),
        segment_sum(problem.follows.astype(float), previous, n_slots),
        segment_sum(problem.features.astype(float), entity, n_slots),
    )


def pseudocounts(state: StickyState, problem: StickyProblem) -> Float[Array, "2 item"]:
    """The two parts of the Dirichlet parameter of the transition into each item: alpha * beta, and kappa."""
    entity, stay, concentration = state.path.entity, state.hyper["stickiness"], state.hyper["concentration"]
    from_weights = concentration * (1 - stay) * jnp.exp(state.log_weight)
    return jnp.stack([from_weights[entity], concentration * stay * (entity == jnp.roll(entity, 1))])


def log_urn_weights(state: StickyState, problem: StickyProblem) -> Float[Array, " item"]:
    """The numerator of each item's probability given the earlier ones. Denominators go by `departures`."""
    urn = jnp.log(pseudocounts(state, problem).sum(axis=0) + state.path.earlier)
    return jnp.where(
        problem.follows, urn, jnp.where(problem.real_item, state.log_weight[state.path.entity], 0)
    )
