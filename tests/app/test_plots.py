import io
from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import results
from hypothesis import given
from hypothesis import strategies as st

import entscene
from entscene import InputError, plots
from entscene.plots.screen import merge_spans


def labels(axis):
    return [label.get_text() for label in axis.get_ticklabels()]


def spans(bars):
    return [(path.vertices[:, 0].min(), path.vertices[:, 0].max()) for path in bars.get_paths()]


@pytest.mark.parametrize("timed", [True, False])
def test_timeline_shows_who_is_on_screen_and_the_boundaries(timed):
    above, below = plots.timeline(results.result(rows=6, scene_rows=4, timed=timed)).axes
    shading, *lanes = below.collections
    assert spans(shading) == [(4, 6)]
    shown = dict(zip(labels(below.yaxis), map(spans, lanes), strict=True))
    assert shown == {"ann": [(0, 1), (2, 3)], "bo": [(1, 2), (3, 5)], "cy": [(5, 6)]}
    tops = dict(segment[1] for segment in above.collections[1].get_segments())
    assert tops == {1: 0.01, 2: 0.01, 3: 0.01, 4: 0.8, 5: 0.01}
    assert above.lines[0].get_xdata().tolist() == [4]


def test_minor_entities_share_a_lane():
    result = results.result(names=[f"p{number}" for number in range(40)], rows=400, scene_rows=10)
    assert labels(plots.timeline(result, entities=5).axes[1].yaxis)[4:] == ["36 others"]


@given(st.lists(st.tuples(st.floats(0, 100), st.floats(0, 5)), min_size=1), st.floats(0.01, 10))
def test_merged_spans_cover_every_row_and_are_few(rows, step):
    rows = np.cumsum(rows, axis=1)
    merged = merge_spans(rows, step)
    assert ((merged[:, :1] <= rows[:, 0]) & (merged[:, 1:] >= rows[:, 1])).any(axis=0).all()
    assert (merged[1:, 0] > merged[:-1, 1]).all()
    assert len(merged) <= 100 / step + 1


def test_cast_matrix_has_each_scenes_shares():
    axes = plots.cast_matrix(results.result(rows=40)).axes[0]
    shares = dict(
        zip(labels(axes.yaxis), axes.images[0].get_array().filled(0).round(6).tolist(), strict=True)
    )
    assert shares == {"ann": [0.5, 0], "bo": [0.5, 0.5], "cy": [0, 0.5]}


def test_coclustering_ignores_numbering_and_stays_small():
    result = results.result(names=("ann", "bo"), rows=20_000, scene_rows=2000)
    matrix = plots.coclustering(result, rows=50).axes[0].images[0].get_array()
    first = np.arange(50) < matrix[0].sum()
    assert 0 < first.sum() < 50
    np.testing.assert_array_equal(matrix, first[:, None] == first)
    with pytest.raises(InputError, match="keep-labels"):
        plots.coclustering(replace(result, posterior=result.posterior.drop_nodes("labels")))


def test_traces_are_the_chains_and_leave_pyplot_alone():
    result, before = results.result(videos=("a", "b")), plt.get_fignums()
    kappa, _, alpha = plots.traces(result, ["kappa", "alpha"]).axes
    np.testing.assert_array_equal(
        [line.get_ydata() for line in kappa.lines], result.posterior.posterior.kappa
    )
    assert alpha.get_title() == "alpha[1]"
    assert plt.get_fignums() == before


def test_ranks_flag_a_stray_chain_but_not_ties_or_constants():
    tree = results.result(draws=100).posterior
    tree["sample_stats"]["lp"].values[0] += 2
    counts, constant, stray, _ = plots.ranks(tree).axes

    def excess(axes):
        band = np.abs(axes.collections[0].get_paths()[0].vertices[:, 1]).max()
        return max(np.abs(line.get_ydata()).max() for line in axes.lines) / band

    assert excess(counts) < 1 < excess(stray)
    assert constant.texts[0].get_text() == "constant at 3"


@pytest.mark.parametrize(("chains", "draws"), [(1, 50), (4, 1)])
def test_ranks_say_when_there_is_too_little(chains, draws):
    assert (
        "too few" in plots.ranks(results.result(chains=chains, draws=draws), "lp").axes[0].texts[0].get_text()
    )


def test_reliability_matches_entities_and_counts_candidates():
    result = results.result()
    result.tracklets.loc[:5, "true_entity"] = "someone else"
    entity, boundary = (axes.lines[1].get_xydata() for axes in plots.reliability(result).axes)
    np.testing.assert_allclose(entity, [[0.95, 0.9]])
    np.testing.assert_allclose(boundary, [[0.01, 0], [0.8, 1]])


def test_names_stay_text():
    result = results.result(names=results.AWKWARD, videos=results.AWKWARD[:1], rows=80)
    table = pd.DataFrame({"name": results.AWKWARD, "$v^$": [1, np.nan, 0, 300]})
    for figure in (
        plots.timeline(result),
        plots.cast_matrix(result),
        plots.coclustering(result),
        plots.bars(table, "name", "$v^$", error="$v^$", log=True),
        plots.predictive({"$x^$": 1}, {"$x^$": [1, 2, np.nan]}),
    ):
        # Read as mathematics, the name would not parse.
        figure.savefig(io.BytesIO(), dpi=30)
        texts = [text for axes in figure.axes for text in (*labels(axes.yaxis), axes.get_xlabel())]
        assert "$x^$" in texts


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda result: plots.timeline(result, "other"), "choose one of clip"),
        (lambda result: plots.traces(result, "kapa"), "no 'kapa'"),
        (lambda result: plots.coclustering(result, rows=10**6), "give 1 to"),
        (lambda result: plots.reliability(result, result.tracklets[:5]), "has 5 rows"),
        (lambda result: plots.reliability(result, result.tracklets[["video"]]), "no true_entity"),
        (lambda result: plots.calibration([0.5, 2], [1, 0]), "from 0 to 1"),
    ],
)
def test_bad_requests_are_explained(call, message):
    with pytest.raises(InputError, match=message):
        call(results.result())


@pytest.mark.slow
def test_plots_of_a_real_fit_follow_the_inputs_order():
    table = (
        results.result().tracklets[["start", "end", "entity", "true_scene"]].sample(frac=1, random_state=0)
    )
    result = entscene.fit(table, chains=2, warmup=20, draws=30, progress=False)
    matrix = plots.coclustering(result).axes[0].images[0].get_array()
    np.testing.assert_array_equal(matrix, np.kron(np.eye(3), np.ones((20, 20))))
    for plot in (plots.timeline, plots.cast_matrix, plots.traces, plots.ranks, plots.reliability):
        assert plot(result)._repr_png_().startswith(b"\x89PNG")
