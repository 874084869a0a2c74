"""The column names that EntScene knows, and the size of table that it accepts."""

import re
from collections.abc import Iterable

from entscene.features.errors import InputError

MAX_ROWS = 1_000_000
MAX_FEATURES = 4096

BLOCKS = ("features", "place", "objects", "colour")
NAMES = ("video", "entity", "label", "true_entity", "true_object")
"""Columns that are text even where they look like numbers."""
IDS = ("track", "shot", "scene", "true_scene")
_KNOWN = frozenset(
    (
        *BLOCKS,
        *NAMES,
        *IDS,
        *("start", "end", "duration", "object"),
        *("first_frame", "last_frame", "first", "last", "transition"),
        *("frame", "x1", "y1", "x2", "y2", "width", "height", "score", "depth", "focal"),
    )
)
_IN_SECONDS = re.compile(r"(start|end|duration)(?:_?time)?[_(\[]+(?:s|secs?|seconds)[)\]]?")
_NUMBERED = re.compile(r"(.*?)[_.]?(\d+)")


def spelling(header: str) -> str:
    """One spelling for "First Frame", "first-frame" and "firstFrame"."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", header.strip())
    return re.sub(r"[\s_-]+", "_", words).lower()


def numbered(header: str) -> tuple[str, int] | None:
    """The stem and the number of a header such as "f12" or "place_3"."""
    match = _NUMBERED.fullmatch(spelling(header))
    return (match[1], int(match[2])) if match else None


def known_name(header: str) -> str | None:
    name = spelling(header)
    if name in _KNOWN or name.startswith(("true_", "context_")):
        return name
    return None


def time_in_seconds(header: str) -> str | None:
    """Which time a header such as "Start (s)" or "end_time_seconds" gives, if it states that unit."""
    match = _IN_SECONDS.fullmatch(spelling(header))
    return match[1] if match else None


def check_rows(source: str, rows: int) -> None:
    if rows > MAX_ROWS:
        raise InputError(f"{source} has more than {MAX_ROWS:,} rows, the limit; split it, or use fewer rows")


def check_width(source: str, block: str, width: int) -> None:
    if width > MAX_FEATURES:
        raise InputError(
            f"{source}: '{block}' has {width:,} features a row and the limit is {MAX_FEATURES:,}; "
            "reduce them first, for example by PCA"
        )


def check_headers(source: str, headers: Iterable[str]) -> None:
    """Refuse too many numbered columns, such as f0 to f4096."""
    widths: dict[str, int] = {}
    for stem, _ in filter(None, map(numbered, headers)):
        widths[stem] = widths.get(stem, 0) + 1
    for stem, width in widths.items():
        check_width(source, f"{stem}0, {stem}1, ...", width)
