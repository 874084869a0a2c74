"""Between a chain's padded state and the values of the NumPyro model's sites."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from entscene.inference.blocks.looks import draw_look_weights
from entscene.inference.problem import Problem, fill
from entscene.inference.start import blank_state
from entscene.inference.state import State
from entscene.models.design import Design


def to_sites(state: State, design: Design) -> dict[str, Array]:
    """Every latent site. What no scene or item uses holds a valid value, not a draw from its prior."""
    n_items, n_units, n_entities, n_dims = design.n_items, design.n_units, design.components, design.n_dims
    sites = {name: getattr(state.hyper, name) for name in design.sampled} | {
        "boundary": state.boundary[:n_units].astype(jnp.int8),
        "copied": state.copied[:n_items].astype(jnp.int8),
        "log_weight": state.log_weight[: design.n_videos, :n_entities],
        "log_share": state.log_share[:n_units, :n_entities],
    }
    if not design.all_named:
        sites["entity"] = state.entity[:n_items]
    if design.settings.sparse:
        sites["cast_logit"] = state.cast_logit[:n_entities]
        sites["cast"] = state.cast[:n_units, :n_entities].astype(jnp.int8)
    if n_dims:
        sites["entity_mean"] = state.entity_mean[:n_entities, :n_dims]
    if design.looks:
        slot = state.look[:n_items]
        sites["look"] = jax.ops.segment_min(jnp.arange(n_items), slot, len(state.look_weight))[slot]
        sites["recalled"] = state.recalled[:n_items].astype(jnp.int8)
        sites["look_offset"] = state.look_offset[slot, :n_dims]
    return sites


def from_sites(key: PRNGKeyArray, sites: dict[str, Array], design: Design, problem: Problem) -> State:
    """The state that holds these values. The key draws the auxiliary variables."""
    state = jax.tree.map(jnp.asarray, blank_state(design, problem))
    sites = {"entity": jnp.asarray(design.label)} | sites
    if design.looks:
        introduces = sites["look"] == jnp.arange(design.n_items)
        first_items = jnp.nonzero(introduces, size=min(problem.look_slots, design.n_items))[0]
        sites |= {
            "look": (jnp.cumsum(introduces) - 1)[sites["look"]],
            "look_offset": sites["look_offset"][first_items],
        }
    hyper = state.hyper._replace(**{name: sites[name] for name in design.sampled})
    state = state._replace(
        hyper=hyper,
        **{name: fill(getattr(state, name), sites[name]) for name in State._fields if name in sites},
    )
    return draw_look_weights(key, state, problem) if design.looks else state
