"""A trial whose naive standard errors are half the true ones, and checks on draws from it."""

from functools import cache

import numpy as np
from numpy.testing import assert_allclose
from panels import panel
from specimens import widened

import gee
from gee.ppl.calibration.calibrate import correction_of, program_of
from gee.sandwich.estimators import Request

DRUG = "arm[T.drug]"
KINDS = ["gaussian", "moment"]


@cache
def trial(seed=0):
    data = panel(seed, clusters=200, visits=6, skipped=0, family="poisson", shared=0.8)
    return gee.fit("y ~ arm", data, groups="id", family="poisson")


def assert_draws(values, mean, sd):
    """Means within 0.15 standard deviations, and spreads within 10%."""
    values = np.asarray(values).reshape(-1, np.size(mean))
    assert_allclose((values.mean(axis=0) - mean) / sd, 0, atol=0.15)
    assert_allclose(values.std(axis=0) / sd, 1, atol=0.1)


def assert_recovers(values, result):
    assert (result.with_cov("naive").se < 0.55 * result.se).all()
    assert_draws(values, result.params.values, np.sqrt(np.diag(widened(result))))


def conjugate(results, mean, sd):
    """The mean and spread of the drug's effect, given its normal prior and these fits."""
    precisions = np.array([sd**-2, *(1 / widened(result)[1, 1] for result in results)])
    means = [mean, *(result.params.values[1] for result in results)]
    return np.average(means, weights=precisions), precisions.sum() ** -0.5


@cache
def study(family="gaussian"):
    """Rows, and a design in which the clusters raise one variance and lower another."""
    data = panel(clusters=100, family=family, shared=0.7)
    return data, np.c_[np.ones(len(data)), data["arm"] == "drug", data["t"] - 3]


def study_fit(family="gaussian", **options):
    data, _ = study(family)
    return gee.fit("y ~ arm + I(t - 3)", data, groups="id", time="t", family=family, **options)


def design_effects(model, groups, args=(), as_prior=(), cov="robust"):
    """Those of `calibrate`, without its sampling."""
    program = program_of(model, args, {}, list(as_prior))
    return correction_of(program, groups, Request(cov)).design_effects


def design_effects_of(result):
    return (result.se / result.with_cov("naive").se) ** 2


def assert_is_the_fit(values, result):
    assert_draws(values, result.params.values, np.sqrt(np.diag(widened(result))))
