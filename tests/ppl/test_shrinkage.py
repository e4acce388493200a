"""Informative priors on several terms must not take a sandwich's noise for information."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from panels import panel
from specimens import fit, specimen, widened

import gee
from gee.ppl import log_density

VISITS = 10


def posterior_sd(prior, cov):
    return np.sqrt(np.diag(prior - prior @ np.linalg.solve(prior + cov, prior)))


@pytest.mark.parametrize("corr", ["independence", "exchangeable", "unstructured", "mmrm"])
@pytest.mark.filterwarnings("ignore:The visits. variances differ")
def test_a_random_walk_is_no_surer_than_if_the_covariance_were_known(corr):
    steps = np.arange(VISITS)
    prior = 1 + 0.05**2 * np.minimum.outer(steps, steps)
    known = posterior_sd(prior, (0.6 * np.eye(VISITS) + 0.4) / 30).mean()
    plain, corrected = [], []
    for seed in range(8):
        data = panel(seed, 30, VISITS, skipped=0).eval("y = y - 0.25 * x - 0.3 * (id % 2)")
        given = {"formula": "y ~ 0 + C(t)", "data": data, "groups": "id", "time": "t"}
        result = gee.mmrm(**given) if corr == "mmrm" else gee.fit(**given, corr=corr)
        plain.append(posterior_sd(prior, widened(result)).mean())
        corrected.append(posterior_sd(prior, log_density(result).cov).mean())
    assert np.mean(plain) < 0.95 * known
    assert known < np.mean(corrected) < 1.6 * known


def test_many_clusters_keep_their_sandwich():
    result = fit(clusters=5000)
    assert_allclose(np.diag(log_density(result).cov), np.diag(result.cov), rtol=0.005)


def test_a_model_based_covariance_of_few_parameters_is_left_alone():
    options = {"groups": "id", "time": "t", "corr": "exchangeable", "equal_variances": True}
    of_mmrm = gee.mmrm("y ~ arm + x", panel(), **options)
    for result in (of_mmrm, fit(corr="exchangeable", cov="naive")):
        assert_allclose(log_density(result).cov, widened(result))


@pytest.mark.parametrize("name", ["pooled", "dropout", "unstructured", "mmrm"])
def test_the_correlations_that_the_design_gives_are_kept(name):
    given = {"formula": "y ~ arm + x", "data": panel(skipped=0), "groups": "id", "time": "t"}
    results = {
        "mmrm": partial(gee.mmrm, **given),
        "unstructured": partial(gee.fit, **given, corr=name),
    }
    result = results.get(name, partial(specimen, name))()
    ratios = log_density(result).cov[:2, :2].sum() / widened(result)[:2, :2].sum()
    assert 0.9 < ratios < 1.4  # For the mean of the second arm.


def test_frequency_weights_are_copies():
    data = panel(clusters=20).assign(copies=lambda rows: 1 + rows["id"] % 3)
    copies = [data[data["copies"] > k].eval(f"id = id + {100 * k}") for k in range(3)]
    counted = gee.fit("y ~ arm + x", data, groups="id", weights="copies", weight_kind="frequency")
    repeated = gee.fit("y ~ arm + x", pd.concat(copies), groups="id")
    assert_allclose(log_density(counted).cov, log_density(repeated).cov, rtol=1e-6)


def test_units_do_not_matter():
    usual, scaled = (log_density(fit(formula=f"y ~ arm + I({k} * x)")).cov for k in (1, 1000))
    assert_allclose(scaled * np.outer([1, 1, 1000], [1, 1, 1000]), usual, rtol=1e-6)
