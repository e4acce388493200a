import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from outside import assert_matches, extras, read
from scipy import stats

import gee

FORMULA = "distance ~ age11 + female"


@pytest.fixture
def data():
    return read("orthodont.csv")


@pytest.mark.parametrize(("groups", "key"), [(None, "rows"), ("cluster", "clusters")])
def test_regression_matches_mass(data, groups, key):
    (case,) = extras("huber_regression")
    result = gee.huber(case["formula"], data, groups, case["tuning"], cov="robust")
    assert_matches(result.params, case["expect"]["params"], 1e-8)
    assert_allclose(result.scale, case["expect"]["scale"], rtol=1e-8)
    known = gee.huber(case["formula"], data, groups, case["tuning"], result.scale, cov="robust")
    assert_matches(known.se, case["expect"][f"se_sandwich_{key}"], 1e-8)


def test_the_estimated_scale_enters_as_a_stacked_equation():
    """The exact sandwich of location and scale under a lognormal. A known scale gives 0.77."""
    law, k, quartile = stats.lognorm(1), 1.345, 0.6745
    y = law.ppf(np.arange(0.5, 20_000) / 20_000)
    result = gee.huber("y ~ 1", {"y": y})
    centre, scale = result.params.item(), result.scale
    z = (y - centre) / scale
    inside = np.abs(z) < k
    below, above = law.pdf([centre - quartile * scale, centre + quartile * scale])
    bread = [
        [inside.mean() / scale, (z * inside).mean() / scale],
        [above - below, quartile * (above + below)],
    ]
    psi = np.column_stack([z.clip(-k, k), 0.5 - (np.abs(z) <= quartile)])
    influence = psi @ np.linalg.inv(bread).T / len(y)
    assert_allclose(result.se, np.linalg.norm(influence[:, 0]), rtol=0.01)


@pytest.mark.parametrize("seed", range(3))
def test_jackknife_is_steady_although_the_scale_is_a_median(seed):
    result = gee.huber("y ~ 1", {"y": np.random.default_rng(seed).lognormal(size=100)})
    assert_allclose(result.with_cov("jackknife").se, result.se, rtol=0.06)


def test_location_matches_mass(data):
    (case,) = extras("huber_location")
    result = gee.huber("distance ~ 1", data, k=case["tuning"], scale=case["expect"]["scale"])
    assert_allclose(result.params, case["expect"]["location"], rtol=1e-10)


def test_large_k_is_least_squares(data):
    formula = "distance ~ age11 * C(female) + offset(age11**2)"
    ours, other = gee.huber(formula, data, "cluster", 1e6), gee.fit(formula, data, groups="cluster")
    pd.testing.assert_frame_equal(ours.tidy(), other.tidy())
    pd.testing.assert_frame_equal(ours.predict(data[:5]), other.predict(data[:5]))
    pd.testing.assert_frame_equal(ours.means("female").tidy(), other.means("female").tidy())
    pd.testing.assert_frame_equal(ours.anova(), other.anova())
    assert_allclose(ours.with_cov("naive").se, other.with_cov("naive").se)


@pytest.mark.parametrize("seed", range(20))
def test_solves_both_equations_in_any_units(seed):
    rng = np.random.default_rng(seed)
    x, unit = 2000 + rng.normal(size=15), 10.0 ** rng.integers(-6, 7)
    result = gee.huber("y ~ x", {"x": x, "y": unit * rng.standard_cauchy(15)})
    residuals = result.residuals()
    assert_allclose(residuals.abs().median() / 0.6745, result.scale, rtol=1e-7)
    psi = residuals * result.weights / result.scale
    assert_allclose([psi.sum(), psi @ (x - 2000)], 0, atol=1e-7)


def test_refit_is_the_fit_to_repeated_clusters(data):
    shuffled = data.sample(frac=1, random_state=0)
    solved, counts = gee.huber(FORMULA, shuffled, "cluster").record.solution, np.arange(27) % 3
    repeated = data.loc[data.index.repeat(counts[solved.labels.get_indexer(data.cluster)])]
    expected = gee.huber(FORMULA, repeated).params
    assert_allclose(solved.basis @ solved.refit(1.0 * counts), expected, rtol=1e-7)


def test_missing_rows_pickle_and_pool(data):
    data.loc[3, "distance"] = np.nan
    result = pickle.loads(pickle.dumps(gee.huber(FORMULA, data, "cluster")))
    assert result.n_dropped == 1
    assert np.isnan(result.weights[3])
    assert_allclose(result.params, gee.huber(FORMULA, data.dropna()).params)
    fits = [gee.huber(FORMULA, data.fillna(value), "cluster") for value in (24, 26)]
    means = [fit.means("female").params for fit in fits]
    assert_allclose(gee.pool(fits).means("female").params, np.mean(means, axis=0))


def test_term_of_one_cluster_has_no_standard_error(data):
    with pytest.warns(gee.GEEWarning, match="One cluster alone"):
        result = gee.huber("distance ~ I(cluster == cluster[0])", data, "cluster", cov="jackknife")
    assert np.isnan(result.se).values.tolist() == [False, True]


def test_small_k_has_the_standard_error_of_a_median():
    y = stats.norm.ppf(np.arange(0.5, 400) / 400)
    result = gee.huber("y ~ 1", {"y": y}, k=0.001)
    assert_allclose(result.se, np.sqrt(np.pi / 2 / 400), rtol=0.02)
    with pytest.raises(gee.DataError, match="jackknife is inconsistent"):
        result.with_cov("jackknife")


def test_group_whose_rows_are_all_clipped_keeps_its_own_spread():
    """Its estimate is as good as the median of 40 values with an SD of 100."""
    quiet = stats.norm.ppf(np.arange(0.5, 200) / 200)
    noisy = 100 * stats.norm.ppf(np.arange(0.5, 40) / 40)
    result = gee.huber("y ~ noisy", {"y": [*quiet, *noisy], "noisy": [0] * 200 + [1] * 40})
    assert_allclose(result.se[1], 100 * np.sqrt(np.pi / 2 / 40), rtol=0.15)
    assert_allclose(result.se[0], 200**-0.5, rtol=0.05)


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        ([1, 1, 1, 1, 1, 2, 9], {}, "median residual is zero"),
        ([0, 0, 0, 0, 0, 2, 9], {}, "median residual is zero"),
        ([1, 2, 4], {"k": 0}, "k must be a positive"),
        ([1, 2, 4], {"scale": -1}, "scale must be a positive"),
        ([1, 2, np.nan], {"missing": "raise"}, "y is missing"),
    ],
)
def test_bad_input(y, options, message):
    with pytest.raises(gee.DataError, match=message):
        gee.huber("y ~ 1", {"y": y}, **options)


@pytest.mark.parametrize("scale", [None, 1.0])
@pytest.mark.parametrize("outlier", [1e20, 9.97e36])
def test_size_of_an_outlier_does_not_matter(data, scale, outlier):
    def fit(value):
        spoiled = data.assign(distance=np.append(value, data["distance"][1:]))
        return gee.huber(FORMULA, spoiled, scale=scale)

    assert_allclose(fit(outlier).params, fit(1e3).params, rtol=1e-7)
