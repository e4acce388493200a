"""`calibrate` and `quasi_likelihood` in NumPyro."""

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpy.testing import assert_allclose
from numpyro import handlers, infer
from trial import (
    assert_draws,
    assert_is_the_fit,
    design_effects,
    design_effects_of,
    study,
    study_fit,
)

import gee
from gee.ppl import calibrate, quasi_likelihood

RUN = {"n": 2000, "warmup": 300, "chains": 1, "seed": 0}


def coefficients(size=3):
    return numpyro.sample("beta", dist.Normal(0, 10).expand([size]))


def test_a_normal_model_with_a_mask_and_a_hierarchical_prior():
    data, x = study()
    seen = data.index % 9 > 0

    def model(x, subject, y=None):
        spread = numpyro.sample("spread", dist.HalfNormal(10))
        beta = numpyro.sample("beta", dist.Normal(0, 5 + spread).expand([3]))
        sd = numpyro.sample("sd", dist.HalfNormal(5))
        numpyro.deterministic("standardised", beta[1] / sd)
        with numpyro.plate("row", len(x)), handlers.mask(mask=seen):
            numpyro.sample("y", dist.Normal(x @ beta, sd), obs=y)

    given = {"args": (x, data["id"]), "kwargs": {"y": np.where(seen, data["y"], 0)}}
    labels = {"coords": {"term": ["start", "drug", "slope"]}, "dims": {"beta": ["term"]}}
    trace = calibrate(model, "subject", **given, **labels, **RUN | {"chains": 2, "n": 1000})
    result = gee.fit("y ~ arm + I(t - 3)", data[seen], groups="id")
    # A hierarchical prior may be tight, so the sandwich is shrunk as for `log_density`.
    density = gee.ppl.log_density(result)
    assert_draws(trace["posterior"]["beta"], density.estimate, np.sqrt(np.diag(density.cov)))
    assert trace["posterior"]["standardised"].shape == (2, 1000)
    assert not trace["sample_stats"]["diverging"].any()
    assert list(trace["observed_data"]) == ["y"]
    effects = trace["design_effect"]
    assert effects["beta"].sel(term="drug") > 2 > 1 > effects["beta"].sel(term="slope")
    assert np.isnan(effects["spread"])


def test_a_quasi_likelihood_is_the_gee_and_only_calibrate_samples_it():
    data, x = study("binomial")

    def model():
        mu = jax.nn.sigmoid(x @ coefficients())
        with numpyro.plate("row", len(x)):
            about = {"groups": data["id"], "family": "binomial", "corr": "exchangeable"}
            quasi_likelihood("y", mu, data["y"], weights=data["w"] ** 3, **about)

    trace = calibrate(model, df=6, **RUN)
    weighted = {"weights": data["w"] ** 3, "weight_kind": "precision"}
    result = study_fit("binomial", corr="exchangeable", df=6, **weighted)
    assert_is_the_fit(trace["posterior"]["beta"], result)
    with pytest.raises(gee.DataError, match=r"gee\.ppl\.calibrate"):
        infer.MCMC(infer.NUTS(model), num_warmup=1, num_samples=1).run(jax.random.key(0))


@pytest.mark.filterwarnings("ignore:Out-of-support values")
def test_a_model_of_a_frame_takes_its_columns_as_outcome_and_groups():
    data, x = study("binomial")

    def model(rows):
        outcome = rows["y"].astype("Int64")
        numpyro.sample("y", dist.Bernoulli(logits=x @ coefficients()), obs=outcome)

    expected = design_effects_of(study_fit("binomial", cov="robust", dispersion=1))
    assert_allclose(design_effects(model, "id", (data,))["beta"], expected, rtol=2e-3)
    for rows, options, message in [
        (data.sort_values("t"), {}, "in another order"),
        (data.assign(y=data["y"].where(data["t"] > 1)), {}, "'y' is missing in"),
        (data, {"target_accept": 0.9}, "target_accept_prob"),
    ]:
        with pytest.raises(gee.DataError, match=message):
            calibrate(model, data["id"], args=(rows,), **options)
    with pytest.raises(gee.DataError, match="Pass its arguments in `args`"):
        calibrate(model, data["id"])


def test_the_prior_is_left_alone():
    """The data are a straight line, so an Emax curve has no estimate, and they never see `free`."""
    data, _ = study()
    dose = data["t"].to_numpy()
    y = data["y"] - 8 + 0.1 * dose

    def model():
        e0, emax = coefficients(2)
        ed50 = numpyro.sample("ed50", dist.LogNormal(2, 1))
        slope = numpyro.deterministic("slope", emax * ed50 / (ed50 + 3) ** 2)
        numpyro.sample("free", dist.Normal(1, 2))
        quasi_likelihood(
            "y", e0 + slope * (dose - 3) * (ed50 + 3) / (ed50 + dose), y, groups=data["id"]
        )

    posterior = calibrate(model, **RUN | {"n": 1000})["posterior"]
    assert_draws(posterior["free"], 1, 2)
    line = gee.fit("y ~ t", data.assign(y=y), groups="id")
    assert_allclose(posterior["slope"].mean(), line.params[1], atol=line.se[1].item())
    assert_allclose(posterior["slope"].std(), line.se[1], rtol=0.25)


@pytest.mark.parametrize(
    ("handler", "rest", "message"),
    [
        (handlers.mask(mask=False), "quasi", "cannot be masked"),
        (handlers.scale(scale=0.5), "quasi", "cannot be masked"),
        (handlers.block(hide=[]), "column", r"has the shape \(\d+, 1\)"),
        (handlers.block(hide=[]), "discrete", "'k' is discrete"),
        (handlers.block(hide=[]), "factor", r"as_prior=\['f'\]"),
    ],
)
def test_models_that_cannot_be_corrected(handler, rest, message):
    data, x = study()
    terms = {
        "quasi": lambda mu: quasi_likelihood("y", mu, data["y"], groups=data["id"]),
        "column": lambda mu: quasi_likelihood("y", mu[:, None], data["y"], groups=data["id"]),
        "discrete": lambda mu: numpyro.sample("k", dist.Bernoulli(0.5)),
        "factor": lambda mu: numpyro.factor("f", -mu @ mu),
    }

    def model():
        mu = x @ coefficients()
        with handler:
            terms[rest](mu)

    with pytest.raises(gee.DataError, match=message):
        calibrate(model)


class Undeclared(dist.Distribution):
    support = dist.constraints.real

    def __init__(self, centre):
        self.centre = centre
        super().__init__(batch_shape=centre.shape)

    def log_prob(self, value):
        return -((value - self.centre) ** 2) / 2


@pytest.mark.parametrize(
    ("term", "message"),
    [
        (lambda mu, y: numpyro.sample("y", dist.Normal(), obs=y - mu), "obs=y - mu"),
        (lambda mu, y: quasi_likelihood("y", mu, y - mu, groups=None), "obs=y - mu"),
        (lambda mu, y: numpyro.sample("y", Undeclared(mu), obs=y), "does not declare 'centre'"),
        (lambda mu, y: numpyro.sample("y", dist.Normal(mu).to_event(1), obs=y), "to_event"),
        (lambda mu, y: numpyro.sample("y", dist.Normal(mu), obs=study()[0]["arm"]), "holds labels"),
        (lambda mu, y: numpyro.sample("y", dist.Normal(mu[:, None]), obs=y), "many times"),
    ],
)
def test_likelihoods_whose_rows_cannot_be_followed(term, message):
    data, x = study()
    with pytest.raises(gee.DataError, match=message):
        calibrate(lambda: term(x @ coefficients(), data["y"].to_numpy()), data["id"])


@pytest.mark.parametrize(
    "mean",
    [
        lambda beta, data: beta[0] * data["t"],
        lambda beta, data: jax.numpy.exp(beta[0] * data["t"]),
        lambda beta, data: beta[data["id"] % 3],
    ],
)
def test_a_covariate_from_pandas_is_named_as_the_cause(mean):
    data, _ = study()

    def model():
        numpyro.sample("y", dist.Normal(mean(coefficients(), data)), obs=data["y"])

    with pytest.raises(gee.DataError, match="to_numpy"):
        calibrate(model, data["id"])


def test_other_errors_of_the_model_are_its_own():
    with pytest.raises(TypeError, match="shapes"):
        calibrate(lambda: coefficients() * np.ones(4), None)


def test_an_sd_for_each_visit_gives_an_outlying_cluster_no_leverage():
    data, x = study()
    few = data["id"] < 6
    data = data[few].assign(y=data["y"] + 6 * (data["id"] == 0))
    visits, visit = np.unique(data["t"], return_inverse=True)

    def model():
        log_sd = numpyro.sample("log_sd", dist.Normal(0, 100).expand([len(visits)]))
        spread = jax.numpy.exp(log_sd[visit])
        numpyro.sample("y", dist.Normal(x[few] @ coefficients(), spread), obs=data["y"])

    result = gee.fit("y ~ arm + I(t - 3)", data, groups="id", dispersion="~ C(t)", cov="kcw")
    ratios = np.sqrt(
        design_effects(model, data["id"], cov="kc")["beta"] / design_effects_of(result)
    )
    # The fit allows for the estimated sds in another way. With their leverage, these reach 3.
    assert_allclose(ratios, 1, atol=0.6)
