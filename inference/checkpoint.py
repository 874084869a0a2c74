"""Saves a run's progress, so that it can go on to the very draws of an unbroken run."""

import hashlib
import json
import time
from dataclasses import dataclass, field, fields
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jax
import numpy as np

from entscene.features.errors import InputError
from entscene.features.writing import staged
from entscene.inference.chains import Record
from entscene.inference.kernel import Kernel
from entscene.models.design import Design

SECONDS_BETWEEN_SAVES = 10.0


@dataclass
class Progress:
    states: list[Any]
    record: Record
    sweeps: int
    warm_until: int
    goal: int
    """The length of the record at which convergence is next judged."""
    growth: list[list[int]] = field(default_factory=list)
    """The counts of entities and looks at which the truncation was raised."""


class Checkpoint:
    def __init__(self, path: Path | None, kernel: Kernel, design: Design, schedule: Any) -> None:
        self.path, self.kernel, self.due = path, kernel, time.monotonic() + SECONDS_BETWEEN_SAVES
        digest = hashlib.sha256(repr((version("entscene"), kernel.name, schedule)).encode())
        for value in (getattr(design, each.name) for each in fields(design) if path):
            digest.update(
                np.ascontiguousarray(value).data if isinstance(value, np.ndarray) else repr(value).encode()
            )
        self.fingerprint = digest.hexdigest()

    def is_due(self) -> bool:
        return time.monotonic() >= self.due

    def save_if_due(self, now: Progress) -> None:
        if self.path is None or not self.is_due():
            return
        began = time.monotonic()
        record = now.record
        counters = {name: getattr(now, name) for name in ("sweeps", "warm_until", "goal", "growth")}
        about = {
            "fingerprint": self.fingerprint,
            "counters": counters,
            "stride": record.stride,
            "length": record.length,
        }
        arrays = {f"state.{index}": leaf for index, leaf in enumerate(jax.tree.leaves(now.states))}
        for group, named in (("traces", record.traces), ("labels", record.labels)):
            arrays |= {
                f"{group}.{name}": np.concatenate(pieces, axis=1) for name, pieces in named.items() if pieces
            }
        with staged(self.path.parent) as folder:
            np.savez(folder / self.path.name, about=json.dumps(about), **arrays)
        # Saving takes at most a twentieth of the run, however large the state.
        self.due = time.monotonic() + max(SECONDS_BETWEEN_SAVES, 20 * (time.monotonic() - began))

    def load(self, fresh: Progress, design: Design, problem: Any) -> tuple[Progress, Design, Any]:
        """The saved progress with its design and problem; those given, if nothing was saved yet."""
        if self.path is None or not self.path.exists():
            return fresh, design, problem
        with np.load(self.path) as stored:
            arrays = dict(stored)
        about = json.loads(str(arrays["about"]))
        if about["fingerprint"] != self.fingerprint:
            raise InputError(
                f"{self.path} is from a run with other input, options or version. "
                "Repeat those, or leave out --resume."
            )
        states = fresh.states
        for crowding in about["counters"]["growth"]:
            states, design, problem = self.kernel.grow(states, design, problem, *crowding) or (
                states,
                design,
                problem,
            )

        def group(prefix: str) -> dict[str, np.ndarray]:
            return {
                name.removeprefix(prefix): value for name, value in arrays.items() if name.startswith(prefix)
            }

        record = Record(fresh.record.most_labels, stride=about["stride"], length=about["length"])
        record.traces = {name: [value] for name, value in group("traces.").items()}
        record.labels |= {
            name: np.split(value, value.shape[1], axis=1) for name, value in group("labels.").items()
        }
        states = jax.tree.unflatten(jax.tree.structure(states), group("state.").values())
        return Progress(states, record, **about["counters"]), design, problem
