"""Train the shot network on synthetic edits, and write models/shots/weights.npz.

    python training/train_shots.py --films FILM... --takes CLIP... --photographs IMAGE...

docs/video.md lists the footage behind the weights that ship.
"""

import argparse
from pathlib import Path

import cv2
import jax
import numpy as np
import optax
from edits import programme
from flax.traverse_util import flatten_dict
from footage import Studio
from tqdm import trange

from entscene.models.shots.network import DILATIONS, ShotNetwork
from entscene.models.shots.similarity import REACH, self_similarities
from entscene.models.shots.transitions import KINDS, WEIGHTS

PROGRAMME, CROP, BATCH = 540, 256, 12
# A cut is one frame and a dissolve is many, so a cut's frame counts for more.
CLASS_WEIGHTS = np.float32([1, 3, 1, 1, 1])
# Roughly how many times more each label weighs here than on television. The loss takes this out again.
EXCESS = np.float32([1, 3, 4, 12, 3])


def synthesise(studio: Studio, count: int) -> tuple[np.ndarray, np.ndarray]:
    describe = jax.jit(self_similarities)
    features, labels = [], []
    for _ in trange(count, desc="editing", disable=None):
        thumbnails, label = programme(studio, PROGRAMME)
        features.append(np.asarray(describe(thumbnails), np.float16))
        labels.append(label[REACH:-REACH])
    return np.stack(features), np.stack(labels)


def train(features: np.ndarray, labels: np.ndarray, steps: int, rng: np.random.Generator) -> dict:
    network, trim = ShotNetwork(), sum(DILATIONS)
    weights = network.init(jax.random.key(int(rng.integers(2**31))), features[:1].astype(np.float32))
    schedule = optax.warmup_cosine_decay_schedule(0, 4e-3, steps // 20, steps)
    optimiser = optax.chain(optax.clip_by_global_norm(1), optax.adamw(schedule, weight_decay=0.1))

    def loss(weights: dict, batch: jax.Array, truth: jax.Array) -> jax.Array:
        logits = network.apply(weights, batch.astype(np.float32)) + np.log(EXCESS)
        target = jax.nn.one_hot(truth, len(KINDS))
        named = optax.softmax_cross_entropy(logits, target)
        # Whether there is a transition matters more than what it is called.
        odds = jax.nn.logsumexp(logits[..., 1:], -1) - logits[..., 0]
        found = optax.sigmoid_binary_cross_entropy(odds, truth > 0)
        return ((0.4 * named + 0.6 * found) * (target @ CLASS_WEIGHTS)).mean()

    @jax.jit
    def step(weights: dict, state: optax.OptState, batch: jax.Array, truth: jax.Array) -> tuple:
        value, gradient = jax.value_and_grad(loss)(weights, batch, truth)
        updates, state = optimiser.update(gradient, state, weights)
        return optax.apply_updates(weights, updates), state, value

    state, bar = optimiser.init(weights), trange(steps, desc="training", disable=None)
    for _ in bar:
        rows = rng.integers(len(features), size=(BATCH, 1))
        latest = features.shape[1] - CROP
        frames = rng.integers(-CROP // 2, latest + CROP // 2, size=(BATCH, 1)).clip(0, latest) + np.arange(
            CROP
        )
        weights, state, value = step(
            weights, state, features[rows, frames], labels[rows, frames[:, trim:-trim]]
        )
        bar.set_postfix(loss=float(value), refresh=False)
    return weights


def save(weights: dict, path: Path) -> None:
    arrays = {name: np.float16(value) for name, value in flatten_dict(weights, sep="/").items()}
    np.savez_compressed(path, **arrays)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--films", type=Path, nargs="+", required=True)
    parser.add_argument("--takes", type=Path, nargs="*", default=[], help="clips of one shot each")
    parser.add_argument("--photographs", type=Path, nargs="*", default=[])
    parser.add_argument("--programmes", type=int, default=1500)
    parser.add_argument("--steps", type=int, default=9000)
    parser.add_argument("--out", type=Path, default=WEIGHTS)
    args = parser.parse_args()
    cv2.setNumThreads(1)
    studio = Studio(args.films, args.takes, sorted(args.photographs), np.random.default_rng(0))
    features, labels = synthesise(studio, args.programmes)
    save(train(features, labels, args.steps, np.random.default_rng(1)), args.out)


if __name__ == "__main__":
    main()
