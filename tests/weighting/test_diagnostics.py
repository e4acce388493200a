"""The spread of treatment weights, the balance that they give, and the arms' overlap."""

import numpy as np
import pandas as pd
import pytest
from cohorts import treated_once, treated_over_time
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import special

import gee


def fit(data, model="a ~ age + sex", formula="y ~ a", **options):
    return gee.fit(formula, data, groups="id", time="t", weights=gee.Propensity(model, **options))


@pytest.mark.parametrize("estimand", ["ate", "att"])
def test_the_tables_count_each_subject_once(estimand):
    data = treated_once()
    result = fit(data, estimand=estimand)
    subjects = data.assign(w=result.propensity_weights).drop_duplicates("id")
    arms = subjects.groupby("a")
    spread = result.weight_summary().set_index("arm")
    expected = arms["w"].agg(["size", "mean", "std", "min", "median", "max"])
    assert_allclose(spread.drop(columns="effective_n"), expected, atol=1e-12)
    assert_allclose(spread["effective_n"], arms["w"].agg(lambda w: w.sum() ** 2 / (w @ w)))
    variances = arms["age"].var(ddof=0)
    sd = np.sqrt(variances[1] if estimand == "att" else variances.mean())
    weighted = [np.average(each["age"], weights=each["w"]) for _, each in arms]
    row = result.balance().set_index("term").loc["age"]
    assert row["contrast"] == "1 - 0"
    assert_allclose(
        [row["before"], row["after"]], np.diff([arms["age"].mean(), weighted])[:, 0] / sd
    )
    assert f"{spread['effective_n'][1]:.0f} of {spread['n'][1]} with a = 1" in str(result)


def test_overlap_weights_balance_exactly_whatever_the_numerator():
    data = treated_once().assign(site=lambda d: np.array(list("pqr"))[d["id"] % 3])
    result = fit(data, "a ~ age * sex + site", "y ~ a + sex", estimand="overlap", numerator="~ sex")
    table = result.balance()
    assert table["term"].tolist() == ["age", "sex", "site[p]", "site[q]", "site[r]", "age:sex"]
    assert_allclose(table["after"], 0, atol=1e-7)
    assert table["before"].abs().max() > 0.3


def test_balance_by_visit_and_between_three_arms():
    data = treated_over_time(subjects=8000)
    result = fit(data, "a ~ sick + lag(a)", "y ~ dose", cumulative=True, numerator="~ lag(a)")
    table = result.balance(by="t").set_index(["term", "t"])
    assert (table.loc["sick", "before"] > 0.5).all() and (table["after"].abs() < 0.1).all()
    assert table.loc["lag(a)"].index.tolist() == [1, 2]
    three = fit(treated_once(arms=3)).balance()
    assert three["contrast"].tolist() == ["1 - 0", "2 - 0", "2 - 1"] * 2


def test_the_plots():
    result = fit(treated_once(arms=3), formula="y ~ C(a)", estimand="att", treated=1)
    ax = result.plot("balance", ax=Figure().subplots(), labels={"age": "Age, $ and years"})
    assert [label.get_text() for label in ax.get_yticklabels()] == [r"Age, \$ and years", "sex"]
    largest = result.balance().set_index("term")["before"].abs().groupby("term").max()
    assert_allclose(ax.lines[0].get_xdata(), largest)
    ax = result.plot("overlap", ax=Figure().subplots(), arm=2)
    assert ax.get_xlabel() == "Chance of a = 2"
    assert_allclose([patch.get_data().values.sum() for patch in ax.patches], [100] * 3)
    assert result.plot("trajectories", ax=Figure().subplots(), by="a").lines


@pytest.mark.parametrize("estimand", ["ate", "att", "overlap"])
def test_arms_that_do_not_overlap_at_all(estimand):
    data = treated_once().assign(a=lambda d: 1 * (d["age"] > 0))
    with pytest.raises(gee.SeparationError, match="arms of a do not overlap"):
        fit(data, estimand=estimand)


def test_a_group_that_is_never_treated_matters_only_to_the_effect_in_everyone():
    data = treated_once().assign(never=lambda d: (d["id"] % 4 == 0) & (d["a"] == 0))
    with pytest.raises(gee.SeparationError, match=r"do not overlap.*never"):
        fit(data, "a ~ age + never")
    for estimand in ("att", "overlap"):
        result = fit(data, "a ~ age + never", estimand=estimand).with_cov("kc")
        without = fit(data[~data["never"]], "a ~ age", estimand=estimand).with_cov("kc")
        pd.testing.assert_frame_equal(result.tidy(), without.tidy(), rtol=1e-4)
    with pytest.raises(gee.SeparationError, match="do not overlap"):
        fit(data.assign(a=1 - data["a"]), "a ~ age + never", estimand="att")


def test_slight_overlap_warns_and_next_to_none_is_refused():
    data = treated_once(subjects=2000, visits=1)
    uniform = np.random.default_rng(0).random(len(data))
    slight, none = (data.assign(a=uniform < special.expit(s * data["age"])) for s in (4, 9))
    with pytest.warns(gee.GEEWarning, match="barely overlap"):
        fit(slight)
    with pytest.raises(
        gee.SeparationError, match=r"do not overlap: \d+% of the population.*'overlap'"
    ):
        fit(none, truncate=10)
    assert not fit(none, estimand="overlap").warnings


def test_extreme_weights_warn():
    with pytest.warns(gee.GEEWarning, match="treatment weights are extreme"):
        fit(treated_over_time(visits=10), "a ~ sick + prev", "y ~ dose", cumulative=True)
