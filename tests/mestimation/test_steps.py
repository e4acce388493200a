"""Estimating functions with steps, and log densities with kinks."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats
from statsmodels.regression.quantile_regression import QuantReg

import gee

Y = np.random.default_rng(0).lognormal(size=201)
# Evenly spaced quantiles give a standard error that has no sampling noise.
GRID = stats.norm.ppf(np.arange(0.5, 2001) / 2001)


def median(theta, y):
    return 0.5 - (y <= theta[0])


def quantile_regression(x, y, level=0.5, start=0.0, **options):
    def psi(theta, data):
        x, y = data
        return x * (level - (y <= x @ theta))[:, None]

    return gee.mestimate(psi, (x, y), {"b": np.full(x.shape[1], start)}, **options)


def design(seed, rows, width):
    rng = np.random.default_rng(seed)
    x = np.column_stack([np.ones(rows), rng.normal(size=(rows, width - 1))])
    return x, x.sum(axis=1) + rng.normal(size=rows)


def linear_program(x, y, level):
    """The exact estimate, as the multipliers of the dual problem."""
    q, r = np.linalg.qr(x)
    dual = optimize.linprog(-y, A_eq=q.T, b_eq=(1 - level) * q.sum(axis=0), bounds=(0, 1))
    return np.linalg.solve(r, -dual.eqlin.marginals)


@pytest.mark.parametrize("y", [Y, Y[1:]], ids=["odd", "even"])
def test_median_however_it_is_written(y):
    ways = [
        (median, 0),
        (lambda t, y: (y < t[0]) - 0.5, 1e5),
        (lambda t, y: np.sign(y - t[0]), -300),
        (lambda t, y: np.sign(t[0] - y), np.median(y)),
    ]
    first, *others = [gee.mestimate(psi, y, {"m": start}) for psi, start in ways]
    for result in (first, *others):
        assert_allclose(result.params, np.median(y), rtol=1e-7)
        assert_allclose(result.se, first.se, rtol=1e-3)
    assert_allclose(first.scores.sum(), 0, atol=1e-6)


@pytest.mark.parametrize(("shift", "unit"), [(0, 1), (1e6, 1), (0, 1e-9), (1e12, 1e10)])
@pytest.mark.parametrize("level", [0.5, 0.9])
def test_quantile_has_its_asymptotic_standard_error(level, shift, unit):
    y = shift + unit * GRID
    result = gee.mestimate(lambda t, y: level - (y <= t[0]), y, {"q": 0})
    expected = np.sqrt(level * (1 - level) / len(y)) / stats.norm.pdf(stats.norm.ppf(level))
    assert_allclose(result.se, unit * expected, rtol=0.03)
    exact = np.quantile(y, level, method="inverted_cdf")
    assert_allclose(result.params, exact, rtol=0, atol=1e-6 * unit)


def test_df_are_half_of_the_rows_that_inform_the_slope():
    result = gee.mestimate(median, GRID, {"m": 0})
    within = np.count_nonzero(np.abs(GRID) < 3 * result.se.item())
    assert_allclose(result.df, within / 2, rtol=0.05)
    assert_allclose(result.wald_test("m = 0.05").df_den, result.df, rtol=1e-6)


@pytest.mark.parametrize(("level", "width", "start"), [(0.5, 3, 0), (0.9, 2, 100), (0.25, 8, -9)])
def test_quantile_regression_matches_statsmodels(level, width, start):
    x, y = design(width, 301, width)
    result = quantile_regression(x, y, level, start)
    assert_allclose(result.params, QuantReg(y, x).fit(level, p_tol=1e-9).params, atol=1e-4)
    assert_allclose(result.params, linear_program(x, y, level), atol=1e-6)


def test_years_and_their_squares():
    x, y = design(0, 301, 2)
    years = np.vander(2000 + 5 * x[:, 1], 3, increasing=True)
    raw = quantile_regression(years, y)
    centred = quantile_regression(np.vander(5 * x[:, 1], 3, increasing=True), y)
    assert_allclose(years @ raw.params.values, years @ linear_program(years, y, 0.5), atol=1e-5)
    assert_allclose(raw.se[2], centred.se[2], rtol=0.02)


def test_two_even_groups_give_the_difference_of_their_medians():
    arm = np.arange(200) % 2
    result = quantile_regression(np.column_stack([np.ones(200), arm]), Y[1:])
    first, second = np.median(Y[1:].reshape(-1, 2), axis=0)
    assert_allclose(result.params, [first, second - first], atol=1e-6)


def test_clustered_quantile_regression_has_the_sandwich_of_the_true_density():
    rng = np.random.default_rng(1)
    site = np.arange(20_000) // 5
    x = np.column_stack([np.ones(20_000), site % 2, rng.normal(size=20_000)])
    y = (rng.normal(size=4_000)[site] + rng.normal(size=20_000)) / np.sqrt(2)
    result = quantile_regression(x, y, groups=site)
    scores = (x * (0.5 - (y <= 0))[:, None]).reshape(-1, 5, 3).sum(axis=1)
    influence = scores @ np.linalg.inv(stats.norm.pdf(0) * x.T @ x)
    assert_allclose(result.se, np.linalg.norm(influence, axis=0), rtol=0.1)


def test_equations_in_another_order():
    x, y = design(2, 201, 3)

    def psi(theta, y):
        return x[:, ::-1] * (0.5 - (y <= x @ theta))[:, None]

    result = gee.mestimate(psi, y + 50, {"b": np.zeros(3)})
    assert_allclose(result.params, linear_program(x, y + 50, 0.5), atol=1e-5)


@pytest.mark.parametrize("y", [GRID, GRID[:-1] + 1000], ids=["odd", "even and far"])
def test_positive_mean_deviation(y):
    """Stefanski and Boos (2002). For a symmetric law its influence is that of |y − median|."""

    def psi(theta, y):
        return np.column_stack(
            [2 * (y - theta[1]) * (y > theta[1]) - theta[0], median(theta[1:], y)]
        )

    result = gee.mestimate(psi, y, {"deviation": 0, "median": 0})
    excess = np.maximum(y - np.median(y), 0)
    assert_allclose(result.params, [2 * excess.mean(), np.median(y)], rtol=0, atol=1e-6)
    influence = 2 * excess - np.sign(y - np.median(y)) / (2 * stats.norm.pdf(0))
    assert_allclose(result.se[0], influence.std() / np.sqrt(len(y)), rtol=0.02)


def test_hodges_lehmann():
    y = GRID[2::5] + 3

    def psi(theta, y):
        excess = (y[:, None] + y <= 2 * theta[0]).mean(axis=1) - 0.5
        return 2 * excess - excess.mean()

    y = y + np.random.default_rng(0).normal(0, 1e-3, len(y))
    result = gee.mestimate(psi, y, {"centre": 0})
    assert_allclose(result.params, np.median(y[:, None] + y) / 2, atol=1e-5)
    assert_allclose(result.se, np.sqrt(np.pi / 3 / len(y)), rtol=0.02)


def test_huber_with_a_median_scale():
    def psi(theta, y):
        z = (y - theta[0]) / theta[1]
        return np.column_stack([z.clip(-1.345, 1.345), 0.5 - (np.abs(z) <= 0.6745)])

    y = np.exp(GRID)
    result, expected = gee.mestimate(psi, y, {"m": 0, "s": 1}), gee.huber("y ~ 1", {"y": y})
    assert_allclose(result.params, [expected.params.item(), expected.scale], rtol=1e-6)
    assert_allclose(result.se[0], expected.se[0], rtol=0.03)


def test_a_defined_parameter_beside_quantiles():
    def psi(theta, y):
        low, high, spread = theta
        return np.column_stack([0.25 - (y <= low), 0.75 - (y <= high), 0 * y + high - low - spread])

    result = gee.mestimate(psi, Y, {"low": 0, "high": 0, "spread": 0})
    assert_allclose(result.params[2], stats.iqr(Y), rtol=1e-6)
    assert_allclose(result.se[2], result.transform(lambda t: t[1] - t[0]).se[0], rtol=1e-6)


def test_weighted_medians_leave_the_propensity_model_exact():
    rng = np.random.default_rng(3)
    x = np.column_stack([np.ones(200), rng.normal(size=200)])
    treated = rng.binomial(1, special.expit(x[:, 1]))
    y = x[:, 1] + rng.normal(size=200)

    def logistic(theta, _):
        return x * (treated - special.expit(x @ theta[:2]))[:, None]

    def psi(theta, _):
        weights = treated / special.expit(x @ theta[:2])
        return np.column_stack([logistic(theta, _), weights * median(theta[2:], y)])

    result = gee.mestimate(psi, None, {"b": np.zeros(2), "median": 0}, cov="robust")
    alone = gee.mestimate(logistic, None, {"b": np.zeros(2)}, cov="robust")
    assert_allclose(result.params[:2], alone.params, atol=1e-7)
    assert_allclose(result.se[:2], alone.se, rtol=1e-5)
    weights = treated / special.expit(x @ alone.params.values)
    expected = np.quantile(y, 0.5, weights=weights, method="inverted_cdf")
    assert_allclose(result.params[2], expected, atol=1e-6)


def sensitivity(theta, y):
    mean, variance, share = theta
    case = np.arange(len(y)) % 2
    controls = np.column_stack([y - mean, (y - mean) ** 2 - variance]) * (1 - case)[:, None]
    return np.column_stack([controls, case * ((y + 2 > mean + 1.645 * variance**0.5) - share)])


def test_a_step_at_an_estimated_cut_off_keeps_its_slope():
    result = gee.mestimate(sensitivity, np.repeat(GRID, 2), {"mean": 0, "var": 1, "share": 0.5})
    share = stats.norm.cdf(0.355)
    variance = share * (1 - share) + stats.norm.pdf(0.355) ** 2 * (1 + 1.645**2 / 2)
    assert_allclose(result.se[2], np.sqrt(variance / 2001), rtol=0.03)
    assert_allclose(result.with_cov("robust").se[0], GRID.std() / 2001**0.5, rtol=1e-7)
    assert "in 1 of 3 equations" in str(result)
    assert_allclose(result.with_cov("bootstrap", replicates=60).se[2], result.se[2], rtol=0.25)


@pytest.mark.parametrize("seed", range(10))
def test_the_step_is_found_among_many_parameters(seed):
    def psi(theta, y):
        step = (y[:, 8] > theta[seed % 8] - theta[(seed + 3) % 8]) - theta[8]
        return np.column_stack([y[:, :8] - theta[:8], step])

    y = np.random.default_rng(seed).normal(size=(400, 9))
    result = gee.mestimate(psi, y, {"b": np.zeros(9)})
    # Without the step's slope it would be 0.025.
    assert_allclose(result.se[8], np.sqrt((0.25 + 1 / np.pi) / 400), rtol=0.2)


def test_a_staircase_of_small_steps_keeps_its_slope():
    def psi(theta, y):
        below = np.searchsorted(GRID, theta[0] - y[:, 1]) / len(GRID)
        return np.column_stack([y[:, 0] - theta[0], below - theta[1]])

    y = np.random.default_rng(0).normal(size=(400, 2))
    result = gee.mestimate(psi, y, {"shift": 0, "area": 0})
    assert_allclose(result.se[1], np.sqrt((1 / 12 + 1 / (4 * np.pi)) / 400), rtol=0.08)


@pytest.mark.parametrize("y", [GRID, GRID[1:]], ids=["root at a jump", "root between jumps"])
def test_a_smooth_part_and_a_step_in_one_parameter(y):
    psi = gee.mestimate(lambda t, y: y - t[0] + np.sign(y - t[0]), y, {"m": 3})
    likelihood = gee.mle(lambda t, y: -((y - t[0]) ** 2) / 2 - np.abs(y - t[0]), y, {"m": 3})
    slope = 1 + 2 * stats.norm.pdf(0)
    expected = np.sqrt((2 + 2 * np.sqrt(2 / np.pi)) / len(y)) / slope
    assert_allclose([psi.se, likelihood.se], expected, rtol=0.02)
    assert_allclose(likelihood.naive_se, (slope * len(y)) ** -0.5, rtol=0.02)


@pytest.mark.parametrize("rows", [6, 12, 40])
@pytest.mark.parametrize("seed", range(4))
def test_curves_and_kinks_keep_their_exact_derivative(rows, seed):
    y = np.random.default_rng(seed).normal(size=rows)

    def psi(theta, y):
        z = (y - theta[0]) / theta[1]
        return np.column_stack([z.clip(-1.5, 1.5), (z**2 - 1) / theta[1]])

    result = gee.mestimate(psi, y, {"m": 0, "s": 1})
    centre, scale = result.params.values
    z = (y - centre) / scale
    inside = np.abs(z) < 1.5
    bread = [[inside.sum(), z @ inside], [2 * z.sum() / scale, 2 * rows / scale]]
    assert_allclose(result.bread, np.array(bread) / scale, rtol=1e-6, atol=1e-6)


def test_jackknife_is_refused_and_the_bootstraps_work():
    result = gee.mestimate(median, GRID[::5], {"m": 0})
    with pytest.raises(gee.DataError, match="jackknife is inconsistent"):
        result.with_cov("jackknife")
    assert_allclose(result.with_cov("bootstrap", replicates=150).se, result.se, rtol=0.15)
    draws = result.draws(100, 2, "bayesian_bootstrap", seed=0)["params"]
    assert_allclose(draws.std(), result.se[0], rtol=0.1)


def test_jacobian_must_hold_the_slope_of_the_steps():
    density = len(GRID) * stats.norm.pdf(0)
    result = gee.mestimate(median, GRID, {"m": 1}, jacobian=lambda t, y: -density)
    assert_allclose(result.se, np.sqrt(np.pi / 2 / len(GRID)), rtol=1e-3)
    with pytest.raises(gee.DataError, match="slope of psi's steps"):
        gee.mestimate(
            lambda t, y: y - t + np.sign(y - t), GRID, {"m": 1}, jacobian=lambda t, y: 2001
        )


def test_heavy_ties_are_refused_and_slight_ones_are_not():
    with pytest.raises(gee.DataError, match="rows are tied"):
        gee.mestimate(median, np.round(3 * GRID), {"m": 1})
    with pytest.raises(gee.DataError, match="rows are tied"):
        gee.mle(stats.laplace, np.round(3 * GRID))
    result = gee.mestimate(median, np.round(GRID, 2), {"m": 1})
    assert_allclose(result.se, np.sqrt(np.pi / 2 / len(GRID)), rtol=0.07)


@pytest.mark.parametrize("table", [dict, pd.DataFrame, pl.DataFrame])
def test_a_comparison_does_not_hide_missing_values(table):
    data = table({"other": np.full(202, np.nan), "y": np.append(np.nan, Y)})
    with pytest.raises(gee.DataError, match=r"'y' is missing in 1 row.*higher"):
        gee.mestimate(lambda t, d: median(t, np.asarray(d["y"])), data, {"m": 0})

    def masked(theta, data):
        y = np.asarray(data["y"])
        return ~np.isnan(y) * median(theta, y)

    assert_allclose(gee.mestimate(masked, data, {"m": 0}).params, np.median(Y), rtol=1e-7)


@pytest.mark.parametrize("y", [Y, Y[1:]], ids=["odd", "even"])
def test_laplace_location(y):
    result = gee.mle(stats.laplace, y, max_iter=30)
    assert_allclose(result.params, stats.laplace.fit(y), rtol=1e-5)
    assert_allclose(result.se[0], gee.mestimate(median, y, {"m": 0}).se[0], rtol=0.1)


@pytest.mark.parametrize("seed", range(5))
def test_a_log_density_that_jumps_is_refused(seed):
    y = np.random.default_rng(seed).normal(size=60)
    with pytest.raises(gee.ConvergenceError, match="jump"):
        gee.mle(lambda t, y: -((y - t[0]) ** 2) / 2 + 0.5 * (y > t[0]), y, {"m": 1}, max_iter=30)
