"""The block solver against the dense one, and what must not change a fit."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
import xarray as xr
from dense import Dense
from numpy.testing import assert_allclose, assert_array_equal
from panels import panel
from threadpoolctl import threadpool_limits

import gee

FORMULA = "y ~ arm + x"
PAIRS = [
    *[("gaussian", link) for link in ("identity", "log", "inverse", "sqrt")],
    *[("binomial", link) for link in ("logit", "probit", "cloglog", "log")],
    *[("poisson", link) for link in ("log", "identity", "sqrt")],
    *[("gamma", link) for link in ("log", "inverse", "identity")],
    *[("inverse_gaussian", link) for link in ("inverse_squared", "log")],
]
STRUCTURES = ["independence", "exchangeable", "ar1", "car1", "toeplitz", "unstructured", "nested"]


def fit(data, formula=FORMULA, **options):
    if options.get("corr") == "nested":
        options["corr"] = gee.Nested("room")
    return gee.fit(formula, data, **{"groups": "id", "time": "t", **options})


def assert_agrees(result, dense):
    assert_allclose(result.params, dense.beta, rtol=1e-6, atol=1e-9)
    assert_allclose(result.dispersion, dense.phi, rtol=1e-7)
    assert_allclose(np.ravel(result.alpha), dense.alpha, atol=1e-7)
    assert_allclose(result.with_cov("naive").se, np.sqrt(np.diag(dense.inverse)), rtol=1e-6)
    for name, power in [("robust", 0), ("kc", -0.5), ("md", -1)]:
        assert_allclose(result.with_cov(name).se, np.sqrt(np.diag(dense.sandwich(power))), 1e-6)
    df = [dense.satterthwaite(row) for row in np.eye(len(dense.beta))]
    assert_allclose(result.with_cov("kc").df, df, rtol=1e-6)
    assert_allclose(result.bread, dense.bread, rtol=1e-6)
    assert_allclose(result.scores, dense.scores, atol=1e-6 * np.abs(dense.scores).max())
    assert_allclose(result.fitted, dense.mu, rtol=1e-7)


@pytest.mark.parametrize(("family", "link"), PAIRS)
def test_each_family_and_link(family, link):
    data = panel(1, family=family)
    offset = None if (family, link) == ("gaussian", "inverse") else "o"
    result = fit(
        data,
        family=family,
        link=link,
        corr="ar1",
        weights="w",
        weight_kind="precision",
        offset=offset,
    )
    assert_agrees(
        result, Dense(FORMULA, data, result.params * 1.01, family, link, "ar1", "w", offset)
    )


@pytest.mark.parametrize("corr", STRUCTURES)
@pytest.mark.parametrize(("clusters", "visits", "skipped"), [(60, 4, 0), (70, 5, 0.3)])
def test_each_structure(corr, clusters, visits, skipped):
    data = panel(2, clusters, visits, skipped, "poisson")
    if corr == "car1":
        data["t"] += np.random.default_rng(0).uniform(0, 0.9, len(data))
    result = fit(data, family="poisson", corr=corr, weights="w", weight_kind="precision")
    assert_agrees(result, Dense(FORMULA, data, [1.5, 0, 0], "poisson", "log", corr, "w"))


@pytest.mark.parametrize("corr", ["exchangeable", "ar1", "nested"])
@pytest.mark.parametrize("seed", range(3))
def test_many_blocks_with_sizes_from_one_up(corr, seed, monkeypatch):
    monkeypatch.setattr("gee.data.blocks.block_cells", lambda width: 64)
    monkeypatch.setattr("gee.data.blocks.MAX_PADDING", 9)
    data = panel(seed, 24, 30, 0, "binomial")
    data = data[data["t"] <= 1 + data["id"] ** 2 // 18].reset_index(drop=True)
    result = fit(data, family="binomial", corr=corr)
    assert len(result.record.solution.equation.blocks.items) > 3
    assert_agrees(result, Dense(FORMULA, data, [0, 0, 0], "binomial", "logit", corr))


def test_tweedie_with_exact_zeros():
    data = panel(3, family="gamma")
    data.loc[::7, "y"] = 0
    result = fit(data, family=gee.Tweedie(1.5), corr="exchangeable")
    assert_agrees(
        result, Dense(FORMULA, data, [0, 0, 0], lambda mu: mu**1.5, "log", "exchangeable")
    )


def test_negative_binomial_sets_k_by_pearsons_statistic():
    data = panel(4, 300, family="negative_binomial")
    result = fit(data, family="negative_binomial", corr="exchangeable")
    k = result.family.k
    assert result.dispersion == pytest.approx(1, abs=1e-7)
    assert k == pytest.approx(0.5, abs=0.1)
    given = fit(data, family=gee.NegativeBinomial(k), corr="exchangeable")
    assert_allclose(given.params, result.params, rtol=1e-7)
    dense = Dense(FORMULA, data, result.params, lambda mu: mu + k * mu**2, "log", "exchangeable")
    assert_allclose(result.with_cov("robust").cov, dense.sandwich(), rtol=1e-6)


def test_negative_binomial_of_underdispersed_counts_is_poisson():
    data = panel(4, family="binomial")
    result = fit(data, family="negative_binomial")
    assert result.family.k == 0
    assert_allclose(result.params, fit(data, family="poisson").params, rtol=1e-7)


@pytest.mark.parametrize("corr", STRUCTURES)
@pytest.mark.parametrize("seed", range(3))
def test_row_order_labels_and_units_change_nothing(corr, seed):
    data = panel(seed, 80, 4, family="binomial")
    result = fit(data, family="binomial", corr=corr)
    other = data.sample(frac=1, random_state=seed)
    other = other.assign(id=[f"p{each * 37 % 83}" for each in other["id"]], x=other["x"] * 1e7)
    again = fit(other, family="binomial", corr=corr)
    for member in ("params", "se"):
        assert_allclose(getattr(again, member) * [1, 1, 1e7], getattr(result, member), rtol=1e-7)
    assert_allclose(again.df, result.df, rtol=1e-7)
    assert_allclose(again.fitted.sort_index(), result.fitted, rtol=1e-7)


@pytest.mark.parametrize("factor", [1e-9, 1e9])
def test_the_outcomes_unit_changes_nothing(factor):
    data = panel(5)
    result, scaled = (fit(d, corr="ar1") for d in (data, data.assign(y=data["y"] * factor)))
    assert_allclose(scaled.tidy()["statistic"], result.tidy()["statistic"], rtol=1e-9)


def test_the_number_of_threads_changes_no_bit():
    data = panel(6, 30_000, family="binomial")
    tables = []
    for threads in (1, 2):
        with threadpool_limits(threads):
            tables.append(fit(data, family="binomial", corr="ar1", cov="kc").tidy())
    pd.testing.assert_frame_equal(*tables, check_exact=True)


def test_no_groups_is_a_quasi_likelihood_glm():
    data = panel(7, family="poisson")
    result = gee.fit(FORMULA, data, groups=None, family="poisson", exposure="w", cov="naive")
    model = smf.glm(FORMULA, data, family=sm.families.Poisson(), exposure=data["w"])
    assert_allclose(result.params, model.fit().params, rtol=1e-7)
    assert_allclose(result.se, model.fit(scale="X2", tol=1e-12).bse, rtol=1e-6)
    assert_allclose(result.with_cov("robust").se, model.fit(cov_type="HC0").bse, rtol=1e-6)
    with pytest.raises(gee.DataError, match="nothing to correlate"):
        gee.fit(FORMULA, data, groups=None, corr="ar1")


def test_a_fixed_dispersion_changes_only_the_naive_covariance():
    data = panel(8, family="negative_binomial")
    free, fixed = (fit(data, family="poisson", corr="ar1", dispersion=d) for d in (None, 1))
    assert fixed.dispersion == 1
    assert_array_equal(fixed.alpha, free.alpha)
    assert_allclose(fixed.se, free.se, rtol=1e-12)
    ratio = free.with_cov("naive").se / fixed.with_cov("naive").se
    assert_allclose(ratio, np.sqrt(free.dispersion))


def test_trials_as_weights_or_counts_match_the_expanded_rows():
    data = panel(9, family="binomial")
    counts = data.groupby(["id", "arm"], as_index=False).agg(k=("y", "sum"), n=("y", "size"))
    options = {"groups": "id", "family": "binomial", "cov": "robust"}
    rows = gee.fit("y ~ arm", data, **options)
    for result in (
        gee.fit("cbind(k, n - k) ~ arm", counts, **options),
        gee.fit("I(k / n) ~ arm", counts, weights="n", **options),
    ):
        assert_allclose([result.params, result.se], [rows.params, rows.se], rtol=1e-7)


def test_the_result_is_labelled_immutable_and_pickles(tmp_path):
    result = fit(panel(), corr="exchangeable")
    assert result.cov.sel(term="x").dims == ("term_2",)
    assert list(result.tidy()) == [
        *["term", "estimate", "std_error", "statistic", "df", "p_value", "conf_low", "conf_high"]
    ]
    before = result.tidy()
    result.params.values[:] = 0
    result.alpha.values[...] = 0
    with pytest.raises(AttributeError):
        result.dispersion = 2
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(result)).tidy(), before)
    assert result.glance().loc[0, "alpha"] == float(result.alpha) != 0
    result.to_xarray().to_netcdf(tmp_path / "fit.nc", engine="scipy")
    xr.testing.assert_identical(xr.load_dataset(tmp_path / "fit.nc"), result.to_xarray())


def test_row_outputs_keep_the_callers_order_and_index():
    data = panel(10).set_axis(np.arange(1000, 1000 + len(panel(10))) // 2)
    data.iloc[3, data.columns.get_loc("x")] = np.nan
    result = fit(data, corr="ar1", weights="w", weight_kind="precision")
    table = result.augment()
    pd.testing.assert_frame_equal(table[data.columns], data)
    assert_array_equal(table["fitted"].isna(), data["x"].isna())
    assert_allclose(table["residual"], data["y"] - table["fitted"])
    assert_allclose(table["pearson_residual"], table["residual"] * np.sqrt(data["w"]))
    assert (result.n_obs, result.n_dropped) == (len(data) - 1, 1)


def test_options_ignore_case_and_list_their_choices():
    data = panel()
    assert fit(data, corr="AR1", cov="KC", family="Gaussian").cov_type == "kc"
    for option in ("corr", "cov", "family", "link", "df", "convention", "penalty", "missing"):
        with pytest.raises(gee.DataError, match=f"{option}='other' is not known. Choose from '"):
            fit(data, **{option: "other"})


@pytest.mark.parametrize("name", gee.datasets.names())
def test_datasets_have_unique_subjects_and_credit(name):
    data = gee.datasets.load(name)
    if "subject" in data:
        assert not data.isna().any(axis=None)
        visit = next(column for column in ("visit", "week", "day", "age") if column in data)
        assert not data.duplicated(["subject", visit]).any()
    description = gee.datasets.describe(name)
    assert "Licence: GPL" in description or "Licence: Apache" in description
    assert all(f"  {column}: " in description for column in data)
