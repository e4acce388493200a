"""Factors with many levels, absorbed or written as terms."""

from functools import partial

import numpy as np
import pandas as pd
from scipy import special

import gee

from .outcomes import NODE_WEIGHTS, NODES, binary, clustered
from .runner import Study, limits

TITLE = "Factors with many levels"


def adoption(rng, states, years=10):
    """Half of the states adopt a policy in some year, and errors persist."""
    ids, year = np.divmod(np.arange(states * years), years)
    start = np.where(np.arange(states) % 2, rng.integers(2, years - 1, states), years)
    noise = rng.normal(size=(states, years)).cumsum(axis=1).ravel()
    treat = 1 * (year >= start[ids])
    data = pd.DataFrame({"id": ids, "year": year, "treat": treat, "y": 0.5 * treat + noise / 2})
    return {"The effect": limits(gee.fit("y ~ treat | id + year", data, groups="id"), 0.5)}


def small_levels(rng, clusters, family, rows, per_level, effects="| site"):
    """Clusters of so many rows, with `per_level` of them in a site."""
    ids, noise = clustered(rng, np.full(clusters, rows), 0.5 * (per_level > 1))
    site = ids // per_level
    effect = rng.normal(size=site[-1] + 1)[site]
    x = rng.normal(effect / 2)
    treat = rng.integers(2, size=len(ids))
    inverse = special.expit if family == "binomial" else np.exp
    mean = inverse(0.7 * effect - 0.5 + 0.5 * x + 0.7 * treat)
    if family == "gaussian":
        inverse = np.positive
        y = np.log(mean) + noise
    elif family == "binomial":
        y = binary(mean, noise)
    else:
        y = rng.poisson(rng.gamma(2, mean / 2))
    data = pd.DataFrame({"id": ids, "site": site, "x": x, "treat": treat, "y": y})
    result = gee.fit(f"y ~ x + treat {effects}", data, groups="id", family=family)
    # 0.7 · effect + 0.5 · x is normal.
    truth = [NODE_WEIGHTS @ inverse(np.hypot(0.95, 0.5) * NODES - 0.5 + 0.7 * a) for a in (0, 1)]
    return {
        "The coefficient": limits(result.select("treat"), 0.7),
        "A difference in means": limits(result.means("treat").contrast(), np.diff(truth)),
    }


STUDIES = [
    Study("two-way", "states and years absorbed", adoption, (12, 100), 1000),
    Study(
        "absorbed-binary",
        "five patients of four rows in a site",
        partial(small_levels, family="binomial", rows=4, per_level=5),
        (60, 750),
        1000,
    ),
    Study(
        "absorbed-counts",
        "negative binomial, three rows a level",
        partial(small_levels, family="negative_binomial", rows=3, per_level=1),
        (40, 300),
        2000,
    ),
    Study(
        "wide-term",
        "`C(site)`, with two patients in a site",
        partial(small_levels, family="gaussian", rows=4, per_level=2, effects="+ C(site)"),
        (12, 300),
        1000,
    ),
]
