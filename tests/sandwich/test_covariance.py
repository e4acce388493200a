"""The covariances, their degrees of freedom, and the rule behind the default."""

import numpy as np
import pandas as pd
import pytest
from dense import Dense
from numpy.testing import assert_allclose, assert_array_equal
from outside import COMPUTED, read
from panels import panel
from scipy import stats

import gee

FORMULA = "y ~ arm + x"


def fit(data, formula=FORMULA, **options):
    return gee.fit(formula, data, **{"groups": "id", "time": "t", **options})


@pytest.mark.parametrize("clusters", [10, 60, 80, 100, 130, 400])
def test_auto_follows_the_worst_bias(clusters):
    data = panel(clusters, clusters, 3, 0.1)
    result = fit(data, corr="exchangeable")
    bias = Dense(FORMULA, data, result.params, "gaussian", "identity", "exchangeable").bias()
    assert result.cov_type == ("robust" if bias <= 0.025 else "kc")
    assert np.isinf(result.df).all() == (bias <= 0.025)
    if result.cov_type == "kc":
        assert f"{bias:.1%} too small" in " ".join(str(result).split())


@pytest.mark.parametrize(("treated", "expected"), [(38, "kc"), (42, "robust")])
def test_one_rare_dummy_decides_a_large_study(treated, expected):
    data = panel(0, 3000, 2, 0).assign(rare=lambda d: 1 * (d["id"] < treated))
    assert fit(data, "y ~ rare").cov_type == expected


@pytest.mark.parametrize("visits", [2, 6])
def test_the_series_for_small_leverage_is_as_exact_as_the_dense_form(visits):
    data = panel(1, 500, visits, 0.1, "binomial").assign(rare=lambda d: 1 * (d["id"] % 40 == 0))
    formula = "y ~ arm + x + rare"
    result = fit(data, formula, family="binomial", corr="ar1", cov="kc", tol=1e-12)
    dense = Dense(formula, data, result.params, "binomial", "logit", "ar1")
    assert_allclose(result.cov, dense.sandwich(-0.5), rtol=1e-8)
    assert_allclose(result.df, [dense.satterthwaite(row) for row in np.eye(4)], rtol=1e-7)


def test_many_contrasts_get_the_df_that_each_would_alone():
    data = panel(2, 60)
    result = fit(data, corr="ar1", cov="kc")
    pd.testing.assert_frame_equal(
        result.predict(data).head(3), result.predict(data.head(3)), rtol=1e-9
    )


def test_each_covariance_has_its_own_reference_distribution():
    result = fit(panel(clusters=12), corr="exchangeable")
    for name in ("robust", "naive"):
        assert np.isinf(result.with_cov(name).df).all()
    for name in ("md", "fg", "mbn", "df", "jackknife"):
        assert_array_equal(result.with_cov(name).df, 9)
    assert_allclose(result.with_cov("df").cov, result.with_cov("robust").cov * 12 / 9)
    assert_allclose(result.with_cov("md", df="satterthwaite").df, result.df)
    other = result.with_cov("robust", df=7.5)
    row = other.tidy(level=0.9).iloc[1]
    assert_allclose(row["conf_high"], row["estimate"] + stats.t.ppf(0.95, 7.5) * row["std_error"])
    assert_allclose(row["p_value"], 2 * stats.t.sf(abs(row["statistic"]), 7.5))
    assert_allclose(other.means("arm").contrast().se, row["std_error"])
    assert other.means("arm").contrast().df == other.anova().loc[0, "df_den"] == 7.5


@pytest.mark.parametrize(
    ("family", "corr"),
    [
        ("negative_binomial", "ar1"),
        ("binomial", "exchangeable"),
        ("gamma", "car1"),
        ("gaussian", gee.Nested("room")),
        ("ordinal", "exchangeable"),
    ],
)
def test_resampling_equals_real_refits(family, corr):
    data, options = (
        panel(5, 16, 6, 0.1, family),
        {"family": family, "corr": corr, "weights": "w", "weight_kind": "precision"},
    )
    result, ids = fit(data, **options), np.unique(data["id"])
    shifts = np.array([fit(data[data["id"] != i], **options).params - result.params for i in ids])
    assert_allclose(result.with_cov("jackknife").cov, shifts.T @ shifts * 15 / 16, rtol=1e-5)
    rng, estimates = np.random.default_rng(3), []
    for _ in range(4):
        drawn = [
            data[data["id"] == i].assign(id=n) for n, i in enumerate(rng.integers(16, size=16))
        ]
        estimates.append(fit(pd.concat(drawn), **options).params)
    bootstrap = result.with_cov("bootstrap", replicates=4, seed=3)
    assert_allclose(bootstrap.cov, np.cov(np.transpose(estimates)), rtol=1e-5)


def test_the_bootstrap_is_seeded_and_ignores_row_order():
    data = panel(clusters=60)
    first, second = (fit(d, cov="bootstrap", replicates=300) for d in (data, data[::-1]))
    assert_allclose(first.cov, second.cov, rtol=1e-8)
    assert_allclose(first.se, first.with_cov("robust").se, rtol=0.15)


def test_the_bootstrap_reports_resamples_without_an_estimate():
    data = panel(clusters=20).assign(rare=lambda d: 1 * (d["id"] < 3))
    with pytest.warns(gee.GEEWarning, match="bootstrap resamples had no estimate"):
        fit(data, "y ~ rare", cov="bootstrap", replicates=200)


@pytest.mark.parametrize(
    "cov", ["auto", "robust", "md", "fg", "mbn", "df", "jackknife", "bootstrap"]
)
def test_what_one_cluster_determines_has_no_standard_error(cov):
    data = panel(clusters=20).assign(lone=lambda d: 1 * (d["id"] == 4))
    with pytest.warns(gee.GEEWarning, match="One cluster alone determines 'lone'"):
        result = fit(data, "y ~ lone + x", corr="exchangeable", cov=cov, replicates=30)
    table = result.tidy().set_index("term")
    assert table.loc["lone"].drop("estimate").isna().all()
    assert table.drop("lone").notna().all(axis=None)
    assert result.means("lone").se.isnull().values.tolist() == [False, True]
    assert_array_equal(result.predict(data)["conf_low"].isna(), data["lone"] == 1)
    assert np.isnan(result.wald_test("lone").p_value) and np.isnan(
        result.score_test("lone").p_value
    )
    assert result.with_cov("naive").se.notnull().all()


def test_cluster_fixed_effects_leave_the_slope_its_corrected_error():
    data = panel(clusters=9, skipped=0)
    with pytest.warns(gee.GEEWarning, match="One cluster alone"):
        result = fit(data, "y ~ x + C(id)")
    dense = Dense("y ~ x + C(id)", data, result.params, "gaussian", "identity", "independence")
    assert_allclose(result.se.sel(term="x"), np.sqrt(dense.sandwich(-0.5)[1, 1]), rtol=1e-8)
    assert_allclose(result.df.sel(term="x"), dense.satterthwaite(np.eye(10)[1]), rtol=1e-8)


def test_a_stepped_wedge_fits_with_fewer_clusters_than_terms():
    data = panel(0, 6, 70, 0).assign(t=lambda d: d["t"] % 7)
    data["on"] = 1 * (data["t"] > data["id"])
    result = fit(data, "y ~ on + C(t)", corr="exchangeable")
    assert result.se.notnull().all() and result.cov_type == "kc"
    with pytest.raises(gee.DataError, match="more clusters than coefficients"):
        result.with_cov("md")
    with pytest.raises(gee.DataError, match="too few clusters"):
        result.with_cov("robust").wald_test("C(t)")


def test_the_summary_flags_a_term_below_four_df():
    data = panel(clusters=30).assign(rare=lambda d: 1 * (d["id"] < 3))
    assert "under 4 df: 'rare'" in str(fit(data, "y ~ rare + x"))


def test_hotelling_test_matches_clubsandwich():
    pigs = read("dietox.csv").query("cluster % 5 == 0 and wave <= 3 + cluster % 9")
    result = gee.fit("Weight ~ Time + Cu + Start", pigs, groups="cluster")
    for expected in COMPUTED["hotelling"]["tests"]:
        test = result.wald_test(np.eye(5)[expected["terms"]])
        for name in ("statistic", "df_den", "p_value"):
            assert_allclose(getattr(test, name), expected[name], rtol=1e-7)
    one, row = result.wald_test("Start"), result.tidy().iloc[-1]
    assert_allclose([one.df_den, one.p_value], [row["df"], row["p_value"]])


def test_a_sandwich_that_is_zero_is_not_significant():
    data = panel(skipped=0, visits=4).assign(y=lambda d: d["t"] <= 1 + (d["arm"] == "control"))
    with pytest.warns(gee.GEEWarning, match="exactly the same estimate"):
        result = fit(data, "y ~ arm", family="binomial")
    assert result.tidy()["p_value"].isna().all()
