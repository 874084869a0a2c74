"""The approximate predictive rule of the paper's section 4.2, and labelling a run of items by it."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.ops import segment_sum
from jax.scipy.special import gammaln
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from entscene.inference.paper.problem import Constants, PaperProblem

Counts = Float[Array, " slot"]


class Labelling(NamedTuple):
    entity: Int[Array, " item"]
    fresh: Bool[Array, " item"]
    """The paper's C: the item drew its component rather than copied it."""
    mean: Float[Array, "slot dim"]
    square: Float[Array, " slot"]
    """Each mean's squared length."""
    variance: Float[Array, " slot"]
    """0 for a point estimate. A component born since the last estimate has its posterior's."""
    out_of_slots: Bool[Array, ""]


def weights(in_segment: Counts, segments: Counts, constants: Constants) -> Counts:
    """n_sk for a component that the segment has drawn, else alpha * n_k. A new one has alpha_0."""
    return jnp.where(in_segment > 0, in_segment, constants.alpha * segments)


def log_prob_of_draws(
    draws: Counts, in_segment: Counts, segments: Counts, constants: Constants
) -> Float[Array, ""]:
    """The rule's probability of further draws in a segment, taken component by component."""
    draws, weight = draws.astype(float), weights(in_segment, segments, constants).astype(float)
    after = jnp.where(draws > 0, in_segment + draws, weight)
    total_after = weight.sum() + constants.gamma + jnp.cumsum(after - weight)
    first = jnp.log(jnp.where(weight > 0, weight, constants.gamma) / (total_after - after + weight))
    rest = (
        gammaln(after) - gammaln(in_segment + 1.0) - gammaln(total_after) + gammaln(total_after - draws + 1)
    )
    return jnp.where(draws > 0, first + rest, 0).sum()


def tally(labelling: Labelling, low: Array, high: Array) -> Counts:
    """The fresh draws of each component among a run of items."""
    return jax.lax.fori_loop(
        low,
        high,
        lambda item, counts: counts.at[labelling.entity[item]].add(labelling.fresh[item]),
        jnp.zeros_like(labelling.square),
    )


def estimate_components(labelling: Labelling, problem: PaperProblem) -> Labelling:
    """Put each mean at its posterior expectation."""
    n_slots, constants = len(labelling.square), problem.constants
    size = segment_sum(jnp.ones_like(problem.copy_prob), labelling.entity, n_slots)
    total = segment_sum(problem.features, labelling.entity, n_slots)
    mean = total / (size + constants.noise_var / constants.entity_var)[:, None]
    return labelling._replace(mean=mean, square=(mean**2).sum(axis=1), variance=jnp.zeros_like(size))


class Context(NamedTuple):
    """What a run of items is labelled against."""

    in_segment: Counts
    """n_sk without the run."""
    segments: Counts
    """n_k without the run."""
    free: Bool[Array, " slot"]
    keep: Bool[Array, ""]
    """Follow the labels that the items had, instead of drawing them."""
    final: Bool[Array, ""]
    """False for a trial, which must leave the components of other segments as they are."""


def label_run(
    key: PRNGKeyArray,
    low: Array,
    high: Array,
    labelling: Labelling,
    before: Labelling,
    context: Context,
    problem: PaperProblem,
) -> tuple[Labelling, Float[Array, ""]]:
    """Label items one after another, each given those before it.

    Also returns the log product of their predictive densities. That product is an unbiased estimate of
    the run's marginal likelihood under the rule, and is exact where the labels are in no doubt.
    """
    constants, slots = problem.constants, jnp.arange(len(labelling.square), dtype=jnp.int32)
    elsewhere = weights(context.in_segment, context.segments, constants) > 0

    def log_normal(squared_distance: Array, variance: Array) -> Array:
        variance = variance + constants.noise_var
        return -(squared_distance / variance + problem.n_dims * jnp.log(2 * jnp.pi * variance)) / 2

    def one(item: Array, carry: tuple[Labelling, Counts, Array]) -> tuple[Labelling, Counts, Array]:
        now, in_segment, log_evidence = carry
        point, known, copy_prob = problem.features[item], problem.label[item], problem.copy_prob[item]
        weight = weights(in_segment, context.segments, constants)
        scale = (1 - copy_prob) / (weight.sum() + constants.gamma)
        by_copy = jnp.where(slots == now.entity[problem.predecessor[item]], copy_prob, 0)
        prior = scale * weight + by_copy
        openable = (weight == 0) & jnp.where(known < 0, context.free, slots == known)
        # Features always allow a new component, so that running out of slots is noticed.
        may_open = openable.any() | ((known < 0) & (problem.n_dims > 0))

        square = point @ point
        old = jnp.log(prior) + log_normal(square - 2 * now.mean @ point + now.square, now.variance)
        new = jnp.log(scale * constants.gamma * may_open) + log_normal(square, constants.entity_var)
        score = jnp.append(jnp.where((known < 0) | (slots == known), old, -jnp.inf), new)
        noise = jax.random.uniform(jax.random.fold_in(key, item), (len(score) + 1,), jnp.float32, 1e-30)
        drawn = jnp.argmax(score - jnp.log(-jnp.log(noise[1:])))

        opens = drawn == len(slots)
        entity = jnp.where(opens, jnp.argmax(openable), drawn).astype(jnp.int32)
        entity = jnp.where(context.keep, before.entity[item], entity)
        copies = jnp.where(context.keep, ~before.fresh[item], noise[0] * prior[entity] < by_copy[entity])
        fresh = ~copies | (by_copy[entity] == 0)

        born = weight[entity] == 0
        mean = jnp.where(born, 0, now.mean[entity])
        variance = jnp.where(born, constants.entity_var, now.variance[entity])
        gain = jnp.where(context.final | ~elsewhere[entity], variance / (variance + constants.noise_var), 0)
        mean += gain * (point - mean)
        now = Labelling(
            now.entity.at[item].set(entity),
            now.fresh.at[item].set(fresh),
            now.mean.at[entity].set(mean),
            now.square.at[entity].set(mean @ mean),
            now.variance.at[entity].set((1 - gain) * variance),
            now.out_of_slots | (opens & ~openable.any()),
        )
        return now, in_segment.at[entity].add(fresh), log_evidence + jax.nn.logsumexp(score)

    labelling, _, log_evidence = jax.lax.fori_loop(
        low, high, one, (labelling, context.in_segment, jnp.zeros((), float))
    )
    return labelling, log_evidence
