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


def texts(ax):
    return [" ".join(text.get_text().replace("−", "-").split()) for text in ax.texts]


def assert_apart(ax):
    """No text overprints another, or leaves the figure."""
    ax.figure.canvas.draw()
    boxes = [each.get_window_extent() for each in (*ax.texts, *ax.get_yticklabels()[1:-1])]
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)
    assert all(ax.figure.bbox.count_contains(box.corners()) == 4 for box in boxes)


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


def test_means_over_time_have_error_bars_and_the_numbers_seen():
    data = DATA[DATA["visit"] <= 2 + DATA["subject"] % 4]
    means = fit(data=data).means("treat", by="visit")
    ax = means.plot()
    arms = means.tidy().groupby("treat", sort=False)
    for (_, arm), line, bars in zip(arms, ax.lines, ax.collections[::2], strict=True):
        assert_allclose(line.get_xydata(), arm[["visit", "estimate"]])
        assert_allclose(np.array(bars.get_segments())[:, :, 1], arm[["conf_low", "conf_high"]])
    assert [text.get_text() for text in ax.get_legend().texts] == ["placebo", "active"]
    seen = pd.crosstab(data["treat"], data["visit"]).reset_index().astype(str)
    assert texts(ax) == ["Subjects seen", *seen.to_numpy().ravel()]
    assert not texts(means.plot(counts=False))

    band = means.plot(intervals="band").collections[0].get_paths()[0].vertices[:, 1]
    limits = arms.get_group("placebo")[["conf_low", "conf_high"]]
    assert_allclose(np.unique(band), np.unique(limits))


def test_a_dose_response_curve_passes_through_its_reference():
    result = fit("outcome ~ treat * poly(age, 2)")
    means = result.means("age", at={"age": np.linspace(15, 60, 10)}, by="treat")
    ratios = means.contrast(reference=30, effect="odds_ratio")
    ax = ratios.plot()
    placebo = ratios.tidy().query("treat == 'placebo'")[["age", "estimate"]].to_numpy()
    assert_allclose(ax.lines[0].get_xydata(), np.insert(placebo, 3, [30, 1], axis=0))
    assert (ax.get_yscale(), ax.get_xlabel()) == ("log", "age, against 30")
    assert [text.get_text() for text in ax.get_legend().texts] == ["placebo", "active"]

    effects = result.means("treat", at={"age": [20, 30, 40, 50]}).contrast().contrast()
    assert [text.get_text() for text in effects.plot().get_legend().texts] == ["active − placebo"]
    assert row_labels(means.contrast("consecutive").plot())[0].startswith("age 20 − age 15")
    with pytest.raises(gee.DataError, match="needs one reference"):
        means.contrast("pairwise").plot("trajectories")


def test_a_forest_has_its_numbers_and_its_margin(result):
    tested = result.means("treat").contrast().test(-0.1, "greater")
    row = tested.tidy().iloc[0]
    ax = tested.plot(digits=2)
    numbers = f"{row.estimate:.2f} ({row.conf_low:.2f} to {row.conf_high:.2f})"
    assert texts(ax) == ["Difference (95% CI)", numbers, "p", "<0.001"]
    assert [line.get_xdata()[0] for line in ax.lines[:2]] == [0, -0.1]
    assert not texts(tested.plot(numbers=False))


def test_forests_on_the_same_axes_share_their_rows():
    ax = fit("outcome ~ age + treat").plot(exponentiate=True, name="Small")
    fit("outcome ~ treat + sex").plot(ax=ax, exponentiate=True)
    variables = [label.split(":")[0] for label in row_labels(ax)]
    assert variables == ["age", "treat", "treat", "sex", "sex"]
    first, second = (np.array(each.get_segments())[:, 0, 1] for each in ax.collections)
    assert first[1] < ax.get_yticks()[2] < second[0]
    assert [text.get_text() for text in ax.get_legend().texts] == ["Small", "Model 2"]
    assert_apart(ax)
    with pytest.raises(gee.DataError, match="cannot share an axis"):
        fit("outcome ~ sex").plot(ax=ax)
    ax.clear()
    assert len(row_labels(fit("outcome ~ sex").plot(ax=ax))) == 2


@pytest.mark.parametrize("own", [False, True])
def test_columns_and_counts_stay_on_the_figure(own):
    result = fit("outcome ~ treat * (sex + C(visit))")
    subgroups = result.subgroups("treat", by="sex")
    for each in (subgroups, result.means("treat", by="visit")):
        assert_apart(each.plot(ax=plt.subplots(figsize=(9, 4))[1] if own else None))
    ax = subgroups.plot(labels={"sex": "Sex"})
    assert [label.strip() for label in row_labels(ax)] == ["Overall", "Sex", "female", "male"]
    assert texts(ax)[:4] == ["Subjects", "111", "23", "88"]
    assert texts(ax)[-2:] == ["p for interaction", f"{subgroups.tidy()['p_interaction'][1]:.3f}"]


def test_contrasts_and_plain_means_are_forests(result):
    ax = result.means("treat", by="visit").contrast(effect="ratio").plot()
    assert ax.get_xscale() == "log" and row_labels(ax)[0] == "active / placebo, visit 1"
    assert row_labels(result.means("treat").plot()) == ["treat: placebo", "treat: active"]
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
