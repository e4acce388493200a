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
        fit(slight, formula="x ~ a", model="a ~ age")
    with pytest.raises(
        gee.SeparationError, match=r"do not overlap: \d+% of the population.*'overlap'"
    ):
        fit(none, truncate=10)
    assert not fit(none, estimand="overlap").warnings


def test_extreme_weights_warn():
    data = treated_over_time(visits=10)
    data["noise"] = np.random.default_rng(0).normal(size=len(data))
    with pytest.warns(gee.GEEWarning, match="treatment weights are extreme"):
        fit(data, "a ~ sick + prev", "noise ~ a", cumulative=True)


def confounded(seed, strength=2.0, size=400):
    """No effect, and a confounder that nearly decides the treatment."""
    rng = np.random.default_rng(seed)
    z = rng.normal(size=size)
    a = 1 * (rng.random(size) < special.expit(strength * z - 0.5))
    return pd.DataFrame(
        {"id": range(size), "t": 0, "z": z, "a": a, "y": 2 * z + rng.normal(size=size)}
    )


@pytest.mark.filterwarnings("ignore::gee.GEEWarning")
def test_weights_that_leave_the_confounding_are_refused_and_the_rest_cover():
    options = {"groups": None, "weights": gee.Propensity("a ~ z")}
    refused = []
    kept = []
    for seed in range(60):
        data = confounded(seed)
        classic = gee.fit("y ~ a", data, cov="robust", **options)
        try:
            low, high = gee.fit("y ~ a", data, **options).conf_int().values[1]
            kept.append(low < 0 < high)
        except gee.DataError as error:
            assert "out of balance" in str(error)
            assert any("out of balance" in each for each in classic.warnings)
            refused.append(classic.params.values[1] / classic.se.values[1])
            gee.fit("y ~ a * z", data, **options)  # The remedy.
    assert len(kept) > 25 and np.mean(kept) >= 0.92
    assert np.mean(refused) > 2


def test_the_shift_is_that_to_the_augmented_estimate():
    data = confounded(1, strength=1)
    result = fit(data, "a ~ z")
    lines = [
        np.polyfit(own["z"], own["y"], 1, w=np.sqrt(result.propensity_weights[own.index]))
        for _, own in data.groupby("a")
    ]
    augmented = np.polyval(lines[1] - lines[0], data["z"].mean())
    moved = result.params.values + result.record.solution.calibration_shift()
    assert_allclose(moved[1], augmented, atol=2e-3)
    assert abs(result.params.values[1] - augmented) > 0.01


def test_the_balance_exports_with_each_arms_means(tmp_path):
    data = treated_once(visits=1)
    result = fit(data)
    treated = data[data["a"] == 1]
    weights = result.propensity_weights[treated.index]
    row = result.balance().tidy().set_index("term").loc["sex"]
    expected = [treated["sex"].mean(), np.average(treated["sex"], weights=weights)]
    assert_allclose(row[["mean_before", "mean_after"]].astype(float), expected)
    result.balance().export(tmp_path / "balance.md", labels={"sex": "Male"})
    lines = (tmp_path / "balance.md").read_text(encoding="utf-8").splitlines()
    (line,) = [each for each in lines if "Male" in each]
    assert all(f"{100 * share:.1f}%" in line for share in expected)
