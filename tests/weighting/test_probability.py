"""Probability weights, and weights of no stated kind."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dense import Weighted
from numpy.testing import assert_allclose
from panels import panel

import gee

FORMULA = "y ~ arm + x"


def sampled(family="gaussian", clusters=16):
    data = panel(2, clusters, family=family)
    data["s"] = np.random.default_rng(0).lognormal(size=clusters)[data["id"]]
    return data


def fit(data, **options):
    options = {"groups": "id", "weights": "s", "weight_kind": "probability"} | options
    return gee.fit(FORMULA, data, **options)


@pytest.mark.parametrize(
    "options",
    [
        {"corr": "exchangeable", "family": "negative_binomial"},
        {"corr": "ar1", "time": "t", "convention": "geepack"},
        {"corr": "exchangeable", "family": "ordinal"},
        {"family": "binomial", "weights": "w"},
    ],
    ids=str,
)
def test_the_scale_changes_nothing(options):
    data = sampled(options.get("family", "gaussian"), 30)
    first = fit(data, **options)
    second = fit(data.assign(s=data["s"] * 1e6, w=data["w"] / 1e6), **options)
    pd.testing.assert_frame_equal(first.glance(), second.glance(), rtol=1e-7)
    assert first.n_obs == len(data)
    for ask in (lambda r: r, lambda r: r.with_cov("md"), lambda r: r.means("arm").contrast()):
        pd.testing.assert_frame_equal(ask(first).tidy(), ask(second).tidy(), rtol=1e-6)
    assert_allclose(first.residuals("pearson"), second.residuals("pearson"), rtol=1e-6)
    assert_allclose(first.influence()["cooks_distance"], second.influence()["cooks_distance"], 1e-6)


def test_equal_weights_are_none():
    data = sampled().assign(s=37.0)
    weighted, plain = (
        fit(data, corr="ar1", time="t"),
        gee.fit(FORMULA, data, groups="id", corr="ar1", time="t"),
    )
    pd.testing.assert_frame_equal(weighted.tidy(), plain.tidy(), rtol=1e-7)
    pd.testing.assert_frame_equal(weighted.alpha_estimates().tidy(), plain.alpha_estimates().tidy())


@pytest.mark.parametrize("weights", ["s", "w"])
def test_the_correction_gives_each_cluster_its_variance_back(weights):
    data = sampled()
    dense = Weighted(FORMULA, data, weights)
    shifts = np.array([dense.corrected((data["id"] == each).to_numpy()) for each in range(16)])
    result = fit(data, weights=weights)
    assert result.cov_type == "kc"
    assert_allclose(result.cov, shifts.T @ shifts, rtol=1e-6)


def test_alpha_is_the_populations():
    """Whole weights stand for copies, apart from the allowance for the coefficients."""
    data = panel(0, 3000, skipped=0.4)
    data["s"] = data.groupby("id")["t"].transform("size") ** 2
    people = fit(data, corr="exchangeable", weight_kind="frequency")
    assert_allclose(fit(data, corr="exchangeable").alpha, people.alpha, rtol=1e-3)


def test_clusters_of_slight_leverage_need_no_matrices():
    data = sampled(clusters=30_000).assign(arm=lambda d: d["id"] < 12)
    weighted = fit(data.assign(s=2.0))
    plain = gee.fit(FORMULA, data, groups="id")
    assert weighted.cov_type == "kc"
    pd.testing.assert_frame_equal(weighted.tidy(), plain.tidy(), rtol=1e-6)


def test_without_a_kind_the_default_allows_for_sampling_and_named_covariances_for_precision():
    data = sampled()
    unstated = fit(data, weight_kind=None)
    assert unstated.cov_type == "kcp" and "weight_kind='precision'" in " ".join(
        str(unstated).split()
    )
    for ask in (lambda r: r, lambda r: r.means("arm")):
        pd.testing.assert_frame_equal(ask(unstated).tidy(), ask(fit(data)).tidy())
    precise = fit(data, weight_kind="precision")
    for cov in ("kc", "naive", "md"):
        pd.testing.assert_frame_equal(unstated.with_cov(cov).tidy(), precise.with_cov(cov).tidy())
    assert_allclose(unstated.with_cov("kcp").cov, unstated.cov)
    with pytest.raises(gee.DataError, match="without a `weight_kind`"):
        precise.with_cov("kcp")


def test_trials_stay_precisions_beside_sampling_weights():
    data = sampled("binomial")
    counts = data.groupby(["id", "arm", "s"], as_index=False).agg(k=("y", "sum"), n=("y", "size"))
    for kind in (None, "probability"):
        options = {"groups": "id", "family": "binomial", "weights": "s", "weight_kind": kind}
        rows = gee.fit("y ~ arm", data, **options)
        summed = gee.fit("cbind(k, n - k) ~ arm", counts, **options)
        pd.testing.assert_frame_equal(rows.tidy(), summed.tidy(), rtol=1e-6)


@pytest.mark.parametrize("kind", [None, "probability"])
def test_on_dask(kind):
    data = sampled()
    lazy, held = (fit(each, weight_kind=kind) for each in (dd.from_pandas(data, 3), data))
    pd.testing.assert_frame_equal(lazy.tidy(), held.tidy(), rtol=1e-7)
    pd.testing.assert_frame_equal(lazy.means("arm").tidy(), held.means("arm").tidy(), rtol=1e-7)


def test_the_summary_has_the_effective_size():
    data = sampled()
    size = data["s"].sum() ** 2 / (data["s"] ** 2).sum()
    assert f"effective size {size:.0f} of {len(data)} rows" in " ".join(str(fit(data)).split())


def test_what_has_no_meaning_is_refused():
    result = fit(sampled())
    for cov in ("naive", "mbn", "floored"):
        with pytest.raises(gee.DataError, match=f"'{cov}' is not defined here"):
            result.with_cov(cov)
    with pytest.raises(gee.DataError, match="QIC is not defined with probability weights"):
        gee.compare([result])
    with pytest.raises(gee.DataError, match="`penalty` is not defined"):
        fit(sampled("binomial"), family="binomial", penalty="firth")
