"""Generated footage for the video tests."""

from fractions import Fraction

import av
import cv2
import numpy as np

WIDTH, HEIGHT = 160, 96


def shot(seed, length, speed=0.6):
    """A pan over a smooth random landscape, as RGB floats."""
    rng = np.random.default_rng(seed)
    size = (WIDTH + int(length * speed) + 2, HEIGHT)
    layers = [
        cv2.resize(rng.normal(size=(HEIGHT // cell, size[0] // cell, 3)), size, interpolation=cv2.INTER_CUBIC)
        for cell in (32, 8)
    ]
    world = np.clip(rng.uniform(80, 170, 3) + 35 * layers[0] + 30 * layers[1][..., :1], 0, 255)
    moves = [np.float64([[1, 0, -speed * step], [0, 1, 0]]) for step in range(length)]
    return np.stack([cv2.warpAffine(world, move, (WIDTH, HEIGHT)) for move in moves])


def cuts(*lengths):
    return np.concatenate([shot(seed, length) for seed, length in enumerate(lengths)])


def write(path, frames, *, rate=25, codec="libx264", stamps=None, options=None, prepare=None, **muxer):
    """`stamps` are milliseconds. `prepare` may change the stream before the first frame."""
    with av.open(str(path), "w", options=muxer) as container:
        default = {"preset": "veryfast", "crf": "18", "g": "25"} if codec == "libx264" else {"qmax": "3"}
        stream = container.add_stream(codec, rate=rate, options=default | (options or {}))
        stream.height, stream.width = frames.shape[1:3]
        if stamps is not None:
            stream.codec_context.time_base = stream.time_base = Fraction(1, 1000)
        if prepare:
            prepare(stream)
        for index, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(np.clip(pixels, 0, 255).astype(np.uint8), "rgb24")
            frame.pts = index if stamps is None else int(stamps[index])
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path
