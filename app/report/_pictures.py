"""Key frames and faces, shrunk for the page."""

import io
import re
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from entscene.features.geometry import spread_sample
from entscene.report._page import data_url

Images = Callable[[str], bytes | None]
"""The JPEG file that a `thumbnail` cell names, if it is at hand."""

_THUMBNAIL = re.compile(r"thumbnails/[\w-]+\.jpg")


def images_in(*folders: Path) -> Images:
    def read(name: str) -> bytes | None:
        # A table must not be able to pull any other file into a page.
        paths = [folder / name for folder in folders if _THUMBNAIL.fullmatch(name)]
        return next((path.read_bytes() for path in paths if path.is_file()), None)

    return read


def thumbnails(images: Images, names: pd.Series, count: int, side: int) -> list[str]:
    """Up to `count` of the named pictures, evenly spread."""
    found = []
    for name in names.iloc[spread_sample(len(names), count)]:
        try:
            with Image.open(io.BytesIO(images(str(name)) or b""), formats=["JPEG"]) as image:
                image.thumbnail((side, side))
                image.save(small := io.BytesIO(), "JPEG", quality=72)
        except OSError:
            continue  # The tables hold the result, so a missing picture must not stop their being saved.
        found.append(data_url(small.getvalue(), "jpeg"))
    return found


def gallery(images: Images, rows: pd.DataFrame, typical: int, count: int) -> list[str]:
    """An entity's most typical face, then faces from as many of its tracks as fit."""
    others = rows.drop(index=typical)
    if "track" in rows:
        one_each = others.drop_duplicates(["video", "track"])
        others = one_each if len(one_each) >= count - 1 else others
    names = others["thumbnail"].iloc[spread_sample(len(others), count - 1)]
    return thumbnails(images, pd.Series(np.append(rows["thumbnail"][typical], names)), count, 72)
