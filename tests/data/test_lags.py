"""lag(), in the fit and on new data."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from small_trial import assert_refused, assert_same, fit, fit_ar1, trial, with_value

import gee

DATA = trial()


def lagged(data, column, steps=1):
    earlier = data[["id", "visit", column]].assign(visit=data["visit"] + steps)
    return data.merge(earlier.rename(columns={column: "before"}), how="left")


@pytest.mark.parametrize(
    ("term", "column", "steps", "plain"),
    [
        ("lag(x)", "x", 1, "before"),
        ("lag(x, 2)", "x", 2, "before"),
        ("lag(y)", "y", 1, "before"),
        ("lag(site)", "site", 1, "before"),
        ("lag(log(dose))", "dose", 1, "log(before)"),
        ("center(lag(x))", "x", 1, "center(before)"),
        ("C(lag(event))", "event", 1, "before"),
        ("I((day - lag(day)).dt.days)", "day", 1, "I((day - before).dt.days)"),
    ],
)
def test_lag_stays_in_the_cluster_and_follows_time(term, column, steps, plain):
    data = DATA.assign(day=pd.to_datetime(DATA.index**2, unit="D")).drop([2, 31])
    data = with_value(data, "y", 50, np.nan).sample(frac=1, random_state=0)
    result = fit(data, f"y ~ {term}", time="visit", corr="independence")
    expected = fit(lagged(data, column, steps), f"y ~ {plain}", corr="independence")
    assert_same(result, expected)
    new = data[data["id"] == 1]
    assert_allclose(result.predict(new), expected.predict(lagged(new, column, steps)), rtol=1e-6)


def test_a_zero_weight_hides_the_outcome_from_lag():
    weights = np.where(DATA.index % 7, 1, 0)
    hidden = with_value(DATA, "y", weights == 0, np.nan)
    result = fit(DATA, "y ~ lag(y)", weights=weights, corr="independence")
    assert_same(result, fit(hidden, "y ~ lag(y)", corr="independence"))


def test_lag_follows_each_subjects_own_dates():
    data = DATA.assign(visit=100 * DATA["visit"] + DATA["id"])
    assert_same(fit(data, "y ~ lag(x)", time="visit"), fit(DATA, "y ~ lag(x)"))


def test_lags_that_are_refused():
    assert_refused("duplicate rows", with_value(DATA, "visit", 0, 2), "y ~ lag(x)", time="visit")
    assert_refused("needs the order", DATA, "y ~ lag(x)", time="site")
    assert_refused(r"lag\(x, 2\) for two", DATA, "y ~ lag(x, -1)")
    assert_refused(r"center\(lag\(x\)\)", DATA, "y ~ lag(center(x))")


def test_lag_in_new_rows_keeps_the_order_of_labelled_visits():
    order = pd.CategoricalDtype(list("edcba"), ordered=True)
    data = DATA.assign(visit=pd.Categorical.from_codes(DATA["visit"] - 1, dtype=order))
    result = fit_ar1(data, "y ~ lag(x)")
    assert_allclose(result.predict(data[:5])["estimate"], result.fitted[:5])
    with pytest.raises(gee.DataError, match="visit has the level 'z'"):
        result.predict(data[:5].assign(visit=data["visit"][:5].cat.rename_categories({"a": "z"})))


@pytest.mark.parametrize("corr", ["exchangeable", "ar1", "car1", "unstructured"])
@pytest.mark.parametrize(
    "formula",
    [
        "y ~ lag(y)",
        "y ~ x:lag(y, 2)",
        "y ~ I(lag(y) > 0)",
        "y ~ lag(lag(y))",
        "y ~ lag(I(y - x))",
        "y ~ x + offset(lag(y))",
        "exp(y) ~ center(lag(y))",
    ],
)
def test_a_lag_of_the_outcome_needs_independence(formula, corr):
    assert_refused(rf"lag\(.*corr='{corr}' biases.*independence", DATA, formula, corr=corr)


def test_a_change_score_takes_any_correlation():
    data = lagged(DATA, "y")
    assert_same(fit(DATA, "I(y - lag(y)) ~ x", time="visit"), fit(data, "I(y - before) ~ x"))


def test_new_rows_may_add_later_visits_but_none_between():
    result = fit(DATA, "y ~ lag(x)", time="visit")
    later = DATA[:5].assign(visit=DATA["visit"][:5] + 2)
    assert_allclose(result.predict(later)["estimate"], result.fitted[:5])
    with pytest.raises(gee.DataError, match=r"visit = 1\.5, which lies between"):
        result.predict(with_value(DATA[:10], "visit", 1, 1.5))
    with pytest.raises(gee.DataError, match="'visit' held numbers in the fit, but holds dates"):
        result.predict(DATA.assign(visit=pd.to_datetime(DATA["visit"], unit="D")))


@pytest.mark.parametrize("dtype", [str, pd.CategoricalDtype(list("cbade"), ordered=True)])
def test_new_rows_follow_the_fits_order_of_visits(dtype):
    order = pd.CategoricalDtype(list("edcba"), ordered=True)
    data = DATA.assign(visit=pd.Categorical.from_codes(DATA["visit"] - 1, dtype=order))
    result = fit(data, "y ~ lag(x)", time="visit")
    new = data.assign(visit=data["visit"].astype(str).astype(dtype))
    assert_allclose(result.predict(new)["estimate"], result.fitted)


def test_a_lag_of_a_rank_is_refused_on_new_rows():
    result = fit(DATA, "y ~ lag(x.rank())", time="visit")
    with pytest.raises(gee.DataError, match="depends on other rows"):
        result.predict(DATA[:2])
