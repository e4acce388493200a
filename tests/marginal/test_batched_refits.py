"""Refits in a batch against the same refits one at a time."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gee
from gee.marginal.solution import MarginalSolution

FORMULA = "outcome ~ treat + visit + age"


@pytest.fixture(scope="module")
def trial():
    data = gee.datasets.load("respiratory").sample(frac=0.85, random_state=0)
    return data.assign(w=1 + data["subject"] % 3, o=data["baseline"] / 3)


@pytest.mark.parametrize(
    "options",
    [
        {"corr": "independence", "link": "probit"},
        {"corr": "exchangeable", "offset": "o"},
        {"corr": "ar1", "family": "poisson"},
        {"corr": gee.Exchangeable(0.3), "family": "gaussian"},
        {"corr": "exchangeable", "family": "negative_binomial"},
        {"corr": "ar1", "weights": "w"},
        {"corr": "exchangeable", "weights": "w", "weight_kind": "frequency"},
        {"corr": "exchangeable", "weights": "w", "strata": "center"},
    ],
)
def test_each_member_is_its_own_refit(trial, options):
    options = {"family": "binomial"} | options
    solution = gee.fit(FORMULA, trial, groups="subject", time="visit", **options).record.solution
    rng = np.random.default_rng(0)
    shape = 6, len(solution.labels)
    weights = np.vstack([rng.poisson(1, shape), rng.exponential(size=shape)])
    expected = [solution.refit(each) for each in weights]
    assert_allclose(solution.quick_refits(weights), expected, atol=1e-7)


def test_resamples_with_no_estimate_are_drawn_again_as_in_a_loop(monkeypatch):
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"id": np.repeat(np.arange(30), 4), "y": rng.integers(2, size=120)})
    data["rare"] = data["id"] < 3  # Some resamples lose this level, and some separate it.
    data["sparse"] = data["id"].between(3, 10)
    data.loc[data["sparse"], "y"] = np.isin(np.arange(32), [0, 5, 10]).astype(int)

    def bootstrap():
        options = {"family": "binomial", "corr": "exchangeable", "replicates": 150}
        with pytest.warns(gee.GEEWarning, match="were drawn again"):
            return gee.fit("y ~ rare + sparse", data, groups="id", cov="bootstrap", **options)

    batched = bootstrap()
    monkeypatch.setattr(MarginalSolution, "batch_size", 1)
    looped = bootstrap()
    assert batched.warnings == looped.warnings
    assert_allclose(batched.cov, looped.cov, atol=1e-7)


def test_the_jackknife_of_binomial_counts_is_that_of_a_loop(trial, monkeypatch):
    data = trial[trial["subject"] < 40].assign(failures=lambda rows: rows["w"] + rows["visit"] % 2)
    options = {"groups": "subject", "family": "binomial", "corr": "exchangeable"}
    formula = "cbind(outcome, failures) ~ treat + visit"
    batched = gee.fit(formula, data, cov="jackknife", **options)
    monkeypatch.setattr(MarginalSolution, "batch_size", 1)
    assert_allclose(batched.cov, gee.fit(formula, data, cov="jackknife", **options).cov, atol=1e-8)
