"""The densities, and what `gee.ppl` does without PyMC or NumPyro."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from panels import panel
from scipy import stats
from specimens import (
    DERIVED,
    FITS,
    RESULTS,
    assert_t_widths,
    dated,
    fit,
    one_cluster_alone,
    pooled,
    specimen,
    widened,
)

import gee
from gee.base.parts import Parts
from gee.ppl import log_density, sample
from gee.ppl.density import density_of
from gee.ppl.posterior import sampler_warnings
from gee.ppl.priors import read_priors
from gee.ppl.target import Target

KINDS = ["gaussian", "moment"]
DRUG = "arm[T.drug]"


def nearby(density, distance=1.0):
    z = np.random.default_rng(0).normal(size=len(density.terms))
    return density.estimate + distance * density.root @ z


def slopes_along(function, at, axes, step=1e-4):
    return [(function(at + h)[0] - function(at - h)[0]) / (2 * step) for h in step * axes.T]


def moments(draws):
    values = draws["params"].values.reshape(-1, draws.sizes["term"])
    return values.mean(axis=0), np.atleast_2d(np.cov(values.T))


def designed(**options):
    data = panel(clusters=60, family="poisson")
    data = data.assign(copies=1 + data["id"] % 3, drug=data["id"] % 2, doctor=data.index % 37)
    options = {"groups": "id", "time": "t", "family": "poisson"} | options
    return gee.fit("y ~ drug + x", data, **options)


def median():
    return gee.mestimate(lambda m, d: 0.5 - (d["y"] < m[0]), panel(), {"median": 8}, groups="id")


OTHER_FITS = {
    "probability": lambda: designed(weights="w", weight_kind="probability"),
    "frequency": lambda: designed(weights="copies", weight_kind="frequency"),
    "propensity": lambda: designed(weights=gee.Propensity("drug ~ site")),
    "strata": lambda: designed(strata="site"),
    "crossed": lambda: designed(groups=gee.Crossed("id", "doctor"), time=None),
    "dispersion": lambda: designed(dispersion="~ t", corr="ar1"),
    "mmrm": lambda: gee.mmrm("y ~ arm + x", panel(), groups="id", time="t"),
    "absorbed": lambda: gee.fit(
        "y ~ t + x | id", panel(clusters=60, family="poisson"), groups="id", family="poisson"
    ),
    "odds ratios": lambda: fit("binomial", 60, corr=gee.OddsRatios("exchangeable")),
    "curve": lambda: gee.nonlinear(
        "y ~ a * exp(b * x)", panel(), start={"a": 8, "b": 0.1}, groups="id", corr="exchangeable"
    ),
    "steps": median,
    "huber": lambda: gee.huber("y ~ arm + x", panel(), groups="id"),
}


@pytest.mark.parametrize("name", [name for name in RESULTS if name != "ratio"])
def test_the_gaussian_kind_is_a_normal_density(name):
    result = specimen(name)
    density = log_density(result)
    beta = nearby(density)
    value, gradient = density(beta)
    assert_allclose(value, stats.multivariate_normal(beta, density.cov).logpdf(density.estimate))
    assert_allclose(gradient, np.linalg.solve(density.cov, result.params.values - beta))
    ratios = np.sqrt(np.diag(density.cov) / np.diag(widened(result)))
    assert 0.99 < ratios.min() <= ratios.max() < (1.5 if name == "gaussian" else 1.2)


@pytest.mark.parametrize("name", ["gaussian", "logit", "dropout", "pooled", "contrast"])
def test_one_term_has_the_interval_of_the_fit(name):
    result = specimen(name)
    for term, limits in zip(result.params["term"].values, result.conf_int().values, strict=True):
        density = log_density(result, terms=[term])
        assert_allclose(stats.norm(density.estimate, density.root[0]).ppf([0.025, 0.975]), limits)


def test_the_moment_kind_of_one_rate_is_the_tempered_poisson_likelihood():
    data = panel(family="poisson")
    result = gee.fit("y ~ 1", data, groups="id", family="poisson")
    density = log_density(result, "MOMENT")
    variance = widened(result).item()
    step = 0.5
    fall = data["y"].sum() * (np.expm1(step) - step)
    expected = -0.9 * fall / (data["y"].sum() * variance) - 0.1 * step**2 / variance / 2
    assert_allclose(density(density.estimate + step)[0], expected, rtol=1e-6)


def test_the_moment_kind_keeps_the_skew_and_has_no_flat_tail():
    data = gee.datasets.load("respiratory").query("subject <= 20")
    result = gee.fit("outcome ~ 1", data, groups="subject", family="binomial")
    density = log_density(result, "moment")
    sd = density.root.item()
    falls = {z: -density(density.estimate + z * sd)[0] for z in (-40, -20, -2, 2, 20, 40)}
    away_from_zero = int(np.sign(density.estimate.item()))
    assert falls[2 * away_from_zero] < falls[-2 * away_from_zero]
    assert falls[40] > 2 * falls[20] > 40
    assert falls[-40] > 2 * falls[-20] > 40


@pytest.mark.parametrize("name", OTHER_FITS)
def test_weights_designs_and_other_estimators(name):
    result = OTHER_FITS[name]()
    gaussian, moment = (log_density(result, kind) for kind in KINDS)
    ratios = np.sqrt(np.diag(gaussian.cov) / np.diag(widened(result)))
    assert 0.99 < ratios.min() <= ratios.max() < 1.2
    if len(gaussian.terms) > 1:  # A sum of terms keeps its variance, but for the noise.
        assert 0.75 < gaussian.cov[:2, :2].sum() / widened(result)[:2, :2].sum() < 1.33
    beta = nearby(moment, 2)
    numerical = slopes_along(moment, beta, moment.root)
    assert_allclose(moment(beta)[1] @ moment.root, numerical, rtol=1e-6)
    beta = nearby(moment, 0.01)
    assert_allclose(moment(beta)[1] @ moment.root, gaussian(beta)[1] @ moment.root, atol=1e-4)


@pytest.mark.parametrize("kind", KINDS)
def test_a_weight_is_a_power_of_the_density(kind):
    whole, part = (log_density(specimen("logit"), kind, weight=weight) for weight in (1, 0.25))
    beta = nearby(whole, 2)
    assert_allclose(part(beta)[1], whole(beta)[1] / 4)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", FITS)
def test_gradients_match_finite_differences(name, kind):
    density = log_density(specimen(name), kind)
    for beta in (nearby(density, 0), nearby(density), nearby(density, -2)):
        numerical = slopes_along(density, beta, density.root)
        assert_allclose(density(beta)[1] @ density.root, numerical, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("name", FITS)
def test_the_kinds_agree_near_the_estimate(name):
    gaussian, moment = (log_density(specimen(name), kind) for kind in KINDS)
    beta = nearby(moment, 0.01)
    drop = gaussian(beta)[0] - gaussian(gaussian.estimate)[0]
    assert_allclose(moment(beta)[0] - moment(moment.estimate)[0], drop, rtol=0.01)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("degree", [2, 3])
def test_raw_years_give_the_density_of_centred_years(kind, degree):
    data, powers = dated(family="poisson"), range(1, degree + 1)
    raw, centred = (
        gee.fit(
            "y ~ " + " + ".join(f"I((year - {origin})**{power})" for power in powers),
            data,
            groups="id",
            family="poisson",
            cov="md",
        )
        for origin in (0, 2016)
    )
    rows = np.arange(degree + 1)
    assert_same_shape(*(density_of(each, kind, rows, 1, informed=0) for each in (raw, centred)))
    # Shrinking gives each term its own variance back, and so depends a little on the terms.
    assert_same_shape(log_density(raw, kind), log_density(centred, kind), rtol=0.03)


def test_pooled_raw_years_predict_as_centred_years_do():
    raw, centred = (
        pooled(f"y ~ I(year - {origin}) + I((year - {origin})**2)") for origin in (0, 2016)
    )
    rows = dated()[:5]
    spread = raw.predict(rows, draws=sample(raw, n=5000, seed=0))["params"].std(["chain", "draw"])
    assert_t_widths(2 * 1.96 * spread.values, centred, rows)


def assert_same_shape(raw, centred, rtol=1e-4):
    beta = nearby(centred)
    shifted = np.polynomial.Polynomial(beta)(np.polynomial.Polynomial([-2016, 1])).coef
    drops = [d(at)[0] - d(d.estimate)[0] for d, at in [(raw, shifted), (centred, beta)]]
    assert_allclose(*drops, rtol=rtol)


def test_unequal_df_do_not_inflate_predictions():
    data = dated()
    result = gee.fit("y ~ year + temperature", data, groups="id")
    draws = sample(result, n=5000, seed=0)
    spread = result.predict(data[:40], draws=draws)["params"].std(["chain", "draw"])
    assert_t_widths(2 * 1.96 * spread.values, result, data[:40])
    x = np.c_[np.ones(len(data)), data[["year", "temperature"]]]
    sd = np.sqrt(np.sum(x @ log_density(result).cov * x, axis=1))
    widest = stats.t.ppf(0.975, result.df.values.min()) / 1.96
    assert (sd < 1.25 * widest * result.predict(data)["std_error"]).all()


def test_any_order_of_terms_serves():
    result = specimen("poisson")
    assert log_density(result, terms="x").terms == ("x",)
    usual = log_density(result, "moment")
    turned, beta = log_density(result, "moment", terms=["x", "Intercept", DRUG]), nearby(usual)
    value, gradient = turned(beta[[2, 0, 1]])
    assert_allclose([value, *gradient[[1, 2, 0]]], np.hstack(usual(beta)))


@pytest.mark.parametrize("kind", KINDS)
def test_least_squares_has_one_density_however_it_is_fitted(kind):
    data = dated()
    x = np.c_[np.ones(len(data)), data["year"], data["x"]]
    start = {"b": np.zeros(3)}
    ways = [
        gee.fit("y ~ year + x", data, groups="id"),
        gee.mestimate(lambda b, y: x * (y - x @ b)[:, None], data["y"].values, start, data["id"]),
        gee.mle(lambda b, y: -((y - x @ b) ** 2) / 2, data["y"].values, start, data["id"]),
    ]
    first, *others = (log_density(way.with_cov("robust"), kind) for way in ways)
    beta = nearby(first)
    for other in others:
        assert_allclose(other(beta)[1], first(beta)[1], rtol=1e-3)


def test_the_gaussian_kind_holds_no_data():
    small, large = (len(pickle.dumps(log_density(fit(clusters=k)))) for k in (20, 2000))
    assert small == large < 1500


@pytest.mark.parametrize("name", ["gaussian", "probit", "negative binomial", "dropout"])
def test_a_moment_evaluation_is_one_pass(name, monkeypatch):
    density, passes, each = log_density(specimen(name), "moment"), [], Parts._each
    monkeypatch.setattr(Parts, "_each", lambda *given: passes.append(1) or each(*given))
    density(nearby(density))
    assert len(passes) == 1


@pytest.mark.parametrize("name", FITS)
def test_the_moment_kind_pickles(name):
    density = log_density(specimen(name), "moment")
    copy, beta = pickle.loads(pickle.dumps(density)), nearby(density)
    assert_allclose(np.hstack(copy(beta)), np.hstack(density(beta)))


def test_impossible_means_have_no_density():
    risk = log_density(fit("binomial", 60, link="identity"), "moment")
    crossed, law = (log_density(specimen(name), "moment") for name in ("ordinal", "mle"))
    for density, beta in [
        (risk, [0.5, 0.9, 0]),
        (crossed, [1, -1, 0, 0]),
        (risk, [np.nan] * 3),
        (law, [-1, 1]),
    ]:
        value, gradient = density(beta)
        assert value == -np.inf
        assert_array_equal(gradient, np.zeros(len(beta)))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", FITS)
def test_far_points_never_give_nan(name, kind):
    density = log_density(specimen(name), kind)
    for distance in (30, -30, 1e3, -1e4, 1e200):
        value, gradient = density(nearby(density, distance))
        assert value < density(density.estimate)[0]
        assert np.isfinite(gradient).all()


def test_a_term_without_a_standard_error_must_be_left_out():
    with pytest.warns(gee.GEEWarning, match="One cluster alone"):
        result = one_cluster_alone()
    for kind in KINDS:
        with pytest.raises(gee.DataError, match=r"determines 'alone'.*other terms only"):
            log_density(result, kind)
    assert_allclose(log_density(result, terms=["x"]).cov, widened(result)[1, 1])


@pytest.mark.parametrize("cov", ["robust", "kc"])
@pytest.mark.parametrize("clusters", [4, 5])
def test_too_few_clusters_need_a_subset(cov, clusters):
    result = gee.fit("y ~ C(t)", panel(clusters=clusters, skipped=0), groups="id", cov=cov)
    with pytest.raises(gee.DataError, match=f"5 terms from {clusters} clusters is singular"):
        log_density(result)
    assert_allclose(log_density(result, terms=["Intercept"]).cov, widened(result)[:1, :1])
    assert len(log_density(result.with_cov("naive")).terms) == 5


def test_too_few_clusters_in_one_arm_are_singular():
    data = panel(skipped=0).assign(rare=lambda rows: 1 * (rows["id"] < 3))
    with pytest.raises(gee.DataError, match="singular"):
        log_density(gee.fit("y ~ rare * C(t)", data, groups="id"))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda r: log_density(r.params), "must be a fit"),
        (lambda r: log_density(r, "exact"), "'gaussian', 'moment'"),
        (lambda r: log_density(r, terms=["arm[drug]"]), r"Did you mean 'arm\[T.drug\]'"),
        (lambda r: log_density(r, terms=[]), "at least one term"),
        (lambda r: log_density(r, terms=["x", "x"]), "only once"),
        (lambda r: log_density(r, "moment", terms=["x"]), "needs every term"),
        (lambda r: log_density(r)([0, 0]), r"3 terms.*shape is \(2,\)"),
        (lambda r: log_density(r)(0), r"shape is \(\)"),
        (lambda r: log_density(r)({"x": 0}), "vector of numbers"),
        (lambda r: log_density(r.transform(lambda b: 1.0)), "is zero"),
        (
            lambda r: log_density(fit(formula="y ~ site").means("site").contrast("pairwise")),
            "singular",
        ),
        (lambda r: log_density(fit(formula="y ~ site + arm").means("site", "arm")), "singular"),
        (
            lambda r: log_density(specimen("ratio")),
            "numpy.log",
        ),
        (lambda r: log_density(r, weight=0), "above 0 and at most 1"),
        (lambda r: sample(r, weight="half"), "above 0 and at most 1"),
        (lambda r: sample(r, {"x": stats.poisson(1)}), "one continuous number"),
        (lambda r: sample(r, {"x": stats.t}), "one continuous number"),
        (lambda r: sample(r, {"x": stats.norm(0, -1)}), "valid parameters"),
        (lambda r: sample(r, [(0, 1)]), "must be a dict"),
        (lambda r: sample(r, {"X": (0, 1)}), "Did you mean 'x'"),
        (lambda r: sample(r, {"x": (0, 1)}, terms=[DRUG]), "not in `terms`"),
        (lambda r: sample(r, {"x": (0, 0)}), r"\(mean, sd\)"),
        (lambda r: sample(r, {"x": (0, 1, 2)}), r"\(mean, sd\)"),
        (lambda r: sample(r, {"x": 0.5}), r"\(mean, sd\)"),
        (lambda r: sample(r, library="stan"), "'pymc', 'numpyro'"),
        (lambda r: sample(r, n=0), "whole number"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(gee.DataError, match=message):
        call(specimen("logit"))


@pytest.mark.parametrize("name", DERIVED)
def test_the_moment_kind_needs_one_fit(name):
    with pytest.raises(gee.DataError, match="Use kind='gaussian'"):
        log_density(specimen(name), "moment")


@pytest.mark.parametrize(("prior", "weight"), [(None, 1), ((-0.5, 0.2), 1), ([-0.5, 0.2], 0.5)])
def test_one_normal_prior_gives_the_conjugate_answer(prior, weight):
    result = specimen("gaussian")
    precision = weight * np.linalg.inv(widened(result))
    prior_precision = np.diag([0, 25, 0]) * bool(prior)
    cov = np.linalg.inv(precision + prior_precision)
    mean = cov @ (precision @ result.params.values + prior_precision @ [0, -0.5, 0])
    draws = sample(result, prior and {DRUG: prior}, seed=0, n=20_000, weight=weight)
    drawn_mean, drawn_cov = moments(draws)
    sd = np.sqrt(np.diag(cov))
    assert_allclose((drawn_mean - mean) / sd, 0, atol=0.015)
    assert_allclose((drawn_cov - cov) / np.outer(sd, sd), 0, atol=0.02)


def test_priors_by_factor_and_from_scipy():
    result = fit(formula="y ~ site + C(t)")
    visits = {f"C(t)[T.{visit}]": (0, 0.3) for visit in range(2, 6)}
    by_term = {"site[T.b]": (1, 0.1), "site[T.c]": (0, 0.2), **visits}
    by_factor = {"site[T.b]": (1, 0.1), "site": stats.norm(0, 0.2), "t": (0, 0.3)}
    xr.testing.assert_allclose(*(sample(result, each, 0, n=5) for each in (by_term, by_factor)))
    assert log_density(result, terms="site").terms == ("site[T.b]", "site[T.c]")


def test_sample_has_the_form_of_draws():
    result = specimen("logit")
    draws = sample(result, seed=3, n=50, chains=2)
    xr.testing.assert_equal(0 * draws, 0 * result.draws(50, 2))
    xr.testing.assert_identical(draws, sample(result, seed=3, n=50, chains=2))
    assert draws.attrs == {"kind": "gaussian", "sampler": "exact", "divergences": 0}
    assert result.means("arm", draws=draws)["params"].shape == (2, 50, 2)
    assert list(sample(result, terms=["x"])["term"].values) == ["x"]


@pytest.mark.parametrize("direct", [[], ["x"], ["x", DRUG, "Intercept"]])
def test_the_sampler_sees_a_standard_normal(direct):
    result = specimen("logit")
    density = log_density(result)
    priors = dict.fromkeys(direct, stats.t(3)) | {
        term: (0, 0.3) for term in density.terms if term not in direct
    }
    target = Target(density, read_priors(priors, result, np.arange(3)), None)
    position = target.start + np.array([0.2, -0.4, 0.7])
    gradient = target(position)[1]
    assert_allclose(gradient, slopes_along(target, position, np.eye(3)), rtol=1e-6)
    assert_allclose(gradient[len(direct) :], -position[len(direct) :])
    beta = dict(zip(density.terms, target.beta(position), strict=True))
    assert_allclose([beta[term] for term in direct], position[: len(direct)])


def test_bad_chains_are_reported():
    result = specimen("logit")
    terms, good = result.record.names, result.draws(200, seed=0)["params"].values
    assert sampler_warnings(terms, good, 0) == []
    assert "7 divergent" in sampler_warnings(terms, good, 7)[0]
    good[0, :, 1] += 2 * result.se.values[1]
    assert f"disagree on '{DRUG}'" in sampler_warnings(terms, good, 0)[0]


@pytest.mark.parametrize(
    ("call", "extra"),
    [
        (lambda r: gee.ppl.pymc_potential(r, [0, 0, 0]), "pymc"),
        (lambda r: gee.ppl.numpyro_factor(r, [0, 0, 0]), "numpyro"),
        (lambda r: sample(r, library="numpyro"), "numpyro"),
        (lambda r: sample(r, kind="moment"), "pymc"),
    ],
)
def test_a_missing_extra_is_named(call, extra, monkeypatch):
    for library in ("pymc", "numpyro"):
        monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(gee.MissingExtraError, match=rf"gee-stats\[{extra}\]"):
        call(specimen("logit"))


def test_importing_gee_imports_no_sampler():
    code = "import sys, gee; gee.ppl.sample; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout
    assert not {"pymc", "pytensor", "jax", "numpyro", "arviz"} & set(loaded.decode().split())
