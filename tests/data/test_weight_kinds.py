"""Weights that could mean more than one thing."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from panels import panel

import gee


def fit(data, formula="y ~ x", **options):
    return gee.fit(formula, data, **{"groups": "id", "corr": "exchangeable"} | options)


@pytest.mark.parametrize("family", ["gaussian", "binomial", "ordinal"])
def test_weights_that_change_in_a_cluster_must_say_what_they_are(family):
    data = panel(family=family).assign(whole=lambda d: 1 + d["t"])
    for weights in ("w", "whole"):
        with pytest.raises(
            gee.DataError, match=r"change within a cluster.*weight_kind='precision'"
        ):
            fit(data, family=family, weights=weights)
    with pytest.raises(gee.DataError, match="use corr='independence'"):
        fit(data, family=family, weights="w", weight_kind="probability")


def test_weights_of_whole_clusters_need_no_kind():
    data = panel().assign(w=lambda d: 1 + d["id"] % 3 / 10)
    assert_allclose(
        fit(data, weights="w").params, fit(data, weights="w", weight_kind="precision").params
    )


def test_trials_need_no_kind_even_in_single_precision():
    data = panel().assign(n=lambda d: 3 + 7 * d["t"])
    data["k"] = np.random.default_rng(0).binomial(data["n"], 0.2 + data["id"] % 3 / 10)
    data["share"] = (data["k"] / data["n"]).astype("float32")
    counts = fit(data, "cbind(k, n - k) ~ x", family="binomial")
    assert_allclose(
        fit(data, "share ~ x", family="binomial", weights="n").params, counts.params, 1e-5
    )
    with pytest.raises(gee.DataError, match="weight_kind"):
        fit(data, "cbind(k, n - k) ~ x", family="binomial", weights="w")


def test_a_kind_needs_weights():
    with pytest.raises(gee.DataError, match="Pass those too"):
        fit(panel(), weight_kind="precision")
