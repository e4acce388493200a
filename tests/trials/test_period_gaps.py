"""A decay over periods of which some have no data."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from wedges import STRUCTURES, estimated, fit, matrix

import gee


def trial(periods, clusters=16):
    data = gee.trial_layout("parallel", clusters, 5, max(periods), cohort=True)
    corr = gee.Periods("period", "person", True, alpha=(0.4, 0.7, 0.5))
    data["y"] = gee.simulate(0, data["cluster"], corr=corr, data=data, seed=2)
    return data[data["period"].isin(periods)]


DATA = trial([1, 2, 4, 9, 10, 12])
PERIOD = DATA["period"]
MONTHS = PERIOD.map(dict(enumerate(pd.date_range("2023-06", periods=12, freq="MS"), 1)))


@pytest.mark.parametrize("name", ["decay", "decaying cohort"])
@pytest.mark.parametrize("periods", [[1, 2, 4, 5], [1, 3, 6], [1, 4]])
def test_a_period_without_data_leaves_a_gap(name, periods):
    data = trial(periods)
    result = fit(data, estimated(name), "y ~ treat", cov="naive")
    assert ((result.alpha > 0) & (result.alpha < 1)).all()
    information = score = 0
    for _, rows in data.groupby("cluster"):
        x = np.column_stack([np.ones(len(rows)), rows["treat"]])
        left = x.T @ np.linalg.inv(matrix(name, rows, result.alpha.values))
        information += left @ x
        score += left @ rows["y"]
    assert_allclose(result.params, np.linalg.solve(information, score), rtol=1e-6)
    assert_allclose(result.cov, np.linalg.inv(information) * result.dispersion, rtol=1e-6)
    held = fit(data, estimated(name).replace(alpha=result.alpha.values), "y ~ treat")
    assert_allclose(held.params, result.params, rtol=1e-6)


def test_the_decay_over_two_periods_is_the_square_of_that_over_one():
    data = trial([1, 3, 5], 30)
    by_one = fit(data, estimated("decaying cohort"), "y ~ treat").alpha_estimates()
    data = data.assign(period=(data["period"] + 1) // 2)
    by_two = fit(data, estimated("decaying cohort"), "y ~ treat").alpha_estimates()
    squared = by_one.transform(lambda alpha: alpha.values ** [1, 2, 2])
    assert_allclose([squared.params, squared.se], [by_two.params, by_two.se], rtol=1e-5)
    assert_allclose(by_one.conf_int()[1] ** 2, by_two.conf_int()[1], rtol=1e-6)


@pytest.mark.parametrize(
    "period",
    [
        PERIOD - 1,
        PERIOD + 2000,
        PERIOD / 3,
        pd.to_timedelta(7 * PERIOD, "D"),
        "Period " + PERIOD.astype(str),
        ("Period " + PERIOD.astype(str)).astype("category"),
        ("Week " + (4 * PERIOD - 4).astype(str)).replace("Week 0", "Baseline"),
        MONTHS,
        MONTHS.dt.strftime("%b %Y"),
        MONTHS.dt.strftime("%Y-%m"),
        "Q" + (PERIOD % 4 + 1).astype(str) + " " + (2020 + PERIOD // 4).astype(str),
        MONTHS.dt.to_period("M"),
        MONTHS + pd.offsets.MonthEnd(),
        pd.Categorical.from_codes(PERIOD - 1, list("zyxwvutsrqpo"), ordered=True),
    ],
)
def test_the_way_periods_are_written_changes_nothing(period):
    expected = fit(DATA, estimated("decaying cohort"), "y ~ treat")
    result = fit(DATA.assign(period=period), estimated("decaying cohort"), "y ~ treat")
    assert_allclose(result.alpha, expected.alpha, rtol=1e-6)
    assert_allclose(result.se, expected.se, rtol=1e-6)


def test_labels_that_give_no_distance_are_one_period_apart():
    data = trial([1, 2, 3, 4])
    labels = np.array(["Screening", "Week 2", "Week 12", "End of study"])[data["period"] - 1]
    result = fit(data.assign(period=labels), estimated("decay"), "y ~ treat")
    assert_allclose(result.alpha, fit(data, estimated("decay"), "y ~ treat").alpha, rtol=1e-6)


def test_partitions_that_hold_different_periods_agree_on_the_gaps():
    data = DATA[(DATA["cluster"] > 8) | (PERIOD > 2)].reset_index(drop=True)
    result = fit(dd.from_pandas(data, npartitions=4), estimated("decay"), "y ~ treat")
    assert_allclose(result.alpha, fit(data, estimated("decay"), "y ~ treat").alpha, rtol=1e-6)


def test_plans_and_simulations_count_the_gap():
    layout = gee.trial_layout([[0, np.nan, 0], [0, np.nan, 1]], 30_000, 1, cohort=True)
    corr = STRUCTURES["decaying cohort"]
    between = 0.2 * 0.6**2 + 0.8 * 0.4**2
    y = gee.simulate(0, layout["cluster"], corr=corr, data=layout, seed=0).to_numpy()
    assert np.corrcoef(y.reshape(-1, 2).T)[0, 1] == pytest.approx(between, abs=0.02)
    options = {"groups": "cluster", "coefficients": {"treat": 1}, "dispersion": 1}
    planned = gee.design("~ C(period) + treat", layout, corr=corr, **options)
    assert_allclose(planned.se[-1] ** 2, (1 - between**2) * 4 / 30_000)


def test_codes_for_dates_give_no_distance():
    with pytest.raises(gee.DataError, match="look like codes for dates"):
        fit(DATA.assign(period=100 * MONTHS.dt.year + MONTHS.dt.month), estimated("decay"))


def test_one_total_a_period_has_no_icc():
    totals = DATA.groupby(["cluster", "period", "treat"], as_index=False)["y"].sum()
    result = fit(totals, estimated("periods"), "y ~ treat")
    assert_allclose(result.se, fit(totals, "exchangeable", "y ~ treat").se, rtol=1e-6)
    assert "there is no ICC" in " ".join(str(result).split())
    with pytest.raises(gee.DataError, match="corr='ar1'"):
        fit(totals, estimated("decay"), "y ~ treat")


@pytest.mark.parametrize(
    "labels",
    [
        ["Baseline", "Period 1", "Period 4", "Period 5"],
        ["Baseline", "Wk 2", "Wk 8", "Wk 10"],
        ["Baseline", "Dec 2023", "Mar 2024", "Apr 2024"],
        ["Baseline", "Week 2", "Week 8", "End of study"],
    ],
)
def test_a_baseline_or_an_end_keeps_the_gaps_between_the_others(labels):
    periods = [1, 2, 5, 6]
    data = trial(periods)
    text = data.assign(period=data["period"].map(dict(zip(periods, labels, strict=True))))
    expected = fit(data, estimated("decay"), "y ~ treat")
    assert_allclose(fit(text, estimated("decay"), "y ~ treat").alpha, expected.alpha, rtol=1e-6)
