import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import gee


def moments(theta, x):
    return np.column_stack([x - theta[0], (x - theta[0]) ** 2 - theta[1]])


def fit(data):
    return gee.fit("y ~ x", data, groups="site")


RESULTS = {
    "fit": fit,
    "means": lambda d: fit(d).means(at={"x": [0, 1]}),
    "pool": lambda d: gee.pool([fit(d), fit(d | {"y": d["y"] + d["x"] / 9})]),
    "huber": lambda d: gee.huber("y ~ x", d, "site"),
    "mestimate": lambda d: gee.mestimate(moments, 1e6 * d["y"], {"m": 0, "v": 1}, d["site"]),
    "mle": lambda d: gee.mle(stats.gamma, d["y"]),
    "projection": lambda d: gee.kl_projection(stats.lognorm(0.5), stats.gamma, n=50),
}


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    x = rng.random(80)
    return {"site": np.arange(80) // 4, "x": x, "y": x + rng.gamma(3, size=80)}


@pytest.mark.parametrize("kind", RESULTS)
def test_ratio_has_the_delta_method_variance(data, kind):
    result = RESULTS[kind](data)
    (a, b), (first, second) = result.params.values, result.params.term.values
    ratio = result.transform(lambda t: {"ratio": t[first] / t[second], "same": t[0]})
    gradient = np.array([1 / b, -a / b**2])
    assert_allclose(ratio.params, [a / b, a])
    assert_allclose(ratio.se[0] ** 2, gradient @ result.cov.values @ gradient, rtol=1e-7)
    assert_allclose(ratio.df[1], result.df[0])


def test_transform_equals_a_stacked_equation(data):
    def stacked(theta, x):
        return np.column_stack([moments(theta, x), 0 * x + theta[1] / theta[0] - theta[2]])

    direct = gee.mestimate(stacked, data["y"], {"m": 1, "v": 1, "ratio": 1}, data["site"])
    result = gee.mestimate(moments, data["y"], {"m": 1, "v": 1}, data["site"])
    ratio = result.transform(lambda t: t["v"] / t["m"])
    assert_allclose([ratio.se[0], ratio.df[0]], [direct.se[2], direct.df[2]], rtol=1e-6)


def test_function_that_is_not_finite(data):
    with pytest.raises(gee.DataError, match="not finite"):
        fit(data).transform(lambda t: np.log(-abs(t["x"])))


def test_curved_function_of_collinear_coefficients_equals_the_prediction():
    rng = np.random.default_rng(0)
    data = {"year": 2015 + 10 * rng.random(600), "y": rng.binomial(1, 0.3, 600)}
    result = gee.fit("y ~ year + I(year**2)", data, groups=None, family="binomial")
    chance = result.transform(lambda b: special.expit(b[0] + b[1] * 2020 + b[2] * 2020**2))
    assert_allclose(chance.se, result.predict({"year": [2020.0]})["std_error"], rtol=1e-6)


def test_value_far_larger_than_its_standard_error(data):
    result = fit(data | {"y": data["y"] + 1.7e9})
    found = result.transform(lambda b: b[0] + 3 * b[1])
    assert_allclose(found.se, result.predict({"x": [3.0]})["std_error"], rtol=1e-4)


def test_estimate_close_to_the_edge_of_the_functions_domain(data):
    result = fit(data)
    edge = result.params.values[1] - 1e-4 * result.se.values[1]
    assert_allclose(result.transform(lambda b: math.log(b["x"] - edge)).se, 1e4, rtol=1e-6)


def test_matrix_products_in_either_order():
    result = gee.fit("distance ~ age", gee.datasets.load("orthodont"), groups="subject")
    row = np.array([1.0, 10.0])
    for function in (lambda b: row[None] @ b, lambda b: b @ row):
        assert_allclose(result.transform(function).se ** 2, row @ result.cov.values @ row)
    with pytest.raises(gee.DataError, match="single number"):
        result.transform(lambda b: {"all": b, "one": b["age"]})
