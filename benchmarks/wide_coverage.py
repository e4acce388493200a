"""Bias and coverage of 95% intervals with wide factors.

python benchmarks/wide_coverage.py slopes|bias|means [runs]
"""

import sys
import warnings
from functools import partial

import numpy as np
import pandas as pd
from scipy import special, stats
from studies import header, row

import gee

NODES, NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(60)
NODE_WEIGHTS /= NODE_WEIGHTS.sum()


def study(label, runs, simulate, estimate, truths):
    """For each of the rows that `estimate` gives: its bias as a percentage, and its coverage."""
    rng = np.random.default_rng(list(label.encode()))
    found = []
    for _ in range(runs):
        try:
            found.append(estimate(simulate(rng)))
        except gee.GEEError:
            continue
    cells = [""] * (2 * len(truths))
    if found:
        values, low, high = np.array(found).T
        truth = np.array(truths)[:, None]
        bias = 100 * (values / truth - 1).mean(axis=1)
        covered = 100 * ((low <= truth) & (truth <= high)).mean(axis=1)
        cells = [f"{each:.1f}" for pair in zip(bias, covered, strict=True) for each in pair]
    row(label.replace("|", r"\|"), *cells, runs - len(found))


def last(result):
    return result.params.values[-1], *result.conf_int().values[-1]


def trial(rng, sites, patients, visits, poisson=False):
    """Patients in sites, treated by turns, with a provider and a year on each row."""
    ids = np.repeat(np.arange(sites * patients), visits)
    data = pd.DataFrame({"id": ids, "site": ids // patients, "treat": ids % 2})
    data["provider"] = rng.integers(max(len(ids) // 5, 2), size=len(ids))
    shared = rng.normal(size=sites)[data["site"]] + rng.normal(size=sites * patients)[ids]
    eta = 0.5 * data["treat"] + 0.5 * shared
    return data.assign(y=rng.poisson(np.exp(1 + eta)) if poisson else rng.normal(eta))


def adoption(rng, states, years=10):
    """Half of the states adopt a policy in some year, and errors persist."""
    ids, year = np.divmod(np.arange(states * years), years)
    start = np.where(np.arange(states) % 2, rng.integers(2, years - 1, states), years)
    noise = rng.normal(size=(states, years)).cumsum(axis=1).ravel()
    treat = 1 * (year >= start[ids])
    return pd.DataFrame({"id": ids, "year": year, "treat": treat, "y": 0.5 * treat + noise / 2})


def movers(rng, patients=600, providers=150, visits=4):
    """Patients keep a provider, but for one visit in five."""
    ids = np.repeat(np.arange(patients), visits)
    elsewhere = rng.integers(providers, size=len(ids))
    provider = np.where(rng.random(len(ids)) < 0.2, elsewhere, ids % providers)
    treat = rng.integers(2, size=len(ids))
    y = rng.normal(0.5 * treat + rng.normal(size=providers)[provider])
    return pd.DataFrame({"id": ids, "provider": provider, "treat": treat, "y": y})


def slopes(runs):
    header("Design", "Bias, %", "auto", "Bias, %", "robust", "Refused")
    exchangeable = {"corr": "exchangeable"}
    cases = {
        "8 pairs of clusters": (partial(trial, sites=8, patients=2, visits=6), "site", {}),
        "300 sites of 2 patients, Poisson": (
            partial(trial, sites=300, patients=2, visits=3, poisson=True),
            "site",
            {"family": "poisson"},
        ),
        "150 sites of 4 patients, exchangeable": (
            partial(trial, sites=150, patients=4, visits=3),
            "site",
            exchangeable,
        ),
        "12 states and 10 years": (partial(adoption, states=12), "id + year", {}),
        "12 clusters across 190 providers, exchangeable": (
            partial(trial, sites=1, patients=12, visits=80),
            "provider",
            exchangeable,
        ),
        "130 sites of 2 patients, and 200 providers": (
            partial(trial, sites=130, patients=2, visits=4),
            "site + provider",
            {},
        ),
        "600 patients and 150 providers, seldom changed": (movers, "id + provider", {}),
    }
    for label, (simulate, factors, options) in cases.items():

        def estimate(data, factors=factors, options=options):
            result = gee.fit(f"y ~ treat | {factors}", data, groups="id", **options)
            return last(result), last(result.with_cov("robust"))

        study(label, runs, simulate, estimate, [0.5, 0.5])


def levels(rng, count, size, kind, patients=1):
    """Outcomes whose mean given the level is as modelled. Its `patients` have correlated rows."""
    site = np.repeat(np.arange(count), size)
    ids = np.arange(len(site)) // (size // patients)
    effect = rng.normal(size=count)[site]
    x = rng.normal(size=len(site)) + effect / 2
    treat = rng.integers(2, size=len(site))
    eta = 0.7 * effect - 0.5 + 0.5 * x + 0.7 * treat
    latent = rng.normal(size=len(site))
    if patients > 1:
        latent = (latent + rng.normal(size=ids[-1] + 1)[ids]) / np.sqrt(2)
    u = special.ndtr(latent)
    y = {
        "logit": lambda: 1 * (u < special.expit(eta)),
        "probit": lambda: 1 * (u < special.ndtr(eta)),
        "poisson": lambda: rng.poisson(np.exp(eta)),
        "gamma": lambda: rng.gamma(2, np.exp(eta) / 2),
        "negative_binomial": lambda: rng.poisson(rng.gamma(2, np.exp(eta) / 2)),
    }[kind]()
    return pd.DataFrame({"id": ids, "site": site, "x": x, "treat": treat, "y": y})


def options_for(kind):
    binary = kind in ("logit", "probit")
    return {"family": "binomial", "link": kind} if binary else {"family": kind}


def mean_under(kind, treat):
    """The true mean of `levels`, where 0.7 · effect + 0.5 · x is normal."""
    eta = np.hypot(0.95, 0.5) * NODES - 0.5 + 0.7 * treat
    inverse = {"logit": special.expit, "probit": stats.norm.cdf}.get(kind, np.exp)
    return inverse(eta) @ NODE_WEIGHTS


def bias(runs):
    header(
        "Levels",
        "Uncorrected, %",
        "",
        "Bias, %",
        "Coverage",
        "Difference, %",
        "Coverage",
        "Refused",
    )
    cases = [("logit", count, size, 1) for count, size in [(200, 3), (200, 5), (2000, 5)]]
    cases += [("logit", count, size, 1) for count, size in [(200, 10), (2000, 10), (400, 50)]]
    cases += [("probit", 500, 10, 1), ("logit", 300, 20, 5), ("logit", 300, 10, 2)]
    cases += [("gamma", 500, 3, 1), ("negative_binomial", 500, 3, 1)]
    for kind, count, size, patients in cases:

        def estimate(data, kind=kind):
            result = gee.fit("y ~ x + treat | site", data, groups="id", **options_for(kind))
            fitted = result.record.regressions()[0].coefficients
            uncorrected = fitted.values[-1], *(limits[-1] for limits in fitted.interval(0.95))
            return uncorrected, last(result), last(result.means("treat").contrast())

        label = f"{kind}, {count:,} of {size} rows" + f" in {patients} patients" * (patients > 1)
        simulate = partial(levels, count=count, size=size, kind=kind, patients=patients)
        difference = mean_under(kind, 1) - mean_under(kind, 0)
        study(label, runs, simulate, estimate, [0.7, 0.7, difference])


def means(runs):
    header("Model", "Mean, %", "Coverage", "Difference, %", "Coverage", "Refused")
    cases = [("poisson", 100, 4, "+ C(site)"), ("poisson", 100, 4, "| site")]
    cases += [("logit", 15, 60, "+ C(site)"), ("logit", 40, 30, "| site")]
    for kind, count, size, effects in cases:

        def simulate(rng, kind=kind, count=count, size=size, plain="C" in effects):
            data = levels(rng, count, size, kind)
            if plain and kind == "poisson":  # A term cannot have a level without events.
                data["y"] += rng.poisson(3, len(data))
            return data

        def estimate(data, kind=kind, effects=effects):
            result = gee.fit(f"y ~ x + treat {effects}", data, groups="id", **options_for(kind))
            found = result.means("treat")
            return last(found), last(found.contrast())

        added = 3 * ("C" in effects and kind == "poisson")
        truths = [mean_under(kind, 1) + added, mean_under(kind, 1) - mean_under(kind, 0)]
        study(f"{kind} {effects}, {count} of {size} rows", runs, simulate, estimate, truths)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    part = {"slopes": slopes, "bias": bias, "means": means}[sys.argv[1]]
    part(int(sys.argv[2]) if len(sys.argv) > 2 else 1_000)
