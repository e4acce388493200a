"""`gee.ppl.sample` with each library's NUTS."""

import numpy as np
import numpyro.distributions as dist
import pymc as pm
import pytest
import xarray as xr
from scipy import stats
from specimens import dated, widened
from trial import DRUG, assert_draws, trial

import gee
from gee.ppl import sample


@pytest.mark.parametrize(("library", "used"), [(None, "pymc"), ("numpyro", "numpyro")])
def test_the_moment_kind_on_year_and_its_square(library, used):
    data = dated()
    result = gee.fit("y ~ year + I(year**2)", data, groups="id", cov="robust")
    draws = sample(result, seed=0, kind="moment", library=library, chains=2, warmup=200)
    assert draws.attrs == {"kind": "moment", "sampler": used, "divergences": 0}
    xr.testing.assert_equal(0 * draws, 0 * result.draws(1000, 2))
    assert_draws(draws["params"], result.params.values, result.se.values)
    means = {"factor": "year", "at": {"year": [2012, 2016]}}
    exact = result.means(**means)
    assert_draws(result.means(**means, draws=draws)["params"], exact.params.values, exact.se.values)


@pytest.mark.parametrize(
    ("prior", "used"),
    [
        (pm.Uniform.dist(-1, 0.1), "pymc"),
        (dist.Uniform(-1, 0.1), "numpyro"),
        (stats.uniform(-1, 1.1), "pymc"),
        (stats.uniform(-1, 1.1), "numpyro"),
    ],
    ids=["pymc", "numpyro", "scipy in pymc", "scipy in numpyro"],
)
def test_a_prior_that_excludes_the_estimate_truncates(prior, used):
    result = trial()
    (intercept, effect), sigma = result.params.values, widened(result)
    assert effect > 0.1
    sd, slope = np.sqrt(sigma[1, 1]), sigma[0, 1] / sigma[1, 1]
    cut = stats.truncnorm((-1 - effect) / sd, (0.1 - effect) / sd, effect, sd)
    library = used if hasattr(prior, "ppf") else None
    draws = sample(result, {DRUG: prior}, seed=0, chains=1, n=1500, warmup=200, library=library)
    assert draws.attrs["sampler"] == used
    spread = np.sqrt([sigma[0, 0] + slope**2 * (cut.var() - sd**2), cut.var()])
    assert_draws(draws["params"], [intercept + slope * (cut.mean() - effect), cut.mean()], spread)


def test_one_prior_serves_several_terms_in_small_units_and_the_seed_holds():
    result = gee.fit("I(y / 1e5) ~ x", dated(), groups="id", cov="robust")
    prior = pm.Normal.dist(0, 1)
    first, second = (sample(result, {"x": prior, "Intercept": prior}, 1, chains=2) for _ in "12")
    xr.testing.assert_identical(first, second)
    assert_draws(first["params"], result.params.values, result.se.values)
    assert prior.name is None


def test_library_priors_on_nearly_collinear_terms_are_refused():
    result, prior = gee.fit("y ~ year", dated(), groups="id"), dist.StudentT(3, 0, 100)
    with pytest.raises(gee.DataError, match="too closely correlated"):
        sample(result, {"Intercept": prior, "year": prior})


def test_the_moment_kind_with_default_priors_is_near_the_fits_interval():
    data = gee.datasets.load("respiratory").query("center == 1")
    result = gee.fit("outcome ~ treat + baseline", data, groups="subject", family="binomial")
    draws = sample(result, seed=0, kind="moment", chains=1, warmup=150)["params"]
    limits = draws.quantile([0.025, 0.975], ["chain", "draw"]).values.T
    assert np.abs((limits - result.conf_int().values) / result.se.values[:, None]).max() < 0.6


@pytest.mark.parametrize(
    ("priors", "library", "message"),
    [
        ({DRUG: pm.Normal.dist(), "Intercept": dist.Normal()}, None, "mix PyMC and NumPyro"),
        ({DRUG: pm.Normal.dist()}, "numpyro", "cannot use priors of pymc"),
        ({DRUG: pm.Normal.dist(shape=2)}, None, "one continuous number"),
        ({DRUG: pm.Poisson.dist(1)}, None, "one continuous number"),
        ({DRUG: dist.Normal(np.zeros(2))}, None, "one continuous number"),
        ({DRUG: dist.Poisson(1)}, None, "one continuous number"),
        ({DRUG: pm.Normal}, None, r"StudentT\.dist"),
    ],
)
def test_bad_priors(priors, library, message):
    with pytest.raises(gee.DataError, match=message):
        sample(trial(), priors, library=library)
