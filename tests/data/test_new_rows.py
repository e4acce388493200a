"""New data, read as the fit's own were."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from small_trial import assert_same, fit, trial, with_value

import gee

DATA = trial()
MODEL = fit(DATA, "y ~ site + x + C(visit) + log(dose)")
NEW = DATA.iloc[[8, 2, 5]]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"site": "south"}, "site has the level 'south'.*'east', 'north', 'west'"),
        ({"site": pd.Categorical(["south"] * 3)}, "level 'south'"),
        ({"visit": 6}, r"C\(visit\) has the level 6"),
        ({"site": 1}, "'site' held text labels in the fit, but holds numbers"),
        ({"visit": "2"}, "'visit' held numbers.*text labels.*'2'"),
        ({"x": "1,5"}, "'x' held numbers.*'1,5'"),
        ({"x": pd.Timestamp("2024-01-01")}, "'x' held numbers.*dates"),
        ({"x": np.inf}, "x is infinite"),
        ({"dose": -1}, r"log\(dose\) is not a number.*dose = -1"),
    ],
)
def test_unusable_new_rows(change, message):
    with pytest.raises(gee.DataError, match=message):
        MODEL.predict(NEW.assign(**change))


def test_a_column_that_new_rows_lack():
    with pytest.raises(gee.DataError, match="Did you mean 'Dose'"):
        MODEL.predict(NEW.rename(columns={"dose": "Dose"}))


def test_absent_reordered_and_retyped_levels():
    levels = pd.CategoricalDtype(["west", "south", "north", "east"])
    new = NEW.astype({"site": levels, "visit": float, "x": object}).drop(columns=["id", "y"])
    assert_allclose(MODEL.predict(new)["estimate"], MODEL.fitted[NEW.index])


@pytest.mark.parametrize("column", ["site", "x", "visit"])
def test_missing_covariates_give_nan_in_place(column):
    predicted = MODEL.predict(with_value(NEW, column, 1, np.nan).set_axis(["a", "a", "b"]))
    assert predicted.index.tolist() == ["a", "a", "b"]
    assert_allclose(predicted["estimate"], MODEL.fitted[NEW.index] * [1, np.nan, 1])
    assert MODEL.predict(NEW.assign(**{column: None})).isna().all(axis=None)


def test_one_row_of_scalars_and_no_rows():
    assert_allclose(MODEL.predict(NEW.iloc[0].to_dict())["estimate"], MODEL.fitted[8])
    assert MODEL.predict(NEW[:0]).shape == (0, 4)


def test_a_b_spline_does_not_extrapolate():
    with pytest.raises(gee.DataError, match=r"bs\(x, df=4\).*bounds"):
        fit(DATA, "y ~ bs(x, df=4)").predict({"x": [99]})


def test_offsets_in_new_rows():
    by_name = fit(DATA, "count ~ x", family="poisson", exposure="dose")
    rates = by_name.predict(NEW, exposure=1)["estimate"]
    assert_allclose(by_name.predict(NEW)["estimate"], rates * NEW["dose"])
    by_array = fit(DATA, "count ~ x", family="poisson", exposure=DATA["dose"])
    assert_allclose(by_array.predict(NEW, exposure="dose"), by_name.predict(NEW))
    with pytest.raises(gee.DataError, match="Pass exposure="):
        by_array.predict(DATA)


@pytest.mark.parametrize(
    "term", ["x.rank()", "pd.qcut(x, 3)", "I(x.groupby(id).transform('mean'))", "high(count)"]
)
def test_terms_that_depend_on_other_rows(term):
    def high(values):
        return values > values.median()

    result = gee.fit(f"y ~ {term}", with_value(DATA, "y", [1, 2], np.nan), groups="id")
    assert_allclose(result.predict()["estimate"], result.fitted)
    with pytest.raises(gee.DataError, match="depends on other rows"):
        result.predict(NEW)


def test_own_rows_without_an_outcome():
    data = with_value(DATA, "y", 1, np.nan)
    result = fit(data, "y ~ site + center(x)")
    assert_allclose(result.predict(), result.predict(DATA))
    result = fit(with_value(data, "site", 1, "abroad"), "y ~ site + x")
    assert_allclose(result.predict()["estimate"], result.fitted)


WHEN = pd.Timestamp("2020-01-01", tz="Europe/Paris") + pd.to_timedelta(DATA.index * 5, "h")


@pytest.mark.parametrize(
    "term",
    ["I(when.dt.hour)", "lag(when.dt.hour)", "lag(when).dt.hour", "I(when.astype('int64') % 7)"],
)
@pytest.mark.parametrize(
    "change",
    [
        lambda when: when.dt.tz_convert("Asia/Tokyo"),
        lambda when: when.dt.tz_convert("UTC").dt.as_unit("s"),
        lambda when: when.dt.tz_convert("Asia/Tokyo").astype(object),
        lambda when: when.dt.tz_convert("Asia/Tokyo").astype("category"),
    ],
    ids=["zone", "unit", "objects", "categorical"],
)
def test_the_same_instants_predict_the_same(term, change):
    data = DATA.assign(when=WHEN)
    result = fit(data, f"y ~ I({term})", time="visit")
    predicted = result.predict(data.assign(when=change(data["when"])))
    assert_allclose(predicted["estimate"], result.fitted)


def test_dates_without_a_zone_are_not_taken_for_those_with_one():
    result = fit(DATA.assign(when=WHEN), "y ~ I(when.dt.hour)")
    with pytest.raises(gee.DataError, match="held dates with a time zone in the fit"):
        result.predict(DATA.assign(when=WHEN.tz_localize(None)))


def test_date_objects_keep_their_zone():
    formula = "y ~ I(when.dt.hour)"
    as_objects = DATA.assign(when=pd.Series(WHEN).astype(object))
    assert_same(fit(as_objects, formula), fit(DATA.assign(when=WHEN), formula))


@pytest.mark.parametrize("label", ["Active", "active "])
def test_a_respelt_label_in_a_comparison_is_not_taken_for_another(label):
    data = gee.datasets.load("respiratory").astype({"treat": str})
    curve = "outcome ~ exp(a) + b * (treat == 'active')"
    for result in (
        gee.fit("outcome ~ I(treat == 'active')", data, groups="subject"),
        gee.nonlinear(curve, data, start={"a": 0, "b": 0}, groups="subject"),
    ):
        with pytest.raises(gee.DataError, match="where the fit had 'active'"):
            result.predict({"treat": ["placebo", label]})
        placebo, other = result.predict({"treat": ["placebo", "none"]})["estimate"]
        assert placebo == other
