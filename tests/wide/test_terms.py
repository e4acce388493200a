"""A wide factor as an ordinary term, and an effect for each cluster."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from records import dense_fit, fit, records

import gee
from gee.wide.plain import SparseSolution

pytestmark = pytest.mark.filterwarnings("ignore:One cluster alone")
WIDE = records(patients=400, visits=3, sites=125)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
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
    if "corr" in options:
        assert_allclose(ours.alpha_estimates().se, theirs.alpha_estimates().se, rtol=0.1)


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


def test_a_level_without_events_and_small_binary_levels_point_to_the_bar():
    empty = WIDE.assign(count=WIDE["count"] * (WIDE["site"] != 3))
    with pytest.raises(gee.SeparationError, match=r"only events: 3\. Absorb it"):
        fit("count ~ x + C(site)", empty, family="poisson")
    mixed = WIDE[WIDE.groupby("site")["event"].transform("nunique") == 2]
    mixed = pd.concat([mixed, mixed.assign(site=mixed["site"] + 500, id=mixed["id"] + 500)])
    with pytest.warns(gee.GEEWarning, match="biases the other coefficients.*absorb it"):
        fit("event ~ x + C(site)", mixed, family="binomial")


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
