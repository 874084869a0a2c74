import json
import shutil
import subprocess
import wave
from fractions import Fraction

import av
import clips
import numpy as np
import pytest

from entscene.features.errors import InputError
from entscene.features.video.decode import Decoder, Scaler, Thumbnailer, probe

FORMATS = [
    *("android_vfr.mp4", "av1.mkv", "fades.mp4", "hevc_10bit.mp4", "interlaced_anamorphic.ts"),
    *("iphone_vertical_hevc.mov", "multistream_nasa.mp4", "vfr_screen.mp4"),
]
FILMS = ["tos_battle.webm", "elephants_dream.ts", "climate.mp4", "sintel_trailer.mp4", "bottles.mp4"]
FILMS += ["tos_opening.mp4", "sitcom_clip.mp4"]


def run_through(path):
    decoder = Decoder(probe(path), rough=True)
    assert [frame.index for frame in decoder] == list(range(len(decoder.times) - 1))
    return decoder


def assert_agrees_with_ffprobe(path):
    if not shutil.which("ffprobe"):
        pytest.skip("ffprobe is not installed")
    decoder = run_through(path)
    command = ["ffprobe", "-v", "quiet", "-select_streams", str(decoder.info.stream), "-of", "json"]
    printed = subprocess.check_output([*command, "-show_entries", "frame=best_effort_timestamp_time", path])
    stamps = [frame.get("best_effort_timestamp_time", "nan") for frame in json.loads(printed)["frames"]]
    stamps = np.array(stamps, float)
    known = np.isfinite(stamps)
    assert len(stamps) == len(decoder.times) - 1
    np.testing.assert_allclose(decoder.times[:-1][known], stamps[known] - stamps[0], atol=2e-6)
    return decoder


@pytest.mark.parametrize(
    "name", [*(f"formats/{n}" for n in FORMATS), *(pytest.param(n, marks=pytest.mark.slow) for n in FILMS)]
)
def test_real_files_agree_with_ffprobe(shared, name):
    assert assert_agrees_with_ffprobe(shared / "data/video" / name).warnings == []


@pytest.mark.parametrize(
    ("name", "size"),
    [
        ("iphone_vertical_hevc.mov", (1080, 1920)),
        ("interlaced_anamorphic.ts", (1024, 576)),
        ("multistream_nasa.mp4", (480, 270)),
    ],
)
def test_real_pictures_are_as_a_player_shows_them(shared, name, size):
    info = probe(shared / "data/video/formats" / name)
    assert (info.width, info.height) == size
    assert Scaler(info, 2000)(next(iter(Decoder(info)))).shape == (*size[::-1], 3)


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "avi", "ts", "flv", "h264"])
def test_containers_give_the_same_times(tmp_path, suffix):
    decoder = run_through(clips.write(tmp_path / f"clip.{suffix}", clips.cuts(30)))
    np.testing.assert_allclose(decoder.times, np.arange(31) / 25, atol=1e-6)
    assert decoder.info.rate == 25
    assert decoder.warnings == []


def test_variable_rate_and_late_start(tmp_path):
    stamps = 5000 + np.cumsum(np.random.default_rng(0).integers(10, 400, 40))
    decoder = run_through(clips.write(tmp_path / "late.mkv", clips.cuts(40), stamps=stamps))
    np.testing.assert_allclose(decoder.times[:-1], (stamps - stamps[0]) / 1000)
    assert decoder.warnings == []


@pytest.mark.parametrize("codec", ["libx264", "mpeg2video"])
def test_recording_that_begins_between_key_frames(tmp_path, codec):
    whole = clips.write(tmp_path / "whole.ts", clips.cuts(100), codec=codec).read_bytes()
    (tmp_path / "late.ts").write_bytes(whole[len(whole) // 3 // 188 * 188 :])
    decoder = assert_agrees_with_ffprobe(tmp_path / "late.ts")
    assert 40 < len(decoder.times) < 90
    assert decoder.warnings == []


def test_joined_recordings_run_on_through_the_reset_of_their_clock(tmp_path):
    part = clips.write(tmp_path / "part.ts", clips.cuts(50)).read_bytes()
    (tmp_path / "joined.ts").write_bytes(2 * part)
    np.testing.assert_allclose(run_through(tmp_path / "joined.ts").times, np.arange(101) / 25)


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "avi", "ts"])
def test_truncated_file_gives_its_start_and_says_so(tmp_path, suffix):
    muxer = {"movflags": "faststart"} if suffix == "mp4" else {}
    path = clips.write(tmp_path / f"clip.{suffix}", clips.cuts(100), **muxer)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 6 // 10])
    decoder = run_through(path)
    assert 25 < len(decoder.times) < 80
    assert "truncated" in decoder.warnings[0]


@pytest.mark.parametrize("degrees", [90, 180, -90])
def test_rotation_is_applied(tmp_path, degrees):
    frames = np.zeros((2, 64, 96, 3))
    frames[:, :32, :48] = 255
    path = clips.write(tmp_path / "turned.mp4", frames, prepare=lambda s: s.set_display_rotation(degrees))
    info = probe(path)
    frame = next(iter(Decoder(info)))
    upright = np.rot90(frames[0], degrees // 90)
    assert np.abs(Scaler(info, 200)(frame) - upright).mean() < 5
    thumbnail = Thumbnailer(info)(frame)
    assert thumbnail.shape == (32, 48, 3)
    corners = np.ix_([2, -3], [2, -3])
    assert np.abs(thumbnail[corners] - upright[corners]).max() < 20


def test_pixel_aspect_is_applied(tmp_path):
    def widen(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(3, 2)

    info = probe(clips.write(tmp_path / "wide.mp4", clips.cuts(2), prepare=widen))
    assert (info.width, info.height) == (clips.WIDTH * 3 // 2, clips.HEIGHT)


def test_unknown_colour_tag_is_ignored(tmp_path):
    path = clips.write(tmp_path / "odd.mp4", clips.cuts(2), options={"x264-params": "colormatrix=YCgCo"})
    with av.open(str(path)) as container:
        assert next(container.decode(video=0)).colorspace == 8
    info = probe(path)
    assert np.abs(Scaler(info, 200)(next(iter(Decoder(info))))[..., ::-1] - clips.cuts(2)[0]).mean() < 5


def test_what_is_not_video_is_refused(tmp_path):
    with wave.open(str(tmp_path / "sound.wav"), "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(16000))
    (tmp_path / "notes.txt").write_text("Some notes on the film.\n" * 200)
    (tmp_path / "empty.mp4").touch()
    indexless = clips.write(tmp_path / "cut.mp4", clips.cuts(30))
    indexless.write_bytes(indexless.read_bytes()[:3000])
    causes = {
        "sound.wav": "only audio",
        "notes.txt": "no video stream",
        "empty.mp4": "cannot be read as video",
        "cut.mp4": "cut short",
        "absent.mp4": "does not exist",
        "": "is a folder",
    }
    for name, cause in causes.items():
        with pytest.raises(InputError, match=cause):
            probe(tmp_path / name)


def test_cover_art_is_not_video(tmp_path):
    with av.open(str(tmp_path / "song.flac"), "w") as container:
        sound, cover = container.add_stream("flac", rate=8000), container.add_stream("png")
        cover.width, cover.height, cover.pix_fmt = 32, 32, "rgb24"
        cover.disposition = av.stream.Disposition.attached_pic.value
        container.mux(cover.encode(av.VideoFrame(32, 32, "rgb24")) + cover.encode())
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 16000), np.int16), "s16", "stereo")
        silence.rate = 8000
        container.mux(sound.encode(silence) + sound.encode())
    with pytest.raises(InputError, match="only audio"):
        probe(tmp_path / "song.flac")
