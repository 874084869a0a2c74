"""The switches, sizes and fixed hyperparameters that `--set` names."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any

from entscene.features.errors import InputError

PARTS = ("looks", "track_noise", "overlap", "gaps", "context", "duration", "cast_prior", "whiten")
"""What `entscene` adds to `paper`."""
SWITCHES = (*PARTS, "sparse", "shared_entities")
SIZES = ("components", "dimensions")
PROBABILITIES = ("kappa", "rho", "rho_track", "eps")
WEIGHTS = ("gap_weight", "duration_weight", "context_weight")
POSITIVES = (
    *("alpha", "alpha_rate", "gamma", "beta", "cast_size", "look_concentration", "look_variety"),
    *("noise_var", "track_var", "look_var", "entity_var"),
)
MAX_COMPONENTS = 4096
_TRUTH = {"true": True, "on": True, "yes": True, "1": True}
_TRUTH |= {"false": False, "off": False, "no": False, "0": False}


@dataclass(frozen=True)
class Settings:
    """One variant of the model. The defaults are `entscene`."""

    looks: bool = True
    track_noise: bool = True
    overlap: bool = True
    gaps: bool = True
    context: bool = True
    duration: bool = True
    cast_prior: bool = True
    whiten: bool = True
    sparse: bool = True
    shared_entities: bool = True
    components: int | None = None
    """The truncation K. If None, it is chosen from the data and raised when it fills."""
    dimensions: int = 48
    """How many directions of the features `whiten` keeps."""
    fixed: Mapping[str, Any] = field(default_factory=dict)
    """Hyperparameters that are held at a value instead of being sampled."""


def parse_settings(model: str = "entscene", given: Mapping[str, Any] | None = None) -> Settings:
    """A named model with changes, whose values may be text as typed on the command line."""
    if model not in ("entscene", "paper"):
        raise InputError(f"Unknown model {model!r}. Choose entscene, paper or sticky-hdp-hmm.")
    chosen: dict[str, Any] = dict.fromkeys(PARTS, model == "entscene")
    fixed: dict[str, Any] = {}
    for name, value in (given or {}).items():
        if name in SWITCHES:
            chosen[name] = parse_switch(name, value)
        elif name in SIZES:
            chosen[name] = parse_size(name, value)
        elif name == "context_weight" and (isinstance(value, str) or hasattr(value, "__len__")):
            parts = value.split(":") if isinstance(value, str) else value
            fixed[name] = tuple(parse_number(name, part) for part in parts)
        elif name in (*PROBABILITIES, *WEIGHTS, *POSITIVES):
            fixed[name] = parse_number(name, value)
        else:
            raise unknown_setting(name, (*SWITCHES, *SIZES, *PROBABILITIES, *WEIGHTS, *POSITIVES))
    if "beta" in fixed and chosen["cast_prior"]:
        raise InputError("Setting beta belongs to the paper's prior on casts. Also set cast_prior=false.")
    return Settings(**chosen, fixed=fixed)


def unknown_setting(name: str, known: tuple[str, ...]) -> InputError:
    hint = "".join(f" Did you mean {match}?" for match in get_close_matches(str(name), known, n=1))
    return InputError(f"Unknown setting {name!r}.{hint} The settings are: {', '.join(known)}.")


def parse_switch(name: str, value: Any) -> bool:
    if str(value).lower() not in _TRUTH:
        raise InputError(f"Setting {name} is a switch, and {value!r} is neither true nor false.")
    return _TRUTH[str(value).lower()]


def parse_size(name: str, value: Any) -> int:
    if not (str(value).isdecimal() and 1 <= int(value) <= MAX_COMPONENTS):
        raise InputError(f"Setting {name} must be a whole number from 1 to {MAX_COMPONENTS}, not {value!r}.")
    return int(value)


def parse_number(name: str, value: Any) -> float:
    try:
        number = float(value)
    except (TypeError, ValueError):
        number = math.nan
    if name in ("rho", "rho_track"):
        valid, needed = 0 <= number < 1, "at least 0 and below 1"
    elif name in PROBABILITIES:
        valid, needed = 0 < number < 1, "between 0 and 1"
    elif name in WEIGHTS:
        valid, needed = math.isfinite(number), "a number"
    else:
        valid, needed = 0 < number < math.inf, "a positive number"
    if not valid:
        raise InputError(f"Setting {name} must be {needed}, not {value!r}.")
    return number
