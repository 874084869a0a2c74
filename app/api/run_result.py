"""All that `run` finds, in memory and in a folder."""

import os
import re
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from entscene.api._run_names import read_names, template
from entscene.api.result import CHECKPOINT, Result
from entscene.features.chapters import write_chapters
from entscene.features.errors import InputError
from entscene.features.writing import read_csv, staged, write_csv

if TYPE_CHECKING:
    from entscene.api.extract import Extraction

NAMES = "names.csv"
_TABLES = ("shots", "story_units", "detections", "objects")
_CHAPTERS = tuple(
    f"{stem}.{kind}"
    for stem in ("scenes", "scenes_[0-9][0-9][0-9]_*")
    for kind in ("otio", "vtt", "chapters.xml")
)


@dataclass(frozen=True, repr=False, kw_only=True)
class RunResult(Result):
    """A `Result` whose scenes tile each video, and are those of every table; docs/run.md has the columns."""

    shots: pd.DataFrame
    story_units: pd.DataFrame
    detections: pd.DataFrame
    objects: pd.DataFrame
    names: pd.DataFrame
    """The faces that the user has named."""
    source: "Sequence[Extraction] | Path"
    """Where the features and pictures are: in the extractions, or in the folder that was loaded."""

    def save(self, out: str | os.PathLike[str]) -> None:
        """Write every table, the chapters, `names.csv` and `report.html`, all or none."""
        from entscene.api.extract import IMAGE_GLOBS
        from entscene.report import images_in, write_report

        out = Path(out)
        with staged(out, replaces=("matches.csv", CHECKPOINT, *IMAGE_GLOBS, *_CHAPTERS)) as folder:
            self.write(folder)
            self._write_names(folder / NAMES, out / NAMES)
            media = {about["video"]: _ways_to(Path(about["path"]), out) for about in self.run["videos"]}
            write_report(folder / "report.html", self, images=images_in(folder), media=media)

    def write(self, folder: Path) -> None:
        from entscene.api.extract import write_extractions

        if isinstance(self.source, Path):
            shutil.copytree(self.source / "thumbnails", folder / "thumbnails", dirs_exist_ok=True)
            for name in ("tracklets.npz", "shots.npz", "extract.json"):
                shutil.copyfile(self.source / name, folder / name)
        else:
            write_extractions(self.source, folder)
        super().write(folder)
        for name in _TABLES:
            write_csv(getattr(self, name), folder / f"{name}.csv")
        scenes = self.scenes.assign(place=self.scenes.get("place_name", self.scenes["place"]))
        for number, about in enumerate(self.run["videos"], 1):
            video = about["video"]
            slug = re.sub(r"[^\w-]+", "-", video)[-40:]
            stem = "scenes" if len(self.run["videos"]) == 1 else f"scenes_{number:03}_{slug}"
            own = scenes[scenes["video"] == video]
            write_chapters(own, Fraction(about["rate"]), folder, stem, about["path"])

    def _write_names(self, path: Path, earlier: Path) -> None:
        """Names that were typed into the earlier file are never lost, whether this run used them or not."""
        try:
            typed = read_names(earlier if earlier.exists() else None).rows
        except InputError:
            return
        write_csv(template(self.tracklets, self.entities, self.names, typed), path)


def _ways_to(video: Path, out: Path) -> list[str]:
    """Where the video is now, seen from the report, and where it would be beside the report."""
    with suppress(ValueError):  # On Windows, no path leads from one drive to another.
        return [
            Path(os.path.relpath(video.parent.resolve() / video.name, out.resolve())).as_posix(),
            video.name,
        ]
    return [video.name]


def load_run(folder: Path, fitted: dict[str, Any]) -> RunResult:
    """`fitted` has the fields that a result of `fit` has too."""
    folder, names = folder.absolute(), read_names(None).rows
    with suppress(InputError):  # The user edits this file, and the result does not depend on it.
        names = read_names(folder / NAMES).rows
    tables: dict[str, Any] = fitted | {name: read_csv(folder / f"{name}.csv") for name in _TABLES}
    return RunResult(**tables, names=names, source=folder)
