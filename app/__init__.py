"""Find the structure of a video: its shots, scenes, persons and recurring objects."""

from importlib import import_module
from typing import Any

# Exported lazily, so that `entscene --help` loads no JAX and `import entscene` no video library.
_EXPORTS = {
    "InputError": "features.errors",
    "Result": "api.result",
    "ablate": "api.ablate",
    "compare": "api.compare",
    "demo": "api.demo",
    "evaluate": "api.evaluate",
    "extract": "api.extract",
    "fit": "api.fit",
    "learn": "api.learn",
    "load": "api.result",
    "lsu": "api.lsu",
    "reid": "api.reid",
    "run": "api.run",
    "shots": "api.shots",
    "simulate": "api.simulate",
    "tracklets": "api.tracklets",
}
_SUBPACKAGES = ("features", "inference", "models", "plots")

__all__ = list(_EXPORTS)


def __getattr__(name: str) -> Any:
    if name in _EXPORTS:
        return getattr(import_module(f"entscene.{_EXPORTS[name]}"), name)
    if name in _SUBPACKAGES:
        return import_module(f"entscene.{name}")
    raise AttributeError(f"module 'entscene' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*_EXPORTS, *_SUBPACKAGES]
