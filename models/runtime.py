"""What keeps compilation rare: a cache on disk, and a few padded shapes."""

import os

import jax
from platformdirs import user_cache_path


def use_compilation_cache() -> None:
    """Keep compiled programs between runs, unless the user has chosen a cache of their own."""
    if jax.config.values["jax_compilation_cache_dir"] is not None:
        return
    folder = os.environ.get("ENTSCENE_CACHE") or user_cache_path("entscene")
    jax.config.update("jax_compilation_cache_dir", os.path.join(folder, "compiled"))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.05)


def bucket(size: int, smallest: int = 1) -> int:
    """The next power of two."""
    return max(smallest, 1 << (max(int(size), 1) - 1).bit_length())
