"""Cluster trials, by simulation: `python benchmarks/trials.py SECTION [RUNS]`.

icc            The bias of the working and the reported ICC, and the coverage of its interval
wedge          Coverage in stepped wedges, under the right structure and a wrong one
power          `gee.design` beside `gee.power`
randomization  The level of the randomization test, and the coverage of its interval
transition     The same, where the sequences skip different periods
dropout        Coverage under weights for subjects who leave their clusters
speed          The cost of the correction and of permutations, in plain fits
"""

import sys
import time
import warnings
from functools import partial
from itertools import islice

import numpy as np
import pandas as pd
from scipy.special import expit

import gee

WEDGE = "y ~ C(period) + treat"
SINCE = np.arange(6) - np.arange(1, 5)[:, None]  # Periods since each sequence's switch.
TRANSITION = np.where(SINCE == 0, np.nan, SINCE > 0)


def unequal(clusters, mean):
    """Sizes with a coefficient of variation near 0.6, in no order."""
    sizes = np.geomspace(1, 8, clusters)
    return np.random.default_rng(0).permutation((sizes * mean / sizes.mean()).round())


def trials(rng, layout, eta, family, corr, batch=100):
    """The layout with one outcome after another. A batch shares its correlation matrices."""
    mean = {"gaussian": np.positive, "binomial": expit, "poisson": np.exp}[family](eta)
    copies = pd.concat([layout] * batch, ignore_index=True)
    clusters = copies["cluster"] * batch + copies.index // len(layout)
    while True:
        y = gee.simulate(np.tile(mean, batch), clusters, family, corr, data=copies, seed=rng)
        for each in y.to_numpy().reshape(batch, -1):
            yield layout.assign(y=each)


def covers(estimates, truth):
    low, high = estimates.conf_int().to_numpy().T
    return np.where(np.isnan(low), np.nan, (low <= truth) & (truth <= high))


def icc(runs):
    rng = np.random.default_rng(1)
    for family, clusters, size, truth in [
        ("gaussian", 12, 50, 0.05),
        ("gaussian", 12, 50, 0.02),
        ("gaussian", 12, 10, 0.2),
        ("gaussian", 12, unequal(12, 50), 0.05),
        ("gaussian", 30, unequal(30, 50), 0.05),
        ("binomial", 12, 50, 0.05),
        ("binomial", 12, unequal(12, 50), 0.02),
        ("binomial", 30, 50, 0.05),
    ]:
        layout = gee.trial_layout("parallel", clusters, size)
        cluster = layout["cluster"].to_numpy() - 1
        found = []
        for _ in range(runs):
            if family == "binomial":
                risks = rng.beta(0.3 * (1 / truth - 1), 0.7 * (1 / truth - 1), clusters)
                y = rng.binomial(1, risks[cluster])
            else:
                y = rng.normal(0, truth**0.5, clusters)[cluster]
                y += rng.normal(0, (1 - truth) ** 0.5, len(layout))
            options = {"groups": "cluster", "family": family, "corr": "exchangeable"}
            result = gee.fit("y ~ treat", layout.assign(y=y), **options)
            reported = result.alpha_estimates()
            found.append([result.alpha.item(), reported.params.item(), *covers(reported, truth)])
        working, reported, coverage = np.mean(found, axis=0)
        yield {
            "family": family,
            "clusters": clusters,
            "size": "unequal" if np.ndim(size) else size,
            "icc": truth,
            "working": working,
            "reported": reported,
            "mcse": np.std(found, axis=0)[1] / runs**0.5,
            "coverage": coverage,
        }


def wedge(runs):
    rng = np.random.default_rng(2)
    structures = {
        "cross-section": (gee.Periods("period"), (0.1, 0.06), (0.1, 0.06, 0.6)),
        "decay": (gee.Periods("period", decay=True), (0.1, 0.7), (0.1, 0.7)),
        "cohort": (gee.Periods("period", "person"), (0.1, 0.06, 0.4), (0.1, 0.06, 0.4, 0.6)),
    }
    for name, family, clusters in [
        ("cross-section", "binomial", 8),
        ("cross-section", "binomial", 12),
        ("cross-section", "gaussian", 30),
        ("decay", "gaussian", 8),
        ("decay", "gaussian", 16),
        ("cohort", "gaussian", 12),
        ("cohort", "binomial", 20),
    ]:
        corr, alpha, truth = structures[name]
        size = unequal(clusters, 12) if family == "gaussian" else 12
        layout = gee.trial_layout("stepped_wedge", clusters, size, 5, cohort=name == "cohort")
        eta = -0.5 + 0.4 * layout["treat"]
        found = []
        for data in islice(trials(rng, layout, eta, family, corr.replace(alpha=alpha)), runs):
            fit = partial(gee.fit, WEDGE, data, groups="cluster", family=family)
            right = fit(corr=corr)
            effects = [
                covers(each.select("treat"), 0.4)[0] for each in (right, fit(corr="exchangeable"))
            ]
            reported = right.alpha_estimates()
            of_alpha = covers(reported, np.array(truth))
            ratio = 1 if corr.decay else -1
            found.append([*effects, reported.params[0].item(), of_alpha[0], of_alpha[ratio]])
        columns = ["right", "exchangeable", "icc (0.1)", "icc covered", "autocorrelation covered"]
        means = dict(zip(columns, np.nanmean(found, axis=0), strict=True))
        yield {"structure": name, "family": family, "clusters": clusters, **means}


def power(runs):
    rng = np.random.default_rng(6)
    periods = gee.Periods("period", alpha=(0.08, 0.05))
    decay = gee.Periods("period", decay=True, alpha=(0.08, 0.7))
    cohort = gee.Periods("period", "person", alpha=(0.08, 0.05, 0.4))
    exchangeable = gee.Exchangeable(0.05)
    wedge = partial(gee.trial_layout, "stepped_wedge", 12, 10)
    parallel = partial(gee.trial_layout, "parallel", 12)
    margin = {"null": -0.4, "alternative": "greater"}
    gapped = gee.trial_layout(TRANSITION, 12, 10).query("period != 4")
    for name, layout, family, corr, effect, test in [
        ("parallel", parallel(30), "gaussian", exchangeable, 0.5, {}),
        ("parallel", parallel(30), "binomial", exchangeable, 1.0, {}),
        ("unequal", parallel(unequal(12, 30)), "gaussian", exchangeable, 0.5, {}),
        ("margin", parallel(30), "gaussian", exchangeable, 0, margin),
        ("equivalence", parallel(30), "gaussian", exchangeable, 0, {"null": (-0.5, 0.5)}),
        ("crossover", gee.trial_layout("crossover", 12, 15), "poisson", periods, 0.45, {}),
        ("wedge", wedge(5), "binomial", periods, 0.9, {}),
        ("decay", wedge(5), "gaussian", decay, 0.5, {}),
        ("cohort", wedge(4, cohort=True), "gaussian", cohort, 0.45, {}),
        ("gaps", gapped, "gaussian", decay, 0.75, {}),
    ]:
        formula = WEDGE if layout["period"].max() > 1 else "y ~ treat"
        options = {"groups": "cluster", "family": family}
        coefficients = {"Intercept": -0.5, "treat": effect}
        planned = gee.design(
            formula, layout, coefficients=coefficients, corr=corr, dispersion=1, **options
        )
        eta = -0.5 + effect * layout["treat"]
        drawn = trials(rng, layout, eta, family, corr)
        simulated = gee.power(
            lambda *_, drawn=drawn: next(drawn),
            partial(gee.fit, formula, corr=corr.replace(alpha=None), **options),
            "treat",
            runs=runs,
            **test,
        )
        yield _beside(name, family, planned.power("treat", **test), simulated)

    eyes = gee.Periods("period", "person", alpha=(0.5, 0.35, 0.6))
    yield _with_dropout("dropout", 1, gee.AR1(0.6), 0.3, runs, rng)
    yield _with_dropout("eyes", 2, eyes, 0.2, runs, rng)


def _with_dropout(name, size, corr, slope, runs, rng):
    """Sixty subjects, each with `size` rows a visit, who leave for good."""
    formula = "y ~ treat * period"
    layout = gee.trial_layout("parallel", 60, size, periods=4, cohort=True)
    lost = np.array([0, 0.1, 0.2, 0.3])
    options = {"groups": "cluster", "time": "period"}
    truth = {"coefficients": {"treat:period": slope}, "corr": corr, "dispersion": 1}
    planned = gee.design(formula, layout, dropout=lost, **truth, **options)
    drawn = trials(rng, layout, slope * layout["treat"] * layout["period"], "gaussian", corr)

    def leaving(rng, _):
        data = next(drawn)
        return data[rng.random(60)[data["cluster"] - 1] > lost[data["period"] - 1]]

    fit = partial(gee.fit, formula, corr=corr.replace(alpha=None), **options)
    simulated = gee.power(leaving, fit, "treat:period", runs=runs)
    return _beside(name, "gaussian", planned.power("treat:period"), simulated)


def _beside(name, family, planned, simulated):
    power, mcse = simulated[["power", "power_mcse"]].iloc[0]
    return {"design": name, "family": family, "planned": planned, "simulated": power, "mcse": mcse}


def randomization(runs):
    rng = np.random.default_rng(3)
    corr = gee.Periods("period", alpha=(0.1, 0.05))
    for kind, family, clusters, effect in [
        ("parallel", "gaussian", 10, 0.5),
        ("parallel", "binomial", 12, 1.0),
        ("stepped_wedge", "gaussian", 8, 0.0),
        ("stepped_wedge", "binomial", 12, 0.7),
    ]:
        periods = 1 if kind == "parallel" else 5
        formula = "y ~ treat" if periods == 1 else WEDGE
        sizes = unequal(clusters, 30 if periods == 1 else 8)
        covered = []
        for _ in range(runs):
            layout = gee.trial_layout(kind, clusters, rng.permutation(sizes), periods)
            data = next(trials(rng, layout, effect * layout["treat"] - 1, family, corr, batch=1))
            options = {"groups": "cluster", "time": "period", "family": family}
            result = gee.fit(formula, data, corr="exchangeable", **options)
            test = result.randomization_test("treat", null=effect, permutations=999, seed=rng)
            covered.append(test.p_value > 0.05)
        yield {"design": kind, "family": family, "effect": effect, "coverage": np.mean(covered)}


def transition(runs):
    rng = np.random.default_rng(6)
    corr = gee.Periods("period", alpha=(0.1, 0.07))
    designs = {
        "transition": TRANSITION,
        "staircase": np.where((SINCE == -1) | (SINCE == 0), SINCE == 0, np.nan),
    }
    for kind, family, working, clusters, effect in [
        ("transition", "gaussian", "exchangeable", 8, 0.0),
        ("transition", "gaussian", "independence", 8, 0.5),
        ("transition", "binomial", "exchangeable", 12, 0.7),
        ("staircase", "gaussian", "exchangeable", 8, 0.0),
    ]:
        covered = []
        for _ in range(runs):
            layout = gee.trial_layout(
                designs[kind], clusters, rng.permutation(unequal(clusters, 8))
            )
            eta = effect * layout["treat"] + 0.1 * layout["period"] - 1
            data = next(trials(rng, layout, eta, family, corr, batch=1))
            options = {"groups": "cluster", "time": "period", "family": family}
            result = gee.fit(WEDGE, data, corr=working, **options)
            test = result.randomization_test("treat", null=effect, permutations=999, seed=rng)
            covered.append(test.p_value > 0.05)
        yield {"design": kind, "family": family, "working": working, "coverage": np.mean(covered)}


def dropout(runs):
    rng = np.random.default_rng(4)
    layout = gee.trial_layout("parallel", 16, 12, 3, cohort=True)
    corr = gee.Periods("period", "person", alpha=(0.1, 0.08, 0.5))
    person = layout.groupby(["cluster", "person"]).ngroup()
    found = {"unweighted": [], "independence": [], "periods": []}
    for data in islice(trials(rng, layout, 0 * layout["treat"], "gaussian", corr), runs):
        before = data["y"].groupby(person).shift()
        stays = before.isna() | (rng.random(len(data)) < expit(1.5 - 0.7 * before * data["treat"]))
        seen = data[stays.groupby(person).cummin()]
        fit = partial(gee.fit, "y ~ treat * period", seen, groups="cluster", time="period")
        leaving = gee.Dropout("~ lag(y) * treat", subject="person")
        results = fit(), fit(dropout=leaving), fit(dropout=leaving, corr=corr.replace(alpha=None))
        for rows, result in zip(found.values(), results, strict=True):
            rows.append([result.params[-1].item(), covers(result, 0)[-1]])
    for name, rows in found.items():
        bias, coverage = np.mean(rows, axis=0)
        yield {"fit": name, "bias": bias, "coverage": coverage}


def speed(runs):
    rng = np.random.default_rng(5)
    for clusters, size, person in [(20, 24, None), (20, 24, "person"), (200, 1000, None)]:
        layout = gee.trial_layout("stepped_wedge", clusters, size, 5, cohort=bool(person))
        cell = layout.groupby(["cluster", "period"]).ngroup()
        eta = rng.normal(0, 0.4, clusters)[layout["cluster"] - 1]
        eta += rng.normal(0, 0.3, cell.max() + 1)[cell]
        data = layout.assign(y=rng.binomial(1, expit(eta)))
        corr = gee.Periods("period", person)
        fit = partial(gee.fit, WEDGE, data, groups="cluster", family="binomial", corr=corr)
        result = fit()
        permute = partial(result.randomization_test, "treat", permutations=1000)
        jobs = {
            "plain": fit,
            "with the ICC": lambda fit=fit: fit().alpha_estimates().tidy(),
            "maee": partial(fit, convention="maee"),
            "1,000 permutations": permute,
            "and their interval": lambda permute=permute: permute().conf_int(),
        }
        seconds = pd.DataFrame(
            [{n: _timed(job) for n, job in jobs.items()} for _ in range(3)]
        ).min()
        plain = seconds.pop("plain")
        yield {"rows": len(data), "cohort": bool(person), "seconds": plain, **(seconds / plain)}


def _timed(job):
    start = time.process_time()
    job()
    return time.process_time() - start


SECTIONS = {
    each.__name__: each for each in (icc, wedge, power, randomization, transition, dropout, speed)
}

if __name__ == "__main__":
    warnings.simplefilter("ignore", gee.GEEWarning)
    section, *runs = sys.argv[1:]
    rows = SECTIONS[section](int(runs[0]) if runs else 2000)
    print(pd.DataFrame(rows).round(4).to_string(index=False))
