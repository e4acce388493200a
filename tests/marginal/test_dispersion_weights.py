"""A formula for the dispersion, and `kcw`, under each kind of weight and design."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from panels import panel

import gee

FORMULA = "y ~ arm * t + x"
SPREAD = {"dispersion": "~ arm + t"}


def fit(data, **options):
    return gee.fit(FORMULA, data, **{"groups": "id", "time": "t", **options})


def weighted(family="gaussian"):
    """The weights are constant in a cluster, and larger in one arm."""
    data = panel(0, 40, 4, 0.1, family).reset_index(drop=True)
    return data.assign(w=(1 + data["id"] % 3) * (1 + (data["arm"] == "drug")))


def expanded(data):
    rows = data.loc[data.index.repeat(data["w"])]
    return rows.assign(id=10 * rows["id"] + rows.groupby(level=0).cumcount())


@pytest.mark.parametrize("family", ["gaussian", "negative_binomial"])
@pytest.mark.parametrize("corr", ["ar1", "unstructured"])
def test_frequencies_are_the_expanded_data(family, corr):
    data = weighted(family)
    options = {"family": family, "corr": corr, "cov": "kcw", **SPREAD}
    counted = fit(data, weights="w", weight_kind="frequency", **options)
    whole = fit(expanded(data), **options)
    assert_allclose(counted.dispersion, whole.dispersion, rtol=1e-6)
    for part in (lambda r: r, lambda r: r.alpha_estimates(), lambda r: r.dispersion_estimates()):
        pd.testing.assert_frame_equal(part(counted).tidy(), part(whole).tidy(), rtol=1e-5)


def test_probability_weights_give_the_populations_ratios_of_variances():
    data = weighted()
    sampled = fit(data, weights="w", weight_kind="probability", **SPREAD)
    whole = fit(expanded(data), **SPREAD)
    assert_allclose(sampled.params, whole.params, rtol=1e-6)
    ratios = [each.dispersion_estimates().params[1:] for each in (sampled, whole)]
    assert_allclose(*ratios, rtol=1e-5)


def test_dropout_weights_by_subject_are_not_taken_for_precisions():
    data = panel(0, 60, 4, 0)
    data.loc[data["t"] > 1 + data["id"] * 7 % 5, "y"] = np.nan
    leaving = gee.Dropout("~ lag(y)", level="subject")
    result = fit(data, dropout=leaving, dispersion="~ C(t)")
    rows = data.assign(w=result.dropout_weights, squares=result.residuals("response") ** 2).dropna()
    sums = rows.assign(squares=rows["w"] * rows["squares"]).groupby("t")[["squares", "w"]].sum()
    logs = np.log(sums["squares"] / sums["w"]).to_numpy()
    assert_allclose(result.dispersion_estimates().params[1:], logs[1:] - logs[0], atol=1e-6)


def test_kcw_holds_for_sampling_weights_that_have_no_stated_kind():
    data = weighted()
    unstated = fit(data, corr="unstructured", weights="w")
    assert unstated.cov_type == "kcw"
    share = 1 / (1 + 2 * unstated.alpha.size / len(data))
    assert_allclose(unstated.df, share * unstated.with_cov("kcp").df)
    assert not np.allclose(unstated.df, share * unstated.with_cov("kc").df, rtol=0.05)


def test_kcw_under_designs_that_are_plain_clusters():
    data = weighted().assign(row=lambda d: d.index, stratum=0)
    plain = fit(data, cov="kcw", **SPREAD)
    allowance = plain.se / plain.with_cov("kc").se
    crossed = fit(data, groups=gee.Crossed("id", "row"), cov="kcw", **SPREAD)
    stratified = fit(data, strata="stratum", cov="kcw", **SPREAD)
    assert abs(allowance - 1).max() > 0.02
    # Crossed clusters correct the dispersion's own scores by cell, and not by subject.
    assert_allclose(crossed.se, plain.se, rtol=1e-3)
    # A stratum's scores are centred, which moves the corrected ones by a term in 1/K.
    assert_allclose(stratified.se / stratified.with_cov("kc").se, allowance, rtol=5e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": "w", **SPREAD}, "matters what the weights are"),
        ({"weights": gee.Propensity("arm ~ w"), "dispersion": "~ w"}, "change the population"),
    ],
)
def test_what_would_change_the_question_is_refused(options, message):
    with pytest.raises(gee.DataError, match=message):
        fit(weighted(), **options)
