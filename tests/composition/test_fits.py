"""Every pair of features solves its own equation, and answers as its twins do."""

from collections import defaultdict

import dask
import numpy as np
import pytest
from numpy.testing import assert_allclose

import gee
from composition.by_hand import NAMES, NOT_DENSE, Dense
from composition.calls import ESTIMATED, LEAVING, call_for
from composition.cases import CASES, SMALL_DATA, label, spanning
from composition.questions import QUESTIONS, check_refusals, coefficients, require_same
from composition.refusals import SURVEY, refusal
from composition.twins import DISGUISED, TWINS

pytestmark = SMALL_DATA


def answers(twin, case, question):
    return not refusal(case | twin.features(case) | {question})


def plan():
    """For each case, what to ask each twin.

    Each twin meets each feature and each question, and each question meets each feature.
    """
    asked = {case: defaultdict(list, {DISGUISED.name: ["tidy"]}) for case in CASES}
    for twin in TWINS:
        cases = [case for case in CASES if twin.applies(case) and not refusal(twin.features(case))]
        first = spanning(cases)
        for question in [each for each in QUESTIONS if each not in twin.differ]:
            able = [case for case in first + cases if answers(twin, case, question)]
            for case in spanning(able) if question == "tidy" or twin is DISGUISED else able[:1]:
                asked[case][twin.name].append(question)
    return asked


PLAN = plan()


@pytest.fixture(autouse=True)
def one_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.mark.parametrize("case", CASES, ids=label)
def test_features_together(case):
    call = call_for(case)
    result = call.fit()
    if not call.has(*NOT_DENSE):
        check_by_hand(call, result)
    check_refusals(call, result, case)
    own = {}
    for twin in [each for each in TWINS if each.name in PLAN[case]]:
        other = twin.rewrite(call)
        found = other.fit()
        for question in dict.fromkeys(PLAN[case][twin.name]):
            ask = QUESTIONS[question]
            if question not in own:
                own[question] = ask(result, call)
            require_same(own[question], ask(found, other), f"{question}, {twin.name}")
        if len(PLAN[case][twin.name]) > 2:
            check_refusals(other, found, twin.features(case))


def check_by_hand(call, result):
    robust = result.with_cov("robust")
    table = coefficients(robust, call).loc[NAMES]
    dense = Dense(call, result, table["estimate"].to_numpy())
    assert_allclose(dense.step, 0, atol=1e-6)
    assert_allclose(table["std_error"] ** 2, np.diag(dense.covariance(dense.shifts)), rtol=1e-6)
    if call.has("naive", "md", "cov=df") and not call.has(*SURVEY, *ESTIMATED, *LEAVING):
        variances = coefficients(result, call).loc[NAMES, "std_error"] ** 2
        assert_allclose(variances, np.diag(dense.corrected()), rtol=1e-6)


TWIN = {twin.name: twin for twin in TWINS}


@pytest.mark.parametrize(
    ("name", "case"),
    [
        ("with_arrays", {"strata", "dropout"}),
        ("with_arrays", {"poisson", "exposure"}),
        ("with_constant_dispersion", {"ar1", "jackknife"}),
        ("on_dask", {"exchangeable", "frequency"}),
    ],
)
def test_a_twin_that_takes_a_path_of_its_own(name, case):
    call = call_for(case)
    other = TWIN[name].rewrite(call)
    found = other.fit()
    require_same(coefficients(call.fit(), call), coefficients(found, other), name)
    check_refusals(other, found, TWIN[name].features(call.features))


@pytest.mark.parametrize(
    "case",
    [
        *({feature} for feature in sorted({"absorbed"} | SURVEY | ESTIMATED | LEAVING)),
        *({"no groups", cov} for cov in ("jackknife", "bootstrap")),
    ],
    ids=label,
)
def test_what_dask_cannot_fit(case):
    call = call_for(case)
    with pytest.raises(gee.DataError, match=refusal(TWIN["on_dask"].features(call.features))):
        TWIN["on_dask"].rewrite(call).fit()
