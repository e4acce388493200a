"""`calibrate` on a Bambi model."""

import bambi as bmb
import pytest
from trial import assert_is_the_fit, study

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
