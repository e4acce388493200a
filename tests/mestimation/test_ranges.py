"""Intervals of bounded parameters, in everything that is made from a result."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import gee
from gee.inference.ranges import scale_within

X = np.random.default_rng(0).lognormal(1, 0.6, 25)


def log_interval(result, term="scale"):
    row = result.tidy().set_index("term").loc[term]
    half = stats.t.ppf(0.975, row.df) * row.std_error / row.estimate
    return row.estimate * np.exp([-half, half])


@pytest.fixture(scope="module")
def normal():
    return gee.mle(stats.norm, X)


@pytest.mark.parametrize(
    "derive",
    [
        lambda r: r,
        lambda r: r.with_cov("naive"),
        lambda r: r.select("scale"),
        lambda r: pickle.loads(pickle.dumps(r)).with_cov("jackknife"),
        lambda r: gee.pool([r, gee.mle(stats.norm, 1.2 * X)]),
        lambda r: gee.kl_projection(stats.t(9), stats.norm),
    ],
)
def test_a_scale_has_its_interval_on_the_log_scale(normal, derive):
    result = derive(normal)
    assert_allclose(result.conf_int().sel(term="scale"), log_interval(result))
    assert np.isnan(result.tidy()["p_value"].iloc[-1])


def test_a_location_keeps_the_t_interval(normal):
    test = stats.ttest_1samp(X, 0)
    assert_allclose(normal.conf_int()[0], test.confidence_interval(), rtol=1e-6)
    assert_allclose(normal.tidy()["p_value"][0], test.pvalue, rtol=1e-4)


def test_the_df_of_a_scale_fall_by_the_skewness_of_the_squares(normal):
    n = len(X)
    by_chance = 6 * (n - 2) / ((n + 1) * (n + 3))  # The variance of a normal sample's skewness.
    excess = stats.skew(np.square(X - X.mean())) ** 2 - by_chance
    assert_allclose(normal.df, [n - 1, 1 / (1 / (n - 1) + excess / n)], rtol=1e-5)
    assert_allclose(normal.transform(lambda b: b["scale"] ** 2).df, normal.df[1], rtol=1e-5)
    assert normal.df[1] < normal.wald_test("loc = 3, scale = 1").df_den < normal.df[0]


def test_a_gamma_on_twenty_rows_is_covered():
    rng = np.random.default_rng(0)
    limits = np.array([gee.mle(stats.gamma, rng.gamma(2, size=20)).conf_int() for _ in range(200)])
    assert np.mean((limits[..., 0] < [2, 1]) & (limits[..., 1] > [2, 1])) > 0.92


def test_rate_and_scale_give_one_interval():
    scale = gee.mle(stats.expon, X, cov="robust")
    bounds = {"rate": (0, None)}
    rate = gee.mle(
        lambda t, x: np.log(t[0]) - t[0] * x, X, {"rate": 1}, bounds=bounds, cov="robust"
    )
    assert_allclose(1 / rate.conf_int()[0, ::-1], scale.conf_int()[0], rtol=1e-7)
    assert_allclose(np.exp(scale.transform(np.log).conf_int()), scale.conf_int(), rtol=1e-7)


def test_a_probability_has_the_logit_interval():
    result = gee.mle(stats.bernoulli, 1.0 * (np.arange(40) < 2), cov="robust")
    half = stats.norm.ppf(0.975) * np.sqrt(1 / 2 + 1 / 38)
    assert_allclose(result.conf_int()[0], special.expit(np.log(2 / 38) + np.array([-half, half])))


@pytest.mark.parametrize(
    ("family", "values", "limits"),
    [
        (stats.gamma, (2, 0, 1), [(0, np.inf), (0, np.inf)]),
        (stats.nbinom, (2, 0.3), [(0, np.inf), (0, 1)]),
        (stats.zipf, (3,), [(1, np.inf)]),
        (stats.genextreme, (0.1, 0, 1), [(-np.inf, np.inf), (-np.inf, np.inf), (0, np.inf)]),
    ],
)
def test_shapes_have_scipys_ranges(family, values, limits):
    result = gee.mle(family, family.rvs(*values, size=200, random_state=0))
    found = np.broadcast_arrays(*result.record.quantities.scale.limits, result.params.values)
    assert list(zip(*found[:2], strict=True)) == limits


def test_a_correlation_has_fishers_interval_and_its_test():
    pairs = np.random.default_rng(1).multivariate_normal([0, 0], [[1, 0.6], [0.6, 1]], 30)

    def logpdf(theta, pairs):
        return stats.multivariate_normal([0, 0], [[1, theta[0]], [theta[0], 1]]).logpdf(pairs)

    result = gee.mle(logpdf, pairs, {"r": 0}, bounds={"r": (-1, 1)})
    fisher = result.transform(np.arctanh)
    assert_allclose(result.conf_int(), np.tanh(fisher.conf_int()), rtol=1e-6)
    assert_allclose(result.tidy()["p_value"], fisher.tidy()["p_value"], rtol=1e-5)


def test_far_bounds_change_nothing(normal):
    bounded = gee.mle(stats.norm, X, bounds={"loc": (-1e12, 1e15)})
    pd.testing.assert_frame_equal(bounded.tidy(), normal.tidy())


@pytest.mark.parametrize("low", [-np.inf, -3.0, 0.0, 0.2])
@pytest.mark.parametrize("high", [0.0, 0.9, np.inf])
def test_scales_are_rising_and_consistent(low, high):
    if low >= high:
        low -= 1
    scale = scale_within(low, high)
    eta = np.linspace(-2, 2, 9)
    values = scale.inverse(eta)
    assert ((values > low) & (values < high)).all()
    assert_allclose(scale.link(values), eta, atol=1e-12)
    slopes = (scale.inverse(eta + 1e-6) - scale.inverse(eta - 1e-6)) / 2e-6
    assert (slopes > 0).all()
    assert_allclose(scale.derivative(eta, values), slopes, rtol=1e-7)


def test_tests_agree_with_the_interval(normal):
    low, _ = normal.conf_int().sel(term="scale").values
    assert_allclose(normal.wald_test([[0, 1]], low).p_value, 0.05)
    with pytest.raises(gee.DataError, match="'scale' cannot be zero"):
        normal.wald_test("scale")
    with pytest.raises(gee.DataError, match=r"cannot equal 0\.$"):
        normal.wald_test("scale = 0")
    assert normal.tidy(adjust="max-t")["p_value"].isna().tolist() == [False, True]


@pytest.mark.parametrize("method", ["asymptotic", "bayesian_bootstrap"])
def test_draws_stay_in_range(method):
    result = gee.mle(
        lambda t, x: -np.log(t[0]) - x / t[0], X[:4], {"s": 1}, bounds={"s": (0, None)}
    )
    draws = result.draws(100, 2, method, seed=0)["params"]
    assert draws.min() > 0


def test_exponentiate_export_and_density(normal, tmp_path):
    assert_allclose(normal.tidy(exponentiate=True)["conf_low"], np.exp(normal.conf_int()[:, 0]))
    assert "exp(estimate)" in str(gee.table(normal, exponentiate=True))
    normal.export(tmp_path / "fit.csv")
    saved = pd.read_csv(tmp_path / "fit.csv")[["conf_low", "conf_high"]]
    assert_allclose(saved.iloc[1], log_interval(normal))
    assert "log scale for 'scale'" in str(normal)
    assert_allclose(gee.ppl.log_density(normal).estimate, normal.params)


def test_pool_refuses_other_bounds(normal):
    with pytest.raises(gee.DataError, match="bounds"):
        gee.pool([normal, gee.mle(stats.norm, X, bounds={"loc": (0, None)})])


def test_one_outlier_leaves_a_scale_two_df():
    result = gee.mle(stats.norm, np.append(np.random.default_rng(0).normal(size=200), 30))
    assert_allclose(result.df, [200, 2], rtol=1e-5)
    assert result.wald_test(["loc = 0", "scale = 1"]).df_den == pytest.approx(2)
