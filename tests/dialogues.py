"""Tables of who speaks. They have no features, so they compile and run quickest."""

import numpy as np
import pandas as pd

QUICK = {"chains": 2, "warmup": 30, "draws": 40, "progress": False}


def dialogue(casts, *, turns=30, video="pilot", seed=0):
    """A scene for each string of `casts`, whose letters speak at random. A long pause opens each scene."""
    rng = np.random.default_rng(seed)
    scene = np.repeat(np.arange(len(casts)), turns)
    start = 2.0 * np.arange(len(scene)) + 30 * scene
    entity = np.concatenate([rng.choice(list(cast), turns) for cast in casts])
    return pd.DataFrame(
        {"video": video, "start": start, "end": start + 1.5, "entity": entity, "true_scene": scene}
    )
