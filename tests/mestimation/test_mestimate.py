import math
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, special, stats

import gee
from gee.mestimation.equations import derivatives

X = np.random.default_rng(0).gamma(2, 3, 60)


@pytest.fixture
def trial():
    rng = np.random.default_rng(1)
    site = rng.permutation(np.repeat(np.arange(12), np.arange(4, 16)))
    data = pd.DataFrame({"site": site, "treat": 1.0 * (site < 3), "x": rng.normal(size=len(site))})
    return data.assign(
        y=rng.binomial(1, 0.4, len(site)), year=rng.uniform(1990, 2010, len(site)), one=1.0
    )


def logistic(data, columns, **options):
    def psi(theta, data):
        x = data[columns].to_numpy()
        return x * (data["y"].to_numpy() - special.expit(x @ theta))[:, None]

    return gee.mestimate(psi, data, dict.fromkeys(columns, 0.0), **options)


def as_gee(data, columns, groups="site", **options):
    formula = "y ~ 0 + " + " + ".join(columns)
    return gee.fit(formula, data, groups=groups, family="binomial", tol=1e-10, **options)


def moments(theta, x):
    mean, variance, cv = theta
    return np.column_stack(
        [x - mean, (x - mean) ** 2 - variance, 0 * x + variance**0.5 / mean - cv]
    )


def moments_jacobian(theta, x):
    mean, variance, _ = theta
    last = [-(variance**0.5) / mean**2, 0.5 / variance**0.5 / mean, -1]
    return np.array([[[-1, 0, 0], [-2 * (each - mean), -1, 0], last] for each in x])


START = {"mean": 1, "variance": 1, "cv": 1}


def test_exponential_rate():
    result = gee.mestimate(lambda t, x: 1 / t["rate"] - x, X, {"rate": 1}, cov="df")
    assert_allclose(result.params, 1 / X.mean(), rtol=1e-12)
    assert_allclose(result.se, X.std(ddof=1) / X.mean() ** 2 / len(X) ** 0.5, rtol=1e-8)


def test_default_for_a_small_mean_is_the_t_interval():
    result = gee.mestimate(lambda t, x: x - t[0], X[:9], {"mean": 0})
    assert_allclose(result.conf_int()[0], stats.ttest_1samp(X[:9], 0).confidence_interval())


@pytest.mark.parametrize("cov", ["auto", "robust", "md", "fg", "df", "jackknife", "bootstrap"])
def test_glm_score_matches_fit(trial, cov):
    columns, options = ["one", "treat", "x"], {"cov": cov, "replicates": 12}
    trial["treat"] = trial["site"] % 2.0 if cov == "bootstrap" else trial["treat"]
    ours, other = (
        logistic(trial, columns, groups="site", **options),
        as_gee(trial, columns, **options),
    )
    pd.testing.assert_frame_equal(ours.tidy(), other.tidy(), rtol=1e-6)
    assert_allclose(ours.scores, other.scores * other.dispersion, atol=1e-7)
    tests = (each.wald_test(["treat", "x"]).p_value for each in (ours, other))
    assert_allclose(*tests, rtol=1e-6)


@pytest.mark.parametrize("columns", [["one", "large", "small"], ["one", "year", "square"]])
def test_scales_and_collinearity_cost_no_accuracy(trial, columns):
    data = trial.assign(large=1e6 * trial.x, small=1e-6 * trial.treat, square=trial.year**2)
    ours, other = logistic(data, columns, groups="site"), as_gee(data, columns)
    assert_allclose(ours.params, other.params, rtol=1e-7)
    # The sandwich of year and year² has a condition number of 1e11.
    assert_allclose(ours.se, other.se, rtol=1e-4 if "year" in columns else 1e-7)


@pytest.mark.parametrize("unit", [1e-6, 0.1, 1, 1e6])
def test_stacked_equations_in_any_units(unit):
    x = X * unit
    result = gee.mestimate(moments, x, START, cov="robust")
    theta = [x.mean(), x.var(), x.std() / x.mean()]
    influence = moments(theta, x) @ np.linalg.inv(moments_jacobian(theta, x).sum(axis=0)).T
    assert_allclose(result.params, theta, rtol=1e-9)
    assert_allclose(result.cov, influence.T @ influence, rtol=1e-6)


@pytest.mark.parametrize(("cov", "power"), [("md", -1), ("kc", -0.5)])
def test_corrections_of_an_asymmetric_bread(cov, power):
    groups = np.repeat(np.arange(8), [2, 3, 4, 5, 6, 8, 12, 20])
    result = gee.mestimate(moments, X, START, groups, cov=cov)
    rows, slopes = (f(result.params.values, X) for f in (moments, moments_jacobian))
    inverse, expected = np.linalg.inv(slopes.sum(axis=0)), np.zeros((3, 3))
    for cluster in range(8):
        rest = np.eye(3) - inverse @ slopes[groups == cluster].sum(axis=0)
        shift = (
            linalg.fractional_matrix_power(rest, power) @ inverse @ rows[groups == cluster].sum(0)
        )
        expected += np.outer(shift, shift).real
    assert_allclose(result.cov, expected, rtol=1e-6)


def test_stacked_difference_rests_on_the_few_treated_clusters(trial):
    def psi(t, d):
        means = (1 - d.treat) * (d.x - t["a"]), d.treat * (d.x - t["b"])
        return np.column_stack([*means, d.one * (t["b"] - t["a"] - t["gap"])])

    result = gee.mestimate(psi, trial, {"a": 0, "b": 0, "gap": 0}, "site")
    other = gee.fit("x ~ treat", trial, groups="site")
    assert_allclose(result.se[2], other.se[1], rtol=1e-7)
    assert 2 < result.df[2] < 3.5


def test_given_jacobian():
    numerical = gee.mestimate(moments, X, START)
    for jacobian in (moments_jacobian, lambda t, x: -moments_jacobian(t, x).sum(axis=0)):
        given = gee.mestimate(moments, X, START, jacobian=jacobian)
        assert_allclose(given.cov, numerical.cov, rtol=1e-7)
        assert_allclose(given.bread, numerical.bread, rtol=1e-7, atol=1e-6)
    with pytest.raises(gee.DataError, match="not averaged"):
        gee.mestimate(moments, X, START, jacobian=lambda t, x: moments_jacobian(t, x).mean(0))
    with pytest.raises(gee.DataError, match="jacobian returned the shape"):
        gee.mestimate(moments, X, START, jacobian=lambda t, x: np.ones(3))


def test_jacobian_that_is_off_by_more_than_chance_is_refused():
    x = np.random.default_rng(4).gamma(2, 3, 2000)
    with pytest.raises(gee.DataError, match="is 2 to 2 times"):
        gee.mestimate(lambda t, x: x - t[0], x, {"mean": 0}, jacobian=lambda t, x: -2 * len(x))

    def stacked(theta, x):
        return np.column_stack([x - theta[0], x[::-1] - theta[0] - theta[1]])

    with pytest.raises(gee.DataError, match="gives standard errors"):
        gee.mestimate(stacked, x, {"a": 0, "b": 0}, jacobian=lambda t, x: -len(x) * np.eye(2))


def test_refit_under_weights():
    solved = gee.mestimate(moments, X, START).record.solution
    weights = np.arange(60.0)
    assert_allclose((solved.basis @ solved.refit(weights))[0], np.average(X, weights=weights))


@pytest.mark.parametrize("cov", ["auto", "jackknife"])
def test_a_parameter_of_one_cluster_has_no_standard_error(trial, cov):
    data, columns = trial.assign(lone=1.0 * (trial.site == 9)), ["one", "x", "lone"]
    with pytest.warns(gee.GEEWarning, match="One cluster alone determines 'lone'"):
        ours, other = (
            logistic(data, columns, groups="site", cov=cov),
            as_gee(data, columns, cov=cov),
        )
    assert np.isnan(ours.se[2])
    assert_allclose(ours.se, other.se, rtol=1e-5)


def test_large_data_need_few_passes_and_no_leverages():
    rng, calls = np.random.default_rng(2), []
    x = np.column_stack([np.ones(150_000), rng.normal(size=(150_000, 3))])
    y = rng.poisson(np.exp(x @ [1, 0.3, 0, -0.2]))

    def psi(theta, data):
        calls.append(len(data[1]))
        return data[0] * (data[1] - np.exp(data[0] @ theta["b"]))[:, None]

    result = gee.mestimate(psi, (x, y), {"b": np.zeros(4)})
    mean = np.exp(x @ result.params.values)
    influence = x * (y - mean)[:, None] @ np.linalg.inv(x.T * mean @ x)
    assert_allclose(result.se, np.linalg.norm(influence, axis=0), rtol=1e-6)
    assert np.abs(influence.sum(axis=0)).max() < 1e-10
    assert result.cov_type == "robust"
    assert calls.count(len(y)) <= 18


def test_rare_level_is_corrected_when_only_heavy_rows_are_kept(monkeypatch):
    monkeypatch.setattr(derivatives, "KEPT_VALUES", 0)
    monkeypatch.setattr(derivatives, "MAX_VALUES", 400)
    y = np.random.default_rng(3).binomial(1, 0.5, 3000)
    data = pd.DataFrame({"one": 1.0, "rare": 1.0 * (np.arange(3000) < 8), "y": y})
    ours, other = logistic(data, ["one", "rare"]), as_gee(data, ["one", "rare"], None)
    assert_allclose(ours.se, other.se, rtol=1e-3)  # The others have a leverage of 1/3000.
    assert_allclose(ours.df[1], other.df[1], rtol=1e-3)


@pytest.mark.parametrize(
    ("psi", "start", "message"),
    [
        (lambda t, x: t[0] ** 2 + x, [1], "No root"),
        (lambda t, x: np.exp(t[0]) * x, [1], "No root"),
        (lambda t, x: np.column_stack([x - t.sum(), 2 * (x - t.sum())]), [0, 0], "singular"),
        (lambda t, x: np.column_stack([x - t[0], x - t[0]]), [0, 0], r"singular.*t\[1\]"),
        (lambda t, x: 1.5 - (x <= t[0]), [0], "No root"),
        (lambda t, x: np.outer(0.5 - (x <= t.sum()), [1, 2]), [0, 0], "singular"),
    ],
)
def test_no_root_or_singular_bread(psi, start, message):
    with pytest.raises(gee.ConvergenceError, match=message):
        gee.mestimate(lambda t, _: psi(t, X), None, {"t": start})


@pytest.mark.parametrize("coded", [lambda event: event, lambda event: 1 - event])
def test_separation_is_no_root(trial, coded):
    with pytest.raises(gee.ConvergenceError):
        logistic(trial.assign(z=coded(trial.y * trial.treat)), ["one", "z"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"psi": lambda t, x: moments(t, x).T}, "Transpose"),
        ({"psi": lambda t, x: moments(t, x).sum(axis=0)}, r"must return \(60, 3\)"),
        ({"start": {"mean": 1}, "psi": lambda t, x: np.c_[x - t, x**2 - t]}, "more equations"),
        ({"start": {"mean": 1}, "psi": lambda t, x: np.array([x - t, x**2 - t])}, "more equations"),
        ({"psi": lambda t, x: moments(t, x)[:, :2]}, r"fewer equations \(2\)"),
        ({"psi": lambda t, x: x - t[0]}, r"fewer equations \(1\)"),
        ({"psi": lambda t, x: moments(t, x)[:12]}, "pass the clusters as `groups`"),
        ({"psi": lambda t, x: x - t["men"]}, "Did you mean 'mean'"),
        ({"start": START | {"variance": -1}}, "not finite at the start"),
        ({"start": [1, 1, 1]}, "must be a dict"),
        ({"start": {"b": np.zeros(301)}}, "limit"),
        ({"data": np.append(X, np.nan)}, "missing there"),
        ({"groups": np.ones(60)}, "two clusters"),
        ({"groups": np.arange(59)}, "60 rows"),
        ({"groups": [None] + ["a"] * 29 + ["b"] * 30}, "`groups` is missing"),
        ({"groups": "site"}, "Pass an array"),
        ({"cov": "naive"}, "not defined here"),
    ],
)
def test_bad_input(change, message):
    with pytest.raises(gee.DataError, match=message):
        gee.mestimate(**{"psi": moments, "data": X, "start": START} | change)


def test_missing_column_is_named(trial):
    trial.loc[5, "x"] = np.nan
    with pytest.raises(gee.DataError, match=r"position 5\. Values of 'x' are missing"):
        logistic(trial, ["one", "x"])


def test_missing_values_do_not_count_as_below_a_fixed_limit():
    data = pd.DataFrame({"pressure": np.append(X, np.nan), "unused": np.nan, "text": "a"})
    with pytest.raises(gee.DataError, match=r"'pressure' is missing in 1 row.*lower"):
        gee.mestimate(lambda t, d: (d.pressure > 5) - t[0], data, {"share": 0})
    with pytest.raises(gee.DataError, match="'pressure' is missing"):
        gee.mle(lambda t, d: -(((d.pressure > 5) - t[0]) ** 2), data, {"share": 0})

    def observed(theta, data):
        return data.pressure.notna() * ((data.pressure > 5) - theta[0])

    assert_allclose(gee.mestimate(observed, data, {"share": 0}).params, np.mean(X > 5))


def test_random_psi_is_refused():
    rng = np.random.default_rng(0)
    with pytest.raises(gee.GEEError):
        gee.mestimate(lambda t, x: x + rng.normal(size=60) - t[0], X, {"mean": 0})


def test_result_pickles_and_ignores_later_changes(trial):
    result = logistic(trial, ["one", "x"], groups="site")
    expected = result.with_cov("jackknife").se
    trial.loc[:, "x"] = 0.0
    assert_allclose(pickle.loads(pickle.dumps(result)).with_cov("jackknife").se, expected)


def test_changed_closure_is_noticed():
    x = X.copy()
    result = gee.mestimate(lambda t, _: x - t[0], None, {"mean": 0})
    x += 1
    with pytest.raises(gee.GEEError, match="no longer gives"):
        result.with_cov("jackknife")
    with pytest.raises(gee.GEEError, match="no longer gives"):
        result.draws(2, 1, "bayesian_bootstrap")


def test_psi_may_fill_one_array():
    out = np.empty(60)
    result = gee.mestimate(lambda t, x: np.subtract(x, t[0], out=out), X, {"m": 0}, cov="df")
    assert_allclose(result.se, stats.sem(X))


def test_psi_may_raise_outside_its_domain():
    result = gee.mestimate(lambda t, x: np.log(x) - math.log(t[0]), X, {"centre": 1000})
    assert_allclose(result.params, stats.gmean(X))


def test_bayesian_bootstrap_spreads_as_the_sandwich():
    result = gee.mestimate(moments, X, START)
    draws = result.draws(100, 2, "bayesian_bootstrap", seed=0)["params"]
    assert_allclose(draws.std(["chain", "draw"]), result.se, rtol=0.2)


def test_start_where_psi_is_flat():
    result = gee.mestimate(lambda t, x: np.clip(x - t[0], -3, 3), X + 1000, {"centre": 0})
    assert_allclose(result.params, gee.huber("y ~ 1", {"y": X + 1000}, k=3, scale=1).params)


def test_pool_follows_rubin():
    fits = [gee.mestimate(moments, X + shift, START) for shift in (0, 0.1, 0.3)]
    between = np.var([fit.params for fit in fits], axis=0, ddof=1)
    within = np.mean([fit.se**2 for fit in fits], axis=0)
    assert_allclose(gee.pool(fits).se ** 2, within + 4 / 3 * between)


@pytest.mark.parametrize("cov", ["robust", "kc", "jackknife"])
def test_predictions_from_raw_years_keep_their_errors(cov):
    data = gee.datasets.load("orthodont").eval("year = 4 * age + 1960.0")
    x = np.vander(data["year"], 3, increasing=True)

    def psi(theta, data):
        return x * (data["distance"].to_numpy() - x @ theta)[:, None]

    result = gee.mestimate(psi, data, {"b": np.zeros(3)}, groups="subject", cov=cov)
    plain = gee.fit("distance ~ year + I(year**2)", data, groups="subject", cov=cov)
    expected = plain.predict(data.head(1))["std_error"].item()
    assert np.sqrt(result.wald_test(x[:1], x[0] @ result.params.values + 1).chi2) == pytest.approx(
        1 / expected, rel=1e-4
    )


@pytest.mark.parametrize("seed", range(6))
def test_complete_separation_has_no_root(seed):
    def psi(theta, x):
        residual = (x > 0) - special.expit(theta[0] + theta[1] * x)
        return np.column_stack([residual, x * residual])

    with pytest.raises(gee.ConvergenceError):
        gee.mestimate(psi, np.random.default_rng(seed).normal(size=600), {"a": 0, "b": 0})


def test_a_list_of_groups_that_leaves_one_row_each_is_refused():
    data = pd.DataFrame({"id": np.repeat(range(9), 2), "t": [0, 1] * 9, "y": np.arange(18.0)})
    with pytest.raises(gee.DataError, match="has one row"):
        gee.mestimate(lambda theta, d: d["y"] - theta[0], data, {"mean": 0}, ["id", "t"])
