import os
import sys
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder of real data and weights, which is not part of the project."""
    folder = Path(os.environ.get("ENTSCENE_SHARED", Path(__file__).parents[2] / "shared"))
    if not (folder / "data").is_dir():
        pytest.skip(f"no real data in {folder}; set ENTSCENE_SHARED to its folder")
    return folder


@pytest.fixture(autouse=True, scope="module")
def forget_compiled_programs():
    """Each sweep holds much memory and many mappings, and loads quickly again from the cache on disk."""
    yield
    if "jax" in sys.modules:
        sys.modules["jax"].clear_caches()
