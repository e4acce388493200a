"""Each plot draws the result's own numbers."""

import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gee

DATA = gee.datasets.load("respiratory")
KINDS = ["forest", "trajectories", "residuals", "correlation", "influence"]


@pytest.fixture(autouse=True)
def off_screen():
    plt.switch_backend("Agg")
    yield
    plt.close("all")


def fit(formula="outcome ~ treat * C(visit) + age", data=DATA, **options):
    defaults = {"groups": "subject", "time": "visit", "family": "binomial", "corr": "ar1"}
    return gee.fit(formula, data, **defaults | options)


@pytest.fixture(scope="module")
def result():
    return fit()


def row_labels(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def test_forest_of_ratios(result):
    ax, table = result.plot(exponentiate=True, level=0.9), result.tidy(0.9, True)[1:]
    limits = np.array(ax.collections[0].get_segments())[:, :, 0]
    assert_allclose(limits, table[["conf_low", "conf_high"]])
    null, points, references = ax.lines
    assert_allclose(points.get_xdata(), table["estimate"])
    assert {*null.get_xdata(), *references.get_xdata()} == {1}
    assert (ax.get_xscale(), ax.get_xlabel()) == ("log", "OR (90% CI)")
    at = dict(zip(row_labels(ax), ax.get_yticks(), strict=True))
    assert "Intercept" not in at and at["treat: active"] == points.get_ydata()[0]


def test_forest_rows_can_be_chosen(result):
    assert row_labels(result.plot(intercept=True))[0] == "Intercept"
    chosen = row_labels(result.plot(terms=["treat", "age"], labels={"age": "Age"}))
    assert chosen == ["treat: placebo (reference)", "treat: active", "Age"]
    assert row_labels(fit("outcome ~ 1").plot()) == ["Intercept"]


def test_means_over_time_have_bands(result):
    means = result.means("treat", by="visit")
    ax, arms = means.plot(), means.tidy().groupby("treat", sort=False)
    for (_, arm), line, band in zip(arms, ax.lines, ax.collections, strict=True):
        assert_allclose(line.get_xydata(), arm[["visit", "estimate"]])
        edge = np.unique(band.get_paths()[0].vertices[:, 1])
        assert_allclose(edge, np.unique(arm[["conf_low", "conf_high"]]))
    assert [text.get_text() for text in ax.get_legend().texts] == ["placebo", "active"]


def test_contrasts_and_plain_means_are_forests(result):
    ax = result.means("treat", by="visit").contrast(effect="ratio").plot()
    assert ax.get_xscale() == "log" and row_labels(ax)[0] == "active / placebo, visit 1"
    assert row_labels(result.means("treat").plot()) == ["treat placebo", "treat active"]
    with pytest.raises(gee.DataError, match="`x`"):
        result.means("treat").plot("trajectories")


def test_subjects_are_drawn_in_time_order_under_the_means_of_all():
    pigs = gee.datasets.load("dietox").sample(frac=0.9, random_state=0)
    result = fit("weight ~ week", pigs, time="week", family="gaussian")
    ax = result.plot("trajectories", by="copper", subjects=7)
    histories = [pig[["week", "weight"]] for _, pig in pigs.sort_values("week").groupby("subject")]
    drawn = ax.collections[0].get_segments()
    assert len(drawn) == 7
    assert all(any(np.array_equal(path, pig) for pig in histories) for path in drawn)
    means = result.augment().query("copper == 'none'").groupby("week")[["fitted", "weight"]].mean()
    assert_allclose(np.transpose([line.get_ydata() for line in ax.lines[:2]]), means)


def test_residuals(result):
    points = result.plot("residuals").collections[0].get_offsets()
    assert_allclose(points, np.column_stack([result.fitted, result.residuals("pearson")]))


def test_correlation(result):
    matrix, both = result.plot("correlation").images[0].get_array(), result.correlations()
    assert_allclose(matrix[3, :3], both["observed"][3, :3])
    assert_allclose(matrix[0, 1:], both["working"][0, 1:])


def test_influence_names_the_largest(result):
    distances = result.influence()["cooks_distance"].to_series()
    first = result.plot("influence").texts[0]
    assert (first.get_text(), first.xy[1]) == (str(distances.idxmax()), distances.max())


@pytest.mark.parametrize("kind", KINDS)
def test_given_axes_and_dollar_signs(kind):
    broken = [rf"$\nonsense{{{n}$" for n in range(4)]  # As mathematics, these fail to draw.
    data = DATA.assign(
        visit=pd.Categorical.from_codes(DATA["visit"] - 1, broken, ordered=True),
        subject=broken[0] + DATA["subject"].astype(str),
    )
    labels = dict.fromkeys(["outcome", "visit", "subject"], broken[1])
    _, ax = plt.subplots()
    result = fit("outcome ~ visit", data, groups=["center", "subject"])
    assert result.plot(kind, ax=ax, labels=labels) is ax
    ax.figure.canvas.draw()
    assert len(plt.get_fignums()) == 1


def test_dates_categories_and_dropout():
    dated = fit(data=DATA.assign(day=pd.to_datetime(7 * DATA["visit"], unit="D")), time="day")
    koch = gee.datasets.load("koch")
    ordinal = fit("outcome ~ treat", koch, time="day", family="ordinal", corr="independence")
    stays = DATA["visit"] <= 2 + DATA["subject"] % 4
    weighted = fit("outcome ~ treat", DATA[stays], dropout="~ lag(outcome)")
    for result, rows in [(dated, 444), (ordinal, 288), (weighted, stays.sum())]:
        paths = result.plot("trajectories", by="treat", subjects=200).collections[0].get_segments()
        assert sum(map(len, paths)) == rows


def test_large_data_draw_a_bounded_number_of_marks():
    generator, size = np.random.default_rng(0), 40_000
    data = {"subject": np.arange(size) // 4, "visit": np.arange(size) % 4}
    data |= {name: generator.normal(size=size) for name in "xy"}
    result = fit("y ~ x", data, family="gaussian")
    assert result.plot("residuals").collections[0].get_array().sum() == size
    assert len(result.plot("influence").collections[0].get_segments()) == 3_000
    assert len(result.plot("trajectories").collections[0].get_segments()) == 100


def test_bad_arguments(result, monkeypatch):
    with pytest.raises(gee.DataError, match="'forest', 'trajectories'"):
        result.plot("qq")
    with pytest.raises(gee.DataError, match="does not take 'by'"):
        result.plot(by="treat")
    with pytest.raises(gee.DataError, match="one matplotlib Axes"):
        result.plot(ax=plt.figure())
    with pytest.raises(gee.DataError, match="fewer levels"):
        result.plot("trajectories", by="subject")
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(gee.MissingExtraError, match=r"gee-stats\[plot\]"):
        result.plot()


def test_renaming_the_contrast_column_changes_no_label(result):
    contrasts = result.means("treat", by="visit").contrast()
    assert row_labels(contrasts.plot(labels={"Contrast": "Arms"})) == row_labels(contrasts.plot())
    assert contrasts.plot("trajectories").get_ylabel().startswith("Difference in outcome")


def test_tables_means_and_plots_name_the_event():
    data = gee.datasets.load("respiratory")
    data["status"] = pd.Categorical.from_codes(data["outcome"], ["poor", "good"])
    result = gee.fit(
        "status ~ treat + visit", data, groups="subject", time="visit", family="binomial"
    )
    means = result.means("treat", by="visit")
    texts = [
        gee.table(result).footnote,
        str(means),
        str(means.contrast()),
        result.plot(exponentiate=True).get_xlabel(),
        means.plot().get_ylabel(),
        result.plot("trajectories").get_ylabel(),
    ]
    for text in texts:
        assert "status = " in " ".join(text.split()) and "good" in text and "poor" not in text


def test_the_means_over_subjects_count_their_trials():
    data = pd.DataFrame(
        {"id": np.arange(12) // 2, "t": np.arange(12) % 2, "n": [90, 90, 10, 10] * 3}
    )
    data["k"] = data["n"] // 10 + np.arange(12) % 5
    result = gee.fit("cbind(k, n - k) ~ t", data, groups="id", time="t", family="binomial")
    totals = data.groupby("t").sum()
    drawn = result.plot("trajectories").lines[1].get_ydata()
    np.testing.assert_allclose(drawn, totals["k"] / totals["n"])
