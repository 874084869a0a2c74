"""One sweep of the exact sampler.

A block maps a key, a state and a problem to a new state. The order matters: a block may integrate
variables out, and leaves them stale until a later block redraws them.

    block        conditions on                    redraws                        integrates out
    labels       shares, means, look weights      entity, look, rho, copied      recalled
    boundaries   labels, weights, look weights    boundary, cast                 shares, recalled
    rates        boundaries, labels               kappa and its weights, eps
    looks        entities and their means         look, look weights, recalled   look offsets
    alpha        labels, casts                    the scale of the weights       shares
    exposure     casts, weights                   exposure, empty_casts          shares
    entities     looks, recalled, exposure        entity, weights, cast_logit    casts, means, look weights
    casts        exposure, weights                cast_logit and its prior, cast
    weights      exposure, casts                  gamma, alpha_rate, log_weight
    repertoires  recalled                         look hyperparameters and weights
    means        labels                           all means, variances
    shares       exposure, casts, weights         log_share

From `boundaries` to `shares`, the casts of scenes with no fresh draw are integrated out too.
"""

from collections.abc import Callable, Mapping
from functools import partial
from itertools import groupby

import jax
from jaxtyping import PRNGKeyArray

from entscene.inference.blocks.alpha import resample_alpha
from entscene.inference.blocks.boundaries import resample_boundaries
from entscene.inference.blocks.casts import resample_casts, resample_exposure
from entscene.inference.blocks.entities import resample_entities
from entscene.inference.blocks.labels import resample_labels
from entscene.inference.blocks.looks import resample_looks, resample_repertoires
from entscene.inference.blocks.means import resample_means
from entscene.inference.blocks.rates import resample_rates
from entscene.inference.blocks.weights import resample_shares, resample_weights
from entscene.inference.problem import Problem
from entscene.inference.state import State

Block = Callable[[PRNGKeyArray, State, Problem], State]

BLOCKS: Mapping[str, Block] = {
    "labels": resample_labels,
    "boundaries": resample_boundaries,
    "rates": resample_rates,
    "looks": resample_looks,
    "alpha": resample_alpha,
    "exposure": resample_exposure,
    "entities": resample_entities,
    "casts": resample_casts,
    "weights": resample_weights,
    "repertoires": resample_repertoires,
    "means": resample_means,
    "shares": resample_shares,
}
REPEATED = ("alpha", "exposure", "entities", "casts", "weights")
"""These blocks depend strongly on each other, so where they are cheap a sweep cycles through them."""


# A GPU would otherwise round the operands of products to three digits, and the sweep would not be exact.
@jax.default_matmul_precision("highest")
def sweep(key: PRNGKeyArray, state: State, problem: Problem, blocks: Mapping[str, Block] = BLOCKS) -> State:
    keys = dict(zip(blocks, jax.random.split(key, len(blocks)), strict=True))
    repeats = 1 if problem.filters_features else 2 if problem.has_features else 6

    def run(names: list[str], count: int, state: State) -> State:
        for name in names:
            state = blocks[name](jax.random.fold_in(keys[name], count), state, problem)
        return state

    for repeated, group in groupby(blocks, REPEATED.__contains__):
        names = list(group)
        state = (
            jax.lax.fori_loop(0, repeats, partial(run, names), state) if repeated else run(names, 0, state)
        )
    return state
