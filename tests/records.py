"""Seeded health records, and fits that use a dense design however wide it is."""

from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy import special

import gee


def records(patients=40, visits=4, sites=8, seed=0):
    """Unequal patients within sites, a provider and a year on each row, and shuffled rows."""
    rng = np.random.default_rng(seed)
    ids = np.repeat(np.arange(patients), rng.integers(2, 2 * visits, patients))
    size = len(ids)
    data = pd.DataFrame({"id": ids, "site": rng.permutation(np.arange(patients) % sites)[ids]})
    data["t"] = data.groupby("id").cumcount()
    data["provider"] = rng.permutation(np.arange(size) % sites)
    data["year"] = 2001 + rng.integers(5, size=size)
    data["arm"] = np.array(["control", "drug"])[rng.integers(2, size=patients)[ids]]
    data["x"] = rng.normal(size=size)
    data["z"] = rng.integers(2, size=size)
    data["w"] = rng.uniform(0.5, 2, size)
    eta = 0.3 * data["x"] + 0.2 * data["z"] + 0.3 * rng.normal(size=sites)[data["site"]]
    eta += 0.3 * rng.normal(size=patients)[ids]
    data["y"] = rng.normal(eta)
    data["count"] = rng.poisson(np.exp(1.5 + eta))
    data["cost"] = rng.gamma(5, np.exp(eta))
    data["event"] = 1 * (rng.random(size) < special.expit(2 * eta))
    return data.iloc[rng.permutation(size)]


def fit(formula, data, **options):
    return gee.fit(formula, data, **{"groups": "id", **options})


def dense_fit(formula, data, **options):
    with patch("gee.wide.sparse_fit.MIN_LEVELS", 10**9):
        return fit(formula, data, **options)


def with_dummies(formula, data, **options):
    terms, factors = formula.split("|")
    dummies = "".join(f" + C({name.strip()})" for name in factors.split("+"))
    return dense_fit(terms + dummies, data, **options)
