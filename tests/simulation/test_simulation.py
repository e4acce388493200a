from io import StringIO

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import gee
from gee.base import progress
from gee.simulation.copula import Margin, normal_correlations

CLUSTERS = 30_000
MATRIX = np.array([[1, 0.3, -0.1], [0.3, 1, 0.2], [-0.1, 0.2, 1]])


@pytest.mark.parametrize(
    ("family", "means", "dispersion", "variances"),
    [
        ("gaussian", [-1, 0, 5], 4, [4, 4, 4]),
        ("binomial", [0.2, 0.3, 0.5], 1, [0.16, 0.21, 0.25]),
        ("poisson", [0.5, 2, 9], 1, [0.5, 2, 9]),
        ("poisson", [1, 2, 3], 2, [2, 4, 6]),
    ],
)
@pytest.mark.parametrize(
    ("corr", "alpha", "pairs"),
    [
        ("exchangeable", 0.3, [0.3] * 3),
        ("ar1", 0.4, [0.4, 0.16, 0.4]),
        (MATRIX, None, [0.3, -0.1, 0.2]),
    ],
)
def test_moments(family, means, dispersion, variances, corr, alpha, pairs):
    groups, mean = np.tile(np.arange(CLUSTERS), 3), np.repeat(means, CLUSTERS)
    y = gee.simulate(mean, groups, family, corr, alpha, dispersion=dispersion, seed=1).reshape(
        3, -1
    )
    assert_allclose((y.mean(axis=1) - means) / np.sqrt(variances), 0, atol=4 / CLUSTERS**0.5)
    assert_allclose(y.var(axis=1), variances, rtol=10 / CLUSTERS**0.5)
    assert_allclose(np.corrcoef(y)[np.triu_indices(3, 1)], pairs, atol=4 / CLUSTERS**0.5)


def test_binary_correlation_is_exact_up_to_the_bound():
    target = np.linspace(-0.999, 0.999, 301)
    half = np.full(301, 0.5)
    found = normal_correlations(Margin(True, 1), half, half, target, False)
    assert_allclose(2 / np.pi * np.arcsin(found), target, atol=1e-4)


def test_unequal_clusters_gaps_and_labels():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"id": np.arange(24_000) // 4, "visit": np.arange(24_000) % 4})
    data = data.assign(x=rng.random(24_000)).sample(frac=0.8, random_state=0)
    arguments = (0.3 + 0.2 * data.x, data.id, "binomial", "ar1", 0.5)
    data["y"] = gee.simulate(*arguments, time=data.visit, seed=2)
    assert_array_equal(data.y, gee.simulate(*arguments, time=data.visit, seed=2))
    options = {"family": "binomial", "link": "identity", "corr": "ar1"}
    result = gee.fit("y ~ x", data, groups="id", time="visit", **options)
    assert (abs(result.params - [0.3, 0.2]) < 3 * result.se).all()
    assert_allclose(result.alpha, 0.5, atol=0.025)


@pytest.mark.parametrize(
    ("mean", "options", "message"),
    [
        ([0.1, 0.5, 0.9], {"family": "binomial", "alpha": 0.5}, "bounds -1 and 0.1111"),
        (0.1, {"family": "poisson", "alpha": -0.2}, "bounds -0.1 and 1"),
        (0, {"alpha": -0.6}, "bounds -0.5 and 1"),
        (0.5, {"family": "binomial", "alpha": -0.45}, "together they are not attainable"),
        (1.5, {"family": "binomial", "alpha": 0.1}, "between 0 and 1"),
        ([1, 2], {"alpha": 0.1}, "3 rows"),
        (1, {}, "needs `alpha`"),
        (1, {"corr": np.eye(2)}, "3 visits"),
        (1, {"corr": "ar1", "alpha": 0.1, "time": [1, 1, 2]}, "duplicate"),
        (1, {"family": "poisson", "alpha": 0.1, "dispersion": 0.5}, "at least 1"),
        (1, {"groups": np.zeros(1001), "alpha": 0.1}, "up to 1,000 rows"),
    ],
)
def test_refusals(mean, options, message):
    with pytest.raises(gee.DataError, match=message):
        gee.simulate(mean, **{"groups": [7, 7, 7]} | options)


def test_poisson_and_quasi_poisson():
    rng = np.random.default_rng(0)
    x = rng.normal(size=100)
    data = {"x": x, "y": rng.poisson(np.exp(1 + x) * rng.exponential(size=100))}
    poisson, quasi = (
        gee.fit("y ~ x", data, groups=None, family="poisson", cov="naive", dispersion=phi)
        for phi in (1, None)
    )
    assert_allclose(poisson.params, quasi.params)
    assert_allclose(quasi.se / poisson.se, quasi.dispersion**0.5)


def mean_of(x):
    return gee.mestimate(lambda t, x: x - t[0], x, {"mean": 0}, cov="df")


def test_coverage_against_a_plain_loop():
    seen = []

    def picky(x):
        if x[0] > 1:
            raise gee.ConvergenceError("no estimate")
        seen.append(x)
        return mean_of(x)

    estimators = {"all": mean_of, "picky": picky}
    table = gee.coverage(lambda rng: rng.normal(size=6), estimators, {"mean": 0}, 150, level=0.8)
    row, means, errors = table.iloc[1], np.mean(seen, axis=1), stats.sem(seen, axis=1)
    covered = np.mean(np.abs(means / errors) < stats.t.ppf(0.9, 5))
    assert table["failed"].tolist() == [0, 150 - len(seen)]
    expected = {
        "bias": means.mean(),
        "bias_mcse": stats.sem(means),
        "empirical_se": means.std(ddof=1),
        "average_se": errors.mean(),
        "coverage": covered,
        "coverage_mcse": (covered * (1 - covered) / len(seen)) ** 0.5,
    }
    assert_allclose(row[list(expected)].astype(float), list(expected.values()), rtol=1e-6)


def test_coverage_reports_mistakes():
    with pytest.raises(gee.DataError, match="Did you mean 'mean'"):
        gee.coverage(lambda rng: rng.random(5), mean_of, {"men": 0})
    with pytest.raises(gee.DataError, match="must return a result"):
        gee.coverage(lambda rng: rng.random(5), np.mean, {"mean": 0})
    with pytest.warns(gee.GEEWarning, match=r"Every fit.*two rows"):
        table = gee.coverage(lambda rng: rng.random(1), mean_of, {"mean": 0}, 5)
    assert table["failed"].item() == 5


def shifted(rng, clusters):
    return rng.normal(0.8, size=clusters)


def exact_power(n):
    return stats.nct.sf(stats.t.ppf(0.975, n - 1), n - 1, 0.8 * n**0.5)


def test_power_is_that_of_the_t_test():
    table = gee.power(shifted, mean_of, "mean", [6, 14], runs=200)
    assert (abs(table["power"] - exact_power(table["clusters"])) < 3 * table["power_mcse"]).all()
    needed = gee.power(shifted, mean_of, "mean", 8, target=0.8, runs=150).iloc[0]
    assert needed["power"] >= 0.8
    assert 0.7 < exact_power(needed["clusters"]) < 0.92


def test_power_refuses_a_target_out_of_reach():
    with pytest.raises(gee.DataError, match=r"only .* with 40 clusters"):
        gee.power(shifted, mean_of, "mean = 0.8", target=0.8, runs=20, max_clusters=40)
    with pytest.raises(gee.DataError, match="men"):
        gee.power(shifted, mean_of, "men")


def test_progress(monkeypatch, capsys):
    monkeypatch.setattr(progress, "DELAY_SECONDS", 0)
    gee.coverage(lambda rng: rng.random(5), mean_of, {"mean": 0}, 3, progress=True)
    gee.power(shifted, mean_of, "mean", runs=3, progress=True)
    gee.simulate(0, [1, 1, 2, 2, 2], alpha=0.1, progress=True)
    shown = capsys.readouterr().err
    assert all(label in shown for label in ("Coverage", "Power with 20", "Simulating"))


@pytest.mark.parametrize("kind", ["mestimate", "huber"])
def test_default_holds_its_level_with_few_treated_clusters(kind):
    site = np.repeat(np.arange(10), [4, 20, 9, 5, 6, 30, 8, 12, 7, 15])

    def generate(rng):
        return {
            "site": site,
            "treat": 1.0 * (site < 3),
            "y": gee.simulate(0, site, alpha=0.1, seed=rng),
        }

    def psi(t, d):
        residual = np.tanh(d["y"] - t["a"] - t["treat"] * d["treat"])
        return np.column_stack([residual, residual * d["treat"]])

    def estimator(data):
        if kind == "huber":
            return gee.huber("y ~ treat", data, "site")
        return gee.mestimate(psi, data, {"a": 0, "treat": 0}, "site")

    assert gee.coverage(generate, estimator, {"treat": 0}, 150)["coverage"].item() > 0.9


def test_correlation_as_an_object_or_a_labelled_matrix():
    def draw(*corr):
        groups, time = np.arange(30) // 3, np.tile([1, 2, 3], 10)
        return gee.simulate(0, groups, "gaussian", *corr, time=time, seed=1)

    labelled = pd.DataFrame(MATRIX, [1, 2, 3], [1, 2, 3])
    assert_array_equal(draw(labelled.iloc[::-1, ::-1]), draw(MATRIX))
    assert_array_equal(draw(gee.AR1(alpha=0.5)), draw("ar1", 0.5))
    assert_array_equal(draw(gee.Exchangeable(), 0.5), draw("exchangeable", 0.5))
    assert_array_equal(draw(gee.Fixed(MATRIX)), draw(MATRIX))
    with pytest.raises(gee.DataError, match="already holds"):
        draw(gee.AR1(alpha=0.5), 0.2)


def test_misspelt_truth_is_refused_when_the_first_fit_fails():
    samples = iter([np.ones(5), np.arange(5.0)])
    with pytest.raises(gee.DataError, match="not a term"):
        gee.coverage(lambda _: next(samples), lambda x: gee.mle(stats.norm, x), {"lok": 0}, runs=2)


def test_a_matrix_read_from_a_file_is_matched_by_its_labels():
    def draw(matrix):
        return gee.simulate(0, np.arange(30) // 3, corr=matrix, time=[2, 4, 12] * 10, seed=1)

    labelled = pd.DataFrame(MATRIX, [2, 4, 12], [2, 4, 12])
    saved = labelled.iloc[[2, 0, 1], [2, 0, 1]].to_csv()
    assert_array_equal(draw(pd.read_csv(StringIO(saved), index_col=0)), draw(MATRIX))


@pytest.mark.parametrize("as_time", [np.asarray, lambda days: pd.to_datetime(days, unit="D")])
def test_ar1_over_each_subjects_own_dates_is_refused(as_time):
    groups = np.repeat(np.arange(2_000), 3)
    planned = np.tile([0, 30, 180], 2_000)
    own = planned + np.random.default_rng(0).integers(-7, 8, len(groups))
    with pytest.raises(gee.DataError, match="visit column"):
        gee.simulate(0, groups, corr="ar1", alpha=0.6, time=as_time(own))
    y = gee.simulate(0, groups, corr="ar1", alpha=0.6, time=as_time(planned), seed=1)
    assert_allclose(np.corrcoef(y.reshape(-1, 3).T)[0], [1, 0.6, 0.36], atol=0.06)


def test_ar1_over_sparse_days_decays_by_the_day():
    first = np.arange(6_000) % 50
    days = np.column_stack([first, first + 3]).ravel()
    y = gee.simulate(0, np.arange(12_000) // 2, corr="ar1", alpha=0.8, time=days, seed=1)
    assert_allclose(np.corrcoef(y[::2], y[1::2])[0, 1], 0.8**3, atol=0.04)


def test_a_generator_with_a_seed_of_its_own_is_refused():
    def same(rng, clusters=9):
        return gee.simulate(0.5, np.arange(clusters), corr="independence", seed=1)

    with pytest.raises(gee.DataError, match="seed=rng"):
        gee.coverage(same, mean_of, {"mean": 0.5}, runs=10)
    with pytest.raises(gee.DataError, match="seed=rng"):
        gee.power(same, mean_of, "mean", runs=10)


def test_an_impossible_hypothesis_is_a_mistake_and_not_a_power_of_zero():
    with pytest.raises(gee.DataError, match="contradict"):
        gee.power(shifted, mean_of, "mean = 0, mean = 1", runs=3)


def test_a_test_with_too_few_clusters_counts_as_failed():
    def generate(rng, clusters):
        return {"id": np.arange(30) % clusters} | {name: rng.normal(size=30) for name in "abcy"}

    def fit(data):
        return gee.fit("y ~ a + b + c", data, groups="id", cov="robust")

    with pytest.warns(gee.GEEWarning, match="Every fit with 3 clusters.*restrictions"):
        table = gee.power(generate, fit, ["a", "b", "c"], clusters=[3, 15], runs=3)
    assert table["failed"].tolist() == [3, 0]
