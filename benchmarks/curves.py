"""gee.nonlinear: `python benchmarks/curves.py starts`, `coverage` or `speed`."""

import sys
import time
import warnings
from collections import Counter
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special, stats

import gee


class Design(NamedTuple):
    curve: str
    truth: dict
    times: list
    family: str
    noise: float = 0.0


DOSES = [0, 1, 3, 10, 30, 100, 300]
DESIGNS = {
    "logistic": Design(
        "a / (1 + exp((b - t) / c))", {"a": 200, "b": 750, "c": 350},
        [100, 400, 650, 1000, 1250, 1600, 2000], "gamma", 0.15,
    ),
    "gompertz": Design(
        "a * exp(-b * exp(-k * t))", {"a": 2500, "b": 4, "k": 0.05},
        [0, 14, 28, 42, 56, 84, 112], "gamma", 0.15,
    ),
    "decay": Design(
        "c + a * exp(-k * t)", {"c": 2, "a": 20, "k": 0.3}, [0, 1, 2, 4, 8, 16], "poisson"
    ),
    "emax": Design(
        "e0 + top * t / (ed50 + t)", {"e0": 0.15, "top": 0.6, "ed50": 10}, DOSES, "binomial"
    ),
    "hill": Design(
        "low + (top - low) / (1 + (t / ic50) ** h)", {"low": 10, "top": 100, "ic50": 15, "h": 1.3},
        DOSES, "gaussian", 8,
    ),
    "two phases": Design(
        "a * exp(-k * t) + b * exp(-m * t)", {"a": 80, "k": 1.5, "b": 20, "m": 0.1},
        [0.25, 0.5, 1, 2, 4, 8, 12, 24], "gamma", 0.15,
    ),
    "absorption": Design(
        "a * (exp(-ke * t) - exp(-ka * t))", {"a": 10, "ke": 0.08, "ka": 1.5},
        [0.25, 0.5, 1, 2, 4, 8, 12, 24], "gaussian", 0.8,
    ),
}  # fmt: skip
ON_LOGS = DESIGNS["emax"]._replace(
    curve="exp(e0) + top * t / (exp(ed50) + t)",
    truth={"e0": np.log(0.15), "top": 0.6, "ed50": np.log(10)},
)


def simulate(design, clusters, rng):
    ids, visit = np.divmod(np.arange(clusters * len(design.times)), len(design.times))
    t = np.array(design.times, float)[visit]
    mu = eval(design.curve, {"exp": np.exp, "t": t, **design.truth})
    z = np.sqrt(0.4) * rng.normal(size=clusters)[ids] + np.sqrt(0.6) * rng.normal(size=len(t))
    u = special.ndtr(z)
    y = {
        "gaussian": lambda: mu + design.noise * z,
        "gamma": lambda: mu * stats.gamma.ppf(u, design.noise**-2) * design.noise**2,
        "poisson": lambda: stats.poisson.ppf(u, mu),
        "binomial": lambda: 1 * (u < mu),
    }[design.family]()
    return pd.DataFrame({"id": ids, "t": t, "y": y})


def fit(design, data, start=None):
    options = {"groups": "id", "family": design.family, "corr": "exchangeable"}
    return gee.nonlinear(f"y ~ {design.curve}", data, start=start or design.truth, **options)


def starts(runs=20):
    """How often starts that are off by up to a factor, or are all 1, lead to the same curve."""
    for name, design in DESIGNS.items():
        rng = np.random.default_rng(0)
        for factor in (3, 10, 100, "ones"):
            found = Counter()
            for _ in range(runs):
                data = simulate(design, 40, rng)
                start = {
                    term: 1 if factor == "ones" else value * factor ** rng.uniform(-1, 1)
                    for term, value in design.truth.items()
                }
                right = fit(design, data).fitted
                try:
                    same = np.allclose(fit(design, data, start).fitted, right, rtol=1e-5)
                    found["same" if same else "other"] += 1
                except gee.GEEError:
                    found["refused"] += 1
            print(f"{name:12}{factor:>5}", dict(found), flush=True)


def coverage(runs=1000):
    """That of each parameter's default interval, and of the mean at the third time."""
    designs = {name: DESIGNS[name] for name in ("logistic", "decay", "emax", "hill")}
    for name, design in (designs | {"emax, on logs": ON_LOGS}).items():
        at = pd.DataFrame({"t": design.times[2:3]})
        mean = eval(design.curve, {"exp": np.exp, "t": design.times[2], **design.truth})
        truth = np.array([*design.truth.values(), mean])
        for clusters in (10, 50):
            rng = np.random.default_rng(clusters)
            covered = []
            for _ in range(runs):
                try:
                    result = fit(design, simulate(design, clusters, rng))
                except gee.GEEError:
                    continue
                limits = result.predict(at)[["conf_low", "conf_high"]]
                low, high = np.vstack([result.conf_int(), limits]).T
                covered.append((low < truth) & (truth < high))
            shares = dict(zip([*design.truth, "mean"], np.mean(covered, 0).round(3), strict=True))
            print(name, clusters, f"{len(covered)} fits", pd.Series(shares).to_dict(), flush=True)


def speed():
    """Beside gee.fit of a quadratic in time, with the same family and correlation."""
    for name in ("logistic", "decay", "hill"):
        design = DESIGNS[name]
        start = {term: 1.5 * value for term, value in design.truth.items()}
        for rows in (500, 100_000):
            data = simulate(design, rows // len(design.times), np.random.default_rng(0))
            options = {"groups": "id", "family": design.family, "corr": "exchangeable"}
            times = []
            for _ in range(9):
                first = time.process_time()
                gee.fit("y ~ t + I(t**2)", data, **options).tidy()
                second = time.process_time()
                fit(design, data, start).tidy()
                times.append((second - first, time.process_time() - second))
            plain, curve = np.min(times, axis=0)
            print(f"{name:10}{rows:>8,} rows {curve * 1e3:7.1f} ms {curve / plain:4.1f} plain fits")


if __name__ == "__main__":
    warnings.simplefilter("ignore", gee.GEEWarning)
    {"starts": starts, "coverage": coverage, "speed": speed}[sys.argv[1]]()
