"""Simulated panels and a timer, shared by the benchmarks."""

import time

import numpy as np
import pandas as pd
from scipy import special


def panel(sizes, columns, seed=0):
    """A binary outcome y with a cluster effect, and a formula with that many coefficients.

    The columns `latent`, `count`, `amount` and `grade` are outcomes for the other families.
    """
    rng = np.random.default_rng(seed)
    ids = np.repeat(np.arange(len(sizes)), sizes)
    x = {f"x{j}": rng.normal(size=len(ids)) for j in range(1, columns)}
    eta = 0.8 * sum(x.values()) / np.sqrt(columns) + rng.normal(size=len(sizes))[ids]
    latent = eta + rng.logistic(size=len(ids))
    outcomes = {
        "y": 1 * (latent > 0.3),
        "latent": latent,
        "count": rng.poisson(4 * special.expit(eta)),
        "amount": rng.gamma(4, np.exp(eta / 4)),
        "grade": np.digitize(latent, [-1, 1]) + 1,
    }
    visit = 1 + np.arange(len(ids)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return pd.DataFrame({"id": ids, "t": visit, **x, **outcomes}), " + ".join(x)


def best_time(function, budget=2.0):
    """The best of at least two runs within about `budget` seconds (one, past ten seconds)."""
    times = []
    while len(times) < 2 or (sum(times) < budget and len(times) < 200):
        started = time.perf_counter()
        function()
        times.append(time.perf_counter() - started)
        if times[0] > 10:
            break
    return min(times)


def duration(seconds):
    return f"{seconds:.3g} s" if seconds >= 1 else f"{1000 * seconds:.3g} ms"


def header(*names):
    row(*names)
    row(*["---"] * len(names))


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
