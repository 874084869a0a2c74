"""The options of the commands that sample, and what they print."""

import argparse
from textwrap import shorten
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from entscene.api.result import Result

_SHOWN_SCENES, _CAST_WIDTH = 15, 50


def _setting(text: str) -> tuple[str, str]:
    name, _, value = (part.strip() for part in text.partition("="))
    if not (name and value):
        raise argparse.ArgumentTypeError(f"takes NAME=VALUE, such as looks=false, not {text!r}")
    return name, value


def add_model_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("model")
    group.add_argument("--model", help="entscene (default), paper or sticky-hdp-hmm")
    group.add_argument(
        "--set",
        type=_setting,
        action="append",
        dest="settings",
        metavar="NAME=VALUE",
        help="switch a part of the model, or fix a hyperparameter (repeatable)",
    )
    group.add_argument("--seed", type=int, help="the same seed gives the same result (default: 0)")


def add_sampling_options(parser: argparse.ArgumentParser, *, sampler: bool = True) -> None:
    add_model_options(parser)
    group = parser.add_argument_group("sampling")
    if sampler:
        group.add_argument("--sampler", help="blocked (default), single-site, numpyro, mi-bgs, spmi or smi")
    group.add_argument("--chains", type=int, help="number of chains (default: 4)")
    group.add_argument("--warmup", type=int, help="sweeps to discard (default: 100, and a fifth of the rest)")
    group.add_argument("--draws", type=int, help="sweeps to keep from each chain (default: until converged)")
    group.add_argument(
        "--max-draws",
        type=int,
        help="where to stop if the chains do not converge (default: 4000, or 8000 for names alone)",
    )
    group.add_argument("--init", choices=("auto", "one", "random"), help="how chains start (default: auto)")


def sampling_options(args: argparse.Namespace) -> dict[str, Any]:
    """The options that were given, as keywords; the Python functions hold the defaults."""
    names = (
        "model",
        "settings",
        "seed",
        "sampler",
        "chains",
        "warmup",
        "draws",
        "max_draws",
        "init",
        "keep_labels",
    )
    given = {
        name: value
        for name in (*names, "unknown", "columns")
        if (value := getattr(args, name, None)) is not None
    }
    return given | ({"settings": dict(given["settings"])} if "settings" in given else {})


def print_result(result: "Result") -> None:
    scenes = result.scenes.head(_SHOWN_SCENES)
    cast = [shorten(text, _CAST_WIDTH, placeholder="...") for text in scenes.cast.fillna("")]
    shown = (
        scenes[["video", "scene", "start", "end"]].round(1).assign(probability=scenes.interval_prob.round(2))
    )
    for line, names in zip(shown.to_string(index=False).splitlines(), ["cast", *cast], strict=True):
        print("".join(char if char.isprintable() else " " for char in f"{line}  {names}"))
    more = f" (the first {_SHOWN_SCENES} are shown)" if len(result.scenes) > _SHOWN_SCENES else ""
    print(f"\nScenes: {len(result.scenes):,}{more}. Entities: {len(result.entities):,}.")
    print(result.run["verdict"])
