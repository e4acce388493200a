import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import gee

RNG = np.random.default_rng(0)
X, COUNTS = RNG.lognormal(1, 0.6, 200), RNG.negative_binomial(2, 0.2, 200)
SITE = np.arange(200) // 10


def exponential(theta, x):
    return np.log(theta["rate"]) - theta["rate"] * x


def simulate(theta, x, rng):
    return rng.exponential(1 / theta["rate"], len(x))


@pytest.mark.parametrize("size", [1, 10])
def test_statistic_by_hand(size):
    result = gee.mle(exponential, X, {"rate": 1}, groups=np.arange(200) // size)
    test = result.information_test(19, simulate=simulate)
    z = X / X.mean()
    parts = ((1 - z) ** 2 - 1 + 2 * (1 - z)).reshape(-1, size).sum(axis=1)
    assert_allclose(test.chi2, len(parts) * parts.mean() ** 2 / parts.var(ddof=1), rtol=1e-4)
    assert test.df_num == 1


def test_finds_a_wrong_model_and_passes_a_right_one():
    wrong = gee.mle(stats.norm, X).information_test(49)
    assert (wrong.df_num, wrong.p_value) == (2, 0.02)
    assert gee.mle(stats.lognorm, X).information_test(49).p_value > 0.1
    drawn = gee.mle(exponential, X, {"rate": 1}).information_test(49, simulate=simulate)
    assert (drawn.method, drawn.p_value) == ("parametric bootstrap", 0.02)
    clustered = gee.mle(stats.poisson, COUNTS, groups=SITE).information_test(49)
    assert clustered.method == "parametric and cluster bootstrap"
    assert clustered.p_value < 0.05


def test_clusters_count_although_simulate_ignores_them():
    """Twenty copies of each value are no more evidence than one."""
    x = np.repeat(np.random.default_rng(1).exponential(size=60), 20)
    alone = gee.mle(exponential, x, {"rate": 1})
    grouped = gee.mle(exponential, x, {"rate": 1}, groups=np.arange(1200) // 20)
    assert alone.information_test(39, simulate=simulate).p_value < 0.05
    assert grouped.information_test(39, simulate=simulate).p_value > 0.1


@pytest.mark.parametrize(
    ("fit", "options", "message"),
    [
        (lambda: gee.mle(exponential, X, {"rate": 1}), {}, "Pass simulate"),
        (lambda: gee.mle(stats.norm, X), {"replicates": 0}, "at least 19"),
        (lambda: gee.mle(stats.norm, X), {"simulate": 3}, "must be a function"),
        (lambda: gee.mle(stats.bernoulli, COUNTS % 2), {}, "nothing to test"),
        (lambda: gee.mle(stats.norm, X, groups=SITE % 3), {}, "more than 3 clusters"),
        (lambda: gee.mle(stats.laplace, X[1:]), {}, "kinks"),
    ],
)
def test_refused_where_it_would_not_hold_its_level(fit, options, message):
    result = fit()
    with pytest.raises(gee.DataError, match=message):
        result.information_test(**options)


def test_changed_closure_is_noticed():
    shift = np.zeros(1)
    result = gee.mle(lambda t, x: exponential(t, x + shift), X, {"rate": 1})
    shift += 1
    with pytest.raises(gee.DataError, match="no longer gives"):
        result.information_test(19, simulate=simulate)
