"""Quasi-likelihoods and their correction, on a model in numpy that needs no sampler."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from panels import panel
from scipy import optimize, special
from specimens import widened

import gee
from gee.ppl.calibration.calibrate import correction_of
from gee.ppl.calibration.clusters import Unstated
from gee.ppl.calibration.program import LogPosterior, Program
from gee.ppl.libraries import Algebra
from gee.ppl.quasi.outcome import read_outcome
from gee.sandwich.estimators import Request

NUMPY = Algebra(np, lambda values, index, count: np.bincount(index, values, count))
# Each inverse link, and its slope as a function of the mean.
LINKS = {
    "gaussian": (lambda eta: eta, np.ones_like),
    "binomial": (special.expit, lambda mu: mu * (1 - mu)),
}
LOG = (np.exp, lambda mu: mu)


class Regression(Program):
    """μ = g⁻¹(xβ), with normal priors."""

    sample = rows = None

    def __init__(self, x, outcome, family, sd=1e3):
        self.x = x if outcome.kept is None else x[outcome.kept]
        self.inverse, self.slope = LINKS.get(family, LOG)
        self.sd = sd
        self.sizes = {"beta": x.shape[1]}
        self.start = np.zeros(x.shape[1])
        self.observed = []
        self.outcomes = [outcome]

    def log_posterior(self, theta, weights, slopes):
        gradient = slopes[0] * self.slope(self.inverse(self.x @ theta)) @ self.x
        z = theta / self.sd
        return LogPosterior(-z @ z / 2, 0.0, gradient - weights[0] * z / self.sd)

    def inputs(self, theta, direction):
        mu = self.inverse(self.x @ theta)
        return {"y": [mu]}, {"y": [self.slope(mu) * (self.x @ direction)]}

    def variables(self, theta):
        return {"beta": theta}

    def columns(self):
        return {}

    def corrected(self, groups=Unstated(), cov="auto"):  # noqa: B008
        return correction_of(self, groups, Request(cov))

    def mode_and_cov(self, **options):
        """Those of the corrected density without its prior."""
        adjustment = self.corrected(**options).adjustment

        def fall(beta):
            return -adjustment.added(NUMPY, self.inputs(beta, beta)[0])

        mode = optimize.minimize(fall, adjustment.start["beta"]).x
        steps = 1e-3 * np.eye(len(mode))
        slopes = [[fall(mode + a + b) - fall(mode + a - b) for b in steps] for a in steps]
        behind = [[fall(mode - a + b) - fall(mode - a - b) for b in steps] for a in steps]
        return mode, np.linalg.inv((np.array(slopes) - behind) / 4e-6)


def regression(data, family="gaussian", corr="independence", sd=1e3, **changes):
    x = np.c_[np.ones(len(data)), data["arm"] == "drug", data["x"]]
    given = {"observed": data["y"], "groups": data["id"], "time": data["t"], "weights": None}
    return Regression(x, read_outcome("y", family=family, corr=corr, **given | changes), family, sd)


def assert_is_the_fit(program, result, rtol=0.02, **options):
    mode, cov = program.mode_and_cov(**options)
    assert_allclose((mode - result.params.values) / result.se.values, 0, atol=0.02)
    assert_allclose(np.sqrt(np.diag(cov)), np.sqrt(np.diag(widened(result))), rtol=rtol)


@pytest.mark.parametrize(
    "family", ["gaussian", "binomial", "poisson", "gamma", "negative_binomial"]
)
@pytest.mark.parametrize("corr", ["independence", "exchangeable"])
def test_wide_priors_give_the_gee_for_each_family(family, corr):
    data = panel(family=family)
    result = gee.fit("y ~ arm + x", data, groups="id", family=family, corr=corr)
    # A non-linear mean's curvature differs by chance from its expectation, which is the GEE's.
    assert_is_the_fit(
        regression(data, family, corr), result, 1e-3 if family == "gaussian" else 0.05
    )


@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize("corr", ["ar1", "car1", "toeplitz", "unstructured", "nested", "fixed"])
def test_wide_priors_give_the_gee_for_each_structure(corr, ordered):
    data = panel(skipped=0).sort_values(["id", "t"]) if ordered else panel()
    objects = {"nested": gee.Nested(data["room"]), "fixed": gee.Fixed(0.3 + 0.7 * np.eye(5))}
    corr = objects.get(corr, corr)
    weights = {"weights": "w", "weight_kind": "precision"}
    result = gee.fit("y ~ arm + x", data, groups="id", time="t", corr=corr, cov="kc", **weights)
    assert_is_the_fit(regression(data, corr=corr, weights=data["w"]), result, 2e-3, cov="kc")


def test_three_nested_levels():
    data = panel(visits=8)
    corr = gee.Nested([(data["t"] - 1) // 4, (data["t"] - 1) // 2], alpha=[0.6, 0.4, 0.2])
    result = gee.fit("y ~ arm + x", data, groups="id", corr=corr)
    assert_is_the_fit(regression(data, corr=corr), result, 2e-3)


def test_an_unstructured_correlation_is_not_taken_for_known():
    data = panel(clusters=25, skipped=0)
    program = regression(data, corr="unstructured")
    known, allowed = (program.corrected(cov=cov).covariance for cov in ("kc", "auto"))
    assert allowed.method.name == "kcw"
    assert_allclose(allowed.matrix, known.matrix * (1 + 2 * 4 / 25))


def test_missing_outcomes_are_left_out():
    data = panel()
    data.loc[::7, "y"] = np.nan
    result = gee.fit("y ~ arm + x", data, groups="id", time="t", corr="ar1")
    assert_is_the_fit(regression(data, corr="ar1"), result, 2e-3)


def test_wider_clusters_and_none():
    data = panel().assign(pair=lambda rows: rows["id"] // 2)
    paired = gee.fit("y ~ arm + x", data, groups="pair")
    assert_is_the_fit(regression(data), paired, 1e-3, groups=data["pair"])
    assert_is_the_fit(regression(data, groups=None), gee.fit("y ~ arm + x", data, groups=None))


def test_a_list_of_groups_is_their_combination():
    data = panel()
    parts = list(divmod(data["id"], 10))
    result = gee.fit("y ~ arm + x", data, groups="id", corr="exchangeable")
    assert_is_the_fit(regression(data, corr="exchangeable", groups=parts), result, 1e-3)


def test_a_wide_outcome_takes_ids_for_its_rows_and_times_for_its_columns():
    y = np.random.default_rng(0).normal(size=(4, 4))
    outcome = read_outcome("y", y, list("abcd"), [1, 2, 4, 3], "gaussian", "ar1", None)
    assert list(outcome.labels[outcome.clusters]) == list("aaaabbbbccccdddd")
    assert_allclose(outcome.y, y.ravel())
    (block,) = outcome.blocks
    assert_allclose(block.layout.fold(block.y), y[:, [0, 1, 3, 2]].T)


def test_design_effects_are_the_sandwich_over_the_model_based_variance():
    data = panel()
    result = gee.fit("y ~ arm + x", data, groups="id")
    expected = (result.se / result.with_cov("naive").se) ** 2
    assert_allclose(regression(data).corrected().design_effects["beta"], expected, rtol=1e-4)


def test_a_prior_that_expects_more_events_does_not_lower_the_design_effect():
    data = panel(clusters=100, skipped=0).sort_values(["id", "t"], ignore_index=True)
    data["y"] = 1 * ((data["t"] == 1) & (data["id"].isin([1, 3]) | (data["id"] % 4 == 0)))
    wide, sceptical = (
        regression(data, "poisson", sd=np.array([1e3, sd, 1e3])).corrected() for sd in (1e3, 0.8)
    )
    assert sceptical.adjustment.start["beta"][1] > wide.adjustment.start["beta"][1] + 0.5
    ratio = sceptical.design_effects["beta"][1] / wide.design_effects["beta"][1]
    assert 0.9 < ratio < 1.3


def test_a_prior_helps_where_the_fit_is_separated():
    data = panel(family="binomial")
    data.loc[data["arm"] == "drug", "y"] = 0
    with pytest.raises(gee.SeparationError):
        gee.fit("y ~ arm + x", data, groups="id", family="binomial")
    program = regression(data, "binomial", sd=2.5)
    adjustment = program.corrected().adjustment

    def log_density(effect):
        beta = adjustment.start["beta"] * [1, 0, 1] + [0, effect, 0]
        return adjustment.added(NUMPY, program.inputs(beta, beta)[0])

    assert log_density(-6) > log_density(0) + 5
    assert_allclose(log_density(-12), log_density(-9), atol=0.1)  # The data set no lower limit.


def test_a_mean_out_of_range_has_no_density():
    data = panel(family="binomial")
    adjustment = regression(data, "binomial", "exchangeable").corrected().adjustment
    (working,) = adjustment.working
    assert working.expression(NUMPY, np.linspace(0.5, 1.01, len(data))) == -np.inf


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda d: regression(d, "ordinal"), "one number a row"),
        (lambda d: regression(d, "binomial"), "totals as `weights`"),
        (lambda d: regression(d, groups=d["id"][1:]), "`groups` of 'y' has the shape"),
        (lambda d: regression(d, groups="id"), "must be an array"),
        (lambda d: regression(d, groups=gee.Crossed("id", "t")), "not Crossed"),
        (lambda d: regression(d, weights=gee.Propensity("arm ~ x")), "not Propensity"),
        (lambda d: regression(d, corr=gee.OddsRatios("exchangeable")), "corr"),
        (lambda d: regression(d, corr=gee.Periods(d["t"])), "does not take gee.Periods"),
        (lambda d: regression(d, corr="ar1", groups=None), "nothing to correlate"),
        (lambda d: regression(d).corrected(d["t"]), "is split by"),
        (lambda d: regression(d).corrected({"z": d["id"]}), "not an observed variable"),
        (lambda d: regression(d).corrected("id"), "no data named 'id'"),
        (lambda d: regression(d).corrected(d["id"].where(d["id"] > 0)), "is missing in"),
        (lambda d: regression(d).corrected(0 * d["id"]), "at least two clusters"),
        (lambda d: regression(d.assign(x=d["x"].where(d["t"] > 1))).corrected(), "of NaN in"),
        (lambda d: regression(d, "binomial", observed=d["arm"].astype(str)), r"'drug'.*\.map\("),
        (lambda d: gee.ppl.calibrate(print, corr="ar1"), "does not take 'corr'"),
        (lambda d: gee.ppl.calibrate(print, idata_kwargs={"log_likelihood": True}), "LOO"),
        (lambda d: gee.ppl.calibrate(groups=d["id"]), "Pass calibrate a model"),
        (lambda d: gee.ppl.quasi_likelihood("y", d["x"], d["y"], groups=None), "an expression"),
        (lambda d: gee.ppl.calibrate(gee.fit("y ~ x", d, groups="id")), "use gee.ppl.sample"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(gee.DataError, match=message):
        call(panel())


def test_a_variable_for_each_cluster_is_refused():
    data = panel()
    program = regression(data)
    effects = Regression(np.eye(40)[data["id"]], program.outcomes[0], "gaussian", sd=1)
    with pytest.raises(gee.DataError, match="'beta' has values that belong to single clusters"):
        effects.corrected()
