"""Thirty-six ordinary inputs on which other packages crash or are silently wrong."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from small_trial import assert_refused, assert_same, dense_step, fit, fit_ar1, trial, with_value

import gee

DATA = trial()
SOME = [7, 22, 101]


def assert_solves_ar1(result, data):
    alpha = result.alpha.item()
    step = dense_step(result, data, lambda visit: alpha ** np.abs(visit[:, None] - visit))
    assert alpha > 0.3
    assert_allclose(step, 0, atol=1e-7)


def test_01_rows_sorted_by_visit():
    assert_same(fit(DATA.sort_values("visit")), fit(DATA))


def test_02_visits_out_of_order():
    assert_same(fit_ar1(DATA.sample(frac=1, random_state=0)), fit_ar1(DATA))


def test_03_string_ids():
    assert_same(fit(DATA.assign(id="s" + DATA["id"].astype(str))), fit(DATA))


def test_04_missing_ids():
    result = fit(with_value(DATA, "id", SOME, np.nan))
    assert_same(result, fit(DATA.drop(SOME)))
    assert result.n_dropped == 3
    assert "id missing" in str(result)


@pytest.mark.parametrize("time", ["visit", None])
def test_05_a_missing_covariate_leaves_a_gap(time):
    data = with_value(DATA, "x", slice(2, None, 10), np.nan)
    assert_solves_ar1(fit_ar1(data, time=time), data)


def test_06_a_skipped_visit_leaves_a_gap():
    data = DATA.drop(range(2, 300, 10))
    assert_solves_ar1(fit_ar1(data), data)


def test_07_uneven_times():
    data = DATA.assign(visit=np.tile([0, 1, 2, 6, 12], 60))
    with pytest.warns(gee.GEEWarning, match="unevenly spaced.*0, 1, 2, 6, 12.*car1"):
        assert_same(fit_ar1(data), fit_ar1(DATA))
    assert_solves_ar1(fit_ar1(data, corr="car1"), data)


@pytest.mark.parametrize("corr", ["ar1", "car1", "toeplitz", "unstructured"])
def test_08_duplicate_times(corr):
    data = with_value(DATA, "visit", 7, 2)
    assert_refused("Cluster 2 has duplicate rows at visit = 2", data, time="visit", corr=corr)
    assert_same(fit(data, time="visit"), fit(DATA))


def test_09_weekly_dates_with_staggered_entry():
    days = 7 * DATA["visit"] + DATA["id"]
    data = DATA.assign(visit=pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D"))
    assert_refused("share no schedule.*car1", data, time="visit", corr="ar1")
    assert_solves_ar1(fit_ar1(data, corr="car1"), DATA.assign(visit=days))


def test_10_times_as_text():
    data = DATA.assign(visit="week " + (DATA["visit"] + 7).astype(str))
    assert_same(fit_ar1(data), fit_ar1(DATA))
    order = pd.CategoricalDtype([f"week {week}" for week in range(8, 13)], ordered=True)
    assert_same(fit_ar1(data.astype({"visit": order})), fit_ar1(DATA))


def test_11_singleton_clusters():
    result, plain = fit(DATA, groups=np.arange(300)), fit(DATA, groups=None, corr="independence")
    assert_allclose(result.params, plain.params)
    assert_allclose(result.se, plain.se)


def test_12_one_cluster():
    assert_refused("at least two clusters, but id is 1", DATA.assign(id=1))


def test_13_two_clusters_and_two_cluster_level_parameters():
    with pytest.warns(gee.GEEWarning, match="One cluster alone"):
        table = fit(DATA, "y ~ treat", groups="treat", corr="independence", cov="auto").tidy()
    assert table[["std_error", "p_value", "conf_low"]].isna().all(axis=None)


@pytest.mark.parametrize("cov", ["auto", "robust", "md"])
def test_14_one_treated_cluster(cov):
    data = DATA.assign(treat=(DATA["id"] == 1).astype(int))
    with pytest.warns(gee.GEEWarning, match="treat"):
        result = fit(data, cov=cov)
    assert result.tidy()["p_value"].isna().tolist() == [False, True, False]
    predicted = result.predict({"treat": [0, 1], "x": 0})
    assert predicted["std_error"].isna().tolist() == [False, True]
    assert result.means("treat").se.isnull().values.tolist() == [False, True]


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_15_collinear_columns(dtype):
    data = DATA.assign(total=DATA["x"] + 2 * DATA["dose"])
    data = data.astype(dict.fromkeys(["x", "dose", "total"], dtype))
    assert_refused("'total' is collinear with 'x', 'dose' in", data, "y ~ x + sex + dose + total")


def test_16_unused_levels():
    levels = pd.CategoricalDtype(["abroad", "east", "north", "south", "west"])
    assert_same(fit(DATA.astype({"site": levels}), "y ~ site"), fit(DATA, "y ~ site"))


def test_17_complete_separation():
    with pytest.raises(gee.SeparationError, match=r"'x'.*firth"):
        fit(DATA.assign(event=DATA["x"] > 0), "event ~ x", family="binomial")


@pytest.mark.parametrize(("outcome", "family"), [("event", "binomial"), ("count", "poisson")])
def test_18_and_19_nothing_happens_in_one_arm(outcome, family):
    data = with_value(DATA, outcome, DATA["treat"] == 1, 0)
    with pytest.raises(gee.SeparationError, match="of 'treat' is infinite"):
        fit(data, f"{outcome} ~ treat + x", family=family)


def test_20_counts_coded_minus_nine():
    data = with_value(DATA, "count", SOME, -9)
    assert_refused("count has the value -9.*NaN", data, "count ~ x", family="poisson")


def test_21_binary_coded_nine_or_one_and_two():
    data = with_value(DATA, "event", SOME, 9)
    assert_refused("event has the value 9.*NaN", data, "event ~ x", family="binomial")
    data = DATA.assign(event=DATA["event"] + 1)
    assert_refused(r"coded 1, 2.*I\(event == 2\)", data, "event ~ x", family="binomial")


@pytest.mark.parametrize(("no", "yes"), [("no", "yes"), (False, True)])
def test_22_and_23_the_event_is_yes_or_true(no, yes):
    data = DATA.assign(event=np.where(DATA["event"], yes, no))
    result = fit(data, "event ~ x", family="binomial")
    assert_same(result, fit(DATA, "event ~ x", family="binomial"))
    assert f"event = {yes!r}" in str(result)


@pytest.mark.parametrize("column", ["x", "y"])
def test_24_and_25_infinities(column):
    assert_refused(f"^{column} is infinite in 3 row.*NaN", with_value(DATA, column, SOME, np.inf))


def test_26_zero_weights():
    data = with_value(DATA.assign(w=1.0), "w", SOME, 0)
    result = fit_ar1(with_value(data, "y", SOME, 1e6), weights="w")
    assert_same(result, fit_ar1(with_value(DATA, "y", SOME, np.nan)))
    assert "zero weight" in str(result)


def test_27_negative_weights():
    data = with_value(DATA.assign(w=1.0), "w", SOME, -2)
    assert_refused("weight column w has the negative value -2", data, weights="w")


@pytest.mark.parametrize(("outcome", "family"), [("y", "gaussian"), ("event", "binomial")])
def test_28_timestamps(outcome, family):
    seconds, formula = (1000 * DATA["x"]).round(), f"{outcome} ~ treat + x"
    far = fit(DATA.assign(x=1.7e9 + seconds), formula, family=family, cov="auto")
    near = fit(DATA.assign(x=seconds), formula, family=family, cov="auto")
    for name in ("params", "se", "df"):
        assert_allclose(getattr(far, name)[1:], getattr(near, name)[1:], rtol=1e-7)


@pytest.mark.parametrize(("outcome", "family"), [("y", "gaussian"), ("event", "binomial")])
def test_29_year_and_its_square(outcome, family):
    data, formula = DATA.assign(year=2018 + DATA["visit"]), f"{outcome} ~ x + year + I(year**2)"
    far = fit(data, formula, family=family)
    centred = data.assign(year=DATA["visit"] - 3)
    near = fit(centred, formula, family=family)
    assert_allclose(far.params[[1, 3]], near.params[[1, 3]], rtol=1e-7)
    assert_allclose(far.se[[1, 3]], near.se[[1, 3]], rtol=1e-7)
    assert_allclose(far.predict(data), near.predict(centred), rtol=1e-7, atol=1e-9)


def test_30_log_binomial():
    result = fit(DATA, "event ~ treat", family="binomial", link="log")
    risks = DATA.groupby("treat")["event"].mean()
    assert_allclose(np.exp(result.params), [risks[0], risks[1] / risks[0]], rtol=1e-7)


def test_31_exchangeable_alpha_below_its_bound():
    rng = np.random.default_rng(0)
    ids = np.repeat(np.arange(102), [2] * 100 + [6] * 2)
    y = pd.Series(rng.normal(size=len(ids)))
    data = pd.DataFrame({"id": ids, "y": y - 0.9 * y.groupby(ids).transform("mean")})
    with pytest.warns(gee.GEEWarning, match=r"alpha = -0\.[3-9].*uses -0\.1"):
        result = fit(data, "y ~ 1")
    assert -0.2 < result.alpha.item() < 0


def test_32_unstructured_estimate_not_positive_definite():
    shared = np.random.default_rng(0).normal(size=60)[DATA["id"] - 1]
    data = DATA.assign(y=DATA["y"] + shared * DATA["visit"] ** 2)
    with pytest.warns(gee.GEEWarning, match="not positive definite"):
        result = fit_ar1(data, corr="unstructured")
    assert_allclose(result.working_correlation, result.correlations()["observed"], rtol=1e-6)


def test_33_unstructured_with_skipped_visits():
    data = DATA.drop([*range(2, 300, 25), *range(6, 300, 35)])
    result = fit_ar1(data, corr="unstructured")
    matrix = result.working_correlation.values
    step = dense_step(result, data, lambda visit: matrix[np.ix_(visit - 1, visit - 1)])
    assert_allclose(step, 0, atol=1e-7)


@pytest.mark.parametrize("formula", ["y ~ treat + x", "y ~ x - 1"])
def test_34_duplicated_index_and_a_missing_value(formula):
    data = with_value(DATA, "x", SOME, np.nan).set_axis(np.arange(300) % 10)
    result = fit(data, formula)
    assert_same(result, fit(DATA.drop(SOME), formula))
    assert result.fitted.index.equals(data.index)
    assert np.flatnonzero(result.fitted.isna()).tolist() == SOME


@pytest.mark.parametrize("backend", ["numpy_nullable", "pyarrow"])
@pytest.mark.parametrize("column", ["id", "visit", "treat", "x", "site", "y"])
def test_35_nullable_and_arrow_dtypes(backend, column):
    data = with_value(DATA, column, SOME, np.nan).convert_dtypes(dtype_backend=backend)
    formula = "y ~ treat + x + site"
    assert_same(fit_ar1(data, formula), fit_ar1(DATA.drop(SOME), formula))


@pytest.mark.parametrize("text", [".", "1,5", "<5", "12 "])
@pytest.mark.parametrize("column", ["visit", "x", "y"])
def test_36_numbers_read_as_text(text, column):
    data = with_value(DATA, column, SOME, text)
    assert_refused(f"'{column}' holds numbers as text.*'{text}'.*to_numeric", data, "y ~ visit + x")
