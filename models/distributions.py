"""The distributions of the generative process that NumPyro lacks. Each can simulate and score."""

from typing import Any

import jax
import jax.numpy as jnp
from jax.nn import log_sigmoid
from jax.scipy.special import xlogy
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray
from numpyro.distributions import Distribution, constraints

from entscene.models import quick
from entscene.models.log_gamma import log_gamma
from entscene.models.sequences import AnyArray, count_earlier, group_order, run_start, scene_age, youth


class _Joint(Distribution):
    """Entries that may depend on each other: `log_prob` gives each one's term given those before it."""

    support: Any = constraints.real
    pytree_data_fields = ("given",)

    def __init__(self, shape: tuple[int, ...], *given: Any) -> None:
        self.given = tuple(jnp.asarray(value) for value in given)
        super().__init__(shape, validate_args=False)

    def draw(self, key: PRNGKeyArray) -> Array:
        raise NotImplementedError

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Array:
        if not sample_shape:
            return self.draw(key)
        return jax.vmap(lambda key: self.sample(key, sample_shape[1:]))(
            jax.random.split(key, sample_shape[0])
        )


class _Discrete(_Joint):
    has_enumerate_support = True
    pytree_aux_fields = ("n_values",)
    n_values = 2

    @constraints.dependent_property(is_discrete=True, event_dim=0)
    def support(self) -> Any:
        return constraints.integer_interval(0, self.n_values - 1)

    def enumerate_support(self, expand: bool = True) -> Array:
        values = jnp.arange(self.n_values).reshape((-1,) + (1,) * len(self.batch_shape))
        return jnp.broadcast_to(values, (self.n_values, *self.batch_shape)) if expand else values


class HalfBeta(_Joint):
    """Half of a Beta(1, `beta`). NumPyro's Gibbs samplers would take a transform's bounds for variables."""

    support = constraints.interval(0.0, 0.5)

    def __init__(self, beta: float) -> None:
        super().__init__((), beta)

    def draw(self, key: PRNGKeyArray) -> Array:
        return -jnp.expm1(-jax.random.exponential(key) / self.given[0]) / 2

    def log_prob(self, value: Any) -> Array:
        return jnp.log(2 * self.given[0]) + (self.given[0] - 1) * jnp.log1p(-2 * value)


class LogGamma(_Joint):
    """The log of a Gamma variable, which cannot underflow."""

    def __init__(self, shape: Float[Array, "*dims"], rate: Any = 1.0) -> None:
        super().__init__(jnp.shape(shape), shape, rate)

    def draw(self, key: PRNGKeyArray) -> Array:
        shape, rate = self.given
        return log_gamma(key, shape) - jnp.log(rate)

    def log_prob(self, value: Any) -> Array:
        shape, rate = self.given
        return shape * (value + jnp.log(rate)) - rate * jnp.exp(value) - quick.gammaln(shape)


class LogitBeta(_Joint):
    """The log odds of a Beta variable."""

    def __init__(self, successes: Any, failures: Any) -> None:
        shapes = jnp.stack(jnp.broadcast_arrays(successes, failures)).astype(float)
        super().__init__(shapes.shape[1:], shapes)

    def draw(self, key: PRNGKeyArray) -> Array:
        return jnp.subtract(*log_gamma(key, self.given[0]))

    def log_prob(self, value: Any) -> Array:
        successes, failures = shapes = self.given[0]
        log_beta = quick.gammaln(shapes).sum(axis=0) - quick.gammaln(successes + failures)
        return successes * log_sigmoid(value) + failures * log_sigmoid(-value) - log_beta


class Boundaries(_Discrete):
    """A coin at each candidate, with log odds `log_odds + duration_weight * youth(scene's age)`."""

    def __init__(
        self, log_odds: Float[Array, " unit"], duration_weight: Any, starts_video: Bool[AnyArray, " unit"]
    ) -> None:
        super().__init__(jnp.shape(log_odds), log_odds, duration_weight, starts_video)

    def draw(self, key: PRNGKeyArray) -> Array:
        log_odds, duration_weight, starts_video = self.given

        def step(age: Array, margin: Array) -> tuple[Array, Array]:
            boundary = margin + duration_weight * youth(age) > 0
            return jnp.where(boundary, 1, age + 1), boundary

        margin = jnp.where(starts_video, jnp.inf, log_odds + jax.random.logistic(key, log_odds.shape))
        return jax.lax.scan(step, jnp.array(1), margin)[1].astype(int)

    def log_prob(self, value: Any) -> Array:
        log_odds, duration_weight, starts_video = self.given
        log_odds = jnp.where(starts_video, jnp.inf, log_odds + duration_weight * youth(scene_age(value > 0)))
        return log_sigmoid(jnp.where(value > 0, log_odds, -log_odds))


def log_prob_not_empty(logit: Float[Array, " entity"]) -> Float[Array, ""]:
    return jnp.log(-jnp.expm1(log_sigmoid(-logit).sum()))


class Casts(_Discrete):
    """For each unit, a coin for each entity, given that at least one comes up."""

    def __init__(self, logit: Float[Array, " entity"], n_units: int) -> None:
        super().__init__((n_units, len(logit)), logit)

    def draw(self, key: PRNGKeyArray) -> Array:
        (logit,) = self.given
        noise = jax.random.uniform(key, (self.batch_shape[0], len(logit) + 1))
        # Draw the first member by its inverse distribution function; those after it are free.
        some_so_far = -jnp.expm1(jnp.cumsum(log_sigmoid(-logit)))
        first = (some_so_far <= noise[:, :1] * some_so_far[-1]).sum(axis=1, keepdims=True)
        entity = jnp.arange(len(logit))
        return ((entity == first) | ((entity > first) & (noise[:, 1:] < jax.nn.sigmoid(logit)))).astype(int)

    def log_prob(self, value: Any) -> Array:
        (logit,) = self.given
        coins = log_sigmoid(jnp.where(value > 0, logit, -logit)) - log_prob_not_empty(logit) / len(logit)
        return jnp.where(value.any(axis=-1, keepdims=True), coins, -jnp.inf)


class CopyOrDraw(_Discrete):
    """Each item takes its predecessor's entity if it is a copy, and draws one from its scene if not."""

    def __init__(
        self,
        log_probs: Float[Array, "unit entity"],
        scene: Int[Array, " item"],
        copied: Bool[Array, " item"],
        chain_order: Int[AnyArray, " item"],
    ) -> None:
        self.n_values = log_probs.shape[1]
        super().__init__(jnp.shape(scene), log_probs, scene, copied, run_start(copied, chain_order))

    def draw(self, key: PRNGKeyArray) -> Array:
        log_probs, scene, _, source = self.given
        return jax.random.categorical(key, log_probs[scene])[source]

    def log_prob(self, value: Any) -> Array:
        log_probs, scene, copied, source = self.given
        value = jnp.asarray(value)
        return jnp.where(copied, jnp.where(value == value[source], 0.0, -jnp.inf), log_probs[scene, value])


class Looks(_Discrete):
    """Each item's look, which is named by the first item that shows it.

    A copy keeps its predecessor's look. An item that is `recalled` takes the look of one of its
    entity's earlier recalled items, or a new one with weight `variety`. Any other takes the look of one
    of its entity's earlier fresh draws in the scene.
    """

    def __init__(
        self,
        variety: Any,
        entity: Int[Array, " item"],
        scene: Int[Array, " item"],
        recalled: Bool[Array, " item"],
        copied: Bool[Array, " item"],
        chain_order: Int[AnyArray, " item"],
    ) -> None:
        self.n_values = len(entity)
        super().__init__(
            (len(entity),), variety, entity, scene, recalled, copied, run_start(copied, chain_order)
        )

    def draw(self, key: PRNGKeyArray) -> Array:
        variety, entity, scene, recalled, copied, source = self.given
        noise = jax.random.uniform(key, entity.shape)

        def pick(member: Array, within: Array | None, weight_of_self: Any) -> Array:
            order, earlier = group_order(jnp.where(member, entity, -1)), count_earlier(entity, member, within)
            steps_back = jnp.floor(noise * (earlier + weight_of_self)).astype(int) + 1
            return order[jnp.argsort(order) - jnp.where(steps_back > earlier, 0, steps_back)]

        parent = jnp.where(recalled, pick(recalled, None, variety), pick(~copied, scene, 0))
        parent = jnp.where(copied, source, parent)
        return jax.lax.fori_loop(0, len(entity).bit_length(), lambda _, up: up[up], parent).astype(int)

    def log_prob(self, value: Any) -> Array:
        variety, entity, scene, recalled, copied, source = self.given
        value = jnp.asarray(value)
        matches = jnp.where(value == jnp.arange(len(value)), variety, count_earlier(value, recalled))
        from_repertoire = matches / (count_earlier(entity, recalled) + variety)
        from_scene = count_earlier(value, ~copied, scene) / count_earlier(entity, ~copied, scene).clip(1.0)
        prob = jnp.where(copied, value == value[source], jnp.where(recalled, from_repertoire, from_scene))
        return jnp.where((value[value] == value) & (entity[value] == entity), jnp.log(prob), -jnp.inf)


def track_statistics(
    features: Float[Array, "row dim"], item: Int[Array, " row"], size: Int[Array, " item"]
) -> tuple[Float[Array, "item dim"], Float[Array, " item"]]:
    """Each item's mean, and the sum of squares of its rows about that mean."""
    mean = jax.ops.segment_sum(features, item, len(size)) / size[:, None].clip(1)
    return mean, jax.ops.segment_sum(((features - mean[item]) ** 2).sum(axis=1), item, len(size))


def track_log_prob(
    miss: Float[Array, " item"],
    scatter: Float[Array, " item"],
    size: Int[Array, " item"],
    n_dims: Any,
    track_var: Any,
    noise_var: Any,
) -> Float[Array, " item"]:
    """The log density of each item's rows, from the squared miss of their mean and their scatter."""
    total_var = noise_var + size * track_var
    log_det = xlogy(size - 1.0, noise_var) + jnp.log(total_var) + size * jnp.log(2 * jnp.pi)
    return -(n_dims * log_det + size * miss / total_var + scatter / noise_var) / 2


class Tracks(_Joint):
    """Rows that are their item's mean, plus noise that the item's rows share, plus noise of their own.

    The shared noise is integrated out, so `log_prob` has one term an item.
    """

    def __init__(
        self, mean: Float[Array, "item dim"], item: Int[AnyArray, " row"], track_var: Any, noise_var: Any
    ) -> None:
        super().__init__((len(item), mean.shape[1]), mean, item, track_var, noise_var)

    def draw(self, key: PRNGKeyArray) -> Array:
        mean, item, track_var, noise_var = self.given
        shared_key, own_key = jax.random.split(key)
        track_mean = mean + jnp.sqrt(track_var) * jax.random.normal(shared_key, mean.shape)
        return track_mean[item] + jnp.sqrt(noise_var) * jax.random.normal(own_key, self.batch_shape)

    def log_prob(self, value: Any) -> Array:
        mean, item, track_var, noise_var = self.given
        size = jnp.bincount(item, length=len(mean))
        seen, scatter = track_statistics(jnp.asarray(value, float), item, size)
        return track_log_prob(
            ((seen - mean) ** 2).sum(axis=1), scatter, size, mean.shape[1], track_var, noise_var
        )
