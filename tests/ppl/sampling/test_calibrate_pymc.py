"""`calibrate` and `quasi_likelihood` in PyMC."""

import numpy as np
import numpyro
import pymc as pm
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from trial import assert_is_the_fit, design_effects, design_effects_of, study, study_fit

import gee
from gee.ppl import calibrate, quasi_likelihood
from gee.ppl.calibration.clusters import Unstated

RUN = {"n": 2000, "warmup": 300, "chains": 1, "seed": 0}


@pytest.fixture
def jax_precision():
    """PyMC's JAX samplers turn on double precision for the whole process."""
    yield
    numpyro.enable_x64(False)


def test_a_logistic_model_gets_the_fits_intervals_and_keeps_its_names():
    data, x = study("binomial")
    result = study_fit("binomial")
    with pm.Model(coords={"term": result.params["term"].values}) as model:
        pm.Data("subject", data["id"])
        beta = pm.Normal("beta", 0, 10, dims="term")
        pm.Deterministic("odds_ratio", pt.exp(beta[1]))
        pm.Bernoulli("y", logit_p=x @ beta, observed=data["y"])
        trace = calibrate(groups="subject", **RUN)
    assert_is_the_fit(trace["posterior"]["beta"], result)
    assert not trace["sample_stats"]["diverging"].any()
    assert not model.potentials

    effects = trace["design_effect"]
    expected = design_effects_of(result)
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
    assert_allclose(found, design_effects_of(result), rtol=1e-3)


@pytest.mark.parametrize("cov", ["kc", "md"])
def test_an_outlying_cluster_gets_no_leverage_through_the_sd(cov):
    data, x = study()
    few = data["id"] < 6
    data = data[few].assign(y=data["y"] + 6 * (data["id"] == 0))
    with pm.Model() as model:
        mu = x[few] @ pm.Normal("beta", 0, 1000, shape=3)
        pm.Normal("y", mu, pt.exp(pm.Flat("log_sd")), observed=data["y"])
    result = gee.fit("y ~ arm + I(t - 3)", data, groups="id", cov=cov)
    # The likelihood's variance has the divisor n, and the fit's n − p.
    expected = design_effects_of(result) * len(data) / (len(data) - 3)
    assert_allclose(design_effects(model, data["id"], cov=cov)["beta"], expected, rtol=1e-3)


def test_a_list_of_groups_is_their_combination():
    data, x = study("binomial")
    site, number = divmod(data["id"], 10)
    with pm.Model() as model:
        pm.Data("site", site)
        pm.Bernoulli("y", logit_p=x @ pm.Flat("beta", shape=3), observed=data["y"])
    expected = design_effects_of(study_fit("binomial", cov="robust", dispersion=1))
    assert_allclose(design_effects(model, ["site", number])["beta"], expected, rtol=1e-3)
    with pytest.raises(gee.DataError, match="Each combination has one row"):
        design_effects(model, [data["id"], data["t"]])


def test_a_quasi_likelihood_has_the_data_that_were_set_last():
    data, x = study()
    with pm.Model() as model:
        mu = pm.Data("x", x[:50]) @ pm.Flat("beta", shape=3)
        quasi_likelihood("y", mu, pm.Data("seen", data["y"][:50]), groups=pm.Data("id", x[:50, 0]))
        pm.set_data({"seen": data["y"], "id": data["id"]})
        with pytest.raises(gee.DataError, match=r"`mu` of 'y' has the shape \(50,\)"):
            design_effects(model, Unstated())
        pm.set_data({"x": x})
    expected = design_effects_of(study_fit(cov="robust"))
    assert_allclose(design_effects(model, Unstated())["beta"], expected, rtol=1e-3)


@pytest.mark.parametrize(
    ("hole", "family", "message"),
    [(np.nan, "gaussian", "whose outcome is missing"), (1, "poisson", "Apply the inverse link")],
)
def test_a_mean_with_no_density_is_explained(hole, family, message):
    with pm.Model() as model:
        mu = pm.Normal("m") * np.array([hole, 1, 1, 1]) - 1
        quasi_likelihood("y", mu, [np.nan, 1, 2, 4], groups=None, family=family)
    with pytest.raises(gee.DataError, match=message):
        calibrate(model)


def test_a_table_of_outcomes_needs_its_groups():
    with pm.Model() as model:
        pm.Normal("y", pm.Flat("m"), observed=np.arange(12.0).reshape(4, 3))
    with pytest.raises(gee.DataError, match=r"groups=range\(4\)"):
        design_effects(model, None)
    # The rows' totals are ±4.5 and ±13.5 about their mean.
    assert_allclose(design_effects(model, range(4))["m"], 2 * (4.5**2 + 13.5**2) / 12, rtol=1e-4)


def test_groups_in_another_order_than_the_rows_coordinates():
    data, _ = study()
    rows = data.sort_values("t")
    with pm.Model(coords={"row": rows.index}) as model:
        pm.Normal("y", pm.Flat("m"), observed=rows["y"], dims="row")
    with pytest.raises(gee.DataError, match="in another order"):
        design_effects(model, data["id"])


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
    expected = design_effects_of(result)
    assert_allclose(design_effects(model, data["id"])["beta"], expected, rtol=1e-3)


def test_a_separated_arm_under_a_vague_prior_leaves_the_other_arm_its_design_effects():
    data, x = study("binomial")
    placebo = data["arm"] != "drug"
    with pm.Model() as model:
        beta = pm.Normal("beta", 0, 1000, shape=3)
        pm.Bernoulli("y", logit_p=x @ beta, observed=data["y"] * placebo)
    result = gee.fit("y ~ I(t - 3)", data[placebo], groups="id", family="binomial", cov="robust")
    expected = design_effects_of(result)
    assert_allclose(design_effects(model, data["id"])["beta"][[0, 2]], expected, rtol=0.01)


@pytest.mark.filterwarnings("ignore:Data in y contains missing values")
@pytest.mark.parametrize(
    ("rest", "message"),
    [
        (lambda m, d: pm.Normal("y", m * pm.Bernoulli("k", 0.5), observed=d["y"]), "is discrete"),
        (lambda m, d: pm.Normal("y", m, observed=d["y"].where(d["t"] > 1)), "missing values"),
        (
            lambda m, d: pm.Normal("y", m * np.where(d["t"] > 1, 1, np.nan), observed=d["y"]),
            "as a missing covariate does",
        ),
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
