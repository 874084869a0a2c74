import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tiny import embeddings_of_one_person

from entscene.features.errors import InputError
from entscene.features.neighbours import neighbours
from entscene.models.design import make_design
from entscene.models.settings import PARTS, parse_settings


def tracks(people, dims=32, length=4, seed=0):
    """One track for each of `people`, one after another."""
    rng = np.random.default_rng(seed)
    person = np.repeat(people, length)
    features = rng.normal(size=(max(people) + 1, dims))[person] + 0.2 * rng.normal(size=(len(person), dims))
    start = np.arange(len(person), dtype=float)
    return pd.DataFrame(
        {"start": start, "end": start + 1, "track": start // length, "features": list(features)}
    )


def test_with_every_part_off_it_is_the_papers_model():
    assert parse_settings("entscene", dict.fromkeys(PARTS, "false")) == parse_settings("paper")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"look": "false"}, "Did you mean looks"),
        ({"looks": "maybe"}, "neither true nor false"),
        ({"kappa": "1"}, "between 0 and 1"),
        ({"gamma": "nan"}, "positive"),
        ({"components": "2.5"}, "whole number"),
        ({"beta": 2}, "cast_prior=false"),
    ],
)
def test_bad_settings_name_their_mend(settings, message):
    with pytest.raises(InputError, match=message):
        parse_settings("entscene", settings)


@given(st.sampled_from([1e-12, 1e-3, 1e3, 1e15]), st.floats(-50, 50))
def test_the_scale_and_origin_of_features_do_not_matter(scale, offset):
    table = tracks(np.arange(40) % 5)
    moved = table.assign(features=[scale * (row + offset) for row in table.features])
    one, other = (make_design(each).features for each in (table, moved))
    np.testing.assert_allclose(one @ one.T, other @ other.T, atol=0.02)


def test_a_track_is_one_item_unless_it_changes_face_or_name():
    table = tracks([0, 1, 2, 3, 4, 5])
    table.loc[4:11, "track"] = 1
    table["entity"] = pd.Series({16: "Ann", 19: "Bo", 21: "Ann"})
    design = make_design(table)
    assert design.item.tolist() == [0] * 4 + [1] * 4 + [2] * 4 + [3] * 4 + [4] * 3 + [5] + [6] * 4
    assert design.label.tolist() == [-1, -1, -1, -1, 0, 1, 0]
    assert make_design(table, "paper").n_items == len(table)


def test_without_ids_rows_that_follow_and_resemble_each_other_are_a_track():
    table = tracks([0, 1, 2, 3, 4, 5])
    table.loc[4:7, ["start", "end"]] -= 3.5
    with_ids, without = make_design(table), make_design(table.drop(columns="track"))
    np.testing.assert_array_equal(without.item, with_ids.item)
    assert make_design(np.stack(tracks([0, 1, 0]).features)).n_items == 3


def test_overlaps_are_dropped_only_where_both_are_named():
    table = tracks([0, 1, 2], length=1).assign(start=0.0, end=1.0, entity=["Ann", "Bo", None])
    design = make_design(table)
    assert len(design.overlaps) == 2 and (design.label[design.overlaps] < 0).any(axis=1).all()
    assert not len(make_design(table, settings={"overlap": False}).overlaps)


def test_only_one_persons_embeddings_keep_their_origin():
    def keeps_origin(offset, **columns):
        features = embeddings_of_one_person(offset)
        return (
            np.linalg.norm(make_design(pd.DataFrame(columns | {"features": list(features)})).features.mean(0))
            > 2
        )

    in_pairs = np.arange(200) // 2
    assert keeps_origin(1.2)
    assert not keeps_origin(0), "no face dominates"
    assert not keeps_origin(4), "the network points all faces one way"
    assert not keeps_origin(1.2, start=in_pairs, end=in_pairs + 1), "faces that share the screen are as alike"


def test_few_features_are_whitened_only_if_their_noise_is_not_round():
    def whitened(table):
        one, other = (make_design(table, settings={"whiten": on}).features for on in (True, False))
        return not np.array_equal(one, other)

    rng, table = np.random.default_rng(0), tracks(np.arange(100) % 5, dims=24)
    rows = np.stack(table.features) + rng.normal(0, 0.7, (100, 24)).repeat(4, axis=0)
    assert not whitened(table.assign(features=list(rows)))
    assert whitened(table.assign(features=list(rows * np.geomspace(1, 4, 24))))


def test_too_many_names_are_refused():
    with pytest.raises(InputError, match="at most 4,096 entities"):
        make_design(pd.DataFrame({"entity": [f"name {number}" for number in range(5000)]}))


def test_neighbours_of_many_points_lie_in_their_own_cluster():
    rng = np.random.default_rng(0)
    cluster = rng.integers(10, size=5000)
    near, crowd = neighbours(
        (rng.normal(size=(10, 32))[cluster] + 0.2 * rng.normal(size=(5000, 32))).astype("f")
    )
    assert (cluster[near[:, :10]] == cluster[:, None]).mean() > 0.97
    assert np.median(crowd) > 200
