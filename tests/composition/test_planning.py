"""Planned and simulated trials, against the fits that they stand for."""

from itertools import cycle, product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import gee

FORMULA = "y ~ treat + period"
BETA = {"Intercept": 0.2, "treat": 0.4, "period": 0.05}
LAYOUTS = {
    "parallel": gee.trial_layout("parallel", clusters=8, size=4, periods=3, cohort=True),
    "crossover": gee.trial_layout("crossover", 8, [3, 4] * 4, periods=3, cohort=True),
    "stepped wedge": gee.trial_layout(kind="stepped_wedge", clusters=8, size=4, periods=3),
    "transition": gee.trial_layout([[0, np.nan, 1], [0, 0, 1], [0, 1, 1], [0, 0, 0]], 8, 4),
}
STRUCTURES = {
    "independence": "independence",
    "exchangeable": gee.Exchangeable(0.1),
    "nested": gee.Nested(subgroup=["period", "room"], alpha=(0.3, 0.2, 0.1)),
    "periods": gee.Periods(period="period", alpha=(0.1, 0.05)),
    "cohort": gee.Periods("period", person="person", decay=True, alpha=(0.1, 0.7, 0.5)),
}
FAMILIES = {
    "gaussian": ({"dispersion": 2}, lambda eta: eta),
    "probit": ({"family": "binomial", "link": "probit", "dispersion": 1}, stats.norm.cdf),
    "rate": ({"family": "poisson", "exposure": "days", "dispersion": 1.5}, np.exp),
    "gamma": ({"family": "gamma", "offset": "log_days", "dispersion": 0.5}, np.exp),
}


def planned(layout, corr, family, **options):
    """The design, and rows whose outcomes are their means."""
    rows = layout.assign(room=layout["person"] % 2, days=1 + layout["cluster"] % 2 / 2)
    rows["log_days"] = np.log(rows["days"])
    own, inverse_link = FAMILIES[family]
    eta = 0.2 + 0.4 * rows["treat"] + 0.05 * rows["period"]
    rows["y"] = inverse_link(eta + rows["log_days"] * (family in ("rate", "gamma")))
    own = {"groups": "cluster", "time": "period", "corr": STRUCTURES[corr], **own}
    return gee.design(FORMULA, rows, coefficients=BETA, **own, **options), rows, own


def cases():
    """Each pair of a layout, a structure and a family."""
    for (i, corr), (j, layout) in product(enumerate(STRUCTURES), enumerate(LAYOUTS)):
        yield layout, corr, list(FAMILIES)[(i + j) % len(FAMILIES)]


@pytest.mark.parametrize(("layout", "corr", "family"), list(cases()))
def test_a_design_is_the_fit_to_its_means(layout, corr, family):
    design, rows, options = planned(LAYOUTS[layout], corr, family, cov="naive", df=9)
    # Residuals that cancel between two copies of the trial leave the estimates as they are.
    copies = [
        rows.assign(cluster=rows["cluster"] * side, y=rows["y"] + side / 100) for side in (1, -1)
    ]
    result = gee.fit(FORMULA, pd.concat(copies), cov="naive", **options)
    assert_allclose(design.params, result.params, rtol=1e-6)
    assert_allclose(design.se, result.se * np.sqrt(2), rtol=1e-6)

    shift = (0.4 + 0.1) / design.se.sel(term="treat").item()
    power = design.power("treat", level=0.9, null=-0.1, alternative="greater")
    assert_allclose(power, stats.nct.sf(stats.t.ppf(0.9, 9), 9, shift), rtol=1e-6)


@pytest.mark.parametrize(("corr", "family"), list(zip(STRUCTURES, cycle(FAMILIES))))
def test_more_clusters_and_fewer_visits(corr, family):
    layout = LAYOUTS["parallel"]
    design, *_ = planned(layout, corr, family, dropout=[0, 0, 0.5], dropout_unit="cluster")
    # Of two copies of each cluster, one leaves.
    left = layout.query("period < 3").eval("cluster = cluster + 8")
    twice, *_ = planned(pd.concat([layout, left]), corr, family)
    assert_allclose(design.se, twice.se * np.sqrt(2))
    assert twice.n_groups == 2 * design.n_groups

    test = {"term": "treat", "level": 0.9, "null": -0.1, "alternative": "greater"}
    assert_allclose(design.power(**test, clusters=16), twice.power(**test))
    needed = design.clusters_for(power=0.95, multiple=4, **test)
    assert design.power(**test, clusters=needed - 4) < 0.95 <= design.power(**test, clusters=needed)


@pytest.mark.parametrize(
    ("corr", "family"), [("nested", "gaussian"), ("periods", "binomial"), ("cohort", "poisson")]
)
def test_simulated_outcomes_have_their_structure(corr, family):
    rows = gee.trial_layout("parallel", 1500, 4, periods=3, cohort=True).eval("room = person % 2")
    held = STRUCTURES[corr]
    rows["y"] = gee.simulate(0.5, rows["cluster"], family=family, corr=held, data=rows, seed=0)
    free = held.replace(alpha=None)
    result = gee.fit("y ~ 1", rows, groups="cluster", family=family, corr=free, cov="robust")
    assert_allclose(result.alpha, held.alpha, rtol=0.25)


def trial(rng, clusters):
    rows = gee.trial_layout("stepped_wedge", clusters, 3, periods=4)
    return rows.assign(y=0.5 * rows["treat"] + rng.normal(size=len(rows)))


def test_simulated_power_counts_the_tests_of_a_margin():
    found = []

    def estimator(rows):
        result = gee.fit(FORMULA, rows, groups="cluster", corr=gee.Periods("period"))
        found.append(result.conf_int(0.8).sel(term="treat").values[0] > 0.2)
        return result

    options = {"null": 0.2, "alternative": "greater", "significance": 0.1, "runs": 12, "seed": 0}
    table = gee.power(trial, estimator, "treat", 24, **options)
    assert 0 < table["power"].item() == np.mean(found) < 1


@pytest.mark.parametrize("corr", ["independence", gee.Periods("period")], ids=["plain", "periods"])
def test_randomization_over_periods_and_within_strata(corr):
    rows = trial(np.random.default_rng(0), 6).eval("half = cluster > 3")

    def test(rows, **options):
        result = gee.fit(FORMULA, rows, groups="cluster", corr=corr)
        return result.randomization_test("treat", strata="half", time="period", **options)

    plain = test(rows)
    assert (plain.exact, plain.n_allocations) == (True, 36)
    shifted = rows.eval("y = y + 2 * treat").eval("cluster = -cluster")[::-1]
    other = test(shifted, sequence="sequence", null=2)
    assert_allclose(other.p_value, plain.p_value)
    assert_allclose(other.conf_int(level=0.8), plain.conf_int(0.8) + 2, rtol=1e-4)
    table = plain.tidy(level=0.8, exponentiate=True)
    assert_allclose(table[["conf_low", "conf_high"]].iloc[0], np.exp(np.ravel(plain.conf_int(0.8))))
    assert f"{np.exp(plain.estimate):.2f}"[:-1] in str(plain.summary(level=0.8, exponentiate=True))
