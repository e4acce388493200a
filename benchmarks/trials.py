"""Cluster trials, by simulation: `python benchmarks/trials.py SECTION [RUNS]`.

icc    The bias of the working and the reported ICC
power  `gee.design` beside `gee.power`
speed  The cost of the correction and of permutations, in plain fits
"""

import sys
import time
import warnings
from functools import partial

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
            found.append([result.alpha.item(), result.alpha_estimates().params.item()])
        working, reported = np.mean(found, axis=0)
        yield {
            "family": family,
            "clusters": clusters,
            "size": "unequal" if np.ndim(size) else size,
            "icc": truth,
            "working": working,
            "reported": reported,
            "mcse": np.std(found, axis=0)[1] / runs**0.5,
        }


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


SECTIONS = {each.__name__: each for each in (icc, power, speed)}

if __name__ == "__main__":
    warnings.simplefilter("ignore", gee.GEEWarning)
    section, *runs = sys.argv[1:]
    rows = SECTIONS[section](int(runs[0]) if runs else 2000)
    print(pd.DataFrame(rows).round(4).to_string(index=False))
