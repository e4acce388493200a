"""`calibrate` on a Bambi model."""

import bambi as bmb
import pytest
from numpy.testing import assert_allclose
from trial import assert_is_the_fit, design_effects, design_effects_of, study

import gee
from gee.ppl import calibrate


def test_the_draws_are_the_fits_and_a_random_effect_is_refused():
    data, _ = study()
    model = bmb.Model("y ~ arm + t", data)
    result = gee.fit("y ~ arm + t", data, groups="id")
    trace = calibrate(model, groups="id", n=2000, warmup=300, chains=1, seed=0)
    assert_is_the_fit(result.transform(lambda b: b, draws=trace)["params"], result)
    with pytest.raises(gee.DataError, match="belong to single clusters"):
        calibrate(bmb.Model("y ~ arm + (1 | id)", data), groups="id")


def test_groups_follow_the_rows_that_bambi_keeps():
    data, _ = study("binomial")
    data = data.assign(t=data["t"].where(data.index % 7 > 0))
    priors = dict.fromkeys(["Intercept", "t"], bmb.Prior("Normal", mu=0, sigma=100))
    model = bmb.Model("y ~ t", data, family="bernoulli", priors=priors, dropna=True)
    result = gee.fit("y ~ t", data, groups="id", family="binomial", cov="robust", dispersion=1)
    assert_allclose(design_effects(model, "id")["t"], design_effects_of(result)[1], rtol=1e-3)
