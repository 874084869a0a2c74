"""The same static object under the same name, in every shot of its place."""

import os
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from entscene.api.lsu import StoryUnits, label_shots
from entscene.features.crops import crop_colours
from entscene.features.errors import InputError
from entscene.features.object_table import Detections, locate_shots, read_detections
from entscene.features.shot_table import Shots, read_shots, with_results
from entscene.features.table import Source
from entscene.features.writing import staged, write_csv
from entscene.models.reid.layout import identify
from entscene.models.reid.paper import paper_objects
from entscene.models.runtime import use_compilation_cache
from entscene.models.story.paper import context_vectors


@dataclass(frozen=True)
class Objects:
    detections: pd.DataFrame
    """The input's rows with `object` and `object_prob`, which are empty for persons and animals."""
    objects: pd.DataFrame
    """The timelines: one row for each run of successive shots in which an object is seen."""

    def save(self, out: str | os.PathLike[str]) -> None:
        """Write `detections.csv` and `objects.csv`."""
        with staged(out) as folder:
            write_csv(self.detections, folder / "detections.csv")
            write_csv(self.objects, folder / "objects.csv")


def reid(
    detections: Source,
    shots: "Source | StoryUnits | None" = None,
    *,
    method: str = "layout",
    images: str | os.PathLike[str] | None = None,
    columns: Mapping[str, str] | None = None,
) -> Objects:
    """Give each static object one name across shots.

    `shots` says which shots show the same place: it is the result of `lsu`, or a shot table for `lsu` to
    read. Without it, all do. `method` is "layout" or "paper". `images` is a folder of frames, whose colours
    are used if the detections have no `features`. `columns` maps EntScene's names to the detections' own.
    """
    if method not in ("layout", "paper"):
        raise InputError(f"there is no method {method!r}; choose 'layout' or 'paper'")
    found = read_detections(detections, columns)
    shot_table = (
        None if shots is None else read_shots(shots.shots if isinstance(shots, StoryUnits) else shots)
    )
    rows = found.static.assign(place=0, object=pd.Series(dtype="str"), object_prob=np.nan)
    if len(rows):
        use_compilation_cache()
        rows = rows.assign(**_identify(found, shot_table, method, images))
    return Objects(with_results(found.table, rows[["object", "object_prob"]]), _timelines(rows))


def _places(shots: Shots, method: str) -> np.ndarray:
    """Each shot's place, in the timeline's order."""
    if "place" not in shots.table.frame:
        return label_shots(shots, "paper" if method == "paper" else "bayes")["place"].to_numpy()
    places = shots.table.frame["place"]
    shots.table.check(places.isna(), "'place' is empty; fill it in")
    return places.to_numpy()[shots.timeline.index]


def _identify(
    found: Detections, shots: Shots | None, method: str, images: str | os.PathLike[str] | None
) -> dict[str, np.ndarray]:
    rows = found.static
    at = np.zeros(len(rows), int) if shots is None else locate_shots(found, shots)
    places = at if shots is None else _places(shots, method)[at]
    coded = rows.reset_index(drop=True).assign(
        place=pd.factorize(places)[0],
        shot=rows.groupby(["video", "shot"]).ngroup().to_numpy(),
        label=pd.factorize(rows["label"], sort=True)[0],
    )
    prob = np.full(len(rows), np.nan)
    if method == "layout":
        from_images = found.features is None and images is not None
        ids, prob = identify(coded, crop_colours(rows, images or "") if from_images else found.features)
    elif shots is not None and "place" not in shots.table.frame:
        ids = paper_objects(coded.assign(context=at), context_vectors(shots.blocks))
    else:
        ids = paper_objects(coded.assign(context=coded["place"]))
    number = pd.Series(pd.factorize(ids)[0], rows.index).groupby(rows["label"]).rank(method="dense")
    names = rows["label"] + "_" + number.astype(int).astype("str")
    return {"place": places, "object": names.to_numpy(), "object_prob": prob}


def _timelines(rows: pd.DataFrame) -> pd.DataFrame:
    rows = rows.iloc[pd.factorize(rows["object"])[0].argsort(kind="stable")]
    run = (~(rows.groupby(["object", "video"])["shot"].diff() <= 1)).cumsum().to_numpy()
    summary = {name: (name, "first") for name in ("object", "label", "place", "video")}
    for unit in ("shot", "frame"):
        summary |= {f"first_{unit}": (unit, "min"), f"last_{unit}": (unit, "max")}
    if "start" in rows:
        summary |= {"start": ("start", "min"), "end": ("end", "max")}
    summary |= {"detections": ("frame", "size"), "object_prob": ("object_prob", "mean")}
    return rows.groupby(run).agg(**summary).reset_index(drop=True)  # type: ignore[call-overload]
