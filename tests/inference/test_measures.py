import importlib.util
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from entscene.features.table import read_table
from entscene.inference import measures
from entscene.inference.measures_table import score_tracklets

PAIRS = st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), min_size=4, max_size=30).map(np.transpose)


def of_lengths(*lengths):
    return np.repeat(np.arange(len(lengths)), lengths)


@pytest.fixture(scope="module")
def reference(shared):
    spec = importlib.util.spec_from_file_location("score", shared / "tools/score.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def test_pk_matches_segeval(shared):
    for case in pd.read_csv(shared / "data/other/pk_cases.csv").itertuples():
        truth, guess = (of_lengths(*map(int, text.split())) for text in (case.reference, case.hypothesis))
        assert measures.pk(truth, guess) == measures.pk(truth, guess, case.k) == pytest.approx(case.pk)


@given(PAIRS)
def test_arrays_agree_with_the_reference(reference, pair):
    for name in ("pk", "f_scene", "identity_accuracy", "adjusted_rand"):
        with np.errstate(invalid="ignore"):
            if name != "pk" or len(pair[0]) > 4:
                assert getattr(measures, name)(*pair) == pytest.approx(
                    getattr(reference, name)(*pair), nan_ok=True
                )
    first, cuts = np.unique(np.cumsum(pair[0] * 2)), np.cumsum(pair[1] * 2)
    assert (
        measures.transition_hits(first, first + 1, cuts)
        == reference.transition_counts(first, first + 1, cuts)[0]
    )


@pytest.mark.parametrize(
    "name",
    [
        "casts/got.csv",
        "casts/friends.csv",
        "episodes/bbt_s01e01.npz",
        "shot-features/rai_01.npz",
        "kitchen/detections.csv",
    ],
)
def test_tables_agree_with_the_reference(shared, reference, name):
    truth = read_table(shared / "data" / name).frame
    guess = (
        truth.filter(like="true_")
        .shift(7)
        .rename(columns=lambda column: column.removeprefix("true_"))
        .bfill()
    )
    ours = score_tracklets(truth.assign(**guess))
    expected = reference.score(reference.load(shared / "data" / name), guess)
    assert {key: ours[key] for key in expected.index} == pytest.approx(expected.to_dict())


@given(PAIRS)
def test_identity_accuracy_is_the_best_pairing(pair):
    best = max(np.mean(np.array(pairing)[pair[0]] == pair[1]) for pairing in permutations(range(4)))
    assert measures.identity_accuracy(*pair) == pytest.approx(best)


def test_missing_labels():
    assert measures.identity_accuracy(["a", "a", None, "b"], [1, None, 1, 2]) == pytest.approx(2 / 3)
    assert measures.adjusted_rand(["a", "a", np.nan, "b"], [None, None, None, 2]) == 1


def test_segmentation_measures_by_hand():
    truth, guess = of_lengths(2, 6), of_lengths(2, 1, 5)
    assert measures.pk(truth, guess, 2) == pytest.approx(1 / 6)
    assert measures.window_diff(truth, guess, 2) == pytest.approx(2 / 6)
    assert measures.s2(truth, guess) == pytest.approx((1 / 6 + 1 / 4 + 0) / 3)
    assert measures.segment_purity(truth, guess) == 1
    assert measures.segment_purity(guess, truth) == 0.5
    assert measures.coverage_overflow(truth, guess) == (7 / 8, 0)
    assert measures.coverage_overflow(truth, of_lengths(3, 5)) == pytest.approx((7 / 8, (2 / 6 + 6) / 8))


def test_boundaries_and_transitions():
    assert measures.boundary_scores([10, 50], [9, 12, 30, 70], 2) == (0.5, 0.5, 0.5)
    assert measures.boundary_scores([10], [], 2) == pytest.approx((np.nan, 0, 0), nan_ok=True)
    assert measures.transition_scores([10, 11, 40], [10, 11, 60], [12, 62, 63]) == pytest.approx([2 / 3] * 3)


def test_purity_follows_the_papers_selection_rules():
    # Clusters: 70% pure; 65% pure and large; 65% pure and small; too few rows; never twice in a scene.
    clusters = ["a" * 7 + "b" * 3, "c" * 130 + "b" * 70, "d" * 13 + "a" * 7, "e" * 9, "f" * 10]
    truth, guess = [*"".join(clusters)], of_lengths(*map(len, clusters))
    scene = np.where(guess == 4, np.arange(len(guess)), 0)
    assert measures.purity_and_coverage(truth, guess, scene) == pytest.approx((2 / 3, 2 / 5, 3))
