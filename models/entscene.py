"""The generative process. With every part switched off it is the paper's Algorithm 1.

An *item* is what draws a label: a row, or with `track_noise` a whole track. A *unit* is the run of
items between two candidate boundaries. Shapes are static, so every unit has a cast and shares of its
own, and a scene uses those of its first unit. docs/model.md has the equations.
"""

from math import log
from typing import Any

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jaxtyping import Array, Bool, Float, Int

from entscene.models.design import Design
from entscene.models.distributions import (
    Boundaries,
    Casts,
    CopyOrDraw,
    HalfBeta,
    LogGamma,
    LogitBeta,
    Looks,
    Tracks,
)
from entscene.models.sequences import AnyArray, count_earlier, latest

WEIGHT_FLOOR = 1e-4
"""Added to each entity's weight in a scene, so that no share is too small to hold even in logs."""
NOISE_FLOOR = 1e-4
"""Added to the noise variance, so that identical rows have a proper posterior."""


def prior(name: str) -> dist.Distribution:
    """A hyperparameter's prior. Features are standardised, so variances are shares of the total."""
    return {
        "kappa": lambda: dist.TransformedDistribution(
            dist.Normal(2.5, 1.5), dist.transforms.SigmoidTransform()
        ),
        "gap_weight": lambda: dist.Normal(1.0, 1.0),
        "duration_weight": lambda: dist.Normal(0.5, 0.5),
        "context_weight": lambda: dist.Normal(0.0, 1.0),
        # A light tail: turn-taking is more even than any Dirichlet, and would drive alpha to infinity.
        "gamma": lambda: dist.Weibull(10.0, 2.0),
        "alpha_rate": lambda: dist.LogNormal(log(0.3), 0.7),
        "beta": lambda: dist.LogNormal(log(5), 1.5),
        "cast_size": lambda: dist.LogNormal(log(5), 1.0),
        "rho": lambda: dist.Uniform(0.0, 1.0),
        "rho_track": lambda: dist.Uniform(0.0, 1.0),
        # Above a half, sharing the screen would be evidence of being one person, and trap a chain there.
        "eps": lambda: HalfBeta(15.0),
        # Informative: left free it falls, and every change of camera angle becomes a scene.
        "look_concentration": lambda: dist.LogNormal(log(16), 0.1),
        "look_variety": lambda: dist.LogNormal(log(3), 1.5),
        "entity_var": lambda: dist.LogNormal(log(0.5), 0.5),
        "look_var": lambda: dist.LogNormal(log(0.5), 0.5),
        "track_var": lambda: dist.LogNormal(log(0.1), 1.0),
        "noise_var": lambda: dist.LogNormal(log(0.2), 1.0),
    }[name]()


def entscene_model(design: Design) -> None:
    """Draw the scenes, then who is in them, then what is seen of them."""
    hyper = {
        name: numpyro.sample(name, prior(name).expand(shape).to_event(len(shape)))
        for name, shape in design.sampled.items()
    } | design.fixed

    boundary = _boundaries(design, hyper)
    scene = latest(boundary)[design.unit]
    log_probs = _scene_probabilities(design, hyper)

    copy_prob = copy_probability(design.predecessor, design.same_track, hyper["rho"], hyper["rho_track"])
    copied = numpyro.sample("copied", dist.Bernoulli(copy_prob).to_event(1)) > 0
    labels = CopyOrDraw(log_probs, scene, copied, design.chain_order).to_event(1)
    entity = jnp.asarray(numpyro.sample("entity", labels, obs=design.label if design.all_named else None))
    if design.some_named:
        numpyro.factor("named", jnp.where((design.label < 0) | (entity == design.label), 0.0, -jnp.inf).sum())
    if len(design.overlaps):
        same = entity[design.overlaps[:, 0]] == entity[design.overlaps[:, 1]]
        together = dist.Bernoulli(jnp.where(same, hyper["eps"], 1 - hyper["eps"]))
        numpyro.sample("together", together.to_event(1), obs=design.together)

    if design.n_dims:
        means = dist.Normal(0.0, jnp.sqrt(hyper["entity_var"])).expand((design.components, design.n_dims))
        mean = jnp.asarray(numpyro.sample("entity_mean", means.to_event(2)))[entity]
        if design.looks:
            mean += _look_offsets(design, hyper, entity, scene, copied)
        rows = Tracks(mean, design.item, hyper["track_var"], hyper["noise_var"] + NOISE_FLOOR)
        numpyro.sample("features", rows, obs=design.features)


def _boundaries(design: Design, hyper: dict[str, Any]) -> Bool[Array, " unit"]:
    log_odds = boundary_log_odds(
        design.covariates, hyper["kappa"], hyper["gap_weight"], hyper["context_weight"]
    )
    coins = Boundaries(log_odds, hyper["duration_weight"], design.starts_video)
    boundary = numpyro.sample("boundary", coins.to_event(1)) > 0
    numpyro.deterministic("n_scenes", boundary.sum())
    return boundary


def _scene_probabilities(design: Design, hyper: dict[str, Any]) -> Float[Array, "unit entity"]:
    # Normalised, a video's Gamma weights are its Dirichlet G; their sum is its alpha.
    shape = jnp.full((design.n_videos, design.components), hyper["gamma"] / design.components)
    log_weight = numpyro.sample("log_weight", LogGamma(shape, hyper["alpha_rate"]).to_event(2))
    weight = scene_weight(log_weight, design.fixed.get("alpha"))
    log_share = numpyro.sample("log_share", LogGamma(weight[design.unit_video]).to_event(2))
    if design.settings.sparse:
        successes = jnp.full(design.components, hyper["cast_size"] / design.components)
        popularity = LogitBeta(successes, hyper["beta"])
        cast_logit = numpyro.sample("cast_logit", popularity.to_event(1))
        cast = numpyro.sample("cast", Casts(cast_logit, design.n_units).to_event(2))
        log_share = jnp.where(cast, log_share, -jnp.inf)
    return jax.nn.log_softmax(log_share)


def _look_offsets(
    design: Design,
    hyper: dict[str, Any],
    entity: Int[Array, " item"],
    scene: Int[Array, " item"],
    copied: Bool[Array, " item"],
) -> Float[Array, "item dim"]:
    # The more an entity has been seen in a scene, the likelier it is to repeat a look from that scene.
    seen = count_earlier(entity, ~copied, scene)
    recall_prob = jnp.where(copied, 0.0, 1 / (1 + seen / hyper["look_concentration"]))
    recalled = numpyro.sample("recalled", dist.Bernoulli(recall_prob).to_event(1)) > 0
    looks = Looks(hyper["look_variety"], entity, scene, recalled, copied, design.chain_order)
    look = numpyro.sample("look", looks.to_event(1))
    offsets = dist.Normal(0.0, jnp.sqrt(hyper["look_var"])).expand((design.n_items, design.n_dims))
    return jnp.asarray(numpyro.sample("look_offset", offsets.to_event(2)))[look]


def boundary_log_odds(
    covariates: Float[AnyArray, "unit covariate"], stay_prob: Any, gap_weight: Any, context_weight: Any
) -> Float[Array, " unit"]:
    """The log odds that a mature scene ends at each candidate."""
    return jnp.log1p(-stay_prob) - jnp.log(stay_prob) + covariates @ jnp.append(gap_weight, context_weight)


def copy_probability(
    predecessor: Int[AnyArray, " item"], same_track: Bool[AnyArray, " item"], between_rows: Any, in_track: Any
) -> Float[Array, " item"]:
    return jnp.where(predecessor < 0, 0.0, jnp.where(same_track, in_track, between_rows))


def scene_weight(log_weight: Float[Array, "video entity"], alpha: Any = None) -> Float[Array, "video entity"]:
    """The Dirichlet parameters alpha * G that a video's scenes use."""
    return WEIGHT_FLOOR + (jnp.exp(log_weight) if alpha is None else alpha * jax.nn.softmax(log_weight))
