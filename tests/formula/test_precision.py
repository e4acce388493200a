"""Code compares and converts values as pandas would, but its integers cannot overflow."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from small_trial import assert_refused, assert_same, fit, terms, trial

import gee

DATA = trial().assign(
    h=np.resize(np.float32([5.3, 5.6, 5.7, 6.0, 5.7, 6.1, 4.9]), 300),
    code=np.resize([2139, 21390, 2140, 2139, 7], 300),
    year=np.resize(np.int16([1990, 2005, 2020]), 300),
    long_id=2**60 + np.arange(300),
    day=np.resize([20240105, 20240211, 20240306, 20240102], 300),
)


def padded(code):
    return code.astype(str).str.zfill(5).str[:4] == "0213"


def log_and_text(code):
    return np.log(code) * code.astype(str).str.len()


def sixth_power(year):
    return year**6 / 1e19


def log_of_power(year):
    return np.log(year**6)


FUNCTIONS = {"padded": padded, "log_and_text": log_and_text, "np": np, "pd": pd, "log": np.log}
AS_IN_PANDAS = [
    "h >= 5.7",
    "h == 5.7",
    "h > 5.3",
    "h * 10 >= 57",
    "h.between(5.3, 5.7)",
    "np.floor(h * 10)",
    "np.where(h < 5.7, x, 0)",
    "pd.cut(h, [0, 5.3, 9], labels=False)",
    "h.astype(str) == '5.7'",
    "code.astype(str).str.len()",
    "code.astype(str).str[-1] == '0'",
    "(code // 10).astype(str) == '213'",
    "(code * 10 + 1).astype(str).str.len()",
    "log(code) * code.astype(str).str.endswith('0')",
    "padded(code)",
    "log_and_text(code)",
    "code & 4",
    "long_id % 7",
    "long_id == 2**60 + 3",
    "pd.to_datetime(day.astype(str), format='%Y%m%d').dt.month",
    "np.array([0, 3, 1, 4, 1, 5])[visit]",
]


def assert_term_is(code, values):
    expected = fit(DATA.assign(made=np.asarray(values, float)), "y ~ made", corr="independence")
    result = gee.fit(f"y ~ I({code})", DATA, groups="id", cov="robust")
    assert_same(result, expected)
    assert_allclose(result.predict(DATA[:9])["estimate"], expected.fitted[:9], atol=1e-9)


@pytest.mark.filterwarnings("ignore:One cluster alone")
@pytest.mark.parametrize("code", AS_IN_PANDAS)
def test_code_gives_what_pandas_gives(code):
    assert_term_is(code, eval(code, FUNCTIONS | dict(DATA)))


YEAR = DATA["year"].astype(float)


@pytest.mark.parametrize(
    ("code", "values"),
    [
        ("year**6", YEAR**6),
        ("year.pow(6)", YEAR**6),
        ("np.power(year, 6)", YEAR**6),
        ("year.to_numpy() ** 6", YEAR**6),
        ("year.clip(2000) ** -1", 1 / YEAR.clip(2000)),
        ("year * year > 4e6", YEAR > 2000),
        ("sixth_power(year)", YEAR**6 / 1e19),
        ("log_of_power(year)", 6 * np.log(YEAR)),
        ("year**6 * code.astype(str).str.len()", YEAR**6 * DATA["code"].astype(str).str.len()),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_integers_do_not_overflow(code, values):
    assert_term_is(code, values)


def test_what_can_be_run_neither_exactly_nor_safely_is_refused():
    def both(code):
        return np.log(code.to_numpy()) * code.astype(str).str.len()

    with pytest.raises(gee.DataError, match=r"both\(code\) gives other values on integers"):
        gee.fit("y ~ both(code)", DATA, groups="id")


def test_text_that_only_floats_would_have_is_no_label():
    assert_refused("has no label", DATA, "y ~ C(code.astype(str).str[2])")


def test_what_is_learned_is_learned_from_the_integers():
    lengths = DATA["code"].astype(str).str.len()
    assert_term_is("center(code.astype(str).str.len())", lengths - lengths.mean())
    assert_term_is("year / (year**6).max()", YEAR / 2020.0**6)


def test_levels_are_the_text_that_pandas_gives():
    result = fit(DATA, "y ~ C(code.astype(str).str.zfill(5))")
    assert terms(result)[1] == "C(code.astype(str).str.zfill(5))[T.02139]"


def test_smooth_code_has_double_precision():
    data = DATA.assign(year=np.float32(DATA["year"] + DATA["visit"]))
    formula = "y ~ center(year) + I(year**2) + I(year**3) + center(h)"
    assert_same(fit(data, formula), fit(data.astype({"year": float, "h": float}), formula))


def test_new_values_take_the_types_of_the_fit():
    result = fit(DATA, "y ~ I(h > 5.3) + I(h >= h.median()) + I(code.astype(str).str.len())")
    new = DATA[:7].assign(h=[5.3, 5.6, 5.7, 6.0, 5.7, 6.1, 4.9], code=1.0 * DATA["code"][:7])
    assert_allclose(result.predict(new)["estimate"], result.fitted[:7])
    at = result.means(at={"h": 5.3, "code": 2139.0})
    assert at.params.item() == pytest.approx(result.fitted[0])


def test_a_slope_in_integers_passes_through_any_code():
    result = fit(DATA, "y ~ I(year.clip(0) * 2)")
    assert result.slopes("year").params.item() == pytest.approx(2 * result.params.values[1])
