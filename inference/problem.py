"""A design as the Gibbs blocks read it: padded to a few shapes, so that new data rarely compiles."""

from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from entscene.features.geometry import group_means
from entscene.features.neighbours import neighbours
from entscene.inference.state import Hyper
from entscene.models.design import HYPERPARAMETERS, Design
from entscene.models.distributions import track_statistics
from entscene.models.entscene import scene_weight
from entscene.models.runtime import bucket

LABEL_BATCH = 256
_TINY = 16


class Batches(NamedTuple):
    """Runs of items whose labels can be redrawn together, because no two of them overlap."""

    n_batches: Int[Array, ""]
    items: Int[Array, " item"]
    first_item: Int[Array, " batch"]
    """Where each batch begins in `items`."""
    edges: Int[Array, "edge 3"]
    """Each overlap both ways round, as (place in `items`, other item, pair)."""
    first_edge: Int[Array, " batch"]


def _static() -> Any:
    return field(metadata={"static": True})


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Problem:
    """Items and units are padded to one length. Only the first `n_items`, `n_units`, ... are real."""

    n_items: Int[Array, ""]
    n_units: Int[Array, ""]
    n_videos: Int[Array, ""]
    n_pairs: Int[Array, ""]
    n_dims: Int[Array, ""]
    components: Int[Array, ""]
    sparse: Bool[Array, ""]
    fixed: Hyper
    """NaN where a hyperparameter is sampled."""
    alpha: Float[Array, ""] | None

    unit: Int[Array, " item"]
    predecessor: Int[Array, " item"]
    same_track: Bool[Array, " item"]
    chain_order: Int[Array, " item"]
    label: Int[Array, " item"]
    size: Int[Array, " item"]
    mean: Float[Array, "item dim"]
    scatter: Float[Array, " item"]
    neighbours: Int[Array, "item rank"]
    crowd: Float[Array, " item"]

    unit_video: Int[Array, " unit"]
    covariates: Float[Array, "unit covariate"]
    first_item: Int[Array, " unit+1"]
    starts_video: Bool[Array, " unit+1"]
    """Also true just past the last unit."""

    overlaps: Int[Array, "pair 2"]
    together: Bool[Array, " pair"]
    batches: Batches | None
    """None where forward filtering has nothing to add."""

    video_slots: int = _static()
    entity_slots: int = _static()
    look_slots: int = _static()
    """0 without looks."""
    has_links: bool = _static()

    @property
    def has_features(self) -> bool:
        return self.mean.shape[1] > 0

    @property
    def filters_features(self) -> bool:
        """Whether forward filtering moves the labels. Items are then many, and other moves dear."""
        return self.has_features and self.batches is not None

    @property
    def real_item(self) -> Bool[Array, " item"]:
        return jnp.arange(len(self.unit)) < self.n_items

    @property
    def real_unit(self) -> Bool[Array, " unit"]:
        return jnp.arange(len(self.unit)) < self.n_units

    @property
    def real_entity(self) -> Bool[Array, " entity"]:
        return jnp.arange(self.entity_slots) < self.components

    @property
    def real_weight(self) -> Bool[Array, "video entity"]:
        return (jnp.arange(self.video_slots) < self.n_videos)[:, None] & self.real_entity

    @property
    def real_pair(self) -> Bool[Array, " pair"]:
        return jnp.arange(len(self.together)) < self.n_pairs

    @property
    def real_dim(self) -> Bool[Array, " dim"]:
        return jnp.arange(self.mean.shape[1]) < self.n_dims

    @property
    def item_video(self) -> Int[Array, " item"]:
        return self.unit_video[self.unit]

    def weight(self, log_weight: Float[Array, "video entity"]) -> Float[Array, "video entity"]:
        return scene_weight(jnp.where(self.real_entity, log_weight, -jnp.inf), self.alpha)

    def observing(self, design: Design, sites: dict[str, Array]) -> "Problem":
        """The same problem with simulated observations in place of its own."""
        changes: dict[str, Any] = {
            "label": fill(self.label, jnp.where(design.label < 0, -1, sites["entity"]))
        }
        if "together" in sites:
            changes["together"] = fill(self.together, sites["together"])
        if "features" in sites:
            mean, scatter = track_statistics(sites["features"], jnp.asarray(design.item), self.size)
            changes |= {"mean": fill(self.mean, mean), "scatter": scatter}
        return replace(self, **changes)


def fill(padded: Array, values: Array) -> Array:
    """Write values into the leading corner of a padded array."""
    return jnp.asarray(padded).at[tuple(map(slice, values.shape))].set(values.astype(padded.dtype))


def pad(values: np.ndarray, shape: int | tuple[int, ...], value: Any = 0, dtype: Any = None) -> Any:
    leading = shape if isinstance(shape, tuple) else (shape,)
    dtype = dtype or (np.int32 if values.dtype.kind == "i" else values.dtype)
    padded = np.full(leading + values.shape[len(leading) :], value, dtype)
    padded[tuple(map(slice, values.shape))] = values
    return padded


def _scalar(value: Any, dtype: Any = np.int32) -> Any:
    return np.asarray(value, dtype)


def padded_length(length: int) -> int:
    """One shape each for test cases, clips and episodes; then steps that waste less as they grow."""
    if length <= 1024:
        return next(size for size in (_TINY, 256, 1024) if length <= size)
    step = bucket(length) // (8 if length > 8192 else 4)
    return -(-length // step) * step


def make_problem(design: Design, look_slots: int | None = None) -> Problem:
    length = padded_length(max(design.n_items, design.n_units))
    tiny = length == _TINY
    # Enough for most tables of this length, since raising it costs a compilation.
    look_slots = look_slots or (256 if length <= 2048 else 512)
    size = np.bincount(design.item)
    features = np.zeros((len(design.item), 0)) if design.features is None else design.features
    mean = group_means(features.astype(float), design.item)
    scatter = np.bincount(design.item, np.einsum("ij,ij->i", features, features, dtype=float))
    near, crowd = (
        neighbours(mean.astype(np.float32)) if design.n_dims else (np.zeros((0, 0), int), np.ones(0))
    )
    n_dims = design.n_dims if tiny else -(-design.n_dims // 16) * 16
    has_links = bool((design.predecessor >= 0).any()) or not design.n_dims
    filters = (has_links or not design.looks) and (design.looks or not design.all_named)
    n_pairs = bucket(len(design.overlaps), smallest=length)
    fixed = {name: np.full(shape, np.nan) for name, shape in design.sampled.items()} | design.fixed
    problem = Problem(
        n_items=_scalar(design.n_items),
        n_units=_scalar(design.n_units),
        n_videos=_scalar(design.n_videos),
        n_pairs=_scalar(len(design.overlaps)),
        n_dims=_scalar(design.n_dims),
        components=_scalar(design.components),
        sparse=_scalar(design.settings.sparse, bool),
        fixed=Hyper(*(_scalar(fixed[name], float) for name in HYPERPARAMETERS)),
        alpha=_scalar(fixed["alpha"], float) if "alpha" in fixed else None,
        unit=pad(design.unit, length, design.n_units - 1),
        predecessor=pad(design.predecessor, length, -1),
        same_track=pad(design.same_track, length),
        chain_order=pad(np.append(design.chain_order, np.arange(design.n_items, length)), length),
        label=pad(design.label, length, -1),
        size=pad(size, length),
        mean=pad(mean, (length, n_dims)),
        scatter=pad(np.where(size > 1, scatter - size * (mean**2).sum(axis=1), 0).clip(0), length),
        neighbours=pad(near, length),
        crowd=pad(crowd, length, 1, np.float32),
        unit_video=pad(design.unit_video, length, design.n_videos - 1),
        covariates=pad(design.covariates, length),
        first_item=pad(np.searchsorted(design.unit, np.arange(length + 1)), length + 1),
        starts_video=pad(np.append(design.starts_video, True), length + 1),
        overlaps=pad(design.overlaps.reshape(-1, 2), n_pairs, dtype=np.int32),
        together=pad(
            np.ones(len(design.overlaps)) if design.together is None else design.together, n_pairs, dtype=bool
        ),
        batches=_batches(design, length, n_pairs) if filters else None,
        video_slots=bucket(design.n_videos, smallest=2 if tiny else 1),
        entity_slots=bucket(design.components, smallest=4 if tiny else 64),
        look_slots=min(look_slots, length) if design.looks else 0,
        has_links=has_links,
    )
    return jax.device_put(problem)


def _batches(design: Design, length: int, n_pairs: int) -> Batches:
    colour = _colours(design)
    items = design.chain_order[np.argsort(colour[design.chain_order], kind="stable")]
    edges_of_colours = np.append(0, np.cumsum(np.bincount(colour)))
    first_item = np.concatenate(
        [np.arange(low, high, LABEL_BATCH) for low, high in pairwise(edges_of_colours)]
    )
    pairs = design.overlaps.reshape(-1, 2)
    both_ways = np.vstack([pairs, pairs[:, ::-1]]).astype(int)
    edges = np.column_stack(
        [np.argsort(items)[both_ways[:, 0]], both_ways[:, 1], np.tile(np.arange(len(pairs)), 2)]
    )
    edges = edges[np.argsort(edges[:, 0])]
    return Batches(
        n_batches=_scalar(len(first_item)),
        items=pad(items, length),
        first_item=pad(first_item, length + 1, design.n_items),
        edges=pad(edges, 2 * n_pairs),
        first_edge=pad(np.searchsorted(edges[:, 0], first_item), length + 1, len(edges)),
    )


def _colours(design: Design) -> Int[np.ndarray, " item"]:
    """Colour the items so that overlapping ones differ and chains keep their colour where they can."""
    if not len(design.overlaps):
        return np.zeros(design.n_items, int)
    earlier: dict[int, list[int]] = {}
    for first, second in np.sort(design.overlaps, axis=1).tolist():
        earlier.setdefault(second, []).append(first)
    colour: list[int] = []
    for item, predecessor in enumerate(design.predecessor.tolist()):
        taken = {colour[other] for other in earlier.get(item, ())}
        choices = ([] if predecessor < 0 else [colour[predecessor]]) + list(range(len(taken) + 1))
        colour.append(next(choice for choice in choices if choice not in taken))
    return np.array(colour)
