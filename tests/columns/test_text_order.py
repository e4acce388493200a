"""Visits as text give what an ordered Categorical gives, or an error."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from panels import panel

import gee

WEEKS = ["Week 2", "Week 4", "Week 8", "Week 12"]
UNCLEAR = ["Baseline", "Week 2", "Week 12", "End of study"]
VISITS = {"groups": "id", "time": "visit"}


def trial(labels, family="gaussian"):
    data = panel(0, 40, 4, 0, family)
    return data.assign(visit=data["t"].map(dict(enumerate(labels, 1))))


def ranked(data, labels):
    return data.assign(visit=pd.Categorical(data["visit"], labels, ordered=True))


def changes(data, formula="y ~ visit", **at):
    return gee.fit(formula, data, **VISITS).means("visit", **at).contrast("consecutive").tidy()


@pytest.mark.parametrize(
    "labels",
    [
        WEEKS,
        ["Screening", "Baseline", "Week 4", "Month 3"],
        ["Day -14", "Day -7", "Day 1", "Day 10"],
        ["baseline", "1 month", "6 months", "1 year"],
        ["0.25 hr", "0.5 hr", "1 hr", "1.5 hr"],
        ["visit1", "visit2", "visit10", "visit11"],
    ],
    ids=lambda labels: labels[-1],
)
@pytest.mark.parametrize("dtype", [object, "category"])
def test_labels_that_spell_out_their_order(labels, dtype):
    data = trial(labels)
    expected = changes(ranked(data, labels))
    pd.testing.assert_frame_equal(changes(data.astype({"visit": dtype})), expected)


def test_the_order_reaches_every_result():
    data = trial(WEEKS)
    results = [gee.mmrm("y ~ arm * visit", each, **VISITS) for each in (data, ranked(data, WEEKS))]
    pd.testing.assert_frame_equal(results[0].tidy(), results[1].tidy())
    means = results[0].means("arm", by="visit")
    assert gee.table(means, means.contrast()).to_frame().index.tolist() == WEEKS
    axes = means.plot(ax=Figure().subplots())
    assert [label.get_text() for label in axes.get_xticklabels()] == WEEKS

    parts = dd.from_pandas(data.sort_values("id", ignore_index=True), 2)
    spread = gee.fit("y ~ C(visit, Poly)", parts, corr="unstructured", **VISITS)
    expected = gee.fit("y ~ C(t, Poly)", data, corr="unstructured", groups="id", time="t")
    np.testing.assert_allclose(spread.params, expected.params, rtol=1e-6)
    np.testing.assert_allclose(spread.alpha, expected.alpha, rtol=1e-6)


def test_labels_that_do_not_are_refused_where_order_matters():
    data = trial(UNCLEAR)
    means = gee.fit("y ~ visit", data, **VISITS).means("visit")
    for ask in (
        lambda: means.contrast("consecutive"),
        lambda: means.plot("trajectories", ax=Figure().subplots()),
        lambda: gee.fit("y ~ arm", data, **VISITS).plot("trajectories", ax=Figure().subplots()),
        lambda: gee.fit("y ~ C(visit, Poly)", data, **VISITS),
        lambda: gee.fit("y ~ C(visit, Diff)", data, **VISITS),
    ):
        with pytest.raises(gee.DataError, match="only the alphabet gives 'Baseline', 'End of"):
            ask()


def test_a_stated_order_is_kept():
    data = trial(UNCLEAR)
    expected = changes(ranked(data, UNCLEAR))
    pd.testing.assert_frame_equal(changes(data, f"y ~ C(visit, levels={UNCLEAR})"), expected)
    pd.testing.assert_frame_equal(changes(data, at={"visit": UNCLEAR}), expected)


@pytest.mark.parametrize(
    "corr", [gee.Unstructured(np.arange(6) / 20), gee.OddsRatios("unstructured", np.arange(1, 7))]
)
def test_values_for_pairs_of_visits_need_an_order(corr):
    with pytest.raises(gee.DataError, match="needs the order of the visits"):
        gee.fit("y ~ arm", trial(UNCLEAR, "binomial"), family="binomial", corr=corr, **VISITS)


@pytest.mark.parametrize(
    "labels", [WEEKS, ["Day 1", "Week 1", "Week 4", "Month 3"], ["Screening", *UNCLEAR[:2], "X"]]
)
@pytest.mark.parametrize(("formula", "corr"), [("y ~ arm", "ar1"), ("y ~ visit", "independence")])
def test_a_ranking_that_the_alphabet_gave(labels, formula, corr):
    with pytest.raises(gee.DataError, match="ordered by the alphabet"):
        gee.fit(formula, ranked(trial(labels), None), corr=corr, **VISITS)
