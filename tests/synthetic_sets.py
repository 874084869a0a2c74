"""Simulated shots and rooms with known answers, for the tests and benchmarks of `lsu` and `reid`."""

import numpy as np
import pandas as pd


def episode(rng, lengths, places=None, width=64, setups=3, noise=0.4):
    """Scenes that cut between the camera set-ups of their place."""
    places = np.arange(len(lengths)) if places is None else np.asarray(places)
    scene = np.repeat(np.arange(len(lengths)), lengths)
    setup = places[scene] * setups + np.cumsum(rng.integers(1, setups, len(scene))) % setups
    looks = rng.normal(size=(places.max() + 1, 1, width)) + rng.normal(size=(places.max() + 1, setups, width))
    frames = rng.integers(50, 100, len(scene))
    return {
        "first_frame": frames.cumsum() - frames,
        "last_frame": frames.cumsum() - 1,
        "place": looks.reshape(-1, width)[setup] + noise * rng.normal(size=(len(scene), width)),
        "true_scene": scene,
        "true_setup": setup,
        "true_place": places[scene],
    }


def room(rng, views, frames=1, objects=12, classes=4, yaw_sd=0.5):
    """Objects, identical within a class, seen from random viewpoints by a detector that misses a tenth."""
    position = rng.uniform([-2, -0.6, -1], [2, 0.6, 1], (objects, 3))
    kind = np.arange(objects) % classes
    yaw = rng.normal(0, yaw_sd, (views, 1))
    x, y, z = np.moveaxis(position - rng.uniform(-1, 1, (views, 1, 3)) * [1.5, 0.2, 0.3], -1, 0)
    x, z = x * np.cos(yaw) - z * np.sin(yaw), x * np.sin(yaw) + z * np.cos(yaw)
    z += rng.uniform(2, 3.5, (views, 1))
    shot, thing = np.nonzero((z > 0.7) & (abs(x) < 0.5 * z) & (abs(y) < 0.38 * z))
    frame = shot * frames + np.arange(frames)[:, None]
    shot, thing, frame = (column.ravel() for column in np.broadcast_arrays(shot, thing, frame))
    depth = z[shot, thing]
    centre = np.column_stack([x[shot, thing], y[shot, thing]]) / depth[:, None] * 576 + [320, 240]
    half = ((0.15 + 0.1 * kind[thing]) / depth * 288)[:, None]
    boxes = np.hstack([centre - half, centre + half]) + rng.normal(0, 1, (len(shot), 4))
    table = pd.DataFrame(boxes, columns=["x1", "y1", "x2", "y2"]).assign(
        frame=frame,
        shot=shot,
        label=[f"class {number}" for number in kind[thing]],
        width=640,
        height=480,
        depth=depth * rng.lognormal(0, 0.03, len(shot)),
        true_object=thing,
    )
    return table[rng.random(len(table)) > 0.1].sort_values("frame", ignore_index=True)


def shuffle_views(rng, detections):
    """The same views, one frame each, in another order."""
    shot = rng.permutation(detections["shot"].max() + 1)[detections["shot"]]
    return detections.assign(shot=shot, frame=shot).sample(frac=1, random_state=rng).reset_index(drop=True)
