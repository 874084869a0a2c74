"""What is kept of running chains. Labels are thinned as they come, so memory is not rows by draws."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from jaxtyping import Bool, Int

from entscene.inference.kernel import Draw
from entscene.models.design import HYPERPARAMETERS, Design

N_PAIRS = 64


@dataclass
class Record:
    """Arrays of shape (chain, sweep, ...), as lists of consecutive pieces."""

    most_labels: int
    """Between half of this many draws of the labels and all of them are kept for each chain."""
    traces: dict[str, list[np.ndarray]] = field(default_factory=dict)
    labels: dict[str, list[np.ndarray]] = field(default_factory=lambda: {"entity": [], "look": []})
    stride: int = 1
    length: int = 0

    def add(self, draws: Draw, design: Design) -> None:
        entity, look = (np.asarray(each)[..., : design.n_items] for each in (draws.entity, draws.look))
        boundary = np.asarray(draws.boundary)[..., : design.n_units]
        one, other = watched_pairs(design).T
        traces: dict[str, Any] = {
            "n_scenes": boundary.sum(axis=-1),
            "n_entities": count_distinct(entity),
            **{
                name: value
                for name, value in draws.parameters.items()
                if name in design.sampled or name not in HYPERPARAMETERS
            },
            "boundary": np.packbits(boundary, axis=-1),
            "same_entity": entity[..., one] == entity[..., other],
            **{f"stats.{name}": value for name, value in draws.stats.items()},
        }
        if "alpha" in traces:
            traces["alpha"] = traces["alpha"][..., : design.n_videos]
        for name, value in traces.items():
            self.traces.setdefault(name, []).append(np.asarray(value))
        for sweep in range(-self.length % self.stride, entity.shape[1], self.stride):
            self.labels["entity"].append(entity[:, sweep, None].astype(np.int16))
            self.labels["look"].append(look[:, sweep, None].astype(np.int32))
        self.length += entity.shape[1]
        while len(self.labels["entity"]) > self.most_labels:
            self.labels = {name: kept[::2] for name, kept in self.labels.items()}
            self.stride *= 2

    def chains(self, design: Design, skip: int = 0) -> "Chains":
        traces = {name: np.concatenate(pieces, axis=1)[:, skip:] for name, pieces in self.traces.items()}
        first_kept = -(-skip // self.stride)
        return Chains(
            design=design,
            boundary=np.unpackbits(traces.pop("boundary"), axis=-1, count=design.n_units).view(bool),
            same_entity=traces.pop("same_entity"),
            parameters={name: value for name, value in traces.items() if not name.startswith("stats.")},
            stats={
                name.removeprefix("stats."): value
                for name, value in traces.items()
                if name.startswith("stats.")
            },
            entity=np.concatenate(self.labels["entity"][first_kept:], axis=1),
            look=np.concatenate(self.labels["look"][first_kept:], axis=1),
            label_draws=np.arange(first_kept, len(self.labels["entity"])) * self.stride - skip,
        )


@dataclass(frozen=True)
class Chains:
    """The draws after warm-up."""

    design: Design
    boundary: Bool[np.ndarray, "chain draw unit"]
    same_entity: Bool[np.ndarray, "chain draw pair"]
    """Whether the two items of each of `watched_pairs` have one entity."""
    parameters: dict[str, np.ndarray]
    stats: dict[str, np.ndarray]
    entity: Int[np.ndarray, "chain kept item"]
    look: Int[np.ndarray, "chain kept item"]
    label_draws: Int[np.ndarray, " kept"]


def watched_pairs(design: Design) -> Int[np.ndarray, "pair 2"]:
    return np.random.default_rng(0).integers(design.n_items, size=(N_PAIRS, 2))


def count_distinct(labels: Int[np.ndarray, "*batch item"]) -> Int[np.ndarray, "*batch"]:
    seen = np.zeros((*labels.shape[:-1], int(labels.max()) + 1), bool)
    np.put_along_axis(seen, labels, True, axis=-1)
    return seen.sum(axis=-1)
