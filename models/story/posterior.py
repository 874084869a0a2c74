"""Inference in the story-unit model: exact sums over partitions, on a grid of the rate of scenes."""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int
from scipy.special import logit, ndtri
from scipy.stats import rankdata

from entscene.features.errors import InputError
from entscene.models import partition
from entscene.models.runtime import bucket
from entscene.models.story import model
from entscene.models.story.descriptors import BLOCK_WEIGHTS, Block, contrasts
from entscene.models.story.likeness import REACH, Band, similarity_scores
from entscene.models.story.model import Constants, Pace, Segments

# The prior of a video's log rate about `log_rate`: a normal law of s.d. 0.35 on a grid, and two far cells
# for videos whose scenes run to dozens or hundreds of shots.
RATE_OFFSETS = (-6.0, -3.5, -1.0, -0.5, 0.0, 0.5)
RATE_PROBS = (0.005, 0.005, 0.01, 0.205, 0.57, 0.205)
OVERFLOW_COST = 0.5  # overflow is a share of two neighbouring scenes, coverage a share of one
LEAST_SINGLE_PROB = 0.1  # a shot stands alone only if it is a scene with at least this probability
MAX_CELLS = 2**26
MAX_LOG_FACTOR = 6.0
DEFAULTS = Constants()


class Segmentation(NamedTuple):
    starts: Bool[np.ndarray, " shot"]
    boundary_prob: Float[np.ndarray, " shot"]
    log_factor: Float[np.ndarray, " shot"]  # what the descriptors add to the log odds of a boundary
    scene_probs: Float[np.ndarray, "shot span"]  # that the shots from `last - back` to `last` are a scene


def start_probs(probs: Segments) -> Float[Array, " shot"]:
    return jnp.concatenate([jnp.ones(1, probs.dtype), probs.sum(axis=1)[:-1].clip(0, 1)])


def least_loss_starts(probs: Segments, sliver_cost: float) -> Bool[Array, " shot"]:
    """The partition with the best expected coverage less overflow, both in forms that add over scenes.

    Coverage credits each pair of shots kept together with one over the length of their true scene.
    Overflow charges a scene half its length for each true boundary inside it, and less near its edge.
    """
    size, span = probs.shape
    length = jnp.arange(1, span + 1, dtype=probs.dtype)

    def enclose(later: Array, ending: Array) -> tuple[Array, Array]:
        enclosing = ending.at[:-1].add(later[1:])
        return enclosing, enclosing

    ending_here = jax.lax.cumsum(probs / length, axis=1, reverse=True)
    pair_credit = jax.lax.scan(enclose, jnp.zeros_like(length), ending_here, reverse=True)[1]
    coverage = model.sum_from_first(2 * pair_credit.cumsum(axis=1) - pair_credit[:, :1])
    boundary = start_probs(probs)[model.first_shots(size, span)]
    smaller_part = jnp.minimum(length[:, None], length - length[:, None]).clip(0)
    overflow = boundary @ jnp.minimum(OVERFLOW_COST * length, sliver_cost * smaller_part)
    # Left alone, the loss hedges a doubtful boundary by cutting on both sides of a shot.
    hedge = (length == 1) & (probs < LEAST_SINGLE_PROB)
    return partition.best(jnp.where(hedge, -jnp.inf, coverage - overflow))


@partial(jax.jit, static_argnames="span")
def infer(
    scores: Band, pace: Pace, count: Int[Array, ""], span: int, constants: Constants
) -> tuple[Array, Array, Array, Array]:
    """The point estimate, posterior and prior boundary probabilities, and each scene's probability."""
    prior = model.log_prior(pace, count, span, constants)
    real = jnp.arange(len(scores))[:, None] < count
    joint = prior + model.log_evidence(scores, count, span, constants)
    rates = constants.log_rate + jnp.array(RATE_OFFSETS, jnp.float32)

    def log_marginal(rate: Array) -> Array:
        return partition.log_total(joint + rate * real) - partition.log_total(prior + rate * real)

    def add_rate(probs: Segments, cell: tuple[Array, Array]) -> tuple[Segments, None]:
        rate, share = cell
        return probs + share * partition.segment_probs(joint + rate * real), None

    shares = jax.nn.softmax(jnp.log(jnp.array(RATE_PROBS, jnp.float32)) + jax.lax.map(log_marginal, rates))
    probs = jax.lax.scan(add_rate, jnp.zeros_like(prior), (rates, shares))[0]
    before = start_probs(partition.segment_probs(prior + constants.log_rate * real))
    starts = least_loss_starts(probs, constants.sliver_cost)
    return starts, start_probs(probs), before, probs


def prepare(blocks: Mapping[str, Block], durations: Float[np.ndarray, " shot"]) -> tuple[Band, Pace]:
    """Similarity scores and pace, padded to one of a few sizes."""
    count = len(durations)
    padding = bucket(count, smallest=1024) - count
    scores = np.zeros((count + padding, 2 * REACH + 1), np.float32)
    for name, block in blocks.items():
        vectors = np.pad(contrasts(block), ((0, padding), (0, bucket(block.shape[1], 512) - block.shape[1])))
        scores += BLOCK_WEIGHTS[name] * np.asarray(similarity_scores(vectors, np.int32(count)))
    relative = np.pad(durations / durations.mean(), (0, padding), constant_values=1)
    normal_score = np.pad(ndtri(rankdata(durations) / (count + 1)), (0, padding))
    return jnp.asarray(scores), Pace(jnp.asarray(relative, "float32"), jnp.asarray(normal_score, "float32"))


def segment(
    blocks: Mapping[str, Block], durations: Float[np.ndarray, " shot"], constants: Constants = DEFAULTS
) -> Segmentation:
    """Cut one video's shots, given in order of time, into scenes."""
    count = len(durations)
    scores, pace = prepare(blocks, durations)
    span = REACH
    while True:
        found = infer(scores, pace, np.int32(count), span, constants)
        starts, after, before, probs = (np.array(values)[:count] for values in found)
        if span >= count or probs[:, 3 * span // 4 :].sum() < 0.01:
            break
        span *= 2
        if span * len(scores) > MAX_CELLS:
            raise InputError(
                f"a video of {count:,} shots has scenes of over {span // 2:,} shots, which would take too "
                "much memory; split it into several videos with the 'video' column"
            )
    if not np.asarray(scores).any():
        # Nothing tells the shots apart, so a cut would rest on the prior alone.
        return Segmentation(np.arange(count) == 0, before.astype(float), np.zeros(count), probs)
    log_odds = logit(np.array([after, before], float).clip(1e-6, 1 - 1e-6))
    log_factor = (log_odds[0] - log_odds[1]).clip(-MAX_LOG_FACTOR, MAX_LOG_FACTOR)
    return Segmentation(starts, after.astype(float), log_factor, probs)


def draw_starts(
    rng: np.random.Generator, scene_probs: Float[np.ndarray, "shot span"], draws: int
) -> Bool[np.ndarray, "draw shot"]:
    """Partitions in which every scene has its posterior probability, drawn from the last scene backwards."""
    cumulative = scene_probs.cumsum(axis=1, dtype=float)
    starts, first = np.zeros((draws, len(scene_probs)), bool), np.full(draws, len(scene_probs))
    while len(going := np.flatnonzero(first)):
        ending = cumulative[first[going] - 1]
        first[going] -= 1 + (ending < rng.random((len(going), 1)) * ending[:, -1:]).sum(axis=1)
        starts[going, first[going]] = True
    return starts
