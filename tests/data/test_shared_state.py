"""What is learned from the partitions of a Dask frame, against the fit in memory."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from small_trial import assert_refused, assert_same, fit, terms, trial, with_value

import gee
from gee.base.parts import Parts
from gee.data import quantiles

DATA = trial().assign(
    tied=lambda data: data["dose"].round(), code=np.resize([2139, 21390, 7, 2140], 300)
)


@pytest.fixture(autouse=True)
def on_one_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


def split(data):
    return dd.from_pandas(data, npartitions=3)


@pytest.mark.parametrize(
    "right",
    [
        "cr(x, df=4) + cc(dose, 3)",
        "cs(tied, df=4, constraints=None)",
        "cr(x, df=3, constraints='center') + cc(tied, df=3, constraints='center')",
        "cr(x, df=3, lower_bound=-1, upper_bound=1, extrapolation='zero', constraints='center')",
        "bs(x, df=5, lower_bound=-1, extrapolation='clip') + bs(tied, 4, upper_bound=10)",
        "center(code.astype(str).str.len()) + C(code.astype(str).str[-1])",
        "scale(center(x) ** 2, center=False) + I(dose.astype('float32') >= 5.7)",
    ],
)
def test_terms_are_those_in_memory(right):
    lazy = fit(split(DATA), f"y ~ {right}")
    eager = fit(DATA, f"y ~ {right}")
    assert_same(lazy, eager)
    assert terms(lazy) == terms(eager)
    assert_allclose(lazy.predict(DATA[:5]), eager.predict(DATA[:5]))


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ cr(x, knots=[x.median()])", "cannot be learned"),
        ("y ~ center(x - x.mean())", r"x.mean\(\) cannot be learned"),
        ("y ~ cr(x, df=1)", r"cr\(x, df=1\).*too small"),
        ("y ~ cr(x, dof=4)", r"Cannot evaluate cr\(x, dof=4\)"),
        ("y ~ center(site)", "needs numbers"),
        ("y ~ lag(x.rank())", "depends on other rows"),
        ("y ~ lag(y)", "independence"),
    ],
)
def test_refusals(formula, message):
    assert_refused(message, split(DATA), formula, time="visit")


def test_the_schedule_is_that_of_all_partitions():
    options = {"formula": "y ~ lag(x)", "time": "visit"}
    own_dates = DATA.assign(visit=10 * DATA["visit"] + DATA["id"])
    for data in (own_dates, DATA.drop(range(1, 300, 7))):
        assert_same(fit(split(data), **options), fit(data, **options))
    stray = split(with_value(DATA, "visit", 1, 1.5))
    assert_refused(r"Only 1 subject.*1\.5.*59 others", stray, **options)


def test_outcomes_and_groups_are_checked_as_in_memory():
    data = DATA.assign(status=pd.Categorical.from_codes(DATA["event"], ["case", "control"]))
    assert_refused("not clear which is the event", split(data), "status ~ x", family="binomial")
    assert_refused("Crossed", split(DATA), groups=["id", "visit"])


def test_a_function_is_fixed_at_the_fit():
    cut = 0

    def high(values):
        return values > cut

    result = gee.fit("y ~ high(x)", split(DATA), groups="id")
    cut = 1
    expected = gee.fit("y ~ I(x > 0)", DATA, groups="id")
    assert_allclose(result.means().params, expected.means().params)


@pytest.mark.parametrize("most", [50, 10_000])
@pytest.mark.parametrize("digits", [0, 2, 9])
def test_quantiles_are_exact(monkeypatch, most, digits):
    monkeypatch.setattr(quantiles, "MAX_FETCHED", most)
    x = np.random.default_rng(0).lognormal(size=3_000).round(digits)
    parts = Parts(np.split(x, [1, 40, 2_000]))
    shares = np.array([0.001, 0.25, 1 / 3, 0.9])
    assert_allclose(quantiles.quantiles(parts, shares), np.quantile(x, shares))
    assert_allclose(quantiles.distinct_quantiles(parts, shares), np.quantile(np.unique(x), shares))


def test_two_spellings_of_an_id_meet_in_one_partition():
    ids = DATA["id"].astype(str).astype(object)
    for odd in range(0, 30, 5):
        data = DATA.assign(id=ids.mask(ids.index == odd, float(ids[odd])))
        assert_refused("which would split a cluster", split(data))
