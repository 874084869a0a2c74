"""Results built by hand, for tests of what shows them."""

import numpy as np
import pandas as pd
import xarray as xr

from entscene.api.result import Result

AWKWARD = ("$x^$", "<script>alert(1)</script>", '"><img src=x onerror=alert(2)>', "_a & b")


def result(
    names=("ann", "bo", "cy"), videos=("clip",), rows=60, scene_rows=20, chains=4, draws=50, timed=True
):
    """In each video, row `i` lasts from second `i` to `i + 1`. Scene `s` alternates names `s` and `s + 1`."""
    rng = np.random.default_rng(0)
    at = np.tile(np.arange(rows), len(videos))
    scene = at // scene_rows
    code = (scene + at % 2) % len(names)
    table = pd.DataFrame(
        {
            "video": np.repeat(videos, rows),
            "start": at * 1.0,
            "end": at + 1.0,
            "scene": scene,
            "entity": np.array(names)[code],
            "entity_prob": 0.95,
            "boundary_prob": np.where(at == 0, 1, np.where(at % scene_rows == 0, 0.8, 0.01)),
        }
    )
    table = table.assign(true_scene=table.scene, true_entity="true " + table.entity)
    scenes = table.groupby(["video", "scene"], sort=False).agg(
        start=("start", "min"),
        end=("end", "max"),
        cast=("entity", lambda cast: "; ".join(cast.unique())),
        boundary_prob=("boundary_prob", "first"),
    )
    entities = (
        table.reset_index()
        .groupby("entity")
        .agg(screen_time=("end", "size"), scenes=("scene", "nunique"), typical_row=("index", "first"))
    )
    sample, shape = ("chain", "draw"), (chains, draws)
    coords = {"chain": range(chains), "draw": range(draws)}
    posterior = {
        "n_scenes": (sample, len(scenes) + rng.poisson(0.5, shape)),
        "n_entities": (sample, np.full(shape, len(entities))),
        "kappa": (sample, rng.beta(20, 1, shape)),
        "alpha": ((*sample, "video"), rng.gamma(2, size=(*shape, len(videos)))),
    }
    groups = {
        "posterior": xr.Dataset(posterior, coords),
        "sample_stats": xr.Dataset({"lp": (sample, rng.normal(size=shape))}, coords),
        "constant_data": xr.Dataset({"candidate_row": ("candidate", np.flatnonzero(at))}),
        "labels": xr.Dataset({"entity": ((*sample, "row"), np.stack([[code, -code]]))}),
    }
    return Result(
        tracklets=table if timed else table.drop(columns=["start", "end"]),
        scenes=scenes.assign(
            start_low=scenes.start, start_high=scenes.start, interval_prob=0.8
        ).reset_index(),
        entities=entities.assign(entity_prob=0.95).sort_values("screen_time", ascending=False).reset_index(),
        appearances=table[["video", "scene", "start", "end"]].assign(entities=table.entity),
        diagnostics=pd.DataFrame({"quantity": ["lp"], "rhat": [1.2], "ess": [11.0], "converged": [False]}),
        posterior=xr.DataTree.from_dict(groups),
        run={
            "format_version": 1,
            "model": "entscene",
            "sampler": "blocked",
            "converged": False,
            "verdict": "NOT CONVERGED after few draws.",
        },
    )
