"""Story units, camera set-ups and places from a table of shots."""

import os
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from entscene.features.errors import InputError
from entscene.features.shot_table import Shots, read_shots, with_results
from entscene.features.table import Source
from entscene.features.writing import staged, write_csv
from entscene.models.runtime import use_compilation_cache
from entscene.models.story.grouping import embed, find_places, find_setups
from entscene.models.story.paper import paper_starts
from entscene.models.story.posterior import segment

CONTEXTS = {"context_place": ("place", "colour"), "context_objects": ("objects",)}


@dataclass(frozen=True)
class StoryUnits:
    shots: pd.DataFrame
    """The input's rows with `scene`, `boundary_prob`, `setup`, `place` and the `context_*` evidence."""
    scenes: pd.DataFrame
    """One row a story unit."""

    def save(self, out: str | os.PathLike[str]) -> None:
        """Write `shots.csv` and `story_units.csv`."""
        with staged(out) as folder:
            write_csv(self.shots, folder / "shots.csv")
            write_csv(self.scenes, folder / "story_units.csv")


def lsu(shots: Source, *, method: str = "bayes", columns: Mapping[str, str] | None = None) -> StoryUnits:
    """Cut each video's shots into scenes, and group the camera set-ups and places that recur.

    `shots` has `first_frame`, `last_frame` and any of the blocks `place`, `objects` and `colour`.
    `method` is "bayes" or "paper", and `columns` maps these names to the table's own.
    """
    if method not in ("bayes", "paper"):
        raise InputError(f"there is no method {method!r}; choose 'bayes' or 'paper'")
    table = read_shots(shots, columns)
    found = label_shots(table, method)
    return StoryUnits(with_results(table.table, found), _scenes(table.timeline.join(found)))


def label_shots(shots: Shots, method: str) -> pd.DataFrame:
    """The columns that `lsu` adds, in the timeline's order."""
    shots.require_descriptors()
    use_compilation_cache()
    durations = (shots.timeline["last_frame"] - shots.timeline["first_frame"] + 1).to_numpy(float)
    found = pd.concat(
        _cut_video({name: block[rows] for name, block in shots.blocks.items()}, durations[rows], method)
        for rows in shots.videos
    ).set_axis(shots.timeline.index)
    scenes = found.pop("starts").cumsum().to_numpy() - 1
    vectors = embed(shots.blocks)
    setups = find_setups(vectors)
    found.insert(2, "setup", setups)
    found.insert(3, "place", find_places(vectors, setups, scenes)[scenes])
    return found


def _cut_video(blocks: dict[str, np.ndarray], durations: np.ndarray, method: str) -> pd.DataFrame:
    if method == "paper":
        starts = paper_starts(blocks)
        return pd.DataFrame({"scene": starts.cumsum() - 1, "boundary_prob": np.nan, "starts": starts})
    whole = segment(blocks, durations)
    found = {"scene": whole.starts.cumsum() - 1, "boundary_prob": whole.boundary_prob, "starts": whole.starts}
    for column, names in CONTEXTS.items():
        part = {name: blocks[name] for name in names if name in blocks}
        if not part:
            found[column] = np.zeros(len(durations))
        else:
            found[column] = (whole if len(part) == len(blocks) else segment(part, durations)).log_factor
    return pd.DataFrame(found)


def _scenes(shots: pd.DataFrame) -> pd.DataFrame:
    summary = {"first_frame": "min", "last_frame": "max", "start": "min", "end": "max"}
    scenes = shots.groupby(["video", "scene"], sort=False)
    return (
        scenes.agg({name: how for name, how in summary.items() if name in shots})
        .assign(
            shots=scenes.size(), place=scenes["place"].first(), boundary_prob=scenes["boundary_prob"].first()
        )
        .reset_index()
    )
