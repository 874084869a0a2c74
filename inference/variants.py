"""The variants of an ablation, in one feature space wherever that is possible."""

from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from itertools import product
from math import prod
from typing import Any, NamedTuple

import numpy as np

from entscene.features.errors import InputError
from entscene.features.tracklets import Tracklets
from entscene.inference.separate import fitted_apart
from entscene.models.design import Design, make_design
from entscene.models.settings import SWITCHES

BASE = "base"
MOST_VARIANTS = 256


class Variant(NamedTuple):
    settings: dict[str, Any]
    design: Design
    """What the predictive score is computed on."""
    comparable: bool
    """Whether it predicts the very features that the base does."""


def make_variants(
    rows: Tracklets, model: str, settings: Mapping[str, Any] | None, grid: Mapping[str, Sequence[Any]] | None
) -> tuple[dict[str, Variant], list[str]]:
    """The base and its variants by name, and the names of those that change nothing on this table."""
    if model not in ("entscene", "paper"):
        raise InputError(f"The model {model!r} has no parts to ablate. Choose entscene or paper.")
    settings = dict(settings or {})
    base = make_design(rows, model, settings)
    changes = _combinations(grid) if grid else [{s: False} for s in SWITCHES if getattr(base.settings, s)]
    variants, alike = {BASE: Variant(settings, base, True)}, []
    for change in changes:
        name = ", ".join(f"{key}={str(value).lower()}" for key, value in change.items())
        design = make_design(rows, model, settings | change)
        if _same(design, base):
            alike.append(name)
            continue
        if all(
            getattr(design.settings, key) == getattr(base.settings, key) for key in ("whiten", "dimensions")
        ):
            # Whitening depends on what the items are, so `track_noise` would otherwise move the features too.
            design = replace(design, features=base.features, n_dims=base.n_dims)
        variants[name] = Variant(settings | change, design, _equal(design.features, base.features))
    return variants, alike


def _combinations(grid: Mapping[str, Sequence[Any]]) -> list[dict[str, Any]]:
    values = {name: [each] if np.isscalar(each) else list(each) for name, each in grid.items()}
    size = prod(map(len, values.values()))
    if not 0 < size <= MOST_VARIANTS:
        raise InputError(f"The grid has {size:,} combinations. Give from 1 to {MOST_VARIANTS}.")
    return [dict(zip(values, combination, strict=True)) for combination in product(*values.values())]


def _same(one: Design, other: Design) -> bool:
    def essence(design: Design) -> list[Any]:
        data = [getattr(design, field.name) for field in fields(design) if field.name != "settings"]
        switches = [design.looks, design.settings.sparse, design.open_ended, fitted_apart(design)]
        return [*data, *switches, sorted(design.fixed), *(design.fixed[key] for key in sorted(design.fixed))]

    return all(map(_equal, essence(one), essence(other)))


def _equal(one: Any, other: Any) -> bool:
    return bool(np.array_equal(one, other))
