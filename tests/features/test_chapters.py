import re
from fractions import Fraction
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from entscene.features.chapters import to_matroska, to_otio, to_webvtt, write_chapters
from entscene.features.errors import InputError

RATE = Fraction(24000, 1001)


def scenes_at(edges, **columns):
    times = [float(int(edge) / RATE) for edge in edges]
    frames = {"first_frame": edges[:-1], "last_frame": np.array(edges[1:]) - 1}
    return pd.DataFrame({"video": "film", "start": times[:-1], "end": times[1:], **frames, **columns})


def seconds(clock):
    hours, minutes, rest = clock.split(":")
    return 3600 * int(hours) + 60 * int(minutes) + Fraction(rest)


def test_two_hours_at_23_976_do_not_drift(tmp_path):
    otio = pytest.importorskip("opentimelineio")
    edges = [0, *np.random.default_rng(0).integers(100, 260, 1000).cumsum().tolist()]
    exact = [edge / RATE for edge in edges]
    assert exact[-1] > 7200
    timeline, vtt, xml = write_chapters(scenes_at(edges), RATE, tmp_path, media=tmp_path / "a film.mkv")

    edit = otio.adapters.read_from_file(str(timeline))
    clips = list(edit.find_clips())
    assert [clip.source_range.start_time.value for clip in clips] == edges[:-1]
    end = clips[-1].range_in_parent().end_time_exclusive()
    assert (end.value, end.rate) == (edges[-1], float(RATE))
    assert clips[0].media_reference.target_url.endswith("a%20film.mkv")

    cues = re.findall(r"(\S+) --> (\S+)", vtt.read_text())
    atoms = [(atom[1].text, atom[2].text) for atom in ElementTree.parse(xml).iter("ChapterAtom")]
    for spans, tolerance in ((cues, Fraction(1, 2000)), (atoms, Fraction(1, 10**9))):
        starts, ends = zip(*spans, strict=True)
        assert starts[1:] == ends[:-1]
        clocks = zip((*starts, ends[-1]), exact, strict=True)
        assert max(abs(seconds(clock) - time) for clock, time in clocks) <= tolerance


def test_a_variable_rate_goes_by_the_clock():
    otio = pytest.importorskip("opentimelineio")
    scenes = scenes_at([0, 10, 20]).assign(start=[0, 2], end=[2, 3])
    clips = otio.adapters.read_from_string(to_otio(scenes, Fraction(25))).find_clips()
    assert [clip.duration().value for clip in clips] == [50, 25]


@given(st.text(st.characters(codec="utf-8")).map(lambda text: f"<b>A & B --> \n\n{text}"))
def test_names_stay_text(name):
    scenes = scenes_at([0, 24], cast=[name])
    title = ElementTree.fromstring(to_matroska(scenes)).findtext(".//ChapterString")
    assert title.startswith("Scene 1: <b>A & B -->")
    lines = to_webvtt(scenes).splitlines()
    assert len(lines) == 5
    assert lines[4].startswith("Scene 1: &lt;b&gt;A &amp; B --&gt;")


def test_two_videos_are_refused():
    with pytest.raises(InputError, match="one video"):
        to_webvtt(scenes_at([0, 5, 9]).assign(video=["a", "b"]))
