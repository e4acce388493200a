"""The MMRM and Huber's regression, with their own arguments and with those that they lack."""

import inspect
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gee
from composition.by_hand import NAMES, columns
from composition.calls import GROUPS, call_for
from composition.cases import MMRM_CASES, SMALL_DATA, label
from composition.questions import QUESTIONS, check_refusals, require_same
from composition.refusals import refusal
from composition.twins import disguised, with_offset_in_formula

pytestmark = SMALL_DATA

# Those with the most features and the fewest.
ASKED = [max(MMRM_CASES, key=len), min(MMRM_CASES, key=len)]


def check_disguised(call, result, questions):
    other = disguised(call)
    found = other.fit()
    for question in questions:
        ask = QUESTIONS[question]
        require_same(ask(result, call), ask(found, other), question)


@pytest.mark.parametrize("case", MMRM_CASES, ids=label)
def test_an_mmrm_is_least_squares_under_its_own_covariance(case):
    call = call_for(case)
    result = call.fit()
    data = call.data
    x = columns(data)
    y = (data["y"] - call.has("offset") * data["o"]).to_numpy()
    visits = data["t"].to_numpy() - 1
    arms = (data["arm"] == "drug").to_numpy() * call.has("by arm")
    matrices = result.residual_covariance.values.reshape(-1, 4, 4)
    same = np.equal.outer(*[data["id"].to_numpy()] * 2)
    scale = data["w"].to_numpy() ** (-0.5 * call.has("precision"))
    v = same * matrices[arms[:, None].astype(int), visits[:, None], visits] * np.outer(scale, scale)
    left = np.linalg.solve(v, x).T
    information = left @ x
    beta = np.linalg.solve(information, left @ y)
    assert_allclose(result.params.sel(term=NAMES), beta, rtol=1e-6)
    naive = result.with_cov("naive").se.sel(term=NAMES)
    assert_allclose(naive**2, np.diag(np.linalg.inv(information)), rtol=1e-6)
    if call.has("equal variances"):
        assert_allclose(np.ptp(np.diagonal(matrices, axis1=1, axis2=2), axis=1), 0, atol=1e-12)

    residuals = y - x @ beta
    deviance = len(y) * np.log(2 * np.pi) + np.linalg.slogdet(v)[1]
    deviance += residuals @ np.linalg.solve(v, residuals)
    if not call.has("ml"):
        deviance += np.linalg.slogdet(information / (2 * np.pi))[1]
    assert_allclose(-2 * result.log_likelihood, deviance)
    assert_allclose(result.bic - deviance, (result.aic - deviance) / 2 * np.log(result.n_groups))

    assert_allclose(gee.compare([result])["aic"], result.aic)

    questions = ["tidy"]
    if case in ASKED:
        check_refusals(call, result, case)
        questions = [each for each in QUESTIONS if not refusal(case | {each})]
    check_disguised(call, result, questions)


@pytest.mark.parametrize("cov", ["robust", "md", "bootstrap"])
def test_huber(cov):
    call = replace(call_for({cov, "offset"}), function=gee.huber)
    call = with_offset_in_formula(call).without("time", k=1.2)
    result = call.fit()
    clipped = result.weights * result.residuals()
    assert_allclose(np.abs(clipped).max(), result.k * result.scale)
    assert_allclose(clipped @ columns(call.data), 0, atol=1e-5)
    of_regressions = ["anova", "predict", "means", "population", "slopes", "subgroups", "table"]
    check_disguised(call, result, ["tidy", "scores", "combine", "pool", "draws", *of_regressions])


def mean(theta, data):
    return data["y"] - theta[0]


DATA = call_for({}).data
OTHERS = {
    gee.huber: (["y ~ x", DATA], {}),
    gee.mestimate: ([mean, DATA, {"mean": 0}], {}),
    gee.mle: (["normal", DATA["y"]], {}),
    gee.mmrm: (["y ~ x", DATA], {"time": "t"}),
    gee.nonlinear: (["y ~ a + b * x", DATA], {"start": {"a": 0, "b": 0}}),
    gee.design: (["~ x", DATA], {"coefficients": {}}),
}
OF_A_MODEL = {name for group in GROUPS.values() for each in group.values() for name in each}


@pytest.mark.parametrize("function", OTHERS, ids=lambda function: function.__name__)
def test_an_argument_of_fit_that_another_function_lacks(function):
    arguments, options = OTHERS[function]
    lacking = OF_A_MODEL - {"replicates", "seed", *inspect.signature(function).parameters}
    assert lacking
    for name in lacking:
        with pytest.raises(TypeError, match=rf"{function.__name__}\(\) takes no `{name}`\. \w+"):
            function(*arguments, groups="id", **options, **{name: "u"})


@pytest.mark.parametrize("feature", sorted(GROUPS["weights"].keys() - {"precision"}))
def test_an_mmrm_takes_no_other_weights(feature):
    with pytest.raises(gee.DataError, match="only inverse variances"):
        call_for({"mmrm", feature}).fit()
