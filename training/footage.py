"""Single shots to train on: films and photographs seen through a moving camera, and generated pictures."""

from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from entscene.features.video.decode import THUMBNAIL_HEIGHT as HEIGHT
from entscene.features.video.decode import THUMBNAIL_WIDTH as WIDTH
from entscene.features.video.decode import Decoder, Scaler, probe

Clip = np.ndarray
"""Floats from 0 to 1: frame, height, width, RGB."""
Random = np.random.Generator


def log_uniform(rng: Random, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def wander(rng: Random, length: int, smoothness: float) -> np.ndarray:
    """Smooth noise of unit variance."""
    kernel = np.hanning(int(2 * smoothness) + 3)
    return np.convolve(rng.normal(size=length + len(kernel) - 1), kernel / np.linalg.norm(kernel), "valid")


def read_film(path: Path) -> np.ndarray:
    """Small RGB frames, without black bars."""
    info = probe(path)
    scaler = Scaler(info, 160)
    frames = np.stack([scaler(frame)[..., ::-1] for frame in Decoder(info)])
    return np.ascontiguousarray(frames[:, frames.mean((0, 2, 3)) > 4])


def steady_runs(frames: np.ndarray) -> list[np.ndarray]:
    """The stretches of an unlabelled film that surely hold no cut or fade."""
    grey = np.stack([cv2.resize(f, (24, 16), interpolation=cv2.INTER_AREA).mean(-1).ravel() for f in frames])
    spread = grey.std(1) + 1e-3
    change = np.abs(np.diff(grey, axis=0, prepend=grey[:1])).mean(1) / (spread + 3)
    usual = np.maximum(np.roll(change, 1), np.roll(change, -1))
    fading = np.abs(np.log(np.roll(spread, 2) / np.roll(spread, -2))) > 0.1
    steady = (spread > 5) & ~fading & (change < 0.05 + 1.5 * usual)
    edges = np.flatnonzero(np.diff(steady, prepend=False, append=False)).reshape(-1, 2)
    level = grey.mean(1)
    even = [(a, b) for a, b in edges if b - a > 16 and level[a:b].max() < 4 * level[a:b].min()]
    return [frames[start + 1 : stop - 1] for start, stop in even]


def dead_leaves(rng: Random) -> np.ndarray:
    """Overlapping shapes with power-law sizes, which share the statistics of photographs."""
    palette = np.clip(rng.uniform(30, 200) + rng.normal(0, 45, (8, 1)) + rng.normal(0, 22, (8, 3)), 0, 255)
    image = np.full((216, 384, 3), palette[0], np.uint8)
    for size in np.sort(np.minimum(150, 5 / rng.random(rng.integers(20, 500)) ** rng.uniform(0.5, 1.0)))[
        ::-1
    ]:
        colour = np.clip(palette[rng.integers(8)] * rng.uniform(0.7, 1.3), 0, 255).tolist()
        x, y, a, b = (int(v) for v in (*rng.random(2) * (384, 216), *size * rng.uniform(0.3, 1.7, 2)))
        if rng.random() < 0.5:
            cv2.ellipse(image, (x, y), (a, b), rng.uniform(0, 180), 0, 360, colour, -1)
        else:
            cv2.rectangle(image, (x - a, y - b), (x + a, y + b), colour, -1)
    light = cv2.resize(rng.uniform(0.6, 1.2, (3, 4)), (384, 216), interpolation=cv2.INTER_CUBIC)
    return cv2.GaussianBlur(np.clip(image * light[..., None], 0, 255).astype(np.uint8), (0, 0), 1)


def pitch(rng: Random) -> np.ndarray:
    """A flat field with lines and small players, under a crowd."""
    ground = np.array([(70, 130, 50), (190, 140, 90), (220, 225, 235), (60, 90, 160)][rng.integers(4)])
    image = np.full((216, 384, 3), ground * rng.uniform(0.8, 1.05, 3), np.uint8)
    for _ in range(rng.integers(2, 8)):
        cv2.line(image, *(rng.random((2, 2)) * (384, 216)).astype(int).tolist(), (230, 230, 230), 1)
    for x, y in (rng.random((rng.integers(4, 25), 2)) * (384, 216)).astype(int).tolist():
        cv2.ellipse(image, (x, y), (2, 6), 0, 0, 360, rng.uniform(0, 255, 3).tolist(), -1)
    stands = rng.integers(1, 100)
    image[:stands] = cv2.resize(dead_leaves(rng), (384, stands), interpolation=cv2.INTER_AREA)
    return cv2.GaussianBlur(image, (0, 0), 1)


def clouds(rng: Random) -> np.ndarray:
    """Soft blotches, as in a picture that is out of focus."""
    image = np.full((216, 384, 3), rng.uniform(60, 190, 3))
    for cells in rng.integers(3, 40, 3).tolist():
        noise = rng.normal(size=(cells, 2 * cells, 3)) * rng.random() + rng.normal(size=(cells, 2 * cells, 1))
        image += cv2.resize(noise, (384, 216), interpolation=cv2.INTER_CUBIC) * rng.uniform(5, 30)
    return image.clip(0, 255).astype(np.uint8)


def card(rng: Random) -> np.ndarray:
    """A title or a slide."""
    image = np.full((216, 384, 3), rng.uniform(0, 255, 3) * rng.choice([0.1, 1, 1]), np.uint8)
    for row in range(rng.integers(-2, 6)):
        text = "".join(map(chr, rng.integers(65, 123, rng.integers(3, 20))))
        corner, colour = (int(rng.integers(20, 150)), 50 + 30 * row), rng.uniform(100, 255, 3).tolist()
        cv2.putText(image, text, corner, cv2.FONT_HERSHEY_SIMPLEX, rng.uniform(0.5, 1.2), colour, 2)
    return cv2.GaussianBlur(image, (0, 0), 1)


@dataclass(frozen=True)
class Setup:
    """A place, the way it is lit and the camera's position in it."""

    source: np.ndarray
    moment: int
    centre: np.ndarray
    zoom: float
    mirror: int
    grade: np.ndarray
    """A 3 by 4 colour matrix."""
    pace: float
    """The camera's typical speed, in picture widths a frame."""
    cast: tuple[int, ...]
    """A seed for each figure in the foreground."""


class Studio:
    """`films` may hold transitions; `takes` are known to hold none."""

    def __init__(self, films: list[Path], takes: list[Path], photographs: list[Path], rng: Random) -> None:
        self.rng = rng
        runs = [run for path in films for run in steady_runs(read_film(path))] + list(map(read_film, takes))
        self.runs = [run for run in runs for _ in range(round(len(run) ** 0.5 / 4))]
        photos = [cv2.imread(str(path), cv2.IMREAD_COLOR_RGB) for path in photographs]
        self.photos = [cv2.resize(p, (288, 216), interpolation=cv2.INTER_AREA)[None] for p in photos]
        self.drawn = [draw(rng)[None] for draw in (*[dead_leaves] * 6, pitch, pitch, clouds, clouds) * 60]
        self.cards = [card(rng)[None] for _ in range(100)]

    def setup(self) -> Setup:
        rng = self.rng
        pools = [p for p in (*[self.runs] * 5, self.photos, *[self.drawn] * 3) if p]
        pool = pools[rng.integers(len(pools))]
        source = pool[rng.integers(len(pool))]
        saturation = rng.choice([0, 0.5, 1, 1, 1, 1.4], p=[0.05, 0.15, 0.2, 0.2, 0.2, 0.2])
        mixing = (saturation * np.eye(3) + (1 - saturation) / 3)[rng.permutation(3)]
        gain = rng.uniform(0.8, 1.3) if rng.random() < 0.75 else rng.uniform(0.25, 0.8)
        gain *= max(1, 60 / source[0].mean()) ** 0.7
        grade = np.c_[gain * mixing * rng.uniform(0.9, 1.1, (3, 1)), np.full(3, rng.uniform(-0.02, 0.1))]
        still = len(source) == 1
        pace = 0.0 if rng.random() < (0.3 if still else 0.55) else log_uniform(rng, 0.001, 0.06)
        cast = tuple(
            rng.integers(2**31, size=rng.choice([0, 1, 1, 2, 3] if still else [0, 0, 0, 1, 2])).tolist()
        )
        zoom = rng.uniform(1, 2.5 if still else 1.5)
        moment = int(rng.integers(len(source)))
        return Setup(source, moment, rng.uniform(-0.2, 0.2, 2), zoom, rng.choice([-1, 1]), grade, pace, cast)

    def slide(self) -> Setup:
        """A card, seen square on."""
        cast = (int(self.rng.integers(2**31)),) * (self.rng.random() < 0.3)
        return Setup(
            self.cards[self.rng.integers(len(self.cards))], 0, np.zeros(2), 1, 1, np.eye(3, 4), 0, cast
        )

    def next_setup(self, last: Setup) -> Setup:
        """Often the same place again: another angle, a closer view, or a jump in time."""
        rng, kind = self.rng, self.rng.random()
        if kind < 0.35:
            return self.setup()
        if kind < 0.5:
            return replace(self.setup(), grade=last.grade)
        moment = last.moment + int(rng.integers(15, 200))
        if kind < 0.68:
            centre = last.centre + rng.choice([-1, 1], 2) * rng.uniform((0.15, 0), (0.5, 0.2))
            return replace(last, moment=moment, centre=centre, zoom=rng.uniform(1, 3), mirror=-last.mirror)
        if kind < 0.76:
            return replace(last, zoom=last.zoom * rng.uniform(1.2, 2) ** (1 if last.zoom < 1.8 else -1))
        return replace(last, moment=moment, centre=last.centre + rng.normal(0, 2 * last.pace, 2))

    def film(self, setup: Setup, length: int) -> tuple[Clip, Setup]:
        """A shot, and the set-up as it stands at the shot's end."""
        rng = self.rng
        velocity = setup.pace * np.stack([wander(rng, length, 20), 0.4 * wander(rng, length, 20)], 1)
        zoom = setup.zoom * np.exp(np.cumsum(setup.pace * 0.6 * wander(rng, length, 30)).clip(-0.4, 0.9))
        if setup.pace and rng.random() < 0.3:  # An even pan, slow or fast.
            velocity[:] = log_uniform(rng, 0.002, 0.15) * np.array([rng.choice([-1, 1]), rng.normal(0, 0.2)])
        if rng.random() < 0.25:  # The camera starts or stops.
            since = (np.arange(length) - rng.uniform(0, length)) * rng.choice([-1, 1])
            velocity *= np.clip(since / log_uniform(rng, 0.5, 15), 0, 1)[:, None]
        if rng.random() < 0.15:  # A whip pan.
            burst = np.exp(-(((np.arange(length) - rng.uniform(0, length)) / rng.uniform(2, 8)) ** 2))
            velocity += (
                burst[:, None] * rng.uniform(0.04, 0.22) * rng.choice([-1, 1]) * (1, rng.normal(0, 0.3))
            )
        if rng.random() < 0.25:  # A camera held by hand.
            velocity += log_uniform(rng, 0.002, 0.025) * np.stack([wander(rng, length, 2) for _ in "xy"], 1)
        centre = setup.centre + np.cumsum(velocity / zoom[:, None], 0)
        roll = np.cumsum(setup.pace * 0.3 * wander(rng, length, 15))
        count = len(setup.source)
        moments = setup.moment + (np.arange(length) * rng.choice([0.5, 1, 1, 1, 1, 2, 3])).astype(int)
        shown = np.abs((moments + count - 1) % max(1, 2 * count - 2) - count + 1)
        shutter = rng.uniform(0.1, 0.9)
        frames = np.empty((length, HEIGHT, WIDTH, 3), np.float32)
        for t in range(length):
            blur = min(4, 1 + int(np.abs(velocity[t]).max() * shutter * WIDTH))
            offsets = [velocity[t] / zoom[t] * shutter * i / blur for i in range(blur)]
            views = [
                _view(setup.source[shown[t]], centre[t] - o, zoom[t], roll[t], setup.mirror) for o in offsets
            ]
            frames[t] = sum(view.astype(np.float32) for view in views) / (255 * blur)
        for seed in setup.cast:
            self._add_figure(frames, np.random.default_rng(seed), velocity)
        for _ in range(rng.choice(4, p=[0.75, 0.15, 0.05, 0.05])):
            self._add_figure(frames, rng, velocity, passing=True)
        if rng.random() < 0.3:
            frames = _ripple(frames, rng)
        graded = cv2.transform(frames.reshape(-1, WIDTH, 3), setup.grade).reshape(frames.shape)
        return graded.clip(0, 1), replace(setup, moment=int(moments[-1]), centre=centre[-1], zoom=zoom[-1])

    def _add_figure(self, frames: Clip, looks: Random, camera: np.ndarray, passing: bool = False) -> None:
        """A textured blob that sways, turns and walks, or that passes close in front of the lens."""
        rng, length = self.rng, len(frames)
        pool = [self.runs, self.photos or self.runs, self.drawn or self.runs][looks.integers(3)]
        texture = pool[looks.integers(len(pool))][0]
        texture = cv2.resize(texture, (int(looks.integers(20, 90)),) * 2, interpolation=cv2.INTER_AREA)
        size = looks.uniform(0.12, 0.3) * np.array([1, looks.uniform(1.5, 3)])
        home = looks.uniform((-0.3, 0), (0.3, 0.3)) + rng.choice([-1, 1]) * rng.uniform(0.03, 0.15)
        energy = log_uniform(looks, 0.001, 0.03)
        steps = energy * np.stack([wander(rng, length, looks.uniform(2, 12)) for _ in range(4)], 1)
        path = np.cumsum(steps, 0)
        place = home + 0.5 * np.tanh(
            2 * (path[:, :2] * (1, 0.4) - np.cumsum(camera, 0) * looks.choice([0, 1]))
        )
        if passing:
            size = np.array([rng.uniform(0.15, 0.5), rng.uniform(0.6, 1.5)])
            across = (np.arange(length) - rng.uniform(0, length)) * log_uniform(rng, 0.015, 0.2)
            # Some come in and stay, or were there and leave.
            stop = rng.uniform(-0.4, 0.2) if rng.random() < 0.4 else 9.0
            across = (stop - np.logaddexp(0, 8 * (stop - across * rng.choice([-1, 1]))) / 8) * rng.choice(
                [-1, 1]
            )
            axis = int(rng.random() < 0.25)
            place[:, axis] = across * (1 + axis)
            texture = (texture * rng.uniform(0.2, 1)).astype(np.uint8)
        y, x = np.indices((HEIGHT, WIDTH), np.float32) / np.float32([[[HEIGHT]], [[WIDTH]]]) - 0.5
        place, path = place.astype(np.float32)[..., None, None], path.astype(np.float32)[..., None, None]
        v = (y - place[:, 1]) / float(size[1])
        u = (x - place[:, 0]) / float(size[0]) + np.tanh(2 * path[:, 2]) * np.sin(3 * v) / 2
        alpha = np.clip((1 - u**2 - v**2) * looks.uniform(2, 6), 0, 1)[..., None]
        maps = ((u + 3 * path[:, 3]) * 8 + 20).reshape(-1, WIDTH), (v * 12 + 20).reshape(-1, WIDTH)
        skin = cv2.remap(texture, *maps, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
        frames += alpha * (skin.reshape(frames.shape) / np.float32(255) - frames)


def _ripple(frames: Clip, rng: Random) -> Clip:
    """Parts of the picture move in different ways, as with parallax, turning bodies, water and smoke."""
    length, knots = len(frames), rng.integers(2, 6)
    smoothness, speed = rng.uniform(5, 30), log_uniform(rng, 0.1, 1.2)
    drift = np.stack([wander(rng, length, smoothness) for _ in range(2 * knots**2)], 1).cumsum(0) * speed
    drift = (12 * np.tanh(drift / 12)).astype(np.float32).reshape(length, knots, knots, 2)
    grid = np.dstack(np.indices((HEIGHT, WIDTH), np.float32)[::-1])
    for frame, moved in zip(frames, drift, strict=True):
        flow = grid + cv2.resize(moved, (WIDTH, HEIGHT))
        frame[:] = cv2.remap(frame, flow, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
    return frames


def _view(image: np.ndarray, centre: np.ndarray, zoom: float, roll: float, mirror: int) -> np.ndarray:
    size = np.array(image.shape[1::-1])
    turn = np.array([[mirror * np.cos(roll), -np.sin(roll)], [mirror * np.sin(roll), np.cos(roll)]])
    linear = size[:, None] * turn / zoom / (2 * WIDTH, 2 * HEIGHT)
    shift = size * (0.5 + centre) - linear @ (WIDTH, HEIGHT)
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    view = cv2.warpAffine(
        image, np.c_[linear, shift], (2 * WIDTH, 2 * HEIGHT), flags=flags, borderMode=cv2.BORDER_REFLECT
    )
    return cv2.resize(view, (WIDTH, HEIGHT), interpolation=cv2.INTER_AREA)
