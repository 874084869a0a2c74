"""The report of `fit` and `run`. Past the limits below, it points to the tables."""

from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import numpy as np
import pandas as pd

from entscene.plots._figure import GREY
from entscene.plots.screen import Lane, Screen, entity_colours, merge_spans, screens
from entscene.report._page import chain_pictures, write_page
from entscene.report._pictures import Images, gallery, images_in, thumbnails
from entscene.report._strip import WIDTH, Strip

if TYPE_CHECKING:
    from entscene.api.result import Result

SCENES_A_PART, MOST_PARTS = 50, 100
_LANES, _OBJECT_LANES, _ENTITIES, _FACES, _KEY_FRAMES, _ROWS = 12, 20, 40, 10, 400, 100
_PLAYABLE = ("mp4", "webm", "mkv", "mov", "m4v")


def write_report(
    path: str | Path,
    result: "Result",
    *,
    images: Images | None = None,
    media: Mapping[str, Sequence[str]] | None = None,
) -> None:
    """`media` has each video's possible paths from the report; by default they are guessed from its name.

    Without `images`, faces are sought where `extract` leaves them: beside the fitted tables.
    """
    images = images or images_in(*{Path(name).parent for name in result.run.get("inputs", ())})
    colours = entity_colours(result)
    all_parts = (part for screen in screens(result) for part in screen.parts(SCENES_A_PART))
    parts = list(islice(all_parts, MOST_PARTS))
    shown = sum(len(part.scenes) for part in parts)
    frames = _key_frames(result, images)
    write_page(
        path,
        "result.html",
        result=result,
        about=_without_paths(result.run),
        videos=result.scenes["video"].unique(),
        parts=[_part(part, colours, frames, media) for part in parts],
        hidden_scenes=len(result.scenes) - shown,
        entities=_entities(result, images, colours),
        objects=_objects(getattr(result, "objects", None), parts),
        matches=None if result.matches is None else result.matches.head(_ROWS),
        diagnostics=result.diagnostics.sort_values("converged", kind="stable").head(_ROWS),
        chain_pictures=chain_pictures(result),
    )


def _without_paths(run: dict[str, Any]) -> dict[str, Any]:
    """A report is passed around, so it does not say in which folders the videos lie."""
    videos = [{key: each[key] for key in each if key != "path"} for each in run.get("videos", ())]
    return run | ({"videos": videos} if videos else {})


def _part(
    part: Screen, colours: Mapping[str, str], frames: Mapping[Any, list[str]], media: Any
) -> dict[str, Any]:
    if media is None:
        name = PurePath(part.video).name
        sources = [f"{folder}{name}.{suffix}" for folder in ("", "../") for suffix in _PLAYABLE]
    else:
        sources = list(media.get(part.video, ()))
    scenes = part.scenes.to_dict("records")
    return {
        "screen": part,
        "strip": Strip.of(part),
        "lanes": part.lanes(_LANES, colours, WIDTH),
        "scenes": [scene | {"frames": frames.get((part.video, scene["scene"]), [])} for scene in scenes],
        "has_frames": any((part.video, scene["scene"]) in frames for scene in scenes),
        # Quoted and led by a dot, a name can be nothing but a relative path.
        "sources": " ".join(f"./{quote(source, errors='surrogateescape')}" for source in sources),
    }


def _key_frames(result: "Result", images: Images) -> dict[Any, list[str]]:
    """The frames of each scene's longest shots, in order of time."""
    shots = getattr(result, "shots", None)
    if shots is None:
        return {}
    count = int(np.clip(_KEY_FRAMES // len(result.scenes), 1, 3))
    side = 160 if len(result.scenes) <= _KEY_FRAMES else 96
    by_length = shots.iloc[np.argsort(shots["start"] - shots["end"], kind="stable")]
    longest = by_length.groupby(["video", "scene"]).head(count).sort_index()
    by_scene = islice(longest.groupby(["video", "scene"], sort=False)["thumbnail"], 4 * _KEY_FRAMES)
    return {scene: thumbnails(images, names, count, side) for scene, names in by_scene}


def _entities(result: "Result", images: Images, colours: Mapping[str, str]) -> list[dict[Any, Any]]:
    entities, table = result.entities.head(_ENTITIES).to_dict("records"), result.tracklets
    for entity in entities:
        entity |= {"colour": colours[entity["entity"]], "faces": []}
        if "thumbnail" in table:
            rows = table[table["entity"] == entity["entity"]]
            entity["faces"] = gallery(images, rows, entity["typical_row"], _FACES)
    return entities


def _objects(objects: pd.DataFrame | None, parts: Sequence[Screen]) -> list[dict[str, Any]]:
    """For each part, lanes for the objects that it shows longest."""
    if objects is None or objects.empty:
        return []
    found = []
    for part in parts:
        low, high = part.extent
        rows = objects[(objects["video"] == part.video) & (objects["end"] > low) & (objects["start"] < high)]
        seen = (rows["end"] - rows["start"]).groupby(rows["object"]).sum()
        spans, step = rows[["start", "end"]].to_numpy(), (high - low) / WIDTH
        lanes = [
            Lane(name, GREY, merge_spans(spans[(rows["object"] == name).to_numpy()], step))
            for name in seen.nlargest(_OBJECT_LANES).index
        ]
        if lanes:
            found.append({"screen": part, "strip": Strip.of(part), "lanes": lanes, "count": len(seen)})
    return found
