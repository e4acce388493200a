"""`calibrate` and `quasi_likelihood` in PyMC."""

import numpy as np
import numpyro
import pymc as pm
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from trial import assert_is_the_fit, study, study_fit

import gee
from gee.ppl import calibrate, quasi_likelihood
from gee.ppl.calibration.calibrate import correction_of, program_of
from gee.sandwich.estimators import Request

RUN = {"n": 2000, "warmup": 300, "chains": 1, "seed": 0}


@pytest.fixture
def jax_precision():
    """PyMC's JAX samplers turn on double precision for the whole process."""
    yield
    numpyro.enable_x64(False)


def design_effects(model, groups, as_prior=()):
    program = program_of(model, (), {}, list(as_prior))
    return correction_of(program, groups, Request("robust")).design_effects


def test_a_logistic_model_gets_the_fits_intervals_and_keeps_its_names():
    data, x = study("binomial")
    result = study_fit("binomial")
    with pm.Model(coords={"term": result.params["term"].values}) as model:
        pm.Data("subject", data["id"])
        beta = pm.Normal("beta", 0, 10, dims="term")
        pm.Deterministic("odds_ratio", pt.exp(beta[1]))
        pm.Bernoulli("y", logit_p=x @ beta, observed=data["y"])
    trace = calibrate(model, groups="subject", **RUN)
    assert_is_the_fit(trace["posterior"]["beta"], result)
    assert not trace["sample_stats"]["diverging"].any()
    assert not model.potentials

    effects = trace["design_effect"]
    expected = (result.se / result.with_cov("naive").se) ** 2
    assert_allclose(effects["beta"].sel(term=expected["term"]), expected, rtol=0.02)
    assert expected[1] > 2 > 1 > expected[2]
    assert_allclose(effects["odds_ratio"], effects["beta"][1], rtol=1e-3)
    odds = result.transform(lambda b: np.exp(b[1]), draws=trace)["params"]
    assert_allclose(odds.squeeze(), trace["posterior"]["odds_ratio"].squeeze())


@pytest.mark.usefixtures("jax_precision")
def test_a_quasi_likelihood_is_the_gee_and_only_calibrate_samples_it():
    data, x = study("poisson")
    with pm.Model() as model:
        mu = pt.exp(x @ pm.Normal("beta", 0, 10, shape=3))
        about = {"groups": pm.Data("id", data["id"]), "time": data["t"], "family": "poisson"}
        quasi_likelihood("y", mu, pm.Data("counts", data["y"]), corr="ar1", **about)
    for sampler in ("pymc", "numpyro"):  # JAX takes only a native expression.
        trace = calibrate(model, nuts_sampler=sampler, **RUN)
        assert_is_the_fit(trace["posterior"]["beta"], study_fit("poisson", corr="ar1"))
    with pytest.raises(gee.DataError, match=r"gee\.ppl\.calibrate"):
        pm.sample(model=model, chains=1)


LAWS = {
    "negative binomial": (
        lambda eta, k, y: pm.NegativeBinomial("y", mu=pt.exp(eta), alpha=k, observed=y),
        lambda eta, k, y: stats.nbinom.logpmf(y, k, k / (k + np.exp(eta))),
    ),
    "truncated": (
        lambda eta, sd, y: pm.TruncatedNormal("y", eta, sd, lower=-0.5, observed=1.0 * y),
        lambda eta, sd, y: stats.norm.logpdf(y, eta, sd) - special.log_ndtr((eta + 0.5) / sd),
    ),
}


@pytest.mark.parametrize("name", LAWS)
def test_design_effects_are_those_of_maximum_likelihood(name):
    data, x = study("negative_binomial" if name == "negative binomial" else "poisson")
    in_pymc, in_scipy = LAWS[name]
    with pm.Model() as model:
        in_pymc(x @ pm.Flat("beta", shape=3), pt.exp(pm.Flat("log_scale")), data["y"])
    result = gee.mle(
        lambda theta, y: in_scipy(x @ theta["beta"], np.exp(theta["log_scale"]), y),
        data["y"].to_numpy(),
        {"beta": np.array([2.0, 0, 0]), "log_scale": 1.0},
        groups=data["id"],
        cov="robust",
    )
    found = np.hstack(list(design_effects(model, data["id"]).values()))
    assert_allclose(found, (result.se / result.with_cov("naive").se) ** 2, rtol=1e-3)


def test_observed_variables_share_their_clusters_unless_they_are_priors():
    data, x = study()
    with pm.Model() as model:
        mu = x @ pm.Flat("beta", shape=3)
        pm.Normal("y", mu, 1, observed=data["y"])
        pm.Normal("again", mu[::-1], 1, observed=data["y"][::-1])
    once = design_effects(model, data["id"], as_prior=["again"])["beta"]
    twice = design_effects(model, {"y": data["id"], "again": data["id"][::-1]})["beta"]
    assert_allclose(twice, 2 * once, rtol=1e-4)
    with pytest.raises(gee.DataError, match="cluster of each row of 'again'"):
        design_effects(model, {"y": data["id"]})


def test_rows_without_groups_are_not_paired_across_variables():
    with pm.Model() as model:
        beta = pm.Flat("beta", shape=2)
        pm.Bernoulli("placebo", logit_p=beta[0], observed=np.arange(100) < 30)
        pm.Bernoulli("drug", logit_p=beta.sum(), observed=np.arange(100) < 35)
    # A saturated model's sandwich is its model-based covariance.
    for ids in (None, np.arange(100)):
        effects = design_effects(model, {"placebo": None, "drug": ids})
        assert_allclose(effects["beta"], 1, rtol=1e-3)
    with pytest.raises(gee.DataError, match="the same subjects"):
        design_effects(model, None)


def test_a_poisson_likelihood_for_a_common_event_is_not_taken_for_separated():
    data, x = study()
    data = data.assign(cured=1 * (np.random.default_rng(0).random(len(data)) < 0.94))
    with pm.Model() as model:
        pm.Poisson("y", pt.exp(x @ pm.Flat("beta", shape=3)), observed=data["cured"])
    options = {"groups": "id", "family": "poisson", "dispersion": 1, "cov": "robust"}
    result = gee.fit("cured ~ arm + I(t - 3)", data, **options)
    expected = (result.se / result.with_cov("naive").se) ** 2
    assert_allclose(design_effects(model, data["id"])["beta"], expected, rtol=1e-3)


def test_a_separated_arm_under_a_vague_prior_leaves_the_other_arm_its_design_effects():
    data, x = study("binomial")
    placebo = data["arm"] != "drug"
    with pm.Model() as model:
        beta = pm.Normal("beta", 0, 1000, shape=3)
        pm.Bernoulli("y", logit_p=x @ beta, observed=data["y"] * placebo)
    result = gee.fit("y ~ I(t - 3)", data[placebo], groups="id", family="binomial", cov="robust")
    expected = (result.se / result.with_cov("naive").se) ** 2
    assert_allclose(design_effects(model, data["id"])["beta"][[0, 2]], expected, rtol=0.01)


@pytest.mark.filterwarnings("ignore:Data in y contains missing values")
@pytest.mark.parametrize(
    ("rest", "message"),
    [
        (lambda m, d: pm.Normal("y", m * pm.Bernoulli("k", 0.5), observed=d["y"]), "is discrete"),
        (lambda m, d: pm.Normal("y", m, observed=d["y"].where(d["t"] > 1)), "missing values"),
        (lambda m, d: pm.Potential("p", -(m**2)), r"as_prior=\['p'\]"),
        (lambda m, d: pm.Laplace("y", m, 1, observed=d["y"]), "has corners"),
        (lambda m, d: pm.Normal("y", m, observed=d["y"][1:]), "has the shape"),
        (
            lambda m, d: pm.CustomDist(
                "y", m, logp=lambda y, mu: -((y - mu) ** 2).sum(), observed=d["y"]
            ),
            "a log-likelihood for each row",
        ),
        (lambda m, d: pm.Normal("y", m), "no observed variable"),
        (
            lambda m, d: pm.Normal("y", m + pm.Normal("u", shape=100)[d["id"]], observed=d["y"]),
            "'u' has values that belong to single clusters",
        ),
    ],
)
def test_models_that_have_no_sandwich(rest, message):
    data, _ = study()
    with pm.Model() as model:
        rest(pm.Normal("m", 8, 5), data)
    with pytest.raises(gee.DataError, match=message):
        calibrate(model, groups=data["id"])
