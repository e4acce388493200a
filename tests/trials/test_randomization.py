import pickle
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from wedges import FORMULA, STRUCTURES, estimated, fit, wedge

import gee

WEDGE = wedge(5, 6)


def parallel(clusters=8, family="gaussian"):
    data = gee.trial_layout("parallel", clusters, np.arange(clusters) * 3 + 5)
    data["x"] = np.random.default_rng(0).normal(2000, 1, len(data))
    data["pair"] = (data["cluster"] + 1) // 2
    return data.assign(
        y=gee.simulate(0.3 + 0.3 * data["treat"], data["cluster"], family, alpha=0.1, seed=2)
    )


def by_refitting(data, formula, corr, null, strata=None, doses=None):
    """Each allocation's robust t from a whole fit, with the trial's own first."""
    clusters = data.groupby("cluster").first()
    treatments = data.groupby(["sequence", "period"])["treat"].first()
    if doses is not None:
        treatments = pd.DataFrame(doses).rename(index=lambda i: i + 1, columns=lambda j: j + 1)
        treatments = treatments.stack()
    found = []
    for order in dict.fromkeys(permutations(clusters["sequence"])):
        dealt = clusters.assign(sequence=order)
        if strata and (dealt.groupby(strata)["sequence"].nunique() < 2).any():
            continue
        keys = zip(data["cluster"].map(dealt["sequence"]), data["period"], strict=True)
        rows = data.assign(y=data["y"] - null * data["treat"], treat=treatments[list(keys)].values)
        result = fit(rows, corr, formula, cov="robust")
        found.append(result.params[-1] / result.se[-1])
    return np.array(found)


@pytest.mark.parametrize(
    ("data", "formula", "corr", "strata"),
    [
        (parallel(7), "y ~ x + treat", gee.Exchangeable(0.1), None),
        (parallel(), "y ~ treat", "independence", "pair"),
        (WEDGE, FORMULA, STRUCTURES["cohort"], None),
    ],
)
def test_it_is_the_test_that_refits_every_allocation(data, formula, corr, strata):
    result = fit(data, corr, formula)
    values = by_refitting(data, formula, corr, 0.1, strata)
    for alternative, evidence in [("two-sided", abs(values)), ("less", -values)]:
        test = result.randomization_test("treat", strata, null=0.1, alternative=alternative)
        assert test.exact and test.n_allocations == len(values)
        assert test.p_value == pytest.approx(np.mean(evidence >= evidence[0] - 1e-9))


@pytest.mark.filterwarnings("ignore:.*nearly singular")
def test_it_is_exact_with_an_estimated_correlation():
    """Over all the allocations of one trial's outcomes, the p-values are uniform."""
    data = parallel(6, "binomial")
    found = []
    for order in set(permutations([0, 0, 0, 1, 1, 1])):
        dealt = data.assign(treat=np.array(order)[data["cluster"] - 1])
        result = fit(dealt, "exchangeable", "y ~ treat", family="binomial")
        found.append(result.randomization_test("treat", alternative="greater").p_value)
    assert_allclose(sorted(found), np.arange(1, 21) / 20)


@pytest.mark.parametrize("family", ["binomial", "ordinal"])
def test_the_interval_holds_the_effects_that_the_test_keeps(family):
    data = parallel(12, "binomial" if family == "binomial" else "poisson")
    result = fit(data, "exchangeable", "y ~ treat", family=family)
    test = pickle.loads(pickle.dumps(result.randomization_test("treat")))
    low, high = test.conf_int(0.9).values
    nulls = [low - 0.01, low + 0.01, high - 0.01, high + 0.01]
    kept = [result.randomization_test("treat", null=null).p_value > 0.1 for null in nulls]
    assert kept == [False, True, True, False]
    assert_allclose([low, high], result.conf_int(0.9).sel(term="treat"), atol=0.3 * (high - low))
    assert test.tidy(0.9, exponentiate=True)["conf_high"].item() == pytest.approx(np.exp(high))


def test_too_few_allocations_give_no_finite_interval():
    test = fit(parallel(6), "independence", "y ~ treat").randomization_test("treat")
    assert np.isinf(test.conf_int()).all() and "too few" in str(test) and "all 20" in str(test)


def test_draws_depend_on_the_seed_and_not_on_how_the_data_are_written():
    data = wedge(0, 12, "binomial", STRUCTURES["periods"])
    options = {"family": "binomial"}
    result = fit(data, estimated("periods"), **options)
    test = result.randomization_test("treat", permutations=500, seed=1)
    assert not test.exact and test.n_allocations == 501
    assert test.p_value != result.randomization_test("treat", permutations=500, seed=2).p_value
    counts = data.groupby(["cluster", "period", "treat"])["y"].agg(k="sum", n="size").reset_index()
    counts["arm"] = counts["treat"].map({0: "control", 1: "programme"})
    other = fit(counts[::-1], estimated("periods"), "cbind(k, n - k) ~ C(period) + arm", **options)
    assert other.randomization_test("arm", permutations=500, seed=1).p_value == test.p_value


def test_a_missing_period_needs_the_sequence_only_where_it_leaves_doubt():
    def without(period):
        data = WEDGE[(WEDGE["cluster"] != 1) | (WEDGE["period"] != period)]
        return fit(data, "independence", time="period")

    told = without(4).randomization_test("treat", sequence="sequence")
    assert without(4).randomization_test("treat").p_value == told.p_value
    with pytest.raises(gee.DataError, match="in `sequence`"):
        without(2).randomization_test("treat")
    assert without(2).randomization_test("treat", sequence="sequence").n_allocations == 90


def test_a_period_that_a_sequence_skips_takes_the_mean_treatment_of_the_others():
    since = np.arange(5) - np.arange(1, 4)[:, None]
    sequences = np.where(since == 0, np.nan, since > 0)
    data = gee.trial_layout(sequences, 6, np.arange(3, 9))
    data["y"] = gee.simulate(0.4 * data["treat"], data["cluster"], alpha=0.1, seed=1)
    result = fit(data, STRUCTURES["periods"])
    doses = np.where(np.isnan(sequences), np.nanmean(sequences, axis=0), sequences)
    values = by_refitting(data, FORMULA, STRUCTURES["periods"], 0.1, doses=doses)
    for sequence in (None, "sequence"):
        test = result.randomization_test("treat", null=0.1, sequence=sequence)
        assert test.p_value == pytest.approx(np.mean(abs(values) >= abs(values[0]) - 1e-9))
        assert "approximate" in str(test)


@pytest.mark.parametrize(
    ("formula", "options", "arguments", "message"),
    [
        ("y ~ treat", {}, {}, "column of periods in `time`"),
        ("y ~ treat", {}, {"term": "arm"}, "no term 'arm'"),
        ("y ~ treat * x", {}, {}, "one coefficient"),
        ("y ~ treat", {"dispersion": "~ treat"}, {}, "one coefficient"),
        ("y ~ room", {}, {"term": "room", "time": "period"}, "randomise whole clusters"),
        ("y ~ treat", {}, {"time": "period", "strata": "room"}, "constant in each cluster"),
        ("y ~ treat", {}, {"time": "period", "strata": "sequence"}, "nothing to permute"),
        ("y ~ treat", {"weights": "cluster", "weight_kind": "frequency"}, {}, "frequency"),
        ("y ~ treat", {}, {"null": (0, 1)}, "one finite number"),
    ],
)
def test_what_it_cannot_test_is_refused(formula, options, arguments, message):
    with pytest.raises(gee.DataError, match=message):
        fit(WEDGE, "independence", formula, **options).randomization_test(
            **{"term": "treat"} | arguments
        )
