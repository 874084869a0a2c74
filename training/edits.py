"""Edits shots into a labelled programme, with the events that look like transitions and are not."""

import cv2
import numpy as np
from footage import HEIGHT, WIDTH, Clip, Random, Studio, log_uniform, wander

from entscene.models.shots.transitions import KINDS

Y, X = np.indices((HEIGHT, WIDTH), np.float32) / np.float32([[[HEIGHT - 1]], [[WIDTH - 1]]]) - 0.5


def _progress(rng: Random, length: int) -> np.ndarray:
    even = np.arange(1, length + 1, dtype=np.float32) / (length + 1)
    eased = even + rng.choice([0, 0, 0.4, 0.8]) * (even**2 * (3 - 2 * even) - even)
    return eased.astype(np.float32)[:, None, None, None]


def _sweep(rng: Random) -> np.ndarray:
    """The order, from 0 to 1, in which a wipe reaches each pixel."""
    angle = rng.integers(8) * np.pi / 4
    along = X * np.cos(angle) + Y * np.sin(angle)
    blocks = cv2.resize(rng.random((4, 6)), (WIDTH, HEIGHT), interpolation=cv2.INTER_NEAREST)
    shapes = [np.hypot(X, Y), np.maximum(abs(X), abs(Y)), abs(along), np.arctan2(Y, X), along * 4 % 1, blocks]
    order = rng.choice([-1, 1]) * (along if rng.random() < 0.5 else shapes[rng.integers(len(shapes))])
    return ((order - order.min()) / np.ptp(order)).astype(np.float32)[..., None]


def dissolve(old: Clip, new: Clip, studio: Studio) -> Clip:
    mix, gamma = _progress(studio.rng, len(old)), float(studio.rng.choice([1, 1, 1, 2]))
    return ((1 - mix) * old**gamma + mix * new**gamma) ** (1 / gamma)


def wipe(old: Clip, new: Clip, studio: Studio) -> Clip:
    rng = studio.rng
    progress, order, style = _progress(rng, len(old)), _sweep(rng), rng.random()
    if style < 0.15:  # The new picture slides over the old.
        shifts = (progress.ravel() * WIDTH).astype(int)
        slid = [np.hstack([b[:, WIDTH - s :], a[:, s:]]) for a, b, s in zip(old, new, shifts, strict=True)]
        return np.stack(slid)
    soft = log_uniform(rng, 0.02, 0.4)
    band = (
        0.0 if style < 0.65 else rng.uniform(0.1, 1.5)
    )  # A logo rides on the edge, and may fill the screen.
    front = progress * (1 + soft + band) - order
    if band:
        logo = studio.film(studio.setup(), len(old))[0] * 0.6 + rng.uniform(0, 0.4, 3).astype(np.float32)
        old = old + np.clip(front / soft, 0, 1) * (logo - old)
    return old + np.clip((front - band) / soft, 0, 1) * (new - old)


def fade(old: Clip, new: Clip, studio: Studio) -> Clip:
    rng = studio.rng
    white = rng.random() < 0.3
    hold = 0 if rng.random() < 0.5 else rng.uniform(0, 0.5)
    out = rng.choice([0.5, rng.uniform(0.25, 0.75), 0.001, 0.999], p=[0.5, 0.3, 0.1, 0.1]) * (1 - hold)
    time = np.linspace(0, 1, len(old) + 2, dtype=np.float32)[1:-1, None, None, None]
    level = np.maximum(np.maximum(1 - time / out, (time - out - hold) / (1 - out - hold)), 0)
    level = level.astype(np.float32) ** float(rng.choice([1, 1, 0.7, 1.6]))
    picture = np.where(time < out, old, new)
    if white and rng.random() < 0.5:
        return np.minimum(1, picture + 1 - level)
    return level * picture + (1 - level) * white


def _patch(rng: Random) -> np.ndarray:
    """A lower third, a corner box or a side panel."""
    mask = np.zeros((HEIGHT, WIDTH, 1), np.float32)
    if rng.random() < 0.6:
        top, left = rng.integers(21, 28), rng.integers(0, 8)
        mask[top : top + rng.integers(3, 10), left : rng.integers(24, WIDTH + 1)] = 1
    else:
        top, left = rng.integers(0, 10), rng.choice([0, 2, 30, 34])
        mask[top : top + rng.integers(3, 20), left : left + rng.integers(6, 17)] = 1
    return mask * rng.uniform(0.7, 1)


def _graphic(rng: Random) -> np.ndarray:
    letters = rng.random((HEIGHT, WIDTH, 1)) * (rng.random((HEIGHT, 1, 1)) < 0.6) * rng.uniform(0, 0.8)
    colour = rng.random(3) if rng.random() < 0.5 else np.full(3, rng.choice([0.05, 0.95]))
    return (colour + letters * (1 - 2 * colour)).astype(np.float32)


def disturb(clip: Clip, rng: Random) -> Clip:
    """Things that happen within a shot."""
    length = len(clip)
    time = np.arange(length, dtype=np.float32)[:, None, None, None]

    def glow() -> np.ndarray:
        x, y = rng.uniform(-0.5, 0.5, 2).tolist()
        spot = np.exp(-((X - x) ** 2 + (Y - y) ** 2) / log_uniform(rng, 0.03, 3))
        return spot[..., None] * rng.uniform(0.7, 1, 3).astype(np.float32)

    if length > 12 and rng.random() < 0.25:  # Photographers' flashes, gunfire, lightning.
        for _ in range(rng.choice([1, 1, 2, 4, 10])):
            start, span = rng.integers(2, length - 6), rng.choice([1, 1, 1, 2, 3, 4])
            light = glow() * rng.uniform(0.4, 1.5) * rng.uniform(0.3, 1) ** time[:span]
            if rng.random() < 0.25:  # A rolling shutter catches part of it.
                light = light * (Y[..., None] * rng.choice([-1, 1]) > rng.uniform(-0.3, 0.3))
            clip[start : start + span] += light * (
                clip[start : start + span] * rng.uniform(0, 3) + rng.uniform(0, 0.7)
            )
    if rng.random() < 0.15:  # A lamp, a blast or the camera's exposure.
        since = time - rng.uniform(0, length)
        level = np.clip(since / log_uniform(rng, 1, 25), 0, 1) * np.exp(
            -since.clip(0) / log_uniform(rng, 4, 200)
        )
        clip = clip + level * glow() * (clip * rng.uniform(-0.6, 1.5) + rng.uniform(0, 0.3))
    if rng.random() < 0.08:  # Flicker, fire or smoke.
        for _ in range(3):
            level = wander(rng, length, log_uniform(rng, 0.5, 10)).astype(np.float32)[:, None, None, None]
            clip = clip + level * glow() * (clip * 0.2 + 0.03) * rng.random()
    if rng.random() < 0.08:  # Smoke, mist or glare drifts over part of the picture.
        clouds = np.stack([wander(rng, length, log_uniform(rng, 6, 40)) for _ in range(12)], 1)
        veil = np.stack([cv2.resize(cloud.reshape(3, 4), (WIDTH, HEIGHT)) for cloud in clouds])
        clip = clip + np.clip(veil[..., None] * 0.4, 0, 0.8) * (
            rng.uniform(0.1, 1) * rng.uniform(0.7, 1, 3) - clip
        )
    if rng.random() < 0.04:  # Noise, or detail too fine for a thumbnail.
        clip = clip + rng.standard_normal((*clip.shape[:3], 1), np.float32) * log_uniform(rng, 0.01, 0.06)
    if length > 12 and rng.random() < 0.06:  # The picture freezes, then catches up.
        start = rng.integers(1, length - 6)
        clip[start : start + rng.integers(2, 5)] = clip[start]
    if rng.random() < 0.06:  # A still that comes to life, or a freeze frame.
        moment = rng.integers(length)
        clip[slice(moment) if rng.random() < 0.5 else slice(moment, None)] = clip[moment]
    if rng.random() < 0.05:  # A pull of focus.
        blur = np.abs(wander(rng, length, 15)) + 0.1
        clip = np.stack([cv2.GaussianBlur(frame, (0, 0), b) for frame, b in zip(clip, blur, strict=True)])
    if rng.random() < 0.25:  # A caption pops, fades or slides in and out.
        start, ramp = rng.uniform(-10, length), rng.choice([0.01, 0.01, 5, 12])
        level = np.clip(np.minimum(time - start, start + rng.uniform(20, 100) - time) / float(ramp), 0, 1)
        level = level if rng.random() < 0.6 else level > X[..., None] + 0.5
        clip = clip + level * _patch(rng) * (_graphic(rng) - clip)
    return clip.clip(0, 1).astype(np.float32)


def broadcast(clip: Clip, labels: np.ndarray, rng: Random) -> tuple[np.ndarray, np.ndarray]:
    """What happens to a whole programme: bars, fixed graphics, noise and changes of frame rate."""
    if rng.random() < 0.3:
        for _ in range(rng.integers(1, 3)):
            clip += _patch(rng) * (_graphic(rng) - clip)
    bars = rng.random()
    if bars < 0.12:
        clip[:, :4] = clip[:, -4:] = 0
    elif bars < 0.22:
        side = rng.choice([6, 6, 15])
        clip[:, :, :side] = clip[:, :, -side:] = 0
    grain = rng.standard_normal((32, HEIGHT, WIDTH, 1), np.float32) * log_uniform(rng, 0.0003, 0.01)
    clip += grain[np.repeat(rng.integers(32, size=len(clip)), rng.choice([1, 1, 12, 50]))[: len(clip)]]
    shown = np.arange(len(clip))
    if rng.random() < 0.25:  # Repeated frames.
        shown = (shown * rng.choice([0.8, 0.833, 0.5, 0.5, 0.4, 0.333])).astype(int)
    if rng.random() < 0.3:  # The detector pads a video with its first and last frames.
        shown = shown[np.clip(np.arange(len(clip)), rng.integers(50, 80), len(clip) - rng.integers(50, 80))]
        labels = np.where(np.arange(len(clip)) <= shown[0], 0, labels)
        labels[shown[-1]] = 0 if labels[shown[-1]] > KINDS.index("cut") else labels[shown[-1]]
    repeat = np.diff(shown, prepend=-1) == 0
    labels = np.where(repeat & (labels[shown] == KINDS.index("cut")), 0, labels[shown])
    return (clip[shown].clip(0, 1) * 255 + 0.5).astype(np.uint8), labels


def _visible(kind: str, old: Clip, new: Clip) -> bool:
    """Whether anyone could see the edit. One that nobody could would teach the network to imagine them."""
    if kind == "cut":
        steps = np.abs(np.diff(np.concatenate([old[-2:], new[:2]]), axis=0)).mean((1, 2, 3))
        return bool(steps[1] > min(0.03 + 1.1 * steps[::2].min(), 0.012 + 2.5 * steps[::2].max()))
    if min(old.std((1, 2)).mean(), new.std((1, 2)).mean()) < 0.02 and kind == "fade":
        return False
    return bool(np.median(np.abs(old - new[: len(old)]).mean(-1)) > 0.05)


def programme(studio: Studio, length: int) -> tuple[np.ndarray, np.ndarray]:
    """Thumbnails, and for each the index of its label in `KINDS`."""
    rng, blends = studio.rng, {"dissolve": dissolve, "wipe": wipe, "fade": fade}
    clip, labels = np.empty((length + 400, HEIGHT, WIDTH, 3), np.float32), np.zeros(length + 400, np.int32)
    setup, at, kind, tail = studio.setup(), 0, "none", clip[:0]
    calm, slides = rng.random() < 0.25, rng.choice([0.03, 0.8], p=[0.94, 0.06])
    while at < length:
        following = str(rng.choice(KINDS[1:], p=[0.69, 0.16, 0.09, 0.06]))
        overlap = (
            0 if following == "cut" else round(log_uniform(rng, 3 if following == "dissolve" else 7, 70))
        )
        brief = kind == following == "cut" and rng.random() < 0.12
        body = rng.integers(2, 10) if brief else rng.integers(10, 200 if calm else 80)
        shot, ended = studio.film(setup, len(tail) + body + overlap)
        if at and not _visible(kind, tail if len(tail) else clip[at - 2 : at], shot):
            if kind == "fade":
                kind = "dissolve"
            setup = studio.setup()
            continue
        shot = shot if (calm and rng.random() < 0.5) or slides > 0.5 else disturb(shot, rng)
        if len(tail):
            shot[: len(tail)] = blends[kind](tail, shot[: len(tail)], studio)
        elif kind == "cut" and rng.random() < 0.08:  # A cut between the two fields of a frame.
            shot[0] += rng.uniform(0.2, 0.5) * (clip[at - 1] - shot[0])
        labels[at : at + max(1, len(tail))] = KINDS.index(kind)
        used = len(tail) + body
        clip[at : at + used] = shot[:used]
        at, kind, tail = at + used, following, shot[used:]
        setup = studio.next_setup(ended) if kind == "cut" or rng.random() < 0.3 else studio.setup()
        setup = studio.slide() if rng.random() < slides else setup
    return broadcast(clip[:length], labels[:length], rng)
