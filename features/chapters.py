"""One video's scenes as an OpenTimelineIO timeline, WebVTT chapters and Matroska chapters.

Every time is worked out from the video's start, never by adding durations, so rounding cannot build up.
"""

import html
import os
import re
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import pandas as pd

from entscene.features.errors import InputError

DETAILS = ("cast", "place", "objects")
_UNPRINTABLE = re.compile(r"[\s\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]+")


def _line(value: Any) -> str:
    """Text on one line, without the characters that XML forbids."""
    return "" if pd.isna(value) else _UNPRINTABLE.sub(" ", str(value)).strip()


def _chapters(scenes: pd.DataFrame) -> Iterator[tuple[str, dict[Any, Any]]]:
    """Each scene's title and row, in order of time. Titles count from 1."""
    if "video" in scenes and scenes["video"].nunique() > 1:
        raise InputError("chapters belong to one video; select its scenes first")
    for number, scene in enumerate(scenes.sort_values("start").to_dict("records"), 1):
        cast = _line(scene.get("cast"))
        yield f"Scene {number}" + (f": {cast}" if cast else ""), scene


def _clock(seconds: float, digits: int) -> str:
    whole, part = divmod(round(Fraction(seconds) * 10**digits), 10**digits)
    return f"{whole // 3600:02}:{whole // 60 % 60:02}:{whole % 60:02}.{part:0{digits}}"


def to_webvtt(scenes: pd.DataFrame) -> str:
    cues = [
        f"{number}\n{_clock(scene['start'], 3)} --> {_clock(scene['end'], 3)}\n"
        f"{html.escape(title, quote=False)}\n"
        for number, (title, scene) in enumerate(_chapters(scenes), 1)
    ]
    return "\n".join(["WEBVTT\n", *cues])


def to_matroska(scenes: pd.DataFrame) -> str:
    """The XML that `mkvmerge --chapters` and `mkvpropedit --chapters` read."""
    root = ElementTree.Element("Chapters")
    edition = ElementTree.SubElement(root, "EditionEntry")
    for number, (title, scene) in enumerate(_chapters(scenes), 1):
        atom = ElementTree.SubElement(edition, "ChapterAtom")
        ElementTree.SubElement(atom, "ChapterUID").text = str(number)
        ElementTree.SubElement(atom, "ChapterTimeStart").text = _clock(scene["start"], 9)
        ElementTree.SubElement(atom, "ChapterTimeEnd").text = _clock(scene["end"], 9)
        display = ElementTree.SubElement(atom, "ChapterDisplay")
        ElementTree.SubElement(display, "ChapterString").text = title
        ElementTree.SubElement(display, "ChapterLanguage").text = "und"
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, encoding="unicode")}\n'


def to_otio(scenes: pd.DataFrame, rate: Fraction, media: str | os.PathLike[str] | None = None) -> str:
    """One clip a scene, in whole frames at `rate`. `media` is the video's file."""
    import opentimelineio as otio

    chapters = list(_chapters(scenes))
    # Frame numbers are exact where the rate is constant. Where it varies, an editor goes by the clock.
    constant = all(abs(scene["start"] * rate - scene["first_frame"]) < 0.5 for _, scene in chapters)
    constant &= all(abs(scene["end"] * rate - scene["last_frame"] - 1) < 1.5 for _, scene in chapters)

    def frames(first: int, stop: int) -> Any:
        return otio.opentime.TimeRange(
            *(otio.opentime.RationalTime(n, float(rate)) for n in (first, stop - first))
        )

    track, reached = otio.schema.Track(name="Scenes", kind=otio.schema.TrackKind.Video), 0
    for title, scene in chapters:
        by_clock = round(scene["start"] * rate), round(scene["end"] * rate)
        first, stop = (scene["first_frame"], scene["last_frame"] + 1) if constant else by_clock
        if first > reached:
            track.append(otio.schema.Gap(source_range=frames(0, first - reached)))
        details = {name: _line(scene[name]) for name in DETAILS if name in scene}
        clip = otio.schema.Clip(name=title, source_range=frames(first, stop), metadata={"entscene": details})
        if media is not None:
            clip.media_reference = otio.schema.ExternalReference(target_url=Path(media).absolute().as_uri())
        track.append(clip)
        reached = stop
    name = _line(chapters[0][1].get("video")) if chapters else ""
    timeline = otio.schema.Timeline(name, [track], global_start_time=frames(0, 0).start_time)
    return otio.core.serialize_json_to_string(timeline)


def write_chapters(
    scenes: pd.DataFrame,
    rate: Fraction,
    folder: str | os.PathLike[str],
    stem: str = "scenes",
    media: str | os.PathLike[str] | None = None,
) -> list[Path]:
    """Write all three formats into a folder, such as one from `writing.staged`."""
    texts = {
        Path(folder, f"{stem}.otio"): to_otio(scenes, rate, media),
        Path(folder, f"{stem}.vtt"): to_webvtt(scenes),
        Path(folder, f"{stem}.chapters.xml"): to_matroska(scenes),
    }
    for path, text in texts.items():
        path.write_text(text, encoding="utf-8", newline="\n")
    return list(texts)
