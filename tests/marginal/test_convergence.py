"""Hard fits end in the root or in an error, never in other numbers."""

import numpy as np
import pandas as pd
import pytest
from dense import INVERSE_LINKS, VARIANCES
from numpy.testing import assert_allclose
from panels import panel
from scipy import optimize, special

import gee


def near_the_boundary(family, seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 1, (120, 2))
    if family == "binomial":
        y = 1 * (rng.random(120) < np.exp(-0.05 - 1.2 * x[:, 0] - 0.3 * x[:, 1]))
    else:
        y = rng.poisson(0.1 + 6 * x[:, 0] + x[:, 1])
    return pd.DataFrame({"y": y, "a": x[:, 0], "b": x[:, 1], "id": np.arange(120) // 3})


def constrained_maximum(data, family):
    """The likelihood's maximum over means in range, and its distance from the boundary."""
    x, y = np.c_[np.ones(len(data)), data[["a", "b"]]], data["y"].to_numpy()
    sign = -1 if family == "binomial" else 1

    def loss(beta):
        eta = np.maximum(sign * x @ beta, 1e-300)
        if family == "binomial":
            return np.mean(y * eta - special.xlogy(1 - y, -np.expm1(-eta)))
        return np.mean(eta - special.xlogy(y, eta))

    inside = optimize.LinearConstraint(sign * x, 1e-9)
    best = optimize.minimize(loss, [sign, 0, 0], method="SLSQP", constraints=inside, tol=1e-14)
    return best.x, (sign * x @ best.x).min()


@pytest.mark.parametrize(("family", "link"), [("binomial", "log"), ("poisson", "identity")])
def test_converges_wherever_the_solution_is_interior(family, link):
    outcomes = set()
    for seed in range(40):
        data = near_the_boundary(family, seed)
        beta, room = constrained_maximum(data, family)
        outcomes.add(room > 1e-6)
        if room > 1e-6:
            result = gee.fit("y ~ a + b", data, groups="id", family=family, link=link)
            assert_allclose(result.params, beta, atol=1e-4)
        else:
            with pytest.raises(gee.ConvergenceError, match="boundary"):
                gee.fit("y ~ a + b", data, groups="id", family=family, link=link)
    assert outcomes == {True, False}


@pytest.mark.parametrize(
    ("family", "start"),
    [
        ("binomial", [9, 0, 0]),
        ("binomial", {"x": -6}),
        ("poisson", [-9, 0, 0]),
        ("gamma", [9, 1, 1]),
    ],
)
def test_a_far_start_reaches_the_same_root(family, start):
    data = panel(family=family)
    options = {"groups": "id", "family": family, "corr": "exchangeable"}
    far, usual = (gee.fit("y ~ arm + x", data, start=each, **options) for each in (start, None))
    assert_allclose(far.params, usual.params, atol=1e-7)


@pytest.mark.parametrize("family", ["poisson", "gamma"])
def test_means_over_many_orders_of_magnitude(family):
    rng = np.random.default_rng(0)
    x = rng.normal(size=400)
    mu = np.exp(2 + 3.5 * x)
    y = rng.poisson(mu) if family == "poisson" else rng.gamma(0.5, 2 * mu)
    result = gee.fit("y ~ x", {"y": y, "x": x}, groups=None, family=family)
    fitted = result.fitted.to_numpy()
    terms = (y - fitted) * INVERSE_LINKS["log"][1](np.log(fitted)) / VARIANCES[family](fitted)
    assert_allclose([terms.sum(), terms @ x], 0, atol=1e-7 * np.abs(terms).sum())


def test_running_out_of_iterations_raises():
    with pytest.raises(gee.ConvergenceError, match="did not converge in 2 iterations"):
        gee.fit("y ~ x", panel(family="binomial"), groups="id", family="binomial", max_iter=2)


def test_an_exact_fit_has_no_variance_to_report():
    data = panel()
    for y in (0.0, 3.0, 2 * data["x"] + 1):
        with pytest.raises(gee.DataError, match="fits the outcome exactly"):
            gee.fit("y ~ x", data.assign(y=y), groups="id", corr="exchangeable")


def is_separated(x, y):
    """By linear programming: does some direction improve rows and worsen none?"""
    signed = x * (2 * y - 1)[:, None]
    best = optimize.linprog(-signed.sum(axis=0), -signed, np.zeros(len(y)), bounds=(-1, 1))
    return -best.fun > 1e-7


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_separation_is_raised_exactly_when_it_exists(link):
    outcomes = set()
    for seed in range(60):
        rng = np.random.default_rng(seed)
        x = np.c_[np.ones(30), rng.normal(size=30), rng.random(30) < 0.3]
        y = 1 * (rng.random(30) < special.expit(x @ [0, 3, 2]))
        data = {"y": y, "a": x[:, 1], "b": x[:, 2]}
        outcomes.add(separated := is_separated(x, y))
        if separated:
            with pytest.raises(gee.SeparationError, match="firth"):
                gee.fit("y ~ a + b", data, groups=None, family="binomial", link=link, cov="naive")
        else:
            result = gee.fit(
                "y ~ a + b", data, groups=None, family="binomial", link=link, cov="naive"
            )
            assert np.isfinite(result.se).all()
    assert outcomes == {True, False}


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
@pytest.mark.parametrize("extreme", [9_999_999, -9_999_999])
def test_an_extreme_covariate_that_agrees_with_its_outcome_adds_nothing(link, extreme):
    data = panel(1, 60, family="binomial").assign(x=lambda d: d["x"] + d["y"])
    data.loc[0, ["x", "y"]] = extreme, int(extreme > 0)
    options = {"groups": "id", "family": "binomial", "link": link, "cov": "robust"}
    with_it, without = (gee.fit("y ~ x", each, **options) for each in (data, data[1:]))
    assert_allclose([with_it.params, with_it.se], [without.params, without.se], rtol=1e-5)


def test_a_mean_that_underflows_is_not_separation():
    hours = np.tile([0, 1, 4, 720], 40)
    counts = np.random.default_rng(0).poisson(1000 * np.exp(-1.2 * hours))
    data = {"hours": hours, "y": counts, "id": np.arange(160) // 4}
    early = {name: values[hours < 720] for name, values in data.items()}
    fits = [gee.fit("y ~ hours", each, groups="id", family="poisson") for each in (data, early)]
    assert_allclose(fits[0].params, fits[1].params, rtol=1e-7)


@pytest.mark.parametrize("seed", range(12))
def test_the_negative_binomial_finds_its_root_under_heavy_tailed_covariates(seed):
    rng = np.random.default_rng(seed)
    x = rng.standard_cauchy(400).clip(-400, 400)  # Further out, the root's mean overflows.
    y = rng.poisson(np.exp(1 + np.clip(x / 2, -8, 8)) * rng.gamma(0.5, 2, 400))
    result = gee.fit("y ~ x", {"x": x, "y": y}, groups=None, family="negative_binomial")
    mu = result.fitted.to_numpy()
    terms = np.c_[np.ones(400), x] * ((y - mu) / (1 + result.family.k * mu))[:, None]
    assert_allclose(terms.sum(axis=0) / np.abs(terms).sum(axis=0), 0, atol=1e-6)
    assert_allclose(np.sum(result.residuals("pearson") ** 2), 398, rtol=1e-6)


def test_the_error_for_an_empty_cell_shows_a_model_that_works():
    data = panel().query("arm == 'drug' or site != 'b'")
    with pytest.raises(gee.DataError, match="one factor of the cells") as error:
        gee.fit("y ~ arm * site", data, groups="id")
    exec(str(error.value).split("set ")[1].split(", and write")[0], {"data": data})
    assert len(gee.fit("y ~ cell", data, groups="id").params) == 5
