import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import gee

TABLE = stats.rv_discrete(values=([0, 5, 900], [0.2, 0.3, 0.5]))


@pytest.mark.parametrize(("first", "second", "sd"), [(1, 0, 2), (0, 100, 1), (1e3, 1e3 + 1, 1e-2)])
def test_normals_of_equal_sd(first, second, sd):
    found = gee.kl_divergence(stats.norm(first, sd), stats.norm(second, sd))
    assert_allclose(found, (first - second) ** 2 / (2 * sd**2), rtol=1e-9)


@pytest.mark.parametrize(
    ("g", "f", "expected"),
    [
        (stats.expon(scale=2), stats.expon(scale=5), np.log(2.5) + 0.4 - 1),
        (stats.uniform(), stats.uniform(0, 2), np.log(2)),
        (stats.cauchy(), stats.cauchy(1, 2), np.log(10 / 8)),
        (stats.t(3), stats.norm(), 1.5 + np.log(2 * np.pi) / 2 - stats.t(3).entropy()),
        (stats.beta(0.5, 0.5), stats.uniform(), np.log(4 / np.pi)),
        (stats.poisson(900), stats.poisson(1), 900 * np.log(900) - 899),
        (stats.bernoulli(0), stats.bernoulli(0.5), np.log(2)),
        (TABLE, stats.randint(0, 1000), np.log(1000) - stats.entropy([0.2, 0.3, 0.5])),
        (stats.gamma(2), stats.gamma(2), 0),
    ],
)
def test_closed_forms(g, f, expected):
    assert_allclose(gee.kl_divergence(g, f), expected, rtol=1e-6, atol=1e-12)


@pytest.mark.parametrize(
    ("g", "f"),
    [
        (stats.norm(50), stats.expon()),
        (stats.poisson(3), stats.binom(100, 0.03)),
        (stats.bernoulli(0.3), stats.bernoulli(1)),
        (stats.randint(0, 6), TABLE),
        (stats.cauchy(), stats.norm()),
        (stats.t(2), stats.norm()),
    ],
)
def test_infinite(g, f):
    assert gee.kl_divergence(g, f) == np.inf


def test_exponential_closest_to_a_gamma_and_the_mle_approaches_it():
    g = stats.gamma(3, scale=2)
    closest = gee.kl_projection(g, stats.expon)
    rate = closest.transform(lambda b: 1 / b["scale"])
    assert_allclose([rate.params[0], rate.se[0]], [1 / 6, g.std() / 36], rtol=1e-7)
    assert_allclose(closest.naive_se, 6)
    assert_allclose(closest.divergence, 1 + np.log(6) - g.entropy())
    for n in (100, 10_000, 200_000):
        fit = gee.mle(stats.expon, g.rvs(n, random_state=n))
        limit = gee.kl_projection(g, stats.expon, n=n)
        assert abs(fit.params - limit.params) < 3 * limit.se
        assert_allclose(fit.se, limit.se, rtol=3 / n**0.5)


def test_other_projections():
    normal = gee.kl_projection(stats.t(5), stats.norm)
    assert_allclose(normal.params, [0, (5 / 3) ** 0.5], atol=1e-8)
    assert_allclose(normal.se**2, [5 / 3, 5 / 3 * (9 - 1) / 4], rtol=1e-6)
    counts = stats.nbinom(2, 0.3)
    poisson = gee.kl_projection(counts, stats.poisson)
    assert_allclose([poisson.params[0], poisson.se[0]], [counts.mean(), counts.std()], rtol=1e-7)
    itself = gee.kl_projection(stats.beta(2, 3), stats.beta)
    assert_allclose(itself.se, itself.naive_se, rtol=1e-6)
    rate = gee.kl_projection(stats.gamma(4), lambda t, x: np.log(t[0]) - t[0] * x, {"rate": 1})
    assert_allclose(rate.params, 0.25)


@pytest.mark.parametrize(
    ("function", "g", "other", "message"),
    [
        (gee.kl_divergence, stats.gamma, stats.norm(), "frozen"),
        (gee.kl_divergence, stats.norm(0, -1), stats.norm(), "valid number"),
        (gee.kl_divergence, stats.poisson(1), stats.norm(), "one kind"),
        (gee.kl_projection, stats.norm(), stats.expon, "support"),
        (gee.kl_projection, stats.norm(9), stats.expon, "support"),
        (gee.kl_projection, stats.cauchy(), stats.norm, "infinite"),
        (gee.kl_projection, stats.t(3), stats.norm, "no finite variance"),
    ],
)
def test_bad_input(function, g, other, message):
    with pytest.raises(gee.DataError, match=message):
        function(g, other)


def test_supports_that_differ_only_by_rounding():
    assert_allclose(gee.kl_divergence(stats.uniform(0.1, 0.2), stats.uniform(0, 0.3)), np.log(1.5))


def test_density_that_underflows_is_not_an_infinite_divergence():
    g = stats.norm(1000)
    expected = np.log(2) + 1000 - g.entropy()
    assert_allclose(gee.kl_divergence(g, stats.laplace()), expected, rtol=1e-6)
    with pytest.raises(gee.DataError, match="rounds to zero"):
        gee.kl_divergence(g, stats.hypsecant())
