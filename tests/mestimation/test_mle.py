import math
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import special, stats

import gee

RNG = np.random.default_rng(0)
X, COUNTS = RNG.lognormal(1, 0.6, 200), RNG.negative_binomial(2, 0.2, 200)
SITE = np.arange(200) // 10


def exponential(theta, x):
    return math.log(theta["rate"]) - theta["rate"] * x


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_exponential_rate_on_data_from_anywhere(unit):
    x = X * unit
    se = x.std(ddof=1) / x.mean() ** 2 / len(x) ** 0.5
    by_function = gee.mle(exponential, x, {"rate": 1}, cov="df")
    by_scipy = gee.mle(stats.expon, x, cov="df").transform(lambda b: 1 / b["scale"])
    for result in (by_function, by_scipy):
        assert_allclose(result.params, 1 / x.mean(), rtol=1e-8)
        assert_allclose(result.se, se, rtol=1e-7)
    assert_allclose(by_function.with_cov("naive").se, 1 / x.mean() / len(x) ** 0.5, rtol=1e-7)


def test_gamma_against_its_derivatives():
    result = gee.mle(stats.gamma, pd.DataFrame({"x": X, "site": SITE}), groups="site", cov="robust")
    a, _, scale = stats.gamma.fit(X, floc=0)
    scores = np.column_stack([np.log(X / scale) - special.digamma(a), X / scale**2 - a / scale])
    information = 200 * np.array([[special.polygamma(1, a), 1 / scale], [1 / scale, a / scale**2]])
    sums = scores.reshape(20, 10, 2).sum(axis=1)
    influence = sums @ np.linalg.inv(information)
    assert list(result.params.term) == ["a", "scale"]
    assert result.fixed == {"loc": 0}
    assert_allclose(result.params, [a, scale], rtol=1e-8)
    assert_allclose(result.bread, information, rtol=1e-7)
    assert_allclose(result.scores, sums, atol=1e-7)
    assert_allclose(result.cov, influence.T @ influence, rtol=1e-6)
    assert_allclose(result.log_likelihood, result.distribution.logpdf(X).sum())


@pytest.mark.parametrize(
    ("name", "data", "held"),
    [
        ("norm", X + 1e6, {}),
        ("t", X, {}),
        ("cauchy", X, {}),
        ("genextreme", X, {}),
        ("lognorm", X, {"loc": 0}),
        ("weibull_min", 1e6 * X, {"loc": 0}),
        ("beta", X / 30, {"loc": 0, "scale": 1}),
        ("pareto", X + 1, {"loc": 0, "scale": 1}),
    ],
)
def test_at_least_as_likely_as_scipys_fit(name, data, held):
    family = getattr(stats, name)
    result, theirs = (
        gee.mle(family, data),
        family.fit(data, **{f"f{k}": v for k, v in held.items()}),
    )
    assert result.fixed == held
    assert -1e-8 < result.log_likelihood - family.logpdf(data, *theirs).sum() < 1e-4


def test_discrete_and_fixed():
    poisson = gee.mle(stats.poisson, COUNTS + 2, fixed={"loc": 2})
    assert_allclose(poisson.params, COUNTS.mean())
    assert_allclose(poisson.se / poisson.naive_se, (COUNTS.var() / COUNTS.mean()) ** 0.5)
    assert "naive SE" in str(poisson)
    assert "sandwich SE" in str(poisson.with_cov("naive"))
    assert_allclose(gee.mle(stats.binom, COUNTS, fixed={"n": 90}).params, COUNTS.mean() / 90)
    theirs = sm.NegativeBinomial(COUNTS, np.ones(200)).fit(method="newton", disp=0)
    assert_allclose(gee.mle(stats.nbinom, COUNTS).params[0], 1 / theirs.params[1], rtol=1e-6)


def test_regression_likelihood_matches_fit():
    data = pd.DataFrame({"y": COUNTS, "year": 2000 + 3 * X, "site": SITE})

    def logpdf(theta, data):
        eta = np.vander(data["year"], 3, increasing=True) @ theta["b"]
        return data["y"].to_numpy() * eta - np.exp(eta)

    ours = gee.mle(logpdf, data, {"b": np.zeros(3)}, "site")
    other = gee.fit("y ~ year + I(year**2)", data, groups="site", family="poisson")
    for member in ("params", "se", "df"):  # Year and year² have a condition number of 1e12.
        assert_allclose(getattr(ours, member), getattr(other, member), rtol=1e-5)


def test_leverages_do_not_depend_on_how_the_parameters_are_written():
    def logpdf(theta, x):
        return stats.gamma.logpdf(x, theta["a"], scale=theta["scale"])

    assert_allclose(gee.mle(logpdf, X[:30], {"a": 2, "scale": 1}).df, 29, rtol=1e-5)


def test_function_with_a_fixed_parameter():
    result = gee.mle(
        lambda t, x: stats.norm.logpdf(x, t["mu"], t["sd"]), X, {"mu": 0}, fixed={"sd": 2}
    )
    assert_allclose([result.params[0], result.naive_se[0]], [X.mean(), 2 / 200**0.5])


def test_bounds_are_never_crossed():
    seen = []

    def logpdf(theta, x):
        seen.append(theta["rate"])
        return exponential(theta, x)

    result = gee.mle(logpdf, 100 * X, {"rate": 5}, bounds={"rate": (0, None)})
    assert min(seen) > 0
    assert_allclose(result.params, 0.01 / X.mean())


@pytest.mark.parametrize(
    ("model", "data", "options"),
    [
        (stats.poisson, np.zeros(20), {}),
        (stats.nbinom, COUNTS % 2, {}),
        (stats.norm, np.ones(20), {}),
        (lambda t, x: -((x - t[0] - t[1]) ** 2), X, {"start": {"a": 0, "b": 0}}),
        (exponential, X, {"start": {"rate": 2}, "bounds": {"rate": (1, None)}}),
    ],
)
def test_no_interior_maximum(model, data, options):
    with pytest.raises(gee.ConvergenceError, match="`fixed`"):
        gee.mle(model, data, **options)


@pytest.mark.parametrize(
    ("model", "data", "options", "message"),
    [
        (stats.gamma, X - 2, {}, "outside the support"),
        (stats.poisson, X, {}, "outside the support"),
        (stats.gamma, pd.Series([1, None, 2], name="cost"), {}, "'cost' has 1 missing"),
        (stats.gamma, ["a", "b"], {}, "array of numbers"),
        (stats.gamma, pd.DataFrame({"a": X, "b": X}), {}, "one column"),
        (stats.gamma, X, {"fixed": {"shape": 2}}, "not a parameter"),
        (stats.gamma(2), X, {}, "not frozen"),
        (stats.gamma, X, {"start": {"loc": -1}}, "not estimated"),
        (stats.uniform, X, {}, "nothing to estimate"),
        (stats.binom, COUNTS, {}, "whole number"),
        (exponential, X, {"start": {"rate": 1}, "fixed": {"rat": 1}}, "Did you mean 'rate'"),
        (exponential, X, {}, "`start` must be a dict"),
        (lambda t, x: exponential(t, x).sum(), X, {"start": {"rate": 1}}, "Do not sum"),
    ],
)
def test_bad_input(model, data, options, message):
    with pytest.raises(gee.DataError, match=message):
        gee.mle(model, data, **options)


def test_refits_pickles_and_pools():
    x = X.copy()
    result = gee.mle(stats.expon, x, groups=SITE)
    x[:] = 1
    shifts = [X[site != SITE].mean() - X.mean() for site in range(20)]
    jackknife = pickle.loads(pickle.dumps(result)).with_cov("jackknife")
    assert_allclose(jackknife.se, np.sqrt(0.95 * np.square(shifts).sum()), rtol=1e-6)
    pooled = gee.pool([result, gee.mle(stats.expon, 1.1 * X, groups=SITE)])
    assert_allclose(pooled.params, 1.1**0.5 * X.mean())
    assert "Imputations" in str(pooled)


def test_the_objective_is_the_log_likelihood():
    solved = gee.mle(exponential, X, {"rate": 1}).record.solution
    (unit,) = solved.basis[0]
    objective = solved.objective()
    fall, slope = objective.fall(np.array([0.5 / unit]))
    assert_allclose(fall, 200 * (np.log(2 / X.mean()) - 1) + 0.5 * X.sum())
    assert_allclose(slope / unit, X.sum() - 200 / 0.5)
    assert_allclose(objective.curvature / unit**2, 200 * X.mean() ** 2)


def test_large_data_start_from_a_pilot():
    x = np.random.default_rng(1).gamma(3, 2, 60_000)
    assert_allclose(gee.mle(stats.gamma, x).params, stats.gamma.fit(x, floc=0)[::2], rtol=1e-8)


def test_import_leaves_out_slow_scipy_modules():
    code = "import gee, sys; assert not {'scipy.stats', 'scipy.optimize'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_von_mises_keeps_its_period():
    x = stats.vonmises(2, 1).rvs(300, random_state=1)
    result = gee.mle(stats.vonmises, x)
    assert result.fixed == {"scale": 1}
    assert_allclose(result.params, stats.vonmises.fit(x)[:2], rtol=1e-6)


def test_held_value_may_lie_on_its_bound():
    result = gee.mle(stats.gamma, X, fixed={"a": 1}, bounds={"a": (1, None)})
    assert_allclose(result.params, X.mean())


def test_bounds_that_are_not_numbers():
    with pytest.raises(gee.DataError, match="low, high"):
        gee.mle(stats.gamma, X, bounds={"a": ("low", None)})


def test_new_style_distribution_works_only_as_a_function():
    pytest.importorskip("scipy", minversion="1.15")
    for refused in (
        lambda: gee.mle(stats.Normal, X),
        lambda: gee.mle(stats.Normal(), X),
        lambda: gee.kl_divergence(stats.Normal(), stats.norm()),
        lambda: gee.kl_projection(stats.norm(), stats.Normal),
    ):
        with pytest.raises(gee.DataError, match=r"[Nn]ew-style"):
            refused()

    def logpdf(theta, x):
        return stats.Normal(mu=theta[0], sigma=theta[1]).logpdf(x)

    result = gee.mle(logpdf, X, {"mu": 0, "sigma": 1})
    assert_allclose(result.se, gee.mle(stats.norm, X).se, rtol=1e-6)


@pytest.mark.parametrize("sign", [1, -1])
def test_separation_has_no_maximum(sign):
    event = COUNTS % 2 == 1
    z = event * (SITE < 5) if sign == 1 else 1 - event * (SITE < 5)

    def logpdf(theta, _):
        return special.log_expit(np.where(event, 1, -1) * (theta[0] + theta[1] * z))

    with pytest.raises(gee.ConvergenceError):
        gee.mle(logpdf, None, {"a": 0, "b": 0})
