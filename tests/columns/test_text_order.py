"""Visits as text give what an ordered Categorical gives, or an error."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from panels import panel

import gee

WEEKS = ["Week 2", "Week 4", "Week 8", "Week 12"]
UNCLEAR = ["Baseline", "Week 2", "Week 12", "Follow-up"]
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
        ["Randomisation", "Week 2", "Week 12", "End of study"],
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
        lambda: means.contrast([-1, 0, 0, 1]),
        lambda: means.contrast({"last": [-1, 0, 0, 1]}),
        lambda: means.plot("trajectories", ax=Figure().subplots()),
        lambda: gee.fit("y ~ arm", data, **VISITS).plot("trajectories", ax=Figure().subplots()),
        lambda: gee.fit("y ~ C(visit, Poly)", data, **VISITS),
        lambda: gee.fit("y ~ C(visit, Diff)", data, **VISITS),
    ):
        with pytest.raises(gee.DataError, match="labels do not give: 'Baseline', 'Week 2'"):
            ask()
    assert means.contrast({"Follow-up": 1, "Baseline": -1}).params.item() == pytest.approx(
        means.contrast().params[-1].item()
    )


def test_a_late_visit_is_never_the_reference():
    def levels(labels):
        return gee.fit("y ~ visit", trial(labels), **VISITS).means("visit").tidy()["visit"].tolist()

    for labels in (
        ["Week 2", "Month 3", "End of treatment", "End of study"],
        ["Control", "Week 2", "Week 4", "Week 12"],
    ):
        assert levels(labels) == labels


def test_visits_as_text_serve_wherever_their_order_is_needed():
    labels = ["Baseline", "Week 2", "Week 12", "End of study"]
    data = trial(labels)
    data = data[data["t"] <= 2 + data["id"] % 4]

    def analyses(data):
        model = gee.mmrm("y ~ arm * visit", data, corr="ar1", **VISITS)
        weighted = gee.fit("y ~ arm * visit", data, dropout="~ lag(y)", **VISITS)
        imputed = gee.impute(model, 1, delta=1, seed=0)[0]["y"]
        missed = gee.missingness(data, "y", **VISITS).by_visit["seen"]
        return np.concatenate([model.params, weighted.params, imputed, missed])

    np.testing.assert_allclose(analyses(data), analyses(ranked(data, labels)))


@pytest.mark.parametrize(
    "labels", [UNCLEAR, list("ABCD"), [f"{n} weeks before" for n in range(1, 5)]]
)
def test_other_text_does_not(labels):
    with pytest.raises(gee.DataError, match="needs the order of the visits"):
        gee.missingness(trial(labels), "y", **VISITS)


def test_partitions_must_give_one_order():
    data = trial(WEEKS).sort_values("id", ignore_index=True)
    data.loc[80:, "visit"] = data["visit"].str.replace("Week", "Visit")
    with pytest.raises(gee.DataError, match="needs the order of the visits"):
        gee.fit("y ~ arm", dd.from_pandas(data, 2), corr="ar1", **VISITS)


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
    "labels",
    [
        WEEKS,
        ["Day 1", "Week 1", "Week 4", "Month 3"],
        ["Screening", *UNCLEAR[:2], "X"],
        ["Baseline", "Week 2", "Week 4", "End of study"],
        ["Week 1", "Week 2", "Week 4", "Follow-up"],
    ],
)
@pytest.mark.parametrize(("formula", "corr"), [("y ~ arm", "ar1"), ("y ~ visit", "independence")])
def test_a_ranking_that_the_alphabet_gave(labels, formula, corr):
    with pytest.raises(gee.DataError, match="ordered by the alphabet"):
        gee.fit(formula, ranked(trial(labels), None), corr=corr, **VISITS)
