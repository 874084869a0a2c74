"""A fitted model's tables and posterior, in memory and in a folder."""

import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from entscene.features.errors import InputError
from entscene.features.writing import read_csv, staged, write_csv

if TYPE_CHECKING:
    from entscene.inference.chains import Chains

FORMAT_VERSION = 1
CHECKPOINT = "checkpoint.npz"
_TABLES = ("tracklets", "scenes", "entities", "appearances", "diagnostics", "matches")


@dataclass(frozen=True, repr=False)
class Result:
    """Each table is saved as the CSV of the same name; docs/fitting.md lists the columns."""

    tracklets: pd.DataFrame
    scenes: pd.DataFrame
    entities: pd.DataFrame
    appearances: pd.DataFrame
    diagnostics: pd.DataFrame
    posterior: xr.DataTree
    run: dict[str, Any]
    """What `run.json` holds."""
    matches: pd.DataFrame | None = None
    chains: "Chains | None" = field(default=None)
    """The raw draws, with the design. They are not saved."""
    row_order: np.ndarray | None = None
    """Row `i` of the design is row `row_order[i]` of `tracklets`."""

    @property
    def converged(self) -> bool:
        return bool(self.run["converged"])

    def save(self, out: str | os.PathLike[str]) -> None:
        """Write the tables, the posterior, `run.json` and `report.html`, all or none."""
        from entscene.report import write_report

        with staged(out, replaces=("matches.csv", CHECKPOINT)) as folder:
            self.write(folder)
            write_report(folder / "report.html", self)

    def write(self, folder: Path) -> None:
        """Write the tables, the posterior and `run.json` straight into a folder."""
        for name in _TABLES:
            if (table := getattr(self, name)) is not None:
                write_csv(table, folder / f"{name}.csv")
        packed = {
            node.path: {
                name: {"zlib": True, "complevel": 1}
                for name, values in node.data_vars.items()
                if values.ndim > 2 and values.size
            }
            for node in self.posterior.children.values()
        }
        # Made in memory, since HDF5 can crash the process when a disk fills under it.
        (folder / "posterior.nc").write_bytes(self.posterior.to_netcdf(engine="h5netcdf", encoding=packed))
        (folder / "run.json").write_text(json.dumps(self.run, indent=2) + "\n", encoding="utf-8")

    def __repr__(self) -> str:
        counts = f"{len(self.tracklets)} rows, {len(self.scenes)} scenes, {len(self.entities)} entities"
        return f"<Result: {counts}. {self.run['verdict']}>"


def load(folder: str | os.PathLike[str]) -> Result:
    """Read back what `Result.save`, `entscene fit` or `entscene run` wrote."""
    folder = Path(folder)
    try:
        run = json.loads((folder / "run.json").read_text(encoding="utf-8"))
        if run["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"{folder} was saved by a later EntScene (format {run['format_version']}). Please upgrade."
            )
        posterior = xr.load_datatree(folder / "posterior.nc", engine="h5netcdf")
    except InputError:
        raise
    except (OSError, ValueError, KeyError) as error:
        raise InputError(
            f"{folder} is not a whole result of fit ({error}). Name the folder that was given as --out."
        ) from error
    names = [name for name in _TABLES if name != "matches" or (folder / "matches.csv").exists()]
    fields: dict[str, Any] = {name: read_csv(folder / f"{name}.csv") for name in names}
    fields |= {"posterior": posterior, "run": run}
    if "videos" in run:
        from entscene.api.run_result import load_run

        return load_run(folder, fields)
    return Result(**fields)
