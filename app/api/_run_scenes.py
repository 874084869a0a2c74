"""The final scenes of `run`: the evidence that goes to the model of faces, and the tables made afterwards."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
from jaxtyping import Bool, Int

from entscene.api.extract import Extraction
from entscene.features.shot_table import DESCRIPTORS, Shots
from entscene.features.video.images import from_jpeg
from entscene.inference.chains import Chains
from entscene.inference.estimates import best_boundaries, start_intervals
from entscene.inference.joining import carry_evidence, join_draws
from entscene.inference.summaries import SEPARATOR
from entscene.models.story.grouping import embed, find_places
from entscene.models.story.posterior import Segmentation, draw_starts, segment

DRAWS = 2000
SCENE = ["video", "scene"]
_DARK, _FLAT, _CARD_SHARE = 32, 8, 0.95


def without_cards(extraction: Extraction) -> pd.DataFrame:
    """The shots, with empty descriptors for black frames and title cards, which show no place.

    A card looks unlike both its neighbours, and would otherwise pass for a scene of its own.
    """

    def is_card(thumbnail: str) -> bool:
        light = from_jpeg(np.frombuffer(extraction.images[thumbnail], np.uint8))[::4, ::4].max(axis=-1)
        ground = np.median(light)
        return bool(ground < _DARK and (np.abs(light - ground) <= _FLAT).mean() >= _CARD_SHARE)

    shots = extraction.shots
    card = np.array([is_card(thumbnail) for thumbnail in shots["thumbnail"]])
    # Where most shots are such, as in a talk with dark slides, they are the content.
    card &= card.mean() < 0.5
    blocks = {
        name: list(np.stack(shots[name].tolist()) * ~card[:, None]) for name in DESCRIPTORS if name in shots
    }
    return shots.assign(**blocks, card=card)


@dataclass
class Segmenter:
    """All videos' shots in order of time, and the draws of which of them start a scene."""

    shots: pd.DataFrame
    """As `lsu` labels them."""
    described: Shots
    face_shots: Int[np.ndarray, " unit"]
    """The rows of `shots` that show a face."""
    seed: int
    draws: Bool[np.ndarray, "draw shot"] = field(init=False)
    starts: Bool[np.ndarray, " shot"] = field(init=False)

    def evidence(self) -> pd.DataFrame:
        """For each shot with faces, the log Bayes factor of place, and what objects add to it."""
        parts, by_place = [], self.shots["context_place"].to_numpy()
        for rows, units, story in self._videos:
            face_shots = self.face_shots[units] - rows[0]
            place, both = (carry_evidence(each, face_shots) for each in (by_place[rows], story.log_factor))
            parts.append(np.column_stack([place, both - place]))
        return pd.DataFrame(np.vstack(parts), self.face_shots, ["context_place", "context_objects"])

    def settle(self, faces: Bool[np.ndarray, "draw unit"]) -> None:
        """Join draws of the model of faces with draws of the story units, and choose one list of scenes."""
        rng, faces = np.random.default_rng(self.seed), faces[np.arange(DRAWS) * len(faces) // DRAWS]
        joined = []
        for rows, units, story in self._videos:
            drawn = draw_starts(rng, story.scene_probs, DRAWS)
            # Where nothing tells the shots apart, a cut would rest on the prior alone.
            drawn[:, 1:] &= story.log_factor.any()
            face_shots = self.face_shots[units] - rows[0]
            joined.append(join_draws(rng, drawn, story.boundary_prob, faces[:, units], face_shots))
        self.draws = np.hstack(joined)
        opens_video = ~self.shots["video"].duplicated().to_numpy()
        self.starts = best_boundaries(self.draws, np.ones(len(self.shots)), opens_video)

    def __call__(self, chains: Chains) -> Bool[np.ndarray, " unit"]:
        """Settle the scenes, and say which shots with faces are the first such of their scene."""
        self.settle(chains.boundary.reshape(-1, len(self.face_shots)))
        return np.diff(np.cumsum(self.starts)[self.face_shots], prepend=0) > 0

    def final_shots(self) -> pd.DataFrame:
        """The shots with the final `scene`, `boundary_prob` and `place`, beside the story units' own."""
        scene = pd.Series(np.cumsum(self.starts) - 1)
        places = find_places(embed(self.described.blocks), self.shots["setup"].to_numpy(), scene.to_numpy())
        return self.shots.assign(
            story_unit=self.shots["scene"],
            story_unit_prob=self.shots["boundary_prob"],
            scene=scene - scene.groupby(self.shots["video"]).transform("min"),
            boundary_prob=self.draws.mean(axis=0),
            place=places[scene],
        )

    def scenes(self, shots: pd.DataFrame, faces: pd.DataFrame, detections: pd.DataFrame) -> pd.DataFrame:
        """`shots` are the final ones, and `faces` is the table of scenes that `fit` made."""
        low, high = start_intervals(self.draws, np.flatnonzero(self.starts))
        scenes = (
            shots.groupby(SCENE, sort=False)
            .agg(
                start=("start", "min"),
                end=("end", "max"),
                first_frame=("first_frame", "min"),
                last_frame=("last_frame", "max"),
                shots=("shot", "size"),
                place=("place", "first"),
                boundary_prob=("boundary_prob", "first"),
            )
            .assign(
                start_low=shots["start"].to_numpy()[low],
                start_high=shots["start"].to_numpy()[high],
                interval_prob=[
                    self.draws[:, first : last + 1].any(axis=1).mean()
                    for first, last in zip(low, high, strict=True)
                ],
                objects=_commonest(detections.merge(shots[[*SCENE, "shot"]]), SCENE, "object"),
            )
            .join(faces.set_index(SCENE)[["cast", "first_row", "rows"]])
            .fillna({"rows": 0})
            .astype({"cast": "str", "objects": "str", "first_row": "Int64", "rows": int})
            .reset_index()
        )
        if "place_name" in shots:
            names = shots.groupby("place")["place_name"].agg(lambda names: names.mode()[0])
            scenes["place_name"] = scenes["place"].map(names)
        first = [*SCENE, "start", "end", "cast", *scenes.filter(like="place"), "objects"]
        return scenes[[*first, *scenes.columns.drop(first)]]

    @cached_property
    def _videos(self) -> list[tuple[Int[np.ndarray, " shot"], slice, Segmentation]]:
        """Each video's shots, its part of `face_shots`, and its posterior of story units."""
        frames = (self.shots["last_frame"] - self.shots["first_frame"] + 1).to_numpy(float)
        return [
            (
                rows,
                slice(*np.searchsorted(self.face_shots, (rows[0], rows[-1] + 1))),
                segment({name: block[rows] for name, block in self.described.blocks.items()}, frames[rows]),
            )
            for rows in self.described.videos
        ]


def _commonest(table: pd.DataFrame, keys: Sequence[str], column: str) -> pd.Series:
    """Each group's values as text, the most frequent first."""
    counts = table.groupby([*keys, column]).size().sort_values(ascending=False, kind="stable")
    return counts.reset_index().groupby(list(keys))[column].agg(SEPARATOR.join)


def renumber(table: pd.DataFrame, numbers: pd.Series) -> pd.DataFrame:
    """`fit` counts only the scenes with faces; `numbers` has the final number of each of those."""
    changed = {
        f"{side}scene": numbers.reindex(pd.MultiIndex.from_frame(table[[f"{side}{key}" for key in SCENE]]))
        for side in ("", "other_")
        if f"{side}scene" in table
    }
    return table.assign(**{name: column.to_numpy() for name, column in changed.items()})
