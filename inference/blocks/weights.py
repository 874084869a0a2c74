"""Each video's weights on the entities, and each scene's shares."""

import jax
import jax.numpy as jnp
from jax.scipy.special import gammaln, logsumexp
from jaxtyping import Array, Float, PRNGKeyArray

from entscene.inference.lattice import redraw_hyper
from entscene.inference.problem import Problem
from entscene.inference.scenes import current_scenes
from entscene.inference.state import Hyper, State
from entscene.models import quick
from entscene.models.distributions import Casts, LogGamma
from entscene.models.entscene import WEIGHT_FLOOR
from entscene.models.log_gamma import log_gamma
from entscene.models.sequences import count_earlier


def resample_weights(key: PRNGKeyArray, state: State, problem: Problem) -> State:
    """Given table counts and exposures the weights are independent Gammas, so gamma and alpha_rate can
    be redrawn with them integrated out."""
    table_key, hyper_key, weight_key = jax.random.split(key, 3)
    scenes, video = current_scenes(state, problem), problem.item_video
    weight = problem.weight(state.log_weight)[video, state.entity]
    earlier = count_earlier(state.entity, scenes.fresh, scenes.of_item)
    # A table that the floor opens says nothing about the weight.
    opens_table = scenes.fresh & (
        jax.random.uniform(table_key, weight.shape) * (weight + earlier) < weight - WEIGHT_FLOOR
    )
    tables = jnp.zeros_like(state.log_weight).at[video, state.entity].add(opens_table)

    def add(_: Array, scene: Array, real: Array, total: Array) -> Array:
        return total.at[problem.unit_video[scene]].add(
            (real * state.exposure[scene])[:, None] * state.cast[scene]
        )

    exposure = scenes.fold(add, jnp.zeros_like(state.log_weight))
    if problem.alpha is not None:
        return _with_fixed_alpha(hyper_key, weight_key, tables, exposure, state, problem)

    # log Gamma(shape + tables) / Gamma(shape), summed, from how many weights have more than j tables.
    n_items = len(weight)
    more_than = jnp.cumsum(jnp.bincount(tables.astype(jnp.int32).ravel(), length=n_items + 1)[::-1])[::-1][1:]

    def log_likelihood(hyper: Hyper) -> Array:
        shape = hyper.gamma / problem.components
        rising = quick.dot_rows(more_than, quick.log(shape + jnp.arange(n_items)))
        exposed = ((shape + tables) * jnp.log1p(exposure / hyper.alpha_rate)).sum()
        return rising - exposed - tables.sum() * jnp.log(hyper.alpha_rate)

    directions = jnp.array([[1.0, 1.0], [0.0, 1.0]]) / jnp.sqrt(2.0 + (tables > 0).sum())
    names = ("gamma", "alpha_rate")
    hyper = redraw_hyper(hyper_key, state.hyper, problem.fixed, names, log_likelihood, directions)
    log_weight = LogGamma(hyper.gamma / problem.components + tables, hyper.alpha_rate + exposure).draw(
        weight_key
    )
    return state._replace(hyper=hyper, log_weight=log_weight)


def _with_fixed_alpha(
    hyper_key: PRNGKeyArray,
    weight_key: PRNGKeyArray,
    tables: Float[Array, "video entity"],
    exposure: Float[Array, "video entity"],
    state: State,
    problem: Problem,
) -> State:
    """Propose each video's G as normalised Gammas whose sum is near alpha, and correct for the sum."""
    assert problem.alpha is not None
    alpha, real = problem.alpha, problem.real_entity
    proposal_key, accept_key, total_key = jax.random.split(weight_key, 3)
    shape = state.hyper.gamma / problem.components + tables
    extra = jnp.where(real, exposure - jnp.where(real, exposure, jnp.inf).min(axis=1, keepdims=True), 0)
    rates = jnp.exp(jnp.linspace(-12, 12, 97))[:, None, None] + extra
    misfit = jnp.abs(jnp.log(jnp.where(real, shape / rates, 0).sum(axis=2) / alpha))
    rate = rates[misfit.argmin(axis=0), jnp.arange(len(shape))]

    both = jnp.where(real, jnp.stack([state.log_weight, LogGamma(shape, rate).draw(proposal_key)]), -jnp.inf)
    both -= logsumexp(both, axis=2, keepdims=True)
    mean_rate = (jnp.exp(both) * rate).sum(axis=2)
    old, new = (shape * real).sum(axis=1) * jnp.log(mean_rate) - alpha * mean_rate
    accepted = jax.random.exponential(accept_key, old.shape) > old - new
    log_shares = jnp.where(real, jnp.where(accepted[:, None], both[1], both[0]), 0)

    def log_likelihood(hyper: Hyper) -> Array:
        each = hyper.gamma / problem.components
        return (
            problem.n_videos * gammaln(hyper.gamma)
            + jnp.where(problem.real_weight, each * log_shares - gammaln(each), 0).sum()
        )

    deviation = 1 / jnp.sqrt(1.0 * problem.n_videos * problem.components)
    hyper = redraw_hyper(
        hyper_key, state.hyper, problem.fixed, ("gamma",), log_likelihood, jnp.full((1, 1), deviation)
    )
    # Nothing reads the weights' sum when alpha is fixed, so it follows its prior.
    return state._replace(
        hyper=hyper, log_weight=log_shares + log_gamma(total_key, jnp.full((len(shape), 1), hyper.gamma))
    )


def resample_shares(key: PRNGKeyArray, state: State, problem: Problem) -> State:
    """Draw what the sweep has had integrated out: the shares, and the casts of scenes that draw nothing."""
    scenes, weight = current_scenes(state, problem), problem.weight(state.log_weight)
    counts = scenes.tally(state.entity, problem.entity_slots)

    def draw(chunk: Array, scene: Array, _: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        cast_key, share_key = jax.random.split(jax.random.fold_in(key, chunk))
        from_prior = Casts(state.cast_logit, len(scene)).draw(cast_key) > 0
        cast = jnp.where(state.exposure[scene, None] > 0, carry[0][scene], from_prior)
        # Given t, the unnormalised shares of a cast are independent, with rate exp(t).
        shape = (weight[problem.unit_video[scene]] + counts[scene]).astype(jnp.float32)
        log_share = log_gamma(share_key, shape) - (cast * state.exposure[scene, None]).astype(jnp.float32)
        return carry[0].at[scene].set(cast, mode="drop"), carry[1].at[scene].set(log_share, mode="drop")

    cast, log_share = scenes.fold(draw, (state.cast, state.log_share))
    return state._replace(cast=cast, log_share=log_share)
