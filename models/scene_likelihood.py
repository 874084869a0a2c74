"""A scene's marginal likelihood, with its cast and shares integrated out.

Given a cast of total weight m, the scene's n draws have the factor R = Gamma(m) / Gamma(m + n), and

    R * Gamma(n) = integral over t > 0 of exp(-m t) (1 - exp(-t))^(n - 1) dt.

Under the integral the cast factorises. A coarse grid stands in for the integral in proposals, and
`log_grid_error` gives the factor that makes them exact.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.nn import log_sigmoid
from jaxtyping import Array, Float

from entscene.models import quick


class Grid(NamedTuple):
    node: Float[Array, " node"]
    log_width: Float[Array, " node"]
    log_seen: Float[Array, " node"]
    """log(1 - exp(-t))."""


def make_grid(typical_mass: Float[Array, ""], shift: Float[Array, ""], n_nodes: int) -> Grid:
    """Nodes that are nearly even in log(exp(t) - 1), where the integrand is a bell of known width."""
    spacing = jnp.clip(1.6 / jnp.sqrt(typical_mass), 0.05, 0.55) * 32 / n_nodes
    bend = n_nodes / 5.5
    index = (jnp.arange(n_nodes) + shift - 0.42 * n_nodes) / bend
    log_odds = jnp.log(20 / typical_mass.clip(1)) + spacing * bend * jnp.sinh(index)
    log_seen = log_sigmoid(log_odds)
    return Grid(jax.nn.softplus(log_odds), jnp.log(spacing * jnp.cosh(index)) + log_seen, log_seen)


def log_integrand(grid: Grid, n_draws: Float[Array, "row scene"]) -> Float[Array, "node row scene"]:
    """The part of each node's term that does not depend on the cast."""
    return grid.log_width[:, None, None] + (n_draws - 1) * grid.log_seen[:, None, None]


def sum_nodes(log_terms: Float[Array, "node row scene"]) -> Float[Array, "row scene"]:
    """`logsumexp` as a product with ones, which XLA runs several times faster."""
    largest = log_terms.max(axis=0)
    return largest + jnp.log(
        jnp.tensordot(jnp.ones_like(log_terms[:, 0, 0]), jnp.exp(log_terms - largest), 1)
    )


def log_grid_error(
    grid: Grid, mass: Float[Array, "row scene"], n_draws: Float[Array, "row scene"]
) -> Float[Array, "row scene"]:
    """The log of R over the grid's value for it; 0 for a scene with no draws."""
    on_grid = sum_nodes(log_integrand(grid, n_draws) - mass * grid.node[:, None, None])
    of_mass, of_draws, of_both = quick.gammaln(jnp.stack([mass, n_draws, mass + n_draws]))
    return jnp.where(n_draws > 0, of_mass + of_draws - of_both - on_grid, 0)
