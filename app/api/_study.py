"""What `compare` and `ablate` share: several fits of one table, judged alike and saved together."""

import json
import os
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from entscene.api.evaluate import evaluate
from entscene.api.fit import fit
from entscene.api.result import Result
from entscene.features.tracklets import Tracklets
from entscene.features.writing import staged, write_csv
from entscene.inference.runner import Schedule

MEASURES = (
    *("pk", "window_diff", "f_scene", "s2", "sp2", "boundary_precision", "boundary_recall"),
    *("adjusted_rand", "purity", "person_coverage"),
)
ACCURACY_CHARTS = [
    ("pk", "Pk against the true scenes (lower is better)", None),
    ("adjusted_rand", "Adjusted Rand index against the true entities (higher is better)", None),
]


class Study(ABC):
    @abstractmethod
    def write(self, folder: Path) -> None:
        """Write the tables and the report straight into a folder."""

    def save(self, out: str | os.PathLike[str]) -> None:
        with staged(out) as folder:
            self.write(folder)


def fit_quietly(
    rows: Tracklets, model: str, sampler: Any, settings: Mapping[str, Any] | None, schedule: Schedule
) -> Result:
    return fit(rows, model, sampler, settings, **asdict(schedule), progress=False)


def accuracy(result: Result, names: tuple[str, ...] = MEASURES) -> dict[str, float]:
    """The measures that the `true_` columns allow. Restarts are scored one by one."""
    table, chains = result.tracklets, result.chains
    if not table.filter(["true_scene", "true_entity"]).notna().any(axis=None):
        return {}
    tables = [table]
    if chains is not None and result.row_order is not None and is_restarts(result):
        item = chains.design.item[np.argsort(result.row_order)]
        tables = [
            table.assign(scene=np.cumsum(boundary)[chains.design.unit[item]], entity=entity[item])
            for boundary, entity in zip(chains.boundary[:, 0], chains.entity[:, 0], strict=True)
        ]
    return pd.DataFrame(map(evaluate, tables)).filter(names).mean().to_dict()  # type: ignore[return-value]


def is_restarts(result: Result) -> bool:
    return not result.run["exact"] and result.run["draws"] == 1


def worst_rhat(result: Result) -> float:
    """Over the counts, the hyperparameters and the log density."""
    return float(result.diagnostics.dropna(subset="ess").rhat.max())


def verdicts(results: Mapping[str, Result]) -> dict[str, tuple[bool | None, str]]:
    return {
        name: (None if is_restarts(result) else result.converged, result.run["verdict"])
        for name, result in results.items()
    }


def describe(result: Result, results: Mapping[str, Result]) -> dict[str, Any]:
    """The record of a study: what its fits have in common with `result`, and each one's own."""
    common = ("format_version", "versions", "model", "settings", "seed", "init", "inputs")
    own = ("settings", "chains", "warmup", "draws", "converged", "verdict", "seconds")
    return {key: result.run[key] for key in common} | {
        "fits": {name: {key: each.run[key] for key in own} for name, each in results.items()}
    }


def write_study(folder: Path, name: str, tables: Mapping[str, pd.DataFrame], run: Mapping[str, Any]) -> None:
    for stem, table in tables.items():
        write_csv(table, folder / f"{stem}.csv")
    # Not run.json, which may belong to a fit in the same folder.
    (folder / f"{name}.json").write_text(json.dumps(run, indent=2) + "\n", encoding="utf-8")
