"""New data, lags, and names from the caller's scope."""

import pickle
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from small_trial import assert_refused, assert_same, fit, fit_ar1, trial, with_value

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
    result = fit(data, f"y ~ {term}", time="visit")
    expected = fit(lagged(data, column, steps), f"y ~ {plain}")
    assert_same(result, expected)
    new = data[data["id"] == 1]
    assert_allclose(result.predict(new), expected.predict(lagged(new, column, steps)), rtol=1e-6)


def test_a_zero_weight_hides_the_outcome_from_lag():
    weights = np.where(DATA.index % 7, 1, 0)
    hidden = with_value(DATA, "y", weights == 0, np.nan)
    assert_same(fit(DATA, "y ~ lag(y)", weights=weights), fit(hidden, "y ~ lag(y)"))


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


def squared(values):
    return values**2


def test_scope_of_functions_and_comprehensions():
    def shifted(values):
        return values + shift

    def inner():
        return gee.fit(formula, DATA, groups="id")

    shift, power, formula = 1, 3, "y ~ squared(shifted(x)) + I(dose**power)"
    expected = gee.fit(f"y ~ I((x + 1)**2) + I(dose**{power})", DATA, groups="id")
    results = [
        gee.fit(formula, DATA, groups="id"),
        inner(),
        *[gee.fit(formula, DATA, groups="id") for _ in range(1)],
        *(gee.fit(formula, DATA, groups="id") for power in [3]),
        *{n: [gee.fit(formula, DATA, groups="id") for _ in [n]][0] for n in [0]}.values(),  # noqa: RUF015
    ]
    for result in results:
        assert_same(result, expected)
        assert_allclose(pickle.loads(pickle.dumps(result)).predict(NEW), expected.predict(NEW))


def test_scope_of_a_notebook_cell_survives_pickling():
    cell = {"__name__": "__main__", "gee": gee, "data": DATA}
    exec(
        "import numpy, threading\n"
        "lock, cut = threading.Lock(), 4\n"
        "above = lambda v: numpy.maximum(v, cut)\n"
        "result = gee.fit('y ~ above(dose) + numpy.sin(x)', data, groups='id')",
        cell,
    )
    stored = pickle.dumps(cell["result"])
    cell.clear()
    expected = gee.fit("y ~ dose.clip(4) + np.sin(x)", DATA, groups="id")
    assert_allclose(pickle.loads(stored).predict(NEW), expected.predict(NEW))


def test_variables_are_fixed_at_the_fit():
    cuts, settings = [0, 4, 10], SimpleNamespace(power=2)
    result = gee.fit("y ~ pd.cut(dose, cuts) + I(x**settings.power)", DATA, groups="id")
    cuts[1], settings.power = 8, 3
    assert_allclose(result.predict(NEW)["estimate"], result.fitted[NEW.index])


@pytest.mark.parametrize("gap", [[], [3]])
@pytest.mark.parametrize(
    "term",
    [
        "I(x * series)",
        "I(x * array)",
        "x:series",
        "x:listed",
        "I(x * other.dose)",
        "x:I(other['dose'])",
    ],
)
def test_vectors_in_scope_follow_the_rows(term, gap):
    other = with_value(DATA, "y", gap, np.nan).sample(frac=1, random_state=0)
    series = other["dose"]
    array, listed = series.to_numpy(), series.tolist()  # noqa: F841
    result = gee.fit(f"y ~ {term}", other.drop(columns="dose"), groups="id")
    assert_same(result, gee.fit("y ~ x:dose", other, groups="id"))
    with pytest.raises(gee.DataError, match="no column"):
        result.predict(other)


def test_a_matrix_in_scope():
    data = with_value(DATA, "y", 3, np.nan)
    block = data[["x", "dose"]].to_numpy()  # noqa: F841
    assert_same(gee.fit("y ~ block", data, groups="id"), gee.fit("y ~ x + dose", data, groups="id"))


def test_columns_come_before_variables_and_the_librarys_own_are_hidden():
    x, short = np.zeros(300), np.ones(7)  # noqa: F841
    assert_same(
        gee.fit("y ~ x", DATA, groups="id", cov="robust"), fit(DATA, "y ~ x", corr="independence")
    )
    with pytest.raises(gee.DataError, match=r"short has the shape \(7,\)"):
        gee.fit("y ~ short", DATA, groups="id")
    with pytest.raises(gee.DataError, match="no column 'tol'"):
        gee.fit("y ~ I(x * tol)", DATA, groups="id")


def test_a_function_cannot_pair_rows_by_a_shuffled_index():
    shuffled = DATA.sample(frac=1, random_state=0)

    def per_dose(x):
        return x / shuffled["dose"]

    def ratio(x, dose):
        return x / dose

    with pytest.raises(gee.DataError, match=r"per_dose\(x\) matches its argument to another"):
        gee.fit("y ~ per_dose(x)", shuffled, groups="id")
    result = gee.fit("y ~ ratio(x, dose)", shuffled, groups="id")
    assert_allclose(result.params, gee.fit("y ~ I(x / dose)", DATA, groups="id").params)
