"""Tables and figures of trials over periods."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from wedges import STRUCTURES, estimated, fit, wedge

import gee

PEOPLE = wedge(2, 9, "binomial", STRUCTURES["periods"])
COUNTS = PEOPLE.groupby(["cluster", "period", "treat"], as_index=False)["y"].agg(k="sum", n="size")
OF_COUNTS = "cbind(k, n - k) ~ C(period) + treat"


def test_a_table_of_counts_counts_their_people():
    means = fit(COUNTS, estimated("periods"), OF_COUNTS, family="binomial").means("treat")
    text = str(gee.table(means, means.contrast()))
    (row,) = (line.split() for line in text.splitlines() if line.startswith("Overall"))
    assert [int(row[1]), int(row[4])] == PEOPLE.groupby("treat").size().tolist()
    assert "n, trials seen" in text


@pytest.mark.parametrize(("data", "formula"), [(PEOPLE, "y ~ treat"), (COUNTS, OF_COUNTS)])
def test_a_cluster_is_drawn_as_its_mean_in_each_period(data, formula):
    result = fit(data, estimated("periods"), formula, family="binomial")
    axes = result.plot("trajectories", ax=Figure().subplots())
    drawn = sorted(path[:, 1].tolist() for path in axes.collections[0].get_segments())
    expected = sorted(PEOPLE.pivot_table("y", "cluster", "period").to_numpy().tolist())
    assert_allclose(drawn, expected)


@pytest.mark.parametrize(
    "labels",
    [
        ["Nov 2023", "Dec 2023", "Jan 2024", "Feb 2024"],
        ["Q3 2023", "Q4 2023", "Q1 2024", "Q2 2024"],
        ["November 2023", "December 2023", "April 2024", "Sept 2024"],
    ],
)
def test_months_and_quarters_are_in_the_order_of_the_calendar(labels):
    data = PEOPLE.assign(period=np.array(labels)[PEOPLE["period"] - 1])
    result = fit(data, estimated("periods"))
    assert result.means("period").tidy()["period"].tolist() == labels
    assert_allclose(result.params, fit(PEOPLE, estimated("periods")).params, rtol=1e-6)


def test_totals_give_rates_over_all_the_time_at_risk():
    totals = COUNTS.assign(days=30 * COUNTS["n"])
    options = {"family": "poisson", "exposure": "days", "time": "period"}
    result = fit(totals, "exchangeable", "k ~ C(period) + treat", **options)
    rates = result.means("treat", at={"days": 1000})
    expected = [result.predict(totals.assign(treat=arm))["estimate"].sum() for arm in (0, 1)]
    assert_allclose(rates.params, 1000 * np.array(expected) / totals["days"].sum())


def test_a_factor_given_as_the_method_of_a_contrast_is_pointed_to_over():
    means = fit(PEOPLE, estimated("periods")).means(["period", "treat"])
    with pytest.raises(gee.DataError, match=r"contrast\(over='treat'\)"):
        means.contrast("treat")
