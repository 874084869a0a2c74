"""The exact posterior of a tiny design, by listing every configuration.

This is plain NumPy, written from `entscene_model` alone, so it shares no code with any sampler. Casts,
and whether looks are recalled, are summed out. Shares, means and track effects are integrated in closed
form. Entity weights and chances of being cast are averaged over draws from their prior.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import product

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int
from scipy.special import expit, logit, poch, softmax
from scipy.stats import multivariate_normal

from entscene.models.design import Design
from entscene.models.entscene import NOISE_FLOOR, WEIGHT_FLOOR
from entscene.models.sequences import MATURE_AGE

MOST_CONFIGURATIONS = 200_000
_BATCHES = 40

Labels = tuple[int, ...]


def exact_posterior(design: Design, *, prior_draws: int = 40_000, seed: int = 0) -> pd.DataFrame:
    """The `probability` of each of `events`, and the standard `error` left by averaging over the prior."""
    _check(design)
    rng = np.random.default_rng(seed)
    label_prob = _LabelProbability(design, rng, prior_draws // _BATCHES)
    look_terms = _LookTerms(design)
    found: dict[tuple, np.ndarray] = defaultdict(lambda: np.zeros(_BATCHES))
    for copied, copy_prob in _copies(design):
        for boundary, boundary_prob in _boundaries(design):
            scene = tuple(np.cumsum(boundary)[design.unit].tolist())
            for entity in _entities(design, copied):
                weight = copy_prob * boundary_prob * _overlap_prob(design, entity)
                found[boundary, copied, scene, _canonical(entity)] += weight * label_prob(
                    scene, copied, entity
                )
    configurations, weights = [], []
    for (boundary, copied, scene, entity), by_batch in found.items():
        for look, term in look_terms(scene, copied, entity).items():
            configurations.append((boundary, entity, look, copied))
            weights.append(term * by_batch)

    happened = events(design, *map(np.array, zip(*configurations, strict=True)))
    totals, evidence = happened.to_numpy(float).T @ np.array(weights), np.sum(weights, axis=0)
    probability = totals.sum(axis=1) / evidence.sum()
    # The delta method for a ratio of two means over independent batches.
    error = (totals - probability[:, None] * evidence).std(axis=1, ddof=1) / evidence.mean() / _BATCHES**0.5
    return pd.DataFrame({"probability": probability.clip(0, 1), "error": error}, happened.columns)


def events(
    design: Design,
    boundary: Bool[np.ndarray, "draw unit"],
    entity: Int[np.ndarray, "draw item"],
    look: Int[np.ndarray, "draw item"],
    copied: Bool[np.ndarray, "draw item"] | None = None,
) -> pd.DataFrame:
    """Whether each event holds in each draw. None depends on how entities or looks are numbered."""
    found = {f"boundary[{unit}]": boundary[:, unit] for unit in np.flatnonzero(~design.starts_video)}
    if copied is not None:
        found |= {f"copied[{item}]": copied[:, item] for item in np.flatnonzero(design.predecessor >= 0)}
    counts = {"n_scenes": (boundary.sum(axis=1), design.n_units)}
    for name, plural, labels in [("entity", "entities", entity), ("look", "looks", look)][: 1 + design.looks]:
        for one, other in zip(*np.triu_indices(design.n_items, 1), strict=True):
            found[f"same_{name}[{one},{other}]"] = labels[:, one] == labels[:, other]
        counts[f"n_{plural}"] = (1 + (np.diff(np.sort(labels)) > 0).sum(axis=1), design.n_items)
    for name, (count, most) in counts.items():
        found |= {f"{name}={value}": count == value for value in range(1, most + 1)}
    return pd.DataFrame(found, dtype=bool)


def _check(design: Design) -> None:
    if design.sampled:
        raise ValueError(f"Enumeration needs every hyperparameter fixed. Set {', '.join(design.sampled)}.")
    coins = design.n_units - design.n_videos + int((design.predecessor >= 0).sum())
    size = 2**coins * design.components ** int((design.label < 0).sum())
    if size > MOST_CONFIGURATIONS or design.n_items > 8 or design.components > 6:
        raise ValueError("This design is too large to enumerate. Use about 6 items and 3 components.")


def _canonical(labels: Labels) -> Labels:
    return tuple(labels.index(label) for label in labels)


def _boundaries(design: Design) -> Iterator[tuple[Labels, float]]:
    fixed = design.fixed
    log_odds = design.covariates @ np.append(fixed["gap_weight"], fixed["context_weight"])
    log_odds -= logit(fixed["kappa"])
    for boundary in product(*[(1,) if first else (0, 1) for first in design.starts_video]):
        prob, age = 1.0, 0
        for unit, cut in enumerate(boundary):
            if not design.starts_video[unit]:
                youth = np.log(min(age, MATURE_AGE) / MATURE_AGE)
                ends = expit(log_odds[unit] + fixed["duration_weight"] * youth)
                prob *= ends if cut else 1 - ends
            age = 1 if cut else age + 1
        yield boundary, prob


def _copies(design: Design) -> Iterator[tuple[Labels, float]]:
    chance = np.where(design.same_track, design.fixed["rho_track"], design.fixed["rho"])
    chance = np.where(design.predecessor < 0, 0, chance)
    for copied in product(*[(0, 1) if each else (0,) for each in chance]):
        yield copied, float(np.where(copied, chance, 1 - chance).prod())


def _entities(design: Design, copied: Labels) -> Iterator[Labels]:
    copies = [(item, int(design.predecessor[item])) for item in np.flatnonzero(copied)]
    choices = [range(design.components) if label < 0 else (label,) for label in design.label.tolist()]
    for entity in product(*choices):
        if all(entity[item] == entity[source] for item, source in copies):
            yield entity


def _overlap_prob(design: Design, entity: Labels) -> float:
    if design.together is None:
        return 1.0
    prob, eps = 1.0, design.fixed["eps"]
    for (one, other), together in zip(design.overlaps.tolist(), design.together.tolist(), strict=True):
        prob *= eps if (entity[one] == entity[other]) == bool(together) else 1 - eps
    return prob


class _LabelProbability:
    """The probability of the fresh draws given the scenes, averaged within each batch of prior draws."""

    def __init__(self, design: Design, rng: np.random.Generator, per_batch: int) -> None:
        fixed, n_entities = design.fixed, design.components
        shape = (_BATCHES * per_batch, n_entities)
        gammas = fixed["gamma"] / n_entities
        # Gamma(a) is Gamma(a + 1) * U ** (1 / a), which holds in logs where a small shape would underflow.
        size = (design.n_videos, *shape)
        log_weight = np.log(rng.gamma(gammas + 1, 1 / fixed["alpha_rate"], size))
        log_weight -= rng.exponential(size=size) / gammas
        weight = fixed["alpha"] * softmax(log_weight, axis=-1) if "alpha" in fixed else np.exp(log_weight)
        self.weight = WEIGHT_FLOOR + weight

        self.casts, self.cast_prob = np.ones((1, n_entities), bool), np.ones((1, shape[0]))
        if design.settings.sparse:
            chance = rng.beta(fixed["cast_size"] / n_entities, fixed["beta"], shape).clip(1e-300)
            self.casts = np.array(list(product([False, True], repeat=n_entities))[1:])
            self.cast_prob = np.where(self.casts[:, None], chance, 1 - chance).prod(axis=2)
            self.cast_prob /= self.cast_prob.sum(axis=0)
        self.video = design.unit_video[design.unit].tolist()
        self.of_scene, self.of_scenes = cache(self._of_scene), cache(self._of_scenes)

    def __call__(self, scene: Labels, copied: Labels, entity: Labels) -> Float[np.ndarray, " batch"]:
        draws = defaultdict(list)
        for item, is_copy in enumerate(copied):
            if not is_copy:
                draws[self.video[item], scene[item]].append(entity[item])
        return self.of_scenes(tuple(sorted((key[0], tuple(sorted(drawn))) for key, drawn in draws.items())))

    def _of_scenes(self, scenes: tuple[tuple[int, Labels], ...]) -> Float[np.ndarray, " batch"]:
        each = [self.of_scene(*scene) for scene in scenes]
        return np.prod(each, axis=0).reshape(_BATCHES, -1).mean(axis=1)

    def _of_scene(self, video: int, drawn: Labels) -> Float[np.ndarray, " draw"]:
        """Dirichlet-multinomial, summed over the casts that hold everyone drawn."""
        weight = self.weight[video]
        possible = self.casts[:, list(drawn)].all(axis=1)
        by_cast = self.cast_prob[possible] / poch(self.casts[possible] @ weight.T, len(drawn))
        return by_cast.sum(axis=0) * poch(weight, np.bincount(drawn, minlength=weight.shape[1])).prod(axis=1)


class _LookTerms:
    """For each way to give the items looks, its prior probability times the density of the features."""

    def __init__(self, design: Design) -> None:
        self.design, self.density = design, cache(self._density)

    def __call__(self, scene: Labels, copied: Labels, entity: Labels) -> dict[Labels, float]:
        priors = self._priors(scene, copied, entity) if self.design.looks else {entity: 1.0}
        return {look: prior * self.density(entity, look) for look, prior in priors.items()}

    def _priors(self, scene: Labels, copied: Labels, entity: Labels) -> dict[Labels, float]:
        concentration, variety = (self.design.fixed[name] for name in ("look_concentration", "look_variety"))
        # Each history is the looks so far, and the items among them that were recalled.
        histories: dict[tuple[Labels, Labels], float] = {((), ()): 1.0}
        for item, own in enumerate(entity):
            seen = [i for i in range(item) if entity[i] == own and scene[i] == scene[item] and not copied[i]]
            following: dict[tuple[Labels, Labels], float] = defaultdict(float)
            for (look, recalled), prob in histories.items():
                if copied[item]:
                    following[(*look, look[self.design.predecessor[item]]), recalled] += prob
                    continue
                prob /= len(seen) + concentration
                for other in seen:
                    following[(*look, look[other]), recalled] += prob
                repertoire = [(look[other], 1.0) for other in recalled if entity[other] == own]
                prob *= concentration / (len(repertoire) + variety)
                for choice, weight in [*repertoire, (item, variety)]:
                    following[(*look, choice), (*recalled, item)] += prob * weight
            histories = following
        priors: dict[Labels, float] = defaultdict(float)
        for (look, _), prob in histories.items():
            priors[look] += prob
        return priors

    def _density(self, entity: Labels, look: Labels) -> float:
        design = self.design
        if design.features is None:
            return 1.0
        covariance = (design.fixed["noise_var"] + NOISE_FLOOR) * np.eye(len(design.item))
        for name, group in (("entity_var", entity), ("look_var", look), ("track_var", range(len(entity)))):
            of_row = np.array(group)[design.item]
            covariance += design.fixed[name] * (of_row[:, None] == of_row)
        return float(np.prod(multivariate_normal(cov=covariance).pdf(design.features.T)))
