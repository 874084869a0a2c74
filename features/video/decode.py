"""Streaming decode, with each frame's own timestamp."""

from array import array
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from fractions import Fraction
from os import PathLike
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition
from av.video.reformatter import VideoReformatter
from jaxtyping import Float, UInt8

from entscene.features.errors import InputError

THUMBNAIL_HEIGHT, THUMBNAIL_WIDTH = 32, 48
# FFmpeg renders these text formats as video.
_TEXT_FORMATS = {"tty", "bin", "xbin", "adf", "idf"}
# In a broadcast stream, a step back or a longer step than this is a reset of the clock, not a pause.
_CLOCK_RESET_SECONDS = 600
_TRANSPORT_PACKET_BYTES = (188, 192, 204)
# The colour matrices that FFmpeg's scaler knows. It refuses a frame with any other tag.
_MATRICES, _UNTAGGED = {0, 1, 2, 4, 5, 6, 7, 9}, 2


@dataclass(frozen=True)
class VideoInfo:
    """What a file's header and first frame say. `width` and `height` are as a player shows them."""

    path: Path
    stream: int
    codec: str
    width: int
    height: int
    quarter_turns: int
    """Counter-clockwise turns that set a stored frame upright."""
    rate: Fraction
    """Nominal frames a second."""
    declared_seconds: float | None


@dataclass(frozen=True)
class Frame:
    index: int
    time: float
    """Seconds since the first frame."""
    stored: av.VideoFrame


def _open(path: Path) -> InputContainer:
    # A playlist may name network addresses; only local files are followed.
    options = {"protocol_whitelist": "file"}
    container = av.open(str(path.absolute()), container_options=options, metadata_errors="replace")
    # PyAV asks FFmpeg to invent missing timestamps, which come out wrong where frames are reordered.
    container.flags &= ~av.container.Flags.gen_pts.value  # type: ignore[operator]
    return container


def _main_stream(container: InputContainer, path: Path) -> av.VideoStream:
    streams = [s for s in container.streams.video if not s.disposition & Disposition.attached_pic]
    if container.format.name in _TEXT_FORMATS or not streams:
        holds = "only audio" if container.streams.audio else "no video"
        raise InputError(f"{path} has no video stream: it holds {holds}. Give a video file.")
    streams = [stream for stream in streams if stream.codec_context is not None]
    if not streams:
        raise InputError(f"{path} is in a codec that FFmpeg cannot decode. Convert it to H.264.")
    return max(streams, key=lambda s: (bool(s.disposition & Disposition.default), s.width * s.height))


def _declared_seconds(container: InputContainer, stream: av.VideoStream) -> float | None:
    if container.format.name == "avi" and stream.frames and stream.time_base:
        return float(stream.frames * stream.time_base)  # AVI's duration is rescaled to the file's size.
    if stream.duration and stream.time_base:
        return float(stream.duration * stream.time_base)
    return container.duration / av.time_base if container.duration else None


def probe(video: str | PathLike[str]) -> VideoInfo:
    """Check that a file holds video that can be decoded, at the cost of one frame."""
    path = Path(video).expanduser()
    if not path.is_file():
        reason = "is a folder" if path.is_dir() else "does not exist"
        raise InputError(f"{path} {reason}. Give the path of a video file.")
    try:
        with _open(path) as container:
            stream = _main_stream(container, path)
            first = next(_Packets(container, stream).frames(), None)
            if first is None:
                raise InputError(f"No frame of {path} can be decoded. The file is damaged; copy it again.")
            turns = round(first.rotation / 90) % 4
            width, height = round(first.width * (stream.sample_aspect_ratio or 1)), first.height
            if turns % 2:
                width, height = height, width
            rate = Fraction(stream.guessed_rate or stream.average_rate or 25)
            codec = stream.codec_context.codec.canonical_name
            seconds = _declared_seconds(container, stream)
            return VideoInfo(path, stream.index, codec, width, height, turns, rate, seconds)
    except av.FFmpegError as error:
        raise InputError(
            f"{path} cannot be read as video ({error.strerror}). It is another kind of file, or was cut "
            "short before its index was written. Give a whole video file."
        ) from error


class _Packets:
    """Decodes one stream past any damage, and notes what it met."""

    def __init__(self, container: InputContainer, stream: av.VideoStream) -> None:
        self.container, self.stream = container, stream
        self.damaged = 0
        self.last_second = 0.0
        """The end of the last packet of any stream, since sound may outlast the picture."""

    def frames(self) -> Iterator[av.VideoFrame]:
        started = False
        for packet in self._demux():
            try:
                frames = self.stream.codec_context.decode(packet)
            except av.FFmpegError:
                # Before the first key frame, errors only mean that the recording began between two.
                self.damaged += started
                continue
            started = started or bool(frames)
            self.damaged += any(frame.is_corrupt for frame in frames)
            yield from frames

    def _demux(self) -> Iterator[av.Packet | None]:
        try:
            for packet in self.container.demux():
                if packet.pts is not None and packet.time_base:
                    end = (packet.pts + (packet.duration or 0)) * float(packet.time_base)
                    self.last_second = max(self.last_second, end)
                if packet.stream_index == self.stream.index and packet.size:
                    yield packet
        except (av.FFmpegError, IndexError):  # PyAV raises IndexError for a stream that the header omits.
            self.damaged += 1
        yield None


class Decoder:
    """One pass over a video. `times` and `warnings` are complete once the frames have run out.

    `rough` skips the deblocking filter on frames that no other is predicted from, which a thumbnail does not
    show. Skipped on every frame, its absence builds up until each key frame looks like a faint cut.
    """

    def __init__(self, info: VideoInfo, *, rough: bool = False) -> None:
        self.info, self.rough = info, rough
        self.warnings: list[str] = []
        self._times = array("d")

    @property
    def times(self) -> Float[np.ndarray, " frame+1"]:
        """When each frame starts, and then when the last one ends."""
        return np.array(self._times)

    def __iter__(self) -> Generator[Frame, None, None]:
        with _open(self.info.path) as container:
            stream = next(s for s in container.streams.video if s.index == self.info.stream)
            stream.thread_type = "AUTO"
            if self.rough:
                stream.codec_context.options = {"skip_loop_filter": "noref"}
            resets = bool(container.format.flags & av.format.Flags.ts_discont.value)  # type: ignore[operator]
            clock = _Clock(Fraction(stream.time_base or 1 / self.info.rate), self.info.rate, resets)
            packets = _Packets(container, stream)
            for index, stored in enumerate(packets.frames()):
                if stored.colorspace not in _MATRICES:
                    stored.colorspace = _UNTAGGED
                self._times.append(clock.tick(stored))
                yield Frame(index, self._times[-1], stored)
            self._times.append(clock.end)
            self._report_damage(packets)

    def _report_damage(self, packets: _Packets) -> None:
        name, read, declared = self.info.path.name, self._times[-1], self.info.declared_seconds
        stream = packets.stream
        # MP4 and AVI declare the picture's own length; other containers only that of the whole file.
        reached = read if stream.frames else max(read, packets.last_second)
        if declared and reached < declared - max(0.5, 3 / float(self.info.rate)):
            self.warnings.append(
                f"{name} is truncated: {read:.1f} s of the {declared:.1f} s that it declares could be read."
            )
        elif packets.damaged:
            self.warnings.append(
                f"{name} is damaged or truncated: {packets.damaged} frame(s) could not be decoded in full."
            )
        # A transport stream declares no length, but it is made of whole packets.
        elif packets.container.format.name == "mpegts" and all(
            self.info.path.stat().st_size % size for size in _TRANSPORT_PACKET_BYTES
        ):
            self.warnings.append(f"{name} is truncated in mid-packet: {read:.1f} s could be read.")


class _Clock:
    """Turns timestamps into increasing seconds since the first frame."""

    def __init__(self, time_base: Fraction, rate: Fraction, resets: bool) -> None:
        self.time_base, self.resets = time_base, resets
        self.nominal = 1 / (rate * time_base)
        self.origin: Fraction | int | None = None
        self.ticks: Fraction | int = 0
        self.length: Fraction | int = 0
        self.last = {"pts": -np.inf, "dts": -np.inf}
        self.faults = {"pts": 0, "dts": 0}

    def _seconds(self, ticks: Fraction | int) -> float:
        return float(ticks * self.time_base.numerator / self.time_base.denominator)

    @property
    def end(self) -> float:
        return self._seconds(self.ticks + self.length)

    def _best_effort(self, frame: av.VideoFrame) -> int | None:
        """FFmpeg's rule: trust whichever of the two stamps has run backwards less often."""
        for kind, stamp in (("pts", frame.pts), ("dts", frame.dts)):
            if stamp is not None:
                self.faults[kind] += stamp <= self.last[kind]
                self.last[kind] = stamp
        if frame.pts is not None and (frame.dts is None or self.faults["pts"] <= self.faults["dts"]):
            return frame.pts
        return frame.dts

    def tick(self, frame: av.VideoFrame) -> float:
        stamp = self._best_effort(frame)
        expected = self.ticks + self.length
        if stamp is None:
            self.ticks = expected
        elif self.origin is None:
            self.origin, self.ticks = stamp - expected, expected
        else:
            step = stamp - self.origin - self.ticks
            if self.resets and (self._seconds(step) < -1 or self._seconds(step) > _CLOCK_RESET_SECONDS):
                self.origin = stamp - expected
            self.ticks = max(stamp - self.origin, self.ticks + min(1, self.length))
        self.length = frame.duration or self.nominal
        return self._seconds(self.ticks)


class Thumbnailer:
    """Shrinks frames to upright RGB thumbnails."""

    def __init__(self, info: VideoInfo) -> None:
        self.turns = info.quarter_turns
        size = (THUMBNAIL_WIDTH, THUMBNAIL_HEIGHT)
        self.width, self.height = size[::-1] if self.turns % 2 else size
        self.sampler, self.averager = VideoReformatter(), VideoReformatter()

    def __call__(self, frame: Frame) -> UInt8[np.ndarray, "height width 3"]:
        # Averaging a grid of 16 samples a pixel costs a third as much as averaging every pixel.
        width, height = self.width, self.height
        grid = self.sampler.reformat(
            frame.stored, 4 * width, 4 * height, "yuv420p", interpolation="POINT", threads=1
        )
        small = self.averager.reformat(grid, width, height, "rgb24", interpolation="BILINEAR", threads=1)
        pixels = small.to_ndarray()
        return np.rot90(pixels, self.turns) if self.turns else pixels


class Scaler:
    """Gives frames as a player shows them, in BGR, with at most `longest` pixels a side."""

    def __init__(self, info: VideoInfo, longest: int) -> None:
        scale = min(1.0, longest / max(info.width, info.height))
        self.turns = info.quarter_turns
        size = (max(2, round(info.width * scale)), max(2, round(info.height * scale)))
        self.width, self.height = size[::-1] if self.turns % 2 else size
        self.reformatter = VideoReformatter()

    def __call__(self, frame: Frame) -> UInt8[np.ndarray, "height width 3"]:
        # An interlaced frame is two moments combed together: scale both to full height and keep one.
        fields = 2 if frame.stored.interlaced_frame else 1
        scaled = self.reformatter.reformat(
            frame.stored, self.width, fields * self.height, "bgr24", interpolation="AREA", threads=1
        )
        return np.ascontiguousarray(np.rot90(scaled.to_ndarray()[::fields], self.turns))
