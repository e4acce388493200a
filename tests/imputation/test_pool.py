"""Rubin's rules."""

import numpy as np
import pandas as pd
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
    return [
        gee.fit(formula, each, groups="id", time="t", family="binomial", **options)
        for each in filled
    ]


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


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ({"corr": gee.AR1(0.1)}, {"corr": gee.AR1(0.9)}, r"corr = 'ar1 \(alpha=0.9\)'"),
        ({"corr": gee.Toeplitz(1)}, {"corr": gee.Toeplitz(2)}, "lags=2"),
        ({"corr": "ar1"}, {"corr": "ar1", "convention": "geepack"}, "convention"),
        ({}, {"dispersion": 1}, "dispersion"),
        ({"weights": "w"}, {"weights": "w", "weight_kind": "precision"}, "weight_kind"),
        ({"formula": "y ~ x + offset(o)"}, {"formula": "y ~ x + offset(2 * o)"}, "offsets"),
        ({"formula": "I(y > 0) ~ x"}, {"formula": "I(y < 1) ~ x"}, "outcome"),
        ({"cov": "kc"}, {"cov": "kc", "df": 5}, "different covariances"),
    ],
)
def test_any_other_difference_than_the_imputed_values_is_refused(first, second, message):
    with pytest.raises(gee.DataError, match=message):
        gee.pool([imputed_fits(**first)[0], imputed_fits(**second)[1]])


def test_opposite_events_and_other_subjects_are_refused():
    data = panel(family="binomial")
    status = np.array(["case", "control"])[data["y"]]
    orders = [["case", "control"], ["control", "case"]]
    frames = [data.assign(s=pd.Categorical(status, order, ordered=True)) for order in orders]
    with pytest.raises(gee.DataError, match="event"):
        gee.pool(gee.fit("s ~ x", each, groups="id", family="binomial") for each in frames)
    with pytest.raises(gee.DataError, match="the cluster 40"):
        gee.pool(gee.fit("y ~ x", data.assign(id=data["id"] + k), groups="id") for k in (0, 1))


def test_coefficients_are_pooled_on_the_first_fits_terms():
    raw = gee.pool(imputed_fits("y ~ x + I(x**2)"))
    learned = gee.pool(imputed_fits("y ~ poly(x, 2)"))
    rows = panel(1, 4, 3)
    estimate = learned.params.to_dataset(name="params").expand_dims(["chain", "draw"])
    drawn = learned.predict(rows, "link", draws=estimate)["params"].values.ravel()
    assert_allclose(drawn, raw.predict(rows, "link")["estimate"], rtol=1e-7)
    assert_allclose(learned.wald_test("poly(x, 2)").chi2, raw.wald_test(np.eye(3)[1:]).chi2)


def test_splines_with_other_knots_and_ranges_pool():
    data = panel(0, 200, 3, 0)
    lost = data["x"].abs() > 1.5
    fits = [
        gee.fit("y ~ bs(x, df=5)", data.assign(x=data["x"] * (1 - lost * m / 9)), groups="id")
        for m in range(4)
    ]
    pooled = gee.pool(fits)
    rows = pd.DataFrame({"x": [-1.0, 0.0, 1.0]})
    estimate = pooled.params.to_dataset(name="params").expand_dims(["chain", "draw"])
    drawn = pooled.predict(rows, draws=estimate)["params"].values.ravel()
    expected = pooled.predict(rows)
    assert (np.abs(drawn - expected["estimate"]) < 0.1 * expected["std_error"]).all()


def test_draws_reach_each_imputations_own_columns():
    pooled = gee.pool(imputed_fits("y ~ arm + poly(x, 2)"))
    estimate = pooled.params.to_dataset(name="params").expand_dims(["chain", "draw"])
    drawn = pooled.means("arm", scale="link", draws=estimate)["params"].values.ravel()
    plain = gee.pool(imputed_fits("y ~ arm + x + I(x**2)"))
    same = plain.params.to_dataset(name="params").expand_dims(["chain", "draw"])
    assert_allclose(drawn, plain.means("arm", scale="link", draws=same)["params"].values.ravel())


def test_fits_to_other_visits_are_refused():
    data = panel(skipped=0)
    with pytest.raises(gee.DataError, match="other times"):
        gee.pool(gee.fit("y ~ x", data[data["t"] != t], groups="id", time="t") for t in (1, 2))


@pytest.mark.parametrize("corr", [gee.OddsRatios("exchangeable"), gee.OddsRatios("unstructured")])
def test_odds_ratios_between_visits_are_pooled_as_logs(corr):
    fits = imputed_fits("y ~ arm", corr=corr)
    each = [fit.alpha_estimates() for fit in fits]
    logs = [np.log(own.params) for own in each]
    centre, se = rubin(logs, [own.se / own.params for own in each])
    for pooled in (gee.pool(fits).alpha_estimates(), gee.pool(each)):
        assert_allclose(np.log(pooled.params), centre)
        assert_allclose(pooled.se / pooled.params, se)
        assert "pooled by Rubin's rules" in " ".join(str(gee.table(pooled)).split())


def test_a_pooled_correlation_keeps_its_scale():
    fit = imputed_fits("y ~ arm", corr="exchangeable")[0]
    own = fit.alpha_estimates()
    pooled = gee.pool([fit] * 3).alpha_estimates()
    assert_allclose(pooled.params, own.params)
    assert_allclose(gee.pool([own] * 3, df=np.inf).se, own.se)
    assert_allclose(pooled.conf_int(), own.conf_int(), atol=0.005)


def test_combined_results_are_pooled_as_their_parts_are():
    def effects(fit):
        means = fit.means("arm")
        return {"difference": means.contrast(), "ratio": means.contrast(effect="ratio")}

    fits = imputed_fits("y ~ arm + x")
    each = [gee.combine(effects(fit)) for fit in fits]
    expected = pd.concat(part.tidy() for part in effects(gee.pool(fits)).values())
    columns = ["estimate", "std_error", "df", "conf_low", "conf_high", "p_value"]
    pooled = gee.pool(each)
    assert_allclose(pooled.tidy()[columns], expected[columns])
    adjusted = gee.pool(own.select(["difference", "ratio"], adjust="bonferroni") for own in each)
    assert_allclose(adjusted.tidy()["p_value"], (2 * expected["p_value"]).clip(upper=1))
    with pytest.raises(gee.DataError, match="Result 2 differs from the first in its 'terms'"):
        gee.pool([each[0], each[1].select("ratio")])
    with pytest.raises(gee.DataError, match="pooled already"):
        gee.pool([pooled, pooled])


def test_df_above_the_number_of_subjects_are_kept():
    options = {"groups": "id", "time": "t", "corr": "exchangeable", "equal_variances": True}
    fit = gee.mmrm("y ~ arm * C(t)", panel(0, 20, 4, 0, "gaussian"), **options)
    assert fit.df.max() > fit.n_groups
    assert_allclose(gee.pool([fit] * 3).df, fit.df * (fit.df + 1) / (fit.df + 3))
