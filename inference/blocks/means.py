"""The means of entities and looks, and the variances."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from entscene.inference.gaussians import blurred, item_points, look_points, spread
from entscene.inference.lattice import redraw_hyper
from entscene.inference.problem import Problem
from entscene.inference.regroup import Points, pool
from entscene.inference.state import Hyper, State
from entscene.models import quick
from entscene.models.distributions import track_log_prob
from entscene.models.entscene import NOISE_FLOOR


def resample_means(key: PRNGKeyArray, state: State, problem: Problem) -> State:
    """Entities' means with their looks integrated out, then the looks', then the variances."""
    if not problem.has_features:
        return state
    noise_key, hyper_key = jax.random.split(key)
    hyper, n_entities = state.hyper, problem.entity_slots
    shape = (n_entities + problem.look_slots, len(problem.real_dim))
    entity_noise, look_noise = jnp.split(
        jax.random.normal(noise_key, shape, jnp.float32) * problem.real_dim, [n_entities]
    )
    if problem.look_slots:
        looks, owner = (
            look_points(state, problem),
            spread(state.entity, state.look, problem.look_slots, problem),
        )
        entities = pool(blurred(looks, hyper.look_var), owner, n_entities)
        entity_mean = _draw(entities, hyper.entity_var, entity_noise)
        look_offset = _draw(looks._replace(mean=looks.mean - entity_mean[owner]), hyper.look_var, look_noise)
        seen_looks = looks.precision > 0
    else:
        entities = pool(item_points(hyper, problem), state.entity, n_entities)
        entity_mean = _draw(entities, hyper.entity_var, entity_noise)
        look_offset, seen_looks = state.look_offset, jnp.zeros(0, bool)
    state = state._replace(entity_mean=entity_mean, look_offset=look_offset)

    # The means of unseen entities would only tie entity_var to its old value, so they are drawn after it.
    seen_entities, miss = entities.precision > 0, squared_miss(state, problem)

    def log_likelihood(hyper: Hyper) -> Array:
        total = feature_log_prob(hyper, miss, problem) + normal_log_prob(
            entity_mean, seen_entities, hyper.entity_var, problem
        )
        return (
            total + normal_log_prob(look_offset, seen_looks, hyper.look_var, problem)
            if problem.look_slots
            else total
        )

    n_vectors = jnp.stack([seen_entities.sum(), seen_looks.sum(), problem.n_items / 3, problem.size.sum()])
    names = ("entity_var", "look_var", "track_var", "noise_var")
    directions = jnp.diag(jnp.sqrt(2 / (2 + n_vectors * problem.n_dims)))
    hyper = redraw_hyper(hyper_key, hyper, problem.fixed, names, log_likelihood, directions)
    unseen = jnp.sqrt(hyper.entity_var).astype(jnp.float32) * entity_noise
    return state._replace(hyper=hyper, entity_mean=jnp.where(seen_entities[:, None], entity_mean, unseen))


def _draw(
    clusters: Points, prior_var: Array, noise: Float[Array, "cluster dim"]
) -> Float[Array, "cluster dim"]:
    variance = 1 / (clusters.precision + 1 / prior_var)[:, None]
    return (variance * clusters.precision[:, None] * clusters.mean + jnp.sqrt(variance) * noise).astype(
        jnp.float32
    )


def squared_miss(state: State, problem: Problem) -> Float[Array, " item"]:
    miss = problem.mean - state.entity_mean[state.entity]
    if problem.look_slots:
        miss -= state.look_offset[state.look]
    return quick.dot_rows(miss, miss)


def feature_log_prob(hyper: Hyper, miss: Float[Array, " item"], problem: Problem) -> Float[Array, ""]:
    terms = track_log_prob(
        miss, problem.scatter, problem.size, problem.n_dims, hyper.track_var, hyper.noise_var + NOISE_FLOOR
    )
    return jnp.where(problem.real_item, terms, 0).sum()


def normal_log_prob(
    vectors: Float[Array, "vector dim"], counted: Array, variance: Array, problem: Problem
) -> Float[Array, ""]:
    squares = jnp.where(counted, quick.dot_rows(vectors.astype(float), vectors), 0).sum()
    return -(counted.sum() * problem.n_dims * jnp.log(2 * jnp.pi * variance) + squares / variance) / 2
