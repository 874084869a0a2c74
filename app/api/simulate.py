"""Simulate episodes from the NumPyro model."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import jax
import numpy as np
import pandas as pd
from jaxtyping import Bool
from numpyro.infer import Predictive

from entscene.features.errors import InputError
from entscene.inference.keys import chain_key
from entscene.models.design import make_design
from entscene.models.entscene import entscene_model
from entscene.models.runtime import use_compilation_cache
from entscene.models.settings import parse_settings

LIKE_A_SITCOM = {
    **{"components": 16, "gamma": 24.0, "alpha_rate": 0.5, "cast_size": 4.0, "beta": 3.0},
    **{"kappa": 0.965, "gap_weight": 1.0, "duration_weight": 0.8, "rho": 0.2, "rho_track": 0.99, "eps": 0.01},
    **{"look_concentration": 16.0, "look_variety": 6.0},
    **{"entity_var": 0.5, "look_var": 0.35, "track_var": 0.08, "noise_var": 0.07},
}
_TRACKLET_SECONDS = 0.4


def simulate(
    rows: int = 3000,
    *,
    dims: int = 128,
    videos: int = 1,
    model: str = "entscene",
    settings: Mapping[str, Any] | None = None,
    seed: int = 0,
) -> pd.DataFrame:
    """A table for `fit`, of `rows` tracklets in all, with `true_scene` and `true_entity`.

    The shots, tracks and gaps are laid out at random, and the model draws the rest. Hyperparameters that
    `settings` does not fix are those of `LIKE_A_SITCOM`.
    """
    if not (1 <= videos <= rows <= 1_000_000 and 1 <= dims <= 4096 and seed >= 0):
        raise InputError(
            "Ask for 1 to 1,000,000 rows, at least one for each video; 1 to 4,096 dims; "
            "and a seed of 0 or more."
        )
    use_compilation_cache()
    typical = {
        name: value
        for name, value in LIKE_A_SITCOM.items()
        if name != "beta" or not parse_settings(model, settings).cast_prior
    }
    rng = np.random.default_rng(seed)
    timeline = _timeline(rng, rows, videos)
    table = _timed(timeline, np.zeros(rows, bool))
    design = make_design(table.assign(f0=0.0), model, typical | dict(settings or {}))

    # Every other track of a shot may share the screen with the one before it; the model decides.
    track_starts = np.flatnonzero(timeline.opens_track)
    follows = timeline.groupby(["video", "shot"]).opens_track.cumsum().to_numpy()[track_starts] % 2 == 0
    later = np.flatnonzero(follows & design.settings.overlap)
    pairs = np.column_stack([track_starts[later - 1], track_starts[later]])
    design = replace(design.unobserved(), n_dims=dims, overlaps=design.item[pairs])

    predictive = Predictive(
        entscene_model, num_samples=1, return_sites=["boundary", "entity", "features", "together"]
    )
    # The program runs once, so optimising it would cost more than it saves.
    draw = jax.jit(
        lambda key: predictive(key, design), compiler_options={"xla_backend_optimization_level": 0}
    )
    sites = {name: np.asarray(value)[0] for name, value in draw(chain_key(seed)).items()}

    together = np.zeros(rows, bool)
    together[pairs[:, 1]] = sites.get("together", False)
    unit = timeline.groupby(["video", "shot"], sort=False).ngroup().to_numpy()
    scene = pd.Series(np.cumsum(sites["boundary"])[unit])
    table = _timed(timeline, together).assign(
        features=list(sites["features"].astype(np.float32)),
        true_scene=scene - scene.groupby(timeline.video).transform("min"),
        true_entity=[f"person_{entity}" for entity in sites["entity"][design.item]],
    )
    return table.sort_values(["video", "start"], kind="stable", ignore_index=True)


def _timeline(rng: np.random.Generator, rows: int, videos: int) -> pd.DataFrame:
    """Tracks of about six rows, shots of about two tracks, and a gap, mostly short, before each shot."""
    video = np.arange(rows) * videos // rows
    opens_video = np.diff(video, prepend=-1) > 0
    opens_track = opens_video | (rng.random(rows) < 1 / 6)
    opens_shot = opens_video | (opens_track & (rng.random(rows) < 0.55))
    gap = opens_shot * rng.lognormal(-1.2, 1.4, rows).clip(max=60)
    timeline = pd.DataFrame(
        {"video": video, "opens_shot": opens_shot, "opens_track": opens_track, "gap": gap}
    )
    return timeline.assign(
        shot=timeline.groupby("video").opens_shot.cumsum() - 1,
        track=timeline.groupby("video").opens_track.cumsum() - 1,
        video=[f"simulated_{number + 1:0{len(str(videos))}}" for number in video],
    )


def _timed(timeline: pd.DataFrame, together: Bool[np.ndarray, " row"]) -> pd.DataFrame:
    """Give the rows times. A track that opens on a `together` row starts just after the one before it."""
    by_slot = timeline.assign(slot=np.cumsum(timeline.opens_track & ~together), delay=together * 0.04)
    within_track = by_slot.groupby(["video", "track"])
    offset = within_track.cumcount() * _TRACKLET_SECONDS + within_track.delay.transform("max")
    slots = (
        by_slot.assign(length=offset + _TRACKLET_SECONDS)
        .groupby("slot")
        .agg({"video": "first", "gap": "first", "length": "max"})
    )
    slot_start = (slots.gap + slots.length).groupby(slots.video).cumsum() - slots.length
    start = by_slot.slot.map(slot_start) + offset
    return timeline[["video", "shot", "track"]].assign(
        start=start.round(3), end=(start + _TRACKLET_SECONDS).round(3)
    )
