"""Draws from the sampling distribution and the Bayesian bootstrap, and what takes them."""

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from panels import panel
from scipy import special
from specimens import (
    FITS,
    REGRESSIONS,
    RESULTS,
    assert_t_widths,
    dated,
    fit,
    one_cluster_alone,
    pooled,
    specimen,
)

import gee


def flat(draws):
    values = draws["params"].to_numpy()
    return values.reshape(-1, *values.shape[2:])


def assert_tails(values, low, high, tail):
    """Each limit cuts off its share of the draws, within 4.5 Monte Carlo errors."""
    error = 4.5 * np.sqrt(tail * (1 - tail) / len(values))
    assert_allclose((values < np.asarray(low)).mean(axis=0), tail, atol=error)
    assert_allclose((values > np.asarray(high)).mean(axis=0), tail, atol=error)


def at_estimate(result):
    return result.params.expand_dims(chain=[0], draw=[0]).to_dataset()


@pytest.mark.parametrize("method", ["asymptotic", "bayesian_bootstrap"])
def test_form_and_seed(method):
    result = specimen("gaussian")
    draws = result.draws(5, chains=3, method=method, seed=1)
    assert list(draws) == ["params"]
    assert draws["params"].dims == ("chain", "draw", "term")
    assert draws["params"].shape == (3, 5, 3)
    assert list(draws["term"].values) == list(result.params["term"].values)
    assert len(np.unique(draws["params"])) == 45
    xr.testing.assert_identical(draws, result.draws(5, 3, method.upper(), np.random.default_rng(1)))
    assert not draws.equals(result.draws(5, 3, method, seed=2))


@pytest.mark.parametrize("name", RESULTS)
def test_draws_agree_with_conf_int(name):
    result = specimen(name)
    values = flat(result.draws(10_000, seed=0))
    for level in (0.5, 0.95, 0.99):
        assert_tails(values, *result.conf_int(level).values.T, (1 - level) / 2)


def test_normal_draws_have_the_covariance():
    result = specimen("logit")
    scale = np.outer(result.se, result.se)
    drawn = np.cov(flat(result.draws(20_000, seed=0)).T)
    assert_allclose(drawn / scale, result.cov / scale, atol=0.015)


def test_equal_df_give_the_f_test_its_level():
    result = fit(clusters=9, cov="md")
    errors = flat(result.draws(10_000, seed=0)) - result.params.values
    statistics = np.sum(errors @ np.linalg.inv(result.cov.values) * errors, axis=1) / 3
    assert_tails(statistics, *special.fdtri(3, 6, [0.05, 0.95]), 0.05)


@pytest.mark.parametrize(
    "formula", ["y ~ year + I(year**2)", "y ~ year + I(year**2) + I(year**3)", "y ~ arm * year"]
)
def test_ill_conditioned_draws_predict_accurately(formula):
    data = dated()
    result, rows = gee.fit(formula, data, groups="id", cov="md"), data[:12]
    exact, drawn = result.predict(rows), result.predict(rows, draws=result.draws(5000, seed=0))
    assert_tails(flat(drawn), exact["conf_low"], exact["conf_high"], 0.025)


def test_ill_conditioned_pooled_draws_predict_accurately():
    result, rows = pooled("y ~ year + I(year**2) + I(year**3)", cov="robust"), dated()[:12]
    exact, drawn = result.predict(rows), result.predict(rows, draws=result.draws(5000, seed=0))
    # The t distribution with 20 df or more has a standard deviation of at most 1.06.
    assert_allclose(flat(drawn).std(axis=0) / exact["std_error"], 1.03, atol=0.05)


@pytest.mark.parametrize("formula", ["y ~ year + temperature", "y ~ arm * year + temperature"])
def test_unequal_df_do_not_inflate_predictions(formula):
    data = dated()
    result = gee.fit(formula, data, groups="id")
    draws = result.draws(10_000, seed=0)
    assert np.ptp(result.df.values) > 5
    assert_tails(flat(draws), *result.conf_int().values.T, 0.025)
    low, high = np.quantile(flat(result.predict(data[:20], draws=draws)), [0.025, 0.975], axis=0)
    assert_t_widths(high - low, result, data[:20])


def test_singular_covariances_keep_their_constraints():
    pairs = fit(formula="y ~ site", cov="robust").means("site").contrast("pairwise")
    values = flat(pairs.draws(5000, seed=0))
    assert_allclose(values[:, 0] + values[:, 2], values[:, 1], atol=1e-12)
    assert_tails(values, *pairs.conf_int().values.T, 0.025)
    few = gee.fit("y ~ C(t)", panel(clusters=4, skipped=0), groups="id")
    assert_tails(flat(few.draws(5000, seed=0)), *few.conf_int().values.T, 0.025)


def test_a_constant_is_drawn_as_itself():
    result = specimen("gaussian").transform(lambda b: {"one": 1.0, "x": b["x"]})
    assert (flat(result.draws(10, seed=0))[:, 0] == 1).all()
    assert (flat(specimen("gaussian").transform(lambda b: 1.0).draws(10, seed=0)) == 1).all()


@pytest.mark.parametrize("method", ["asymptotic", "bayesian_bootstrap"])
def test_a_term_without_a_standard_error_has_no_draws(method):
    with pytest.warns(gee.GEEWarning, match="One cluster alone"):
        result = one_cluster_alone()
    values = flat(result.draws(10, method=method, seed=0))
    assert np.isnan(values[:, 2]).all()
    assert np.isfinite(values[:, :2]).all()


def test_the_bootstrap_is_a_linear_map_of_fits_under_dirichlet_weights():
    data = dated(family="poisson")
    options = {"formula": "y ~ arm + x", "groups": "id", "family": "poisson", "cov": "robust"}
    result = gee.fit(data=data, **options)
    drawn = flat(result.draws(8, 1, "bayesian_bootstrap", seed=4)) - result.params.values
    every_weights = np.random.default_rng(4).dirichlet(np.ones(30), 8)
    refits = [gee.fit(data=data, weights=w[data["id"]], **options).params for w in every_weights]
    shifts = np.array(refits) - result.params.values
    assert_allclose(shifts @ np.linalg.lstsq(shifts, drawn)[0], drawn, atol=1e-6)


def test_the_bootstrap_has_the_fits_own_intervals_with_few_clusters():
    result = specimen("gaussian")
    values = flat(result.draws(1500, 1, "bayesian_bootstrap", seed=0))
    widths = np.diff(np.quantile(values, [0.025, 0.975], axis=0), axis=0)[0]
    assert_allclose(widths, np.diff(result.conf_int().values)[:, 0], rtol=0.12)


def test_draws_of_means_allow_for_the_sample_of_covariates():
    data = panel(0, 100)
    data["base"] = np.random.default_rng(2).normal(size=100)[data["id"]]
    result = gee.fit("I(y + 3 * base) ~ arm + base", data, groups="id")
    drawn = result.means("arm", draws=result.draws(2000, seed=0))
    means = result.means("arm")
    assert_allclose(flat(drawn).std(axis=0), means.se, rtol=0.05)
    assert_allclose(np.diff(flat(drawn)).std(), means.contrast().se, rtol=0.05)


@pytest.mark.parametrize("name", FITS)
def test_the_bootstrap_has_the_spread_of_the_sandwich(name):
    result = specimen(name).with_cov("robust")
    values = flat(result.draws(200, 1, "bayesian_bootstrap", seed=0))
    # The Monte Carlo error is 0.07 for a mean and 0.05 for a spread; the rest is small samples.
    assert_allclose((values.mean(axis=0) - result.params) / result.se, 0, atol=0.4)
    assert_allclose(values.std(axis=0) / result.se, 1, atol=0.28)


@pytest.mark.parametrize("name", [*REGRESSIONS, "pooled"])
def test_the_estimate_as_a_draw_gives_the_estimates(name):
    result, rows = specimen(name), panel()[:7].set_axis(list("abcdefg"))
    draws = at_estimate(result).isel(term=slice(None, None, -1))
    for scale in ("response", "link"):
        predicted = result.predict(rows, scale, draws=draws)
        assert list(predicted["row"].values) == list("abcdefg")
        assert_allclose(flat(predicted).ravel(), result.predict(rows, scale)["estimate"])
    slope = "t" if name == "dropout" else "x"
    for ask in (
        lambda **given: result.means("arm", **given),
        lambda **given: result.means("arm", at={slope: [1, 2]}, average="grid", **given),
        lambda **given: result.slopes(slope, by="arm", **given),
    ):
        xr.testing.assert_allclose(ask(draws=draws), at_estimate(ask()))


def test_means_and_predictions_are_taken_at_each_draw():
    data = panel(family="binomial")
    data.loc[3, "x"] = np.nan
    result = gee.fit("y ~ arm + x", data, groups="id", family="binomial")
    draws = result.draws(6, chains=2, seed=0)
    intercept, drug, slope = np.moveaxis(draws["params"].values, 2, 0)[..., None]
    chance = special.expit(
        intercept + slope * data["x"].values + drug * np.c_[0, 1].T[..., None, None]
    )
    own = np.where(data["arm"] == "drug", chance[1], chance[0])
    assert_allclose(result.predict(draws=draws)["params"], own)
    means = result.means("arm", covariates="fixed", draws=draws)["params"]
    assert_allclose(means.transpose("term", ...), np.nanmean(chance, axis=3))
    slopes = np.nanmean(slope * own * (1 - own), axis=2)
    drawn = result.slopes("x", covariates="fixed", draws=draws)
    assert_allclose(drawn["params"][..., 0], slopes, rtol=1e-6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda r: r.draws(0), "n must be a whole number"),
        (lambda r: r.draws(10, chains=1.5), "chains must be a whole number"),
        (lambda r: r.draws(method="nuts"), "'asymptotic', 'bayesian_bootstrap'"),
        (lambda r: r.means("arm").draws(method="bayesian_bootstrap"), "Draw from the fit"),
        (lambda r: r.means("arm", draws=np.zeros((4, 10, 3))), "over chain, draw and term"),
        (lambda r: r.predict(draws=r.draws(2).isel(term=[0, 1])), "with the terms"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(gee.DataError, match=message):
        call(specimen("gaussian"))
