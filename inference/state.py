"""The state of a Gibbs chain. Arrays are padded as `Problem` says."""

from typing import NamedTuple

from jaxtyping import Array, Bool, Float, Int

Scalar = Float[Array, ""]


class Hyper(NamedTuple):
    """The hyperparameters, under the names that `--set` and the posterior use."""

    kappa: Scalar
    gap_weight: Scalar
    duration_weight: Scalar
    context_weight: Float[Array, " context"]
    gamma: Scalar
    alpha_rate: Scalar
    beta: Scalar
    cast_size: Scalar
    rho: Scalar
    rho_track: Scalar
    eps: Scalar
    look_concentration: Scalar
    look_variety: Scalar
    entity_var: Scalar
    look_var: Scalar
    track_var: Scalar
    noise_var: Scalar


class State(NamedTuple):
    """The model's sites of the same names, then auxiliary variables that pass between blocks."""

    hyper: Hyper
    boundary: Bool[Array, " unit"]
    entity: Int[Array, " item"]
    copied: Bool[Array, " item"]
    log_weight: Float[Array, "video entity"]
    cast_logit: Float[Array, " entity"]
    cast: Bool[Array, "unit entity"]
    """Meaningful only at the units that start a scene, as is `log_share`."""
    log_share: Float[Array, "unit entity"]
    entity_mean: Float[Array, "entity dim"]
    look: Int[Array, " item"]
    """A slot in a pool that all entities share."""
    recalled: Bool[Array, " item"]
    look_offset: Float[Array, "look dim"]

    look_weight: Float[Array, " look"]
    """Each look's share of its entity's repertoire."""
    unseen_weight: Float[Array, " entity"]
    """The share of the looks that no item shows."""
    exposure: Float[Array, " unit"]
    """The variable t that makes a scene's marginal likelihood factorise over entities."""
    empty_casts: Scalar
    """How many empty casts were drawn and rejected."""
    boundary_acceptance: Scalar
