"""Keeps the results of finished stages on disk, under a digest of all that went into them."""

import hashlib
import json
import os
import tempfile
import zipfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import UInt8
from platformdirs import user_cache_path

Arrays = dict[str, np.ndarray]
LARGEST_CACHE_BYTES = 4 << 30


def cache_folder() -> Path:
    return Path(os.environ.get("ENTSCENE_CACHE") or user_cache_path("entscene"))


def checksum(path: Path) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class Stages:
    """The stages of one video, as computed by one version of the `code`. `keep=False` turns them off."""

    def __init__(self, video: Path, code: Any, *, keep: bool = True) -> None:
        self.checksum, self.code, self.keep = checksum(video), code, keep
        self.folder = cache_folder() / "stages"

    def _path(self, key: Any) -> Path:
        described = json.dumps([self.checksum, self.code, key])
        return self.folder / f"{hashlib.sha256(described.encode()).hexdigest()}.npz"

    def load(self, key: Any) -> Arrays | None:
        if self.keep:
            with suppress(OSError, ValueError, EOFError, zipfile.BadZipFile):
                with open(self._path(key), "rb") as file, np.load(file) as arrays:
                    found = dict(arrays)
                self._path(key).touch()
                return found
        return None

    def store(self, key: Any, arrays: Arrays) -> Arrays:
        # A full or read-only disk costs the next run time; it must not cost this one its result.
        if self.keep:
            with suppress(OSError):
                self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                with tempfile.TemporaryDirectory(dir=self.folder) as scratch:
                    np.savez(Path(scratch, "stage.npz"), allow_pickle=False, **arrays)
                    Path(scratch, "stage.npz").replace(self._path(key))
                self._prune()
        return arrays

    def run(self, key: Any, compute: Callable[[], Arrays]) -> Arrays:
        found = self.load(key)
        return self.store(key, compute()) if found is None else found

    def _prune(self) -> None:
        total = 0
        for path in sorted(self.folder.glob("*.npz"), key=lambda path: -path.stat().st_mtime):
            total += path.stat().st_size
            if total > LARGEST_CACHE_BYTES:
                path.unlink()


def pack(images: Iterable[bytes]) -> Arrays:
    """Encoded images as two plain arrays."""
    data, ends = bytearray(), [0]
    for image in images:
        data += image
        ends.append(len(data))
    return {"jpeg": np.frombuffer(data, np.uint8), "jpeg_ends": np.array(ends)}


def unpack(arrays: Arrays, index: int) -> UInt8[np.ndarray, " byte"]:
    return arrays["jpeg"][arrays["jpeg_ends"][index] : arrays["jpeg_ends"][index + 1]]
