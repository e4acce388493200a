"""Cluster trials: the ICC, stepped wedges and the randomization test."""

from functools import partial

import numpy as np
import pandas as pd
from scipy import special

import gee

from . import outcomes
from .outcomes import clustered, spread_sizes
from .runner import Study, kept, limits

TITLE = "Cluster trials"
PERIODS = 5
WEDGE = "y ~ C(period) + treat"


def risks(rng, mean, icc):
    """Beta risks, under which two people's outcomes have that correlation."""
    return rng.beta(mean * (1 / icc - 1), (1 - mean) * (1 / icc - 1))


def parallel(rng, clusters, family, icc):
    """Unequal clusters of 50 people on average."""
    ids, y = clustered(rng, spread_sizes(rng, clusters, 50), icc)
    if family == "binomial":
        y = rng.binomial(1, risks(rng, np.full(clusters, 0.3), icc)[ids])
    data = pd.DataFrame({"id": ids, "treat": ids % 2, "y": y})
    result = gee.fit("y ~ treat", data, groups="id", family=family, corr="exchangeable")
    return {"ICC": limits(result.alpha_estimates(), icc)}


def nested(rng, schools):
    """Unequal schools, with rooms of 10 pupils."""
    ids, noise = clustered(rng, 10 * spread_sizes(rng, schools, 4), 0.05 / 0.9)
    room = np.arange(len(ids)) // 10
    y = 0.9**0.5 * noise + rng.normal(0, 0.1**0.5, room[-1] + 1)[room]
    data = pd.DataFrame({"id": ids, "room": room, "treat": ids % 2, "y": y})
    result = gee.fit("y ~ treat", data, groups="id", corr=gee.Nested("room"))
    return {
        "The effect": limits(result, 0, -1),
        "ICCs": limits(result.alpha_estimates(), [0.15, 0.05]),
    }


def wedge(rng, clusters):
    """Unequal clusters with 12 people a period on average, in four sequences."""
    sizes = spread_sizes(rng, clusters, 12)
    cluster = np.repeat(np.arange(clusters), sizes * PERIODS)
    person, period = np.divmod(np.arange(len(cluster)), PERIODS)
    treat = 1 * (period > cluster % (PERIODS - 1))
    return pd.DataFrame({"id": cluster, "person": person, "period": period, "treat": treat})


def binary_wedge(rng, clusters):
    """People have the correlation 0.1 within a period, and 0.06 between periods."""
    data = wedge(rng, clusters)
    lasting = risks(rng, np.full(clusters, 0.38), 0.06)
    by_period = risks(rng, np.tile(lasting, (PERIODS, 1)), 0.04 / 0.94)
    data["y"] = rng.binomial(1, by_period[data["period"], data["id"]])
    result = gee.fit(WEDGE, data, groups="id", family="binomial", corr=gee.Periods("period"))
    alpha = result.alpha_estimates()
    return {
        "The effect": limits(result, 0, -1),
        "ICCs": limits(alpha, [0.1, 0.06], slice(2)),
        "Cluster autocorrelation": limits(alpha, 0.6, 2),
    }


def decaying_wedge(rng, clusters):
    data = wedge(rng, clusters)
    lags = np.abs(np.subtract.outer(np.arange(PERIODS), np.arange(PERIODS)))
    shared = np.linalg.cholesky(0.1 * 0.7**lags) @ rng.normal(size=(PERIODS, clusters))
    data["y"] = rng.normal(0.4 * data["treat"] + shared[data["period"], data["id"]], 0.9**0.5)
    result = gee.fit(WEDGE, data, groups="id", corr=gee.Periods("period", decay=True))
    return {
        "The effect": limits(result, 0.4, -1),
        "ICC and decay": limits(result.alpha_estimates(), [0.1, 0.7]),
    }


def cohort_wedge(rng, clusters):
    data = wedge(rng, clusters)
    y = 0.4 * data["treat"] + rng.normal(0, 0.06**0.5, clusters)[data["id"]]
    y += rng.normal(0, 0.04**0.5, (PERIODS, clusters))[data["period"], data["id"]]
    y += rng.normal(0, 0.34**0.5, len(data))[data["person"]]
    data["y"] = rng.normal(y, 0.56**0.5)
    result = gee.fit(WEDGE, data, groups="id", corr=gee.Periods("period", "person"))
    return {
        "The effect": limits(result, 0.4, -1),
        "Correlations": limits(result.alpha_estimates(), [0.1, 0.06, 0.4, 0.6]),
    }


def randomized(rng, clusters, seen=None):
    """A binary outcome and a true effect, where the test is only approximate.

    `seen` picks the rows by the periods since their cluster's last one under control.
    """
    data = wedge(rng, clusters)
    if seen:
        data = data[(data["period"] - data["id"] % (PERIODS - 1)).isin(seen)].copy()
    _, noise = clustered(rng, np.bincount(data["id"]), 0.15)
    data["y"] = outcomes.binary(special.expit(0.7 * data["treat"] - 1), noise)
    options = {"groups": "id", "family": "binomial", "corr": "exchangeable"}
    result = gee.fit(WEDGE, data, **options)
    test = result.randomization_test("treat", time="period", null=0.7, permutations=999, seed=rng)
    return {"The effect, by randomization": kept(test)}


STUDIES = [
    Study("icc-gaussian", "ICC 0.05", partial(parallel, family="gaussian", icc=0.05), (12, 60)),
    Study("icc-binary", "ICC 0.02", partial(parallel, family="binomial", icc=0.02), (12, 60)),
    Study("nested", "pupils in rooms in schools", nested, (12, 60), 1000),
    Study("wedge", "binary, five periods", binary_wedge, (8, 40), 1000),
    Study("wedge-decay", "Gaussian", decaying_wedge, (12, 40), 1000),
    Study("wedge-cohort", "Gaussian", cohort_wedge, (12, 40), 1000),
    Study("randomization", "a binary wedge", randomized, (12, 40), 1000),
    Study(
        "transition",
        "the same, without the first period of treatment",
        partial(randomized, seen=[-3, -2, -1, 0, 2, 3, 4]),
        (12, 40),
        1000,
    ),
    Study(
        "staircase",
        "only the periods next to the switch",
        partial(randomized, seen=[0, 1]),
        (12, 40),
        1000,
    ),
]
