"""A Gibbs update for a few hyperparameters under any prior, with no tuning and no rejections."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float, PRNGKeyArray
from numpyro.distributions.transforms import biject_to

from entscene.inference.state import Hyper
from entscene.models.entscene import prior

_POINTS = 16
_FARTHEST = 25.0
"""No prior has mass beyond this, and differences of log-gammas there are mere rounding."""


def lattice_walk(
    key: PRNGKeyArray,
    start: Float[Array, " dim"],
    log_density: Callable[[Array], Array],
    directions: Float[Array, "step dim"],
) -> Float[Array, " dim"]:
    """Along each direction, lay evenly spaced points through the current one, and move to the point whose
    quantile among them is the opposite of its own.

    The current point's place among them is uniform, so every point would have laid the same ones with
    the same probability. That makes the step exact. Going to the far side undoes the pull of the variables
    that were just drawn given this one. A direction must not depend on the point, and works best if it is
    about one standard deviation long.
    """
    noise = jax.random.uniform(key, (len(directions), 3))

    def step(point: Array, direction: Array, uniform: Array) -> Array:
        spacing = 0.45 / jnp.sqrt(1.01 - uniform[0])  # now and then wide, to come in from a poor start
        own = jnp.floor(uniform[1] * _POINTS).astype(jnp.int32)
        points = point + spacing * (jnp.arange(_POINTS) - own)[:, None] * direction
        weight = jax.nn.softmax(jnp.nan_to_num(jax.vmap(log_density)(points), nan=-jnp.inf))
        cumulative = jnp.cumsum(weight)
        opposite = 1 - (cumulative[own] - uniform[2] * weight[own])
        return points[jnp.argmax((cumulative >= opposite * cumulative[-1]) & (weight > 0))]

    def unless_zero(point: Array, given: tuple[Array, Array]) -> tuple[Array, None]:
        return jax.lax.cond(given[0].any(), step, lambda *_: point, point, *given), None

    return jax.lax.scan(unless_zero, start, (directions, noise))[0]


def redraw_hyper(
    key: PRNGKeyArray,
    hyper: Hyper,
    fixed: Hyper,
    names: tuple[str, ...],
    log_likelihood: Callable[[Hyper], Array],
    directions: Float[Array, "step dim"],
) -> Hyper:
    """Redraw those of the named hyperparameters that are not fixed, on their unconstrained scales."""
    priors = [prior(name) for name in names]
    links = [biject_to(each.support) for each in priors]
    free = [jnp.isnan(getattr(fixed, name)) for name in names]
    start, unravel = ravel_pytree(
        [
            jnp.where(is_free, link.inv(getattr(hyper, name)), 0)
            for name, link, is_free in zip(names, links, free, strict=True)
        ]
    )

    def constrain(point: Array) -> tuple[Hyper, Array]:
        values, log_prior = {}, jnp.zeros(())
        for name, each, link, is_free, raw in zip(names, priors, links, free, unravel(point), strict=True):
            value = link(raw)
            values[name] = jnp.where(is_free, value, getattr(fixed, name))
            log_prior += jnp.sum(each.log_prob(value) + link.log_abs_det_jacobian(raw, value))
        return hyper._replace(**values), log_prior

    def log_density(point: Array) -> Array:
        proposed, log_prior = constrain(point)
        return jnp.where((jnp.abs(point) < _FARTHEST).all(), log_prior + log_likelihood(proposed), -jnp.inf)

    movable = jnp.concatenate([jnp.ravel(is_free) for is_free in free])
    return constrain(lattice_walk(key, start, log_density, directions * movable))[0]
