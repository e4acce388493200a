"""Means, weights and tests under every feature, against their values by hand."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gee
from composition import weights_by_hand
from composition.by_hand import NAMES, NOT_DENSE, Dense
from composition.calls import ESTIMATED, GROUPS, LEAVING, call_for
from composition.cases import CASES, SMALL_DATA, label, spanning
from composition.questions import coefficients, terms_of
from composition.refusals import refusal
from composition.twins import repeated

pytestmark = SMALL_DATA

# These tests choose their own covariance.
FITS = [case - {*GROUPS["cov"], *GROUPS["df"]} for case in CASES]
DENSE = [case for case in FITS if case.isdisjoint(NOT_DENSE)]
LOST = [
    {"lost", "no groups", *each.split()}
    for each in ("binomial propensity", "poisson exposure frequency", "curve att", "probability")
]


def robust(case):
    call = call_for(case).without(cov="robust")
    return call, call.fit()


@pytest.mark.parametrize("case", [*spanning(DENSE), {"history", "dropout"}, *LOST], ids=label)
def test_means_and_their_covariance_with_the_fit(case):
    call, result = robust(case)
    dense = Dense(call, result, coefficients(result, call).loc[NAMES, "estimate"].to_numpy())
    data = call.data
    some = {"population": "x > 0", "weights": "t"}
    inside = data["x"] > 0
    high, low = (dense.mean(inside, "t", x=data["x"] + step) for step in (1e-5, -1e-5))
    expected = [
        (result.means("arm"), dense.mean(arm="drug")),
        (result.means("arm", **some), dense.mean(inside, "t", arm="drug")),
        (result.means(over="old"), dense.mean(data["old"] == 1)),
        (result.slopes("x", **some), [(a - b) / 2e-5 for a, b in zip(high, low, strict=True)]),
    ]
    for means, (value, shifts) in expected:
        assert_allclose(means.params[-1], value, rtol=1e-6)
        assert_allclose(means.se[-1] ** 2, dense.covariance(shifts).item(), rtol=1e-5)

    means, (_, shifts) = expected[0]
    joint = gee.combine({"fit": result, "means": means}).cov.values[: len(NAMES), -1]
    by_hand = dense.covariance(np.column_stack([dense.shifts, shifts]))[:-1, -1]
    assert_allclose(pd.Series(joint, terms_of(result, call))[NAMES], by_hand, rtol=1e-5, atol=1e-9)


@pytest.mark.parametrize("case", spanning([c for c in FITS if c & NOT_DENSE]), ids=label)
def test_means_average_the_predictions(case):
    call, result = robust(case)
    rows = call.data.assign(arm="drug").drop(columns="y")
    predicted = result.predict(newdata=rows)["estimate"].to_numpy().reshape(len(rows), -1)
    expected = np.average(predicted, 0, weights_by_hand.mean_weights(call).values)
    assert_allclose(result.means("arm").params[-len(expected) :], expected)


@pytest.mark.parametrize(
    "case", spanning([case for case in FITS if not refusal(case | {"subgroups"})]), ids=label
)
def test_subgroups_are_contrasts_of_means(case):
    _, result = robust(case)
    options = {"at": {"x": 1}, "population": "t > 1", "weights": "t"}
    options |= {"scale": "response", "covariates": "fixed"}
    table = result.subgroups("arm", by="old", effect="ratio", reference="drug", **options).tidy()
    means = result.means("arm", over="old", **options)
    expected = means.contrast("reference", "ratio", reference="drug").tidy()
    found = table[table["variable"] == "old"].set_index("term").loc[expected["term"]]
    assert_allclose(found[["estimate", "std_error"]], expected[["estimate", "std_error"]])


@pytest.mark.parametrize(
    "case", spanning([case for case in FITS if case & (ESTIMATED | LEAVING)]), ids=label
)
def test_estimated_weights(case):
    call, result = robust(case)
    seen = call.data["y"].notna()
    if call.has(*LEAVING):
        expected = weights_by_hand.dropout_weights(call).values
        assert_allclose(result.dropout_weights, np.where(seen, expected, np.nan), rtol=1e-6)
        assert result.dropout_model.params.sel(term="lag(signal)") > 0
    if not call.has(*ESTIMATED):
        return
    weights = weights_by_hand.treatment_weights(call).values
    assert_allclose(result.propensity_weights, np.where(seen, weights, np.nan), rtol=1e-6)
    if call.has("history"):
        return
    chance = weights_by_hand.chance_of_arm(call, of=1).values
    assert_allclose(result.propensity_scores["drug"], np.where(seen, chance, np.nan), rtol=1e-6)
    assert_allclose(result.propensity_model.predict(call.data)["estimate"], chance, rtol=1e-6)
    sampled = call.data["u"] ** call.has("att")
    rows = call.data.assign(sampled=sampled, weight=weights * sampled)
    check_balance(result, rows if call.has("crossed", "no groups") else rows.drop_duplicates("id"))


def check_balance(result, rows):
    def difference(rows, weights):
        sums = pd.concat([rows["z"] * weights, weights], axis=1).groupby(rows["arm"]).sum()
        return (sums.iloc[:, 0] / sums.iloc[:, 1]).diff().iloc[-1]

    assert result.weight_summary()["n"].tolist() == rows.groupby("arm").size().tolist()
    for table, own in [
        (result.balance(), rows),
        (result.balance(by="old"), rows[rows["old"] == 1]),
    ]:
        last = table[table["term"] == "z"].iloc[-1]
        before = difference(own, own["sampled"])
        assert_allclose(
            last["after"] / last["before"], difference(own, own["weight"]) / before, atol=1e-9
        )


@pytest.mark.parametrize(
    "case", spanning([c for c in FITS if not refusal(c | {"randomization_test"})]), ids=label
)
def test_the_randomization_test_is_near_the_wald_test(case):
    result = call_for(case).without(cov="kc").fit()
    low = result.conf_int(level=0.8).sel(term="leaflet").values[0]
    test = result.randomization_test("leaflet", null=low, alternative="greater", permutations=2000)
    assert test.p_value == pytest.approx(0.1, abs=0.04)


@pytest.mark.parametrize("case", spanning(FITS), ids=label)
def test_rows_keep_their_places(case):
    """Beside rows that are dropped, and under an index that repeats."""
    call = call_for(case)
    data = call.data
    lost = data["id"] == 5 if call.has(*LEAVING) else data.index % 11 == 0
    data = data.assign(x=data["x"].mask(lost)).set_axis(data.index // 2)
    result = replace(call, data=data).fit()
    used = data[["x", "y"]].notna().all(axis=1).to_numpy()
    copies = data["copies"] ** call.has("frequency")
    assert (result.n_obs, result.n_dropped) == (copies[used].sum(), copies[~used].sum())
    fitted = pd.DataFrame(result.fitted)
    for each in (fitted, pd.DataFrame(result.residuals("pearson")), result.augment().iloc[:, -1:]):
        assert each.index.equals(data.index)
        assert_array_equal(each.notna().all(axis=1), used)
    predicted = result.predict(data)["estimate"].to_numpy().reshape(fitted.shape)
    assert_allclose(predicted[used], fitted[used])
    if not call.has("frequency"):
        assert_allclose(result.influence()["leverage"].sum(), len(result.params), rtol=1e-6)
    assert result.cov_type in str(result)
    with pytest.raises(gee.DataError, match=r"\bx\b"):
        replace(call, data=data).without(missing="raise").fit()

    density = gee.ppl.log_density(result, kind="moment")
    assert_allclose(density(density.estimate)[1] @ density.root, 0, atol=1e-5)


@pytest.mark.parametrize("features", ["att strata", "frequency dropout", "curve precision"])
def test_odds_ratios_held_at_their_estimates(features):
    call = call_for({"binomial", "odds ratios", *features.split()})
    result = call.fit()
    held = gee.OddsRatios("unstructured", alpha=result.alpha.values)
    assert_allclose(call.without(corr=held).fit().params, result.params, rtol=1e-5)


@pytest.mark.parametrize(("family", "scores"), [("ordinal", "estimated"), ("nominal", None)])
def test_the_scores_of_categories(family, scores):
    call = call_for({family, "frequency"}).without(corr=gee.OddsRatios(scores=scores))
    result, expected = call.fit(), repeated(call).fit()
    assert_allclose(result.alpha, expected.alpha, rtol=1e-6)
    assert_allclose(result.se, expected.se, rtol=1e-6)


def test_levels_that_absorbed_factors_leave_out():
    call = call_for({"poisson", "absorbed", "exposure"})
    data = call.data.assign(y=call.data["y"] * (call.data["site"] != "c"))
    result = gee.fit(call.formula, data, **call.options)
    rest = gee.fit(call.formula, data[data["site"] != "c"], **call.options)
    assert result.perfect_levels.values.tolist() == [["site", "c", sum(data["site"] == "c"), 0]]
    assert_allclose(result.se, rest.se, rtol=1e-6)


def test_a_population_whose_trials_are_missing():
    call = call_for({"cbind", "by subject"})
    with pytest.raises(gee.DataError, match="counts by its trials, but y is missing"):
        call.fit().means("arm", population=call.data)
