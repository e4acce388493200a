"""Rubin's rules."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from outside import COMPUTED, read
from panels import panel
from scipy import special

import gee


def imputed_fits(formula="y ~ arm * C(t) + x", clusters=40, **options):
    data, rng = panel(0, clusters, 3, 0, "binomial"), np.random.default_rng(0)
    lost = rng.random(len(data)) < 0.2
    filled = [
        data.assign(
            y=data["y"].mask(lost, rng.integers(2, size=len(data))), x=data["x"] + lost * m / 9
        )
        for m in range(5)
    ]
    return [gee.fit(formula, each, groups="id", family="binomial", **options) for each in filled]


def rubin(estimates, errors):
    variance = np.mean(np.square(errors), axis=0) + 1.2 * np.var(estimates, axis=0, ddof=1)
    return np.mean(estimates, axis=0), np.sqrt(variance)


def test_matches_mice():
    data, expected = read("orthodont.csv"), COMPUTED["pool"]
    row = np.arange(1, len(data) + 1)
    sets = [
        data.eval("distance = distance + @shift")
        for shift in 3 * (row % 3 == 0) * np.sin(np.outer(range(1, 6), row**2))
    ]
    formula = "distance ~ age11 + female + w_obs"
    pooled = gee.pool(gee.fit(formula, each, groups="cluster", cov="naive") for each in sets)
    for name in ("params", "se", "df", "fmi"):
        assert_allclose(getattr(pooled, name), expected[name], rtol=1e-8)
    test = pooled.wald_test(["female", "w_obs"])
    for name in ("statistic", "df_den", "p_value"):
        assert_allclose(getattr(test, name), expected[name], rtol=1e-8)


def test_the_df_come_from_each_fits_own():
    fits = imputed_fits()
    pooled = gee.pool(fits)
    assert (pooled.df < np.mean([fit.df for fit in fits], axis=0)).all()
    same = gee.pool([fits[0]] * 3)
    assert_allclose(same.df, fits[0].df * (fits[0].df + 1) / (fits[0].df + 3))
    assert_allclose(
        pooled.wald_test("x").p_value, pooled.tidy().set_index("term").loc["x", "p_value"]
    )
    assert pooled.anova()["p_value"].between(0, 1).all()


def test_means_contrasts_and_predictions_are_pooled_one_by_one():
    fits = imputed_fits()
    pooled = gee.pool(fits)
    each = [fit.means("arm", by="t").contrast() for fit in fits]
    contrasts = pooled.means("arm", by="t").contrast()
    assert_allclose(
        [contrasts.params, contrasts.se], rubin([c.params for c in each], [c.se for c in each])
    )
    new = panel(1, 4, 3)
    each = [fit.predict(new, "link") for fit in fits]
    estimate, error = rubin([p["estimate"] for p in each], [p["std_error"] for p in each])
    assert_allclose(pooled.predict(new, "link")["std_error"], error)
    assert_allclose(pooled.predict(new)["estimate"], special.expit(estimate))


def test_fits_of_different_models_are_refused():
    first = imputed_fits()[0]
    for others, message in [
        ([], "at least two"),
        (imputed_fits("y ~ x"), "other terms"),
        (imputed_fits(link="probit"), "link = 'probit'"),
        (imputed_fits(clusters=41), "n_obs"),
        (imputed_fits(cov="md"), "different covariances"),
        (imputed_fits(weights="w"), "weights = .w."),
        (imputed_fits(penalty="firth"), "Firth"),
    ]:
        with pytest.raises(gee.DataError, match=message):
            gee.pool([first, *others])


def test_raw_years_keep_their_digits():
    data, tests = panel(0, 60, 6), []
    for year in ("t", "(t + 2000)"):
        formula = f"I(y + noise) ~ I({year}) + I({year}**2) + I({year}**3)"
        sets = [data.assign(noise=np.sin(m * data.index)) for m in range(1, 6)]
        pooled = gee.pool(gee.fit(formula, each, groups="id") for each in sets)
        tests.append(pooled.wald_test(np.eye(4)[1:]).tidy())
    assert_allclose(*tests, rtol=1e-4)
