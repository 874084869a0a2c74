import clips
import pytest


@pytest.fixture(autouse=True)
def own_stages(tmp_path, monkeypatch):
    monkeypatch.setattr("entscene.features.video.stages.cache_folder", lambda: tmp_path / "cache")


@pytest.fixture(scope="session")
def three_shots(tmp_path_factory):
    """Cuts at frames 40 and 75, at 25 frames a second."""
    return clips.write(tmp_path_factory.mktemp("clips") / "three shots é.mp4", clips.cuts(40, 35, 50))


@pytest.fixture
def decodes(monkeypatch):
    """A list that gains an entry at each pass over a video."""
    from entscene.features.video.decode import Decoder

    passes, iterate = [], Decoder.__iter__
    monkeypatch.setattr(Decoder, "__iter__", lambda self: passes.append(self.info.path) or iterate(self))
    return passes
