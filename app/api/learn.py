"""Learn the prior of the boundaries from episodes whose scenes are labelled."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from entscene.features import cells, schema
from entscene.features.blocks import listing
from entscene.features.errors import InputError
from entscene.features.tracklets import Tracklets, read_tracklets
from entscene.inference.boundary_weights import NAMES, fit_weights
from entscene.models.design import make_design
from entscene.models.runtime import use_compilation_cache


@dataclass(frozen=True)
class Learnt:
    settings: dict[str, Any]
    """For `fit` and `run`: the settings that were given, and the learnt values."""
    table: pd.DataFrame
    """Each value with its 90% interval, `low` to `high`."""
    candidates: int
    boundaries: int

    @property
    def options(self) -> str:
        """The settings as options of the command line."""
        return " ".join(
            f"--set {name}={':'.join(map(str, value)) if isinstance(value, tuple | list) else value}"
            for name, value in self.settings.items()
        )


def learn(
    table: Any,
    scene: str = "scene",
    model: str = "entscene",
    settings: Mapping[str, Any] | None = None,
    *,
    unknown: str | None = None,
    columns: Mapping[str, str] | None = None,
) -> Learnt:
    """Fit `kappa` and the gap, duration and context weights to the scenes in the column `scene`.

    `table` is as for `fit`. A candidate boundary beside an empty label is left out. What `settings`
    fixes or switches off is not learnt.
    """
    rows = read_tracklets(table, unknown=unknown, columns=columns)
    boundary, known = _labelled_boundaries(rows, scene)
    # Who is seen plays no part, so the features need no preparing.
    anonymous = replace(rows, features=None, label=np.zeros_like(rows.label), label_names=("anyone",))
    design = make_design(anonymous, model, settings)
    names = [name for name in NAMES if name in design.sampled]
    if not names:
        raise InputError(f"nothing is left to learn; do not fix all of {', '.join(NAMES)}")
    use_compilation_cache()
    weights = fit_weights(design, boundary, known)

    labels = {name: rows.context_names if name == "context_weight" else (name,) for name in names}
    summary = {"setting": [name for name in names for _ in labels[name]]}
    summary["column"] = [each if each != name else "" for name in names for each in labels[name]]
    values = (np.hstack([each[name] for name in names]) for each in weights)
    rounded = {name: tuple(float(f"{x:.6g}") for x in np.ravel(weights.mode[name])) for name in names}
    return Learnt(
        {**(settings or {})} | {name: x if name == "context_weight" else x[0] for name, x in rounded.items()},
        pd.DataFrame(summary).assign(**dict(zip(("value", "low", "high"), values, strict=True))),
        int(known.sum()),
        int((boundary & known).sum()),
    )


def _labelled_boundaries(rows: Tracklets, column: str) -> tuple[np.ndarray, np.ndarray]:
    """For each unit, whether it starts a scene and whether the labels say so. Its first label is its own."""
    headers = {schema.spelling(header): header for header in rows.table.columns}
    if schema.spelling(column) not in headers:
        raise InputError(
            f"there is no column {column!r} of labelled scenes (the columns are {listing(rows.table)}); "
            "name yours with --scene"
        )
    labels = cells.without_placeholders(cells.as_names(rows.table[headers[schema.spelling(column)]]))
    by_unit = cells.one_spelling(labels).iloc[rows.order].groupby(rows.unit).first()
    by_video = by_unit.groupby(rows.video[np.unique(rows.unit, return_index=True)[1]])
    known = (by_unit.notna() & by_video.shift().notna()).to_numpy()
    code = pd.factorize(by_video.ffill())[0]
    boundary = (np.diff(code, prepend=-2) != 0) | (by_video.cumcount() == 0).to_numpy()
    if not (boundary & known).any():
        raise InputError(f"{column!r} never changes between two labelled rows of a video; label more scenes")
    return boundary, known
