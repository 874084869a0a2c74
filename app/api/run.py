"""From video files to one list of scenes, each with its cast, place and objects."""

import inspect
import os
import threading
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from functools import lru_cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from entscene.api._run_names import read_names
from entscene.api._run_scenes import SCENE, Segmenter, renumber, without_cards
from entscene.api.executors import open_executor, run_jobs
from entscene.api.extract import Extraction, Extractor
from entscene.api.fit import fit
from entscene.api.lsu import lsu
from entscene.api.reid import reid
from entscene.api.result import FORMAT_VERSION, Result
from entscene.api.run_result import RunResult
from entscene.features.cells import name_key
from entscene.features.errors import InputError
from entscene.features.shot_table import read_shots
from entscene.features.sources import distinct_names
from entscene.features.table import Source
from entscene.features.tracklets import read_tracklets
from entscene.features.video.decode import VideoInfo, probe
from entscene.inference.runner import Schedule
from entscene.inference.samplers import choose_sampler

CONTEXT_WEIGHT = (0.5, 0.5)
"""Of `context_objects` and `context_place`. Halved, since the faces' looks see a change of camera too."""
_SHOT = ["video", "shot"]
_OBJECT_COLUMNS = (
    *("object", "label", "place", "video", "first_shot", "last_shot", "first_frame", "last_frame"),
    *("start", "end", "detections", "object_prob"),
)
Video = str | os.PathLike[str]


def run(
    videos: Video | Sequence[Video],
    *,
    names: "Source | None" = None,
    settings: Mapping[str, Any] | None = None,
    executor: Any = None,
    progress: bool = True,
    **options: Any,
) -> RunResult:
    """Find the shots, persons, places, objects and scenes of one video or several.

    `names` is a filled-in `names.csv`. `options` are those of `extract` and of `fit`. Videos are read on
    `executor`, if given, which must see them at the same paths; it may also be a Dask client or address.
    """
    reading = {name: options.pop(name) for name in inspect.signature(Extractor).parameters if name in options}
    options["settings"] = _checked_settings(settings or {}, options)
    paths = [Path(video) for video in ([videos] if isinstance(videos, str | os.PathLike) else videos)]
    infos = dict(zip(_video_names(paths), map(probe, paths), strict=True))
    given = read_names(names)
    given.of_videos(list(infos))

    extractions = _extract_all(infos, reading | {"progress": None if progress else False}, executor, progress)
    tracklets = pd.concat([each.tracklets for each in extractions], ignore_index=True)
    detections = pd.concat([each.detections for each in extractions], ignore_index=True)
    shots = pd.concat(map(without_cards, extractions), ignore_index=True)
    units = lsu(shots)
    shot = pd.MultiIndex.from_frame(shots[_SHOT]).get_indexer(pd.MultiIndex.from_frame(tracklets[_SHOT]))
    segmenter = Segmenter(units.shots, read_shots(shots), np.unique(shot), options.get("seed", 0))
    tracklets = tracklets.join(segmenter.evidence().loc[shot].reset_index(drop=True))
    labelled = tracklets.assign(entity=given.labels(tracklets, list(infos)))
    if len(tracklets):
        result = fit(labelled, segment=segmenter, progress=progress, **options)
    else:
        result = _without_faces(labelled, segmenter)

    shots = segmenter.final_shots()
    numbers = pd.Series(shots["scene"].to_numpy()[shot], pd.MultiIndex.from_frame(result.tracklets[SCENE]))
    numbers = numbers[~numbers.index.duplicated()]
    found = {field.name: getattr(result, field.name) for field in fields(result)}
    for table in ("tracklets", "scenes", "appearances", "matches"):
        found[table] = None if found[table] is None else renumber(found[table], numbers)
    detections, objects = _identify_objects(detections, shots)
    found |= {
        "scenes": segmenter.scenes(shots, found["scenes"], detections),
        "run": result.run | _about(extractions),
    }
    return RunResult(
        **found,
        shots=shots,
        story_units=units.scenes.assign(
            place=shots.groupby(["video", "story_unit"], sort=False)["place"].first().to_numpy()
        ),
        detections=detections,
        objects=objects,
        names=given.rows,
        source=[replace(each, tracklets=tracklets[tracklets["video"] == each.video]) for each in extractions],
    )


def _checked_settings(settings: Mapping[str, Any], options: dict[str, Any]) -> dict[str, Any]:
    """The settings for `fit`. What it would refuse once the videos had been read is refused now."""
    inspect.signature(fit).bind(None, **options)
    if options.get("model") not in (None, "entscene", "paper"):
        raise InputError(f"run cannot use the model {options['model']!r}; choose entscene or paper")
    Schedule(**{field.name: options[field.name] for field in fields(Schedule) if field.name in options})
    one_row = read_tracklets({"entity": ["anyone"]})
    chosen = choose_sampler(one_row, options.get("model"), options.get("sampler", "blocked"), settings)[
        1
    ].settings
    if np.size(chosen.fixed.get("context_weight", 0)) not in (1, len(CONTEXT_WEIGHT)):
        raise InputError("Setting context_weight takes one number, or two as OBJECTS:PLACE.")
    return ({"context_weight": CONTEXT_WEIGHT} if chosen.context else {}) | dict(settings)


def _video_names(paths: Sequence[Path]) -> list[str]:
    if not paths:
        raise InputError("no video was given; give at least one")
    names: dict[str, str] = {}
    for name in distinct_names([path.absolute() for path in paths], "video"):
        # Tables take names that differ only in case or outer spaces for one.
        name = name.encode(errors="replace").decode().strip() or "video"
        while name_key(name) in names:
            name += "_"
        names[name_key(name)] = name
    return list(names.values())


def _extract_all(
    infos: Mapping[str, VideoInfo], options: dict[str, Any], executor: Any, progress: bool
) -> list[Extraction]:
    with open_executor(executor) as pool:
        if pool is None:
            extractor = Extractor(**options)
            return [extractor(info, name) for name, info in infos.items()]
        # A worker has a working folder of its own.
        located = {
            name: os.path.abspath(value) if isinstance(value, str | Path) and os.path.exists(value) else value
            for name, value in (options | {"progress": False}).items()
        }
        jobs = {
            name: (replace(info, path=info.path.absolute()), name, tuple(located.items()))
            for name, info in infos.items()
        }
        return list(run_jobs(_extract_one, jobs, pool, progress=progress).values())


def _extract_one(info: VideoInfo, name: str, options: tuple[tuple[str, Any], ...]) -> Extraction:
    return _extractor(options, threading.get_ident())(info, name)


@lru_cache(maxsize=16)
def _extractor(options: tuple[tuple[str, Any], ...], thread: int) -> Extractor:
    """Networks load once for each thread of a worker, since OpenCV's cannot be shared."""
    return Extractor(**dict(options))


def _without_faces(tracklets: pd.DataFrame, segmenter: Segmenter) -> Result:
    """An empty fit, whose posterior holds independent draws of the story units."""
    segmenter.settle(np.zeros((1, 0), bool))
    cuts = segmenter.draws[None, :, segmenter.shots["video"].duplicated().to_numpy()]
    posterior = xr.Dataset(
        {
            "n_scenes": (("chain", "draw"), segmenter.draws.sum(axis=1)[None]),
            "n_entities": (("chain", "draw"), np.zeros(cuts.shape[:2], int)),
            "boundary": (("chain", "draw", "candidate"), cuts.view(np.int8)),
        },
        dict(zip(("chain", "draw", "candidate"), map(np.arange, cuts.shape), strict=True)),
    )
    tracklets = tracklets.drop(columns="features").assign(
        scene=0, entity="", entity_prob=0.0, boundary_prob=0.0
    )
    none = tracklets[[*SCENE, "start", "end"]]
    entities = [
        "entity",
        "screen_time",
        "tracklets",
        "scenes",
        "videos",
        "looks",
        "typical_row",
        "entity_prob",
    ]
    return Result(
        tracklets=tracklets,
        scenes=none.assign(cast="", first_row=0, rows=0),
        entities=pd.DataFrame(columns=[*entities, "one_off"]),
        appearances=none.assign(entities=""),
        diagnostics=pd.DataFrame(columns=["quantity", "mean", "rhat", "ess", "converged"]),
        posterior=xr.DataTree.from_dict({"posterior": posterior}),
        run={
            "format_version": FORMAT_VERSION,
            "versions": {name: version(name) for name in ("entscene", "jax", "numpy")},
            "model": "story units",
            "sampler": "independent draws",
            "exact": True,
            "settings": {},
            "seed": int(segmenter.seed),
            "converged": True,
            "verdict": "No faces were found, so no chains ran. The scenes rest on places and objects.",
            "seconds": {},
        },
    )


def _identify_objects(detections: pd.DataFrame, shots: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    if detections.empty:
        return detections.assign(object="", object_prob=0.0), pd.DataFrame(columns=list(_OBJECT_COLUMNS))
    # Objects are sought in few frames, and one that stands still is there for its whole shot.
    found = reid(detections.merge(shots[[*_SHOT, "start", "end"]], how="left").drop(columns="time"), shots)
    return detections.join(found.detections[["object", "object_prob"]]), found.objects


def _about(extractions: Sequence[Extraction]) -> dict[str, Any]:
    left_out = [f"Left out {what}: {why}" for what, why in extractions[0].left_out.items()]
    return {
        "inputs": {each.video: each.checksum for each in extractions},
        "videos": [each.about() | {"path": str(each.info.path.absolute())} for each in extractions],
        "extraction": extractions[0].settings,
        "notes": [*(warning for each in extractions for warning in each.warnings), *left_out],
    }
