import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from entscene.inference.joining import carry_evidence, join_draws
from entscene.models.story.posterior import draw_starts


def test_evidence_of_faceless_shots_reaches_the_next_face():
    factors = np.array([1, 9, 2, 0.5, 20, 0.5, 7])
    np.testing.assert_allclose(np.exp(carry_evidence(np.log(factors), np.array([1, 2, 5]))), [1, 2, 7])
    assert len(carry_evidence(np.log(factors), np.array([], int))) == 0


@given(st.lists(st.booleans(), min_size=1, max_size=25), st.floats(0, 1), st.integers(0, 99))
def test_faces_decide_whether_and_story_units_decide_the_rest(has_faces, rate, seed):
    rng, face_shots = np.random.default_rng(seed), np.flatnonzero(has_faces)
    story, faces = rng.random((50, len(has_faces))) < rate, rng.random((50, len(face_shots))) < 0.5
    joined = join_draws(rng, story, story.mean(axis=0), faces, face_shots)
    outside = np.ones(len(has_faces), bool)
    for before, after, parted in zip(face_shots[:-1], face_shots[1:], faces.T[1:], strict=True):
        cuts = slice(before + 1, after + 1)
        outside[cuts], faceless_scene = False, story[:, cuts].sum(axis=1) > 1
        assert (joined[faceless_scene, cuts] == story[faceless_scene, cuts]).all()
        assert (joined[:, cuts].sum(axis=1) == parted)[~faceless_scene].all()
    assert (joined[:, outside] == story[:, outside]).all()


def test_a_boundary_between_faces_falls_where_the_story_units_put_it():
    rng, draws = np.random.default_rng(0), 4000
    story = np.eye(4, dtype=bool)[rng.choice(4, draws, p=[0.6, 0.1, 0.3, 0])]
    faces = np.tile(rng.random((draws, 1)) < 0.8, 2)
    joined = join_draws(rng, story, story.mean(axis=0), faces, np.array([0, 3]))
    assert joined.mean(axis=0)[1:] == pytest.approx([0.2, 0.6, 0], abs=4 / draws**0.5)


def test_story_draws_have_the_scenes_probabilities():
    # Three shots cut as 0|1|2, 01|2, 0|12 or 012, with probabilities 0.1 to 0.4.
    probs = np.array([[0.4, 0, 0], [0.1, 0.2, 0], [0.3, 0.3, 0.4]])
    starts = draw_starts(np.random.default_rng(0), probs, 10_000)
    assert starts[:, 0].all()
    assert np.bincount(starts[:, 1:] @ [1, 2]) / 10_000 == pytest.approx([0.4, 0.3, 0.2, 0.1], abs=0.02)
