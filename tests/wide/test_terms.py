"""A wide factor as an ordinary term, and an effect for each cluster."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from records import dense_fit, fit, records

import gee
from gee.wide.sparse_solution import SparseSolution

pytestmark = pytest.mark.filterwarnings("ignore:One cluster alone")
WIDE = records(patients=400, visits=3, sites=125)
WIDE["name"] = "Site " + WIDE["site"].astype(str)  # Not in alphabetical order.


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + name", {}),
        ("y ~ C(site) + x * arm", {}),
        ("y ~ x + z + C(site, Treatment(7))", {"corr": "ar1", "time": "t"}),
        ("count ~ x + C(provider) + C(year)", {"family": "poisson", "exposure": "w"}),
        ("count ~ x + arm + C(site)", {"family": "poisson", "corr": "exchangeable"}),
        ("y ~ x + C(site)", {"groups": "site", "weights": "w", "weight_kind": "precision"}),
    ],
)
def test_the_sparse_fit_is_the_dense_one(formula, options, monkeypatch):
    monkeypatch.setattr("gee.sandwich.satterthwaite.MAX_EXACT_WORK", np.inf)
    ours = fit(formula, WIDE, **options)
    theirs = dense_fit(formula, WIDE, **options)
    assert isinstance(ours.record.solution, SparseSolution)
    assert (ours.cov_type, ours.warnings) == (theirs.cov_type, theirs.warnings)
    assert ours.params["term"].equals(theirs.params["term"])
    assert_allclose(ours.params, theirs.params, atol=1e-6)
    assert_allclose(ours.se, theirs.se, rtol=5e-3)
    some = list(ours.params["term"].values[::15])
    assert_allclose(ours.select(some).df, theirs.select(some).df, rtol=0.05)
    for cov in ("robust", "naive"):
        assert_allclose(ours.with_cov(cov).cov, theirs.with_cov(cov).cov, rtol=1e-4, atol=1e-7)
    for ask in (
        lambda result: result.residuals("whitened"),
        lambda result: result.influence()["leverage"],
        lambda result: result.score_test("x").p_value,
        lambda result: gee.compare([result])["qic"],
    ):
        assert_allclose(ask(ours), ask(theirs), rtol=1e-4, atol=1e-6)
    assert_allclose(ours.slopes("x").se, theirs.slopes("x").se, rtol=1e-3)
    assert_allclose(ours.means().se, theirs.means().se, rtol=1e-3)
    assert_allclose(ours.means().df, theirs.means().df, rtol=0.01)
    biases = [min(each.record.solution.leverage.bias, 1) for each in (ours, theirs)]
    assert_allclose(*biases, rtol=1e-3)
    if "corr" in options:
        assert_allclose(ours.alpha_estimates().params, theirs.alpha_estimates().params, rtol=1e-5)
        assert_allclose(ours.alpha_estimates().se, theirs.alpha_estimates().se, rtol=1e-5)


@pytest.mark.parametrize("options", [{}, {"weights": "w", "weight_kind": "probability"}])
def test_the_df_of_a_wide_dense_design_are_near_the_exact_ones(options, monkeypatch):
    data = records(patients=300, visits=2, sites=40)
    result = fit("y ~ x * C(site)", data, **options)
    monkeypatch.setattr("gee.sandwich.satterthwaite.MAX_EXACT_WORK", 0)
    quick = result.with_cov(result.cov_type).df
    monkeypatch.setattr("gee.sandwich.satterthwaite.MAX_EXACT_WORK", np.inf)
    assert_allclose(quick, result.df, rtol=0.03)


def test_weighted_clusters_are_corrected_alike_in_their_own_axes(monkeypatch):
    data = records(patients=90, visits=2, sites=30)
    data.loc[data["id"] == 0, "site"] = 99
    options = {"weights": "w", "weight_kind": "probability"}
    quick = fit("y ~ x + C(site)", data, **options)
    monkeypatch.setattr("gee.sandwich.weighted.WeightedRows._is_wide", False)
    whole = fit("y ~ x + C(site)", data, **options)
    assert_allclose(quick.se, whole.se, rtol=1e-6)
    assert_allclose(quick.record.solution.leverage.bias, whole.record.solution.leverage.bias)


def test_few_clusters_keep_the_df_of_a_dense_design(monkeypatch):
    data = records(patients=10, visits=80, sites=125)
    formula = "count ~ x + arm + C(provider)"
    theirs = dense_fit(formula, data, family="poisson")
    assert_allclose(fit(formula, data, family="poisson").df, theirs.df)
    monkeypatch.setattr("gee.wide.sparse_fit.QUICK_WORK", 0)
    ours = fit(formula, data, family="poisson")
    assert isinstance(ours.record.solution, SparseSolution)
    assert_allclose(ours.means("arm").df, theirs.means("arm").df, rtol=0.01)
    widths = [np.diff(each.conf_int().values) for each in (ours, theirs)]
    assert_allclose(*widths, rtol=0.03)


def test_a_level_without_events_points_to_the_bar():
    empty = WIDE.assign(count=WIDE["count"] * (WIDE["site"] != 3))
    with pytest.raises(gee.SeparationError, match=r"only events: 3\. Absorb it"):
        fit("count ~ x + C(site)", empty, family="poisson")


def test_a_resample_that_separates_a_level_names_it():
    at_site = WIDE["site"] == 0
    data = WIDE.assign(count=WIDE["count"] * (~at_site | (WIDE["id"] == WIDE["id"][at_site].min())))
    with pytest.raises(gee.ConvergenceError, match=r"jackknife is not defined.*C\(site\)"):
        fit("count ~ x + C(site)", data, family="poisson", cov="jackknife")


def binary_levels(levels, rows):
    """Independent rows, in levels that have both outcomes."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"id": np.arange(levels * rows), "x": rng.normal(size=levels * rows)})
    data["site"] = data["id"] % levels
    data["event"] = 1 * (rng.logistic(size=len(data)) < data["x"])
    return data[data.groupby("site")["event"].transform("nunique") == 2]


@pytest.mark.parametrize("formula", ["event ~ x + C(site)", "event ~ 0 + C(site) + x"])
@pytest.mark.parametrize("fitter", [fit, dense_fit])
def test_small_binary_levels_have_one_verdict_however_they_are_solved(fitter, formula):
    with pytest.raises(gee.DataError, match=r"biases the other.*'y ~ x \| site'"):
        fitter(formula, binary_levels(160, 5), family="binomial")
    with pytest.raises(gee.DataError, match=r"by about 7% of an estimate, which is 1\.\d standard"):
        fitter(formula, binary_levels(125, 16), family="binomial")
    with pytest.warns(gee.GEEWarning, match="biases the other coefficients.*absorb it"):
        fitter(formula, binary_levels(20, 10), family="binomial")


@pytest.mark.parametrize(
    "options",
    [
        {"weights": "w", "weight_kind": "probability"},
        {"weights": "copies", "weight_kind": "frequency"},
        {"weights": gee.Propensity("arm ~ x")},
        {"strata": "region"},
        {"dropout": "~ x", "formula": "seen ~ x + C(site)"},
        {"dispersion": "~ arm"},
        {"family": "ordinal", "formula": "grade ~ x + C(site)"},
        {"family": "nominal", "formula": "grade ~ x + C(site)"},
        {"partitions": 2},
    ],
    ids=lambda options: str(options)[:30],
)
def test_small_levels_are_refused_in_fits_that_cannot_absorb_them(options):
    data = binary_levels(50, 16)
    rng = np.random.default_rng(1)
    data["w"] = rng.uniform(1, 3, len(data))
    data["arm"] = rng.integers(2, size=len(data))
    data["seen"] = data["event"].where(data["id"] % 17 > 0)
    data["grade"] = np.where(data["id"] // 50 < 3, data["id"] // 50, 0)
    data["grade"] += (data["id"] >= 150) * np.digitize(data["x"] + data["w"], [1.7, 2.3])
    data = data.assign(copies=1, region=data["id"] % 3)
    options = {"formula": "event ~ x + C(site)", "family": "binomial"} | options
    if partitions := options.pop("partitions", 0):
        data = pytest.importorskip("dask.dataframe").from_pandas(data, npartitions=partitions)
    with pytest.raises(gee.DataError, match=r"50 effects of site .*not in this kind of fit"):
        fit(data=data, **options)
    with pytest.warns(gee.GEEWarning, match="50 effects of site"):
        fit(data=data, cov="robust", **options)


def test_a_dense_separation_names_the_levels_and_the_bar():
    data = binary_levels(12, 40)
    data = data.assign(event=data["event"] * (data["site"] != 3))
    with pytest.raises(gee.SeparationError, match=r"only events: 3\. Absorb it.*x \| site"):
        fit("event ~ x + C(site)", data, family="binomial")


def test_ordinary_centres_and_other_links_are_not_refused():
    assert not fit("event ~ x + C(site)", binary_levels(20, 150), family="binomial").warnings
    small = binary_levels(60, 5)
    assert not fit("event ~ x + C(site)", small, family="poisson").warnings
    assert not fit("event ~ x + C(site)", small, family="binomial", penalty="firth").warnings


def test_a_bar_after_a_removed_intercept_absorbs_and_one_in_a_curve_is_refused():
    assert_allclose(fit("y ~ x - 1 | site", WIDE).params, fit("y ~ x | site", WIDE).params)
    with pytest.raises(gee.DataError, match="curve cannot have a"):
        gee.nonlinear("y ~ a * exp(b * x) | site", WIDE, groups="id", start={"a": 1, "b": 0.1})


def test_means_have_errors_beside_an_effect_for_each_cluster():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"id": np.repeat(np.arange(12), 2), "z": np.tile([0, 1], 12)})
    data["y"] = rng.poisson(20 * np.exp(0.3 * data["z"] + rng.normal(size=12)[data["id"]] / 2))
    with pytest.warns(gee.GEEWarning, match="With an effect for each cluster") as caught:
        result = fit("y ~ z + C(id)", data, family="poisson", cov="robust")
    assert "Drop" not in str(caught[0].message)
    # Here the means are those of the two columns of a paired table.
    table = data["y"].to_numpy().reshape(12, 2)
    means = result.means("z")
    assert_allclose(means.params, table.mean(axis=0))
    assert_allclose(means.se, table.std(axis=0) / np.sqrt(12))
    assert_allclose(means.contrast().se, np.diff(table).std() / np.sqrt(12))
    assert result.means("id").se.isnull().all()
    assert result.means(over="id").se.isnull().all()


def test_strata_refuse_a_correction_that_would_not_end():
    data = records(patients=1_500, visits=2, sites=300).assign(region=lambda d: d["id"] % 3)
    with pytest.raises(gee.DataError, match=r"past the limit.*cov='robust'"):
        fit("y ~ x + C(site)", data, strata="region")
