"""What the model takes as given: a table's structure and observations, and one variant's settings."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import jax
import numpy as np
from jaxtyping import Bool, Float, Int

from entscene.features.errors import InputError
from entscene.features.geometry import (
    MANY_DIMS,
    WIDEST_LOOKS,
    group_means,
    keeps_origin,
    look_variance,
    standardise,
    whiten,
)
from entscene.features.tracklets import Tracklets, read_tracklets
from entscene.features.tracks import chain_start, find_tracks
from entscene.models.settings import MAX_COMPONENTS, Settings, parse_settings

DEFAULT_COMPONENTS, _MOST_WITHOUT_LOOKS = 64, 256
_MOST_CELLS = 2**28
"""Each chain holds a few arrays of units by entities."""
CROWDED = 0.8
"""The share of a truncation above which it is raised."""
_ITEM_SHARE = 0.2


@dataclass(frozen=True, eq=False)
class Design:
    """The argument of `entscene_model`. Rows and items are sorted by video and time."""

    settings: Settings
    components: int
    n_dims: int
    """0 where there are no features."""
    item: Int[np.ndarray, " row"]
    unit: Int[np.ndarray, " item"]
    predecessor: Int[np.ndarray, " item"]
    same_track: Bool[np.ndarray, " item"]
    unit_video: Int[np.ndarray, " unit"]
    covariates: Float[np.ndarray, "unit covariate"]
    """log(1 + gap), then the context columns."""
    overlaps: Int[np.ndarray, "pair 2"]
    label: Int[np.ndarray, " item"]
    """-1 where the entity is not observed."""
    features: Float[np.ndarray, "row dim"] | None = None
    together: Int[np.ndarray, " pair"] | None = None
    context_names: tuple[str, ...] = ()
    look_var: float | None = None
    """The scatter of looks, set from the features; it sets that of items too. If None, both are sampled."""

    def __post_init__(self) -> None:
        # Log-gammas of counts in the thousands need double precision.
        jax.config.update("jax_enable_x64", True)

    def unobserved(self) -> "Design":
        """The same structure with nothing observed, from which `Predictive` simulates."""
        return replace(self, label=np.full_like(self.label, -1), features=None, together=None)

    @property
    def n_items(self) -> int:
        return len(self.unit)

    @property
    def n_units(self) -> int:
        return len(self.unit_video)

    @property
    def n_videos(self) -> int:
        return int(self.unit_video[-1]) + 1

    @property
    def looks(self) -> bool:
        return self.settings.looks and self.n_dims > 0

    @property
    def all_named(self) -> bool:
        return bool((self.label >= 0).all())

    @property
    def some_named(self) -> bool:
        return bool((self.label >= 0).any()) and not self.all_named

    @property
    def open_ended(self) -> bool:
        """Whether `components` stands for "enough", so that a sampler may raise it."""
        # Without looks, real faces fill any truncation: each track prefers a component of its own.
        most = MAX_COMPONENTS if self.looks else _MOST_WITHOUT_LOOKS
        return self.infers_entities and self.settings.components is None and self.components < most

    @property
    def infers_entities(self) -> bool:
        return self.n_dims > 0 and not self.all_named

    @cached_property
    def starts_video(self) -> Bool[np.ndarray, " unit"]:
        return np.diff(self.unit_video, prepend=-1) > 0

    @cached_property
    def chain_order(self) -> Int[np.ndarray, " item"]:
        """The items, ordered so that each one follows its predecessor."""
        return np.argsort(chain_start(self.predecessor), kind="stable").astype(np.int32)

    @cached_property
    def fixed(self) -> dict[str, Any]:
        """The hyperparameters that are not sampled: set by the user, or made neutral by a switch."""
        settings, linked = self.settings, self.predecessor >= 0
        n_context = self.covariates.shape[1] - 1
        from_data = {}
        if self.looks and self.look_var is not None:
            from_data["look_var"] = self.look_var
            if self.look_var > WIDEST_LOOKS:
                # All is scatter. Learnt from one entity this falls to 0, and its copies then cost nothing.
                from_data["entity_var"] = 1.0
            if self.n_dims >= MANY_DIMS:
                # Learnt, an item's scatter about its look shrinks until every odd item is a look.
                of_items = "noise_var" if len(self.item) == self.n_items else "track_var"
                from_data[of_items] = _ITEM_SHARE * self.look_var
        unused = {
            "gap_weight": (0.0, not (settings.gaps and self.covariates[:, 0].any())),
            "context_weight": (0.0, not (settings.context and n_context)),
            "duration_weight": (0.0, not settings.duration),
            "alpha_rate": (1.0, "alpha" in settings.fixed),
            # Beta(cast_size / K, beta) is the buffet's prior at beta = 1, and the paper's at cast_size = K.
            "beta": (1.0, settings.cast_prior or not settings.sparse),
            "cast_size": (float(self.components), not (settings.cast_prior and settings.sparse)),
            "rho": (0.0, not (linked & ~self.same_track).any()),
            "rho_track": (0.0, not (linked & self.same_track).any()),
            "eps": (0.5, not len(self.overlaps)),
            "look_concentration": (1.0, not self.looks),
            "look_variety": (1.0, not self.looks),
            "look_var": (0.0, not self.looks),
            "track_var": (0.0, not self.n_dims or len(self.item) == self.n_items),
            "noise_var": (1.0, not self.n_dims),
            "entity_var": (1.0, not self.n_dims),
        }
        fixed = {**from_data, **settings.fixed} | {
            name: value for name, (value, is_unused) in unused.items() if is_unused
        }
        if "context_weight" in fixed:
            if np.size(fixed["context_weight"]) not in (1, n_context):
                raise InputError(
                    f"Setting context_weight needs 1 value or {n_context}, one for each context column."
                )
            fixed["context_weight"] = np.resize(fixed["context_weight"], n_context).astype(float)
        return fixed

    @cached_property
    def sampled(self) -> dict[str, tuple[int, ...]]:
        """The shape of each hyperparameter that is sampled."""
        shapes = dict.fromkeys(HYPERPARAMETERS, ()) | {"context_weight": (self.covariates.shape[1] - 1,)}
        return {name: shape for name, shape in shapes.items() if name not in self.fixed}


HYPERPARAMETERS = (
    *("kappa", "gap_weight", "duration_weight", "context_weight", "gamma", "alpha_rate", "beta", "cast_size"),
    *("rho", "rho_track", "eps", "look_concentration", "look_variety"),
    *("entity_var", "look_var", "track_var", "noise_var"),
)


def make_design(table: Any, model: str = "entscene", settings: Mapping[str, Any] | None = None) -> Design:
    """Prepare a tracklet table for `entscene_model`. This turns on JAX's double precision."""
    rows, chosen = read_tracklets(table), parse_settings(model, settings)
    item, predecessor, features, look_var = np.arange(len(rows.unit)), rows.predecessor, None, None
    if rows.features is not None:
        features = standardise(rows.features)
        if chosen.track_noise:
            item, predecessor = find_tracks(rows, features)
        unwhitened = group_means(features, item)
        # Centred on their own mean, one person's looks and a few strangers would spread out alike.
        anchored = chosen.whiten and keeps_origin(rows.features, rows.overlaps, len(unwhitened))
        if chosen.whiten:
            features = standardise(rows.features, centre=False) if anchored else features
            features = whiten(features, item, chosen.dimensions, anchored)
        look_var = look_variance(group_means(features, item), unwhitened, anchored)

    first_row = np.unique(item, return_index=True)[1]
    label = np.full(len(first_row), -1)
    np.maximum.at(label, item, rows.label)
    overlaps = np.unique(np.sort(item[rows.overlaps], axis=1), axis=0)
    overlaps = overlaps[
        chosen.overlap & (label[overlaps] < 0).any(axis=1) & (overlaps[:, 0] != overlaps[:, 1])
    ]
    return Design(
        settings=chosen,
        components=_components(rows, chosen),
        n_dims=0 if features is None else features.shape[1],
        item=item,
        unit=rows.unit[first_row],
        predecessor=np.where(predecessor < 0, -1, item[predecessor])[first_row],
        same_track=rows.same_track[first_row],
        unit_video=rows.video[np.unique(rows.unit, return_index=True)[1]],
        covariates=np.column_stack([np.log1p(rows.gap), rows.context]).astype(float),
        overlaps=overlaps,
        label=label,
        features=features,
        together=np.ones(len(overlaps), int),
        context_names=rows.context_names,
        look_var=look_var,
    )


def _components(rows: Tracklets, settings: Settings) -> int:
    n_named = len(rows.label_names)
    most = min(MAX_COMPONENTS, _MOST_CELLS // len(rows.unit))
    if (needed := max(n_named, settings.components or 0)) > most:
        raise InputError(
            f"A table of {len(rows.unit):,} rows can have at most {most:,} entities, and this one has "
            f"{needed:,}. Fit fewer videos at once, or leave rare names empty."
        )
    if rows.features is None or (rows.label >= 0).all():
        return n_named
    if settings.components is not None and settings.components < n_named:
        raise InputError(
            f"Setting components is {settings.components}, but the table names {n_named} entities."
        )
    return settings.components or min(max(DEFAULT_COMPONENTS, 2 * n_named), MAX_COMPONENTS)
