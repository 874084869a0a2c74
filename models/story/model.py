"""The story-unit model: a product partition of the shots.

A scene is an urn of looks. Each shot either takes after an earlier shot of its scene, recent ones
more often, or shows something new, drawn from the neighbourhood at large. So a dialogue that returns to
its camera set-ups holds together, however unlike two successive shots are. A scene reads the same backwards,
so the evidence of both directions is averaged, and it is tempered, because the urn is only a rough
account of editing. Arrays `[last, back]` describe the scene from shot `last - back` to shot `last`.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from entscene.models.story.likeness import REACH, Band, likelihood_ratios

Segments = Float[Array, "shot span"]


class Constants(NamedTuple):
    """Fitted to labelled videos and rounded; benchmarks/story.py refits them, leaving one set out."""

    log_rate: float = -2.0  # prior mean of the log weight of one more scene
    temper: float = 0.67  # the power of the likelihood
    sharpness: float = 2.0  # log likelihood ratio for each standard deviation of similarity
    novelty: float = 0.17  # the urn's weight on a new look; the shot k places away has 1 / k
    length_power: float = 0.5  # above 0, very short scenes are rarer than under a geometric law
    edge_weight: float = 0.16  # scenes tend to open and close on long shots
    sliver_cost: float = 5.0  # in the loss: the most that a shot on the wrong side of a boundary can cost


class Pace(NamedTuple):
    """The durations of the shots, without units."""

    relative: Float[Array, " shot"]  # divided by their mean
    normal_score: Float[Array, " shot"]


def first_shots(size: int, span: int) -> Int[Array, "shot span"]:
    return (jnp.arange(size, dtype=jnp.int32)[:, None] - jnp.arange(span, dtype=jnp.int32)).clip(0)


def sum_from_first(terms: Segments) -> Segments:
    """Sum over each scene's shots of `terms[shot, how far the shot is from the scene's first]`."""

    def extend(shorter: Array, row: Array) -> tuple[Array, Array]:
        sums = row.at[1:].add(shorter[:-1])
        return sums, sums

    return jax.lax.scan(extend, jnp.zeros_like(terms[0]), terms)[1]


def log_prior(pace: Pace, count: Int[Array, ""], span: int, constants: Constants) -> Segments:
    """Log weight of each scene, but for the rate. Each shot of the padding is a scene of its own."""
    first = first_shots(len(pace.relative), span)
    shots = jnp.arange(1, span + 1, dtype=jnp.float32)
    mean_duration = jnp.cumsum(pace.relative[first], axis=1) / shots
    edges = pace.normal_score[first] + pace.normal_score[:, None]
    weight = constants.length_power * jnp.log(shots) + jnp.log(mean_duration) + constants.edge_weight * edges
    return jnp.where((jnp.arange(len(first))[:, None] < count) | (shots == 1), weight, -jnp.inf)


def log_evidence(scores: Band, count: Int[Array, ""], span: int, constants: Constants) -> Segments:
    """Tempered log likelihood of each scene's looks, against their being drawn from the neighbourhood."""
    ratios = likelihood_ratios(scores, count, constants.sharpness)
    recency = 1 / jnp.arange(1, REACH + 1, dtype=jnp.float32)
    seen = jnp.arange(span).clip(max=REACH)

    def log_predictive(nearest_first: Array) -> Array:
        """Each shot's log ratio, given 0, 1, 2, ... shots of its scene on one side."""
        urn = constants.novelty + jnp.cumsum(nearest_first * recency, axis=1)
        return jnp.pad(jnp.log(urn / (constants.novelty + jnp.cumsum(recency))), ((0, 0), (1, 0)))

    forwards = sum_from_first(log_predictive(ratios[:, REACH - 1 :: -1])[:, seen])
    backwards = log_predictive(ratios[:, REACH + 1 :])[first_shots(len(scores), span), seen].cumsum(axis=1)
    evidence = constants.temper * (forwards + backwards) / 2
    return jnp.where(jnp.arange(len(scores))[:, None] < count, evidence, 0)
