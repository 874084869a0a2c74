"""Empirical Bayes for the prior of the boundaries.

Given the scenes, `kappa` and the weights are independent of all else in the model. Their marginal
likelihood on labelled episodes is therefore the `Boundaries` term alone.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Bool, Float
from numpyro.distributions import biject_to

from entscene.models.design import Design
from entscene.models.distributions import Boundaries
from entscene.models.entscene import boundary_log_odds, prior

NAMES = ("kappa", "gap_weight", "duration_weight", "context_weight")
_MOST_STEPS, _FLAT = 500, 1e-8
_NORMAL_95 = 1.6449


class Weights(NamedTuple):
    """The posterior mode, and the ends of 90% intervals by Laplace's approximation."""

    mode: dict[str, np.ndarray]
    low: dict[str, np.ndarray]
    high: dict[str, np.ndarray]


def fit_weights(
    design: Design, boundary: Bool[np.ndarray, " unit"], known: Bool[np.ndarray, " unit"]
) -> Weights:
    """Maximise the posterior of those of `NAMES` that the design samples, on the `known` candidates."""
    priors = {name: prior(name) for name in NAMES if name in design.sampled}
    start, unravel = ravel_pytree({name: jnp.zeros(design.sampled[name]) for name in priors})
    transforms = {name: biject_to(law.support) for name, law in priors.items()}

    def constrain(point: Array) -> dict[str, Any]:
        return {name: transforms[name](value) for name, value in unravel(point).items()}

    def loss(point: Array, covariates: Array, starts_video: Array, boundary: Array, known: Array) -> Array:
        hyper = design.fixed | constrain(point)
        log_odds = boundary_log_odds(covariates, hyper["kappa"], hyper["gap_weight"], hyper["context_weight"])
        terms = Boundaries(log_odds, hyper["duration_weight"], starts_video).log_prob(boundary)
        # With the Jacobian, the mode is that of kappa's log odds, on which its prior is normal.
        log_prior = sum(
            (
                priors[name].log_prob(hyper[name]) + transforms[name].log_abs_det_jacobian(free, hyper[name])
            ).sum()
            for name, free in unravel(point).items()
        )
        return -jnp.where(known, terms, 0).sum() - log_prior

    @jax.jit
    def solve(*observed: Array) -> tuple[dict[str, Any], ...]:
        mode = _minimise(lambda point: loss(point, *observed), start)
        spread = _NORMAL_95 * jnp.sqrt(jnp.diag(jnp.linalg.inv(jax.hessian(loss)(mode, *observed))))
        return constrain(mode), constrain(mode - spread), constrain(mode + spread)

    return Weights(*jax.device_get(solve(design.covariates, design.starts_video, boundary, known)))


def _minimise(loss: Any, start: Float[Array, " weight"]) -> Float[Array, " weight"]:
    """L-BFGS. The loss is convex, as that of any logistic regression with normal priors is."""
    optimiser, value_and_grad = optax.lbfgs(), optax.value_and_grad_from_state(loss)

    def step(carry: tuple[Array, Any]) -> tuple[Array, Any]:
        point, state = carry
        value, grad = value_and_grad(point, state=state)
        change, state = optimiser.update(grad, state, point, value=value, grad=grad, value_fn=loss)
        return point + change, state

    def steep(carry: tuple[Array, Any]) -> Array:
        steps, grad = (optax.tree.get(carry[1], name) for name in ("count", "grad"))
        return (steps == 0) | ((steps < _MOST_STEPS) & (grad @ grad > _FLAT))

    return jax.lax.while_loop(steep, step, (start, optimiser.init(start)))[0]
