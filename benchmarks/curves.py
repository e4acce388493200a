"""gee.nonlinear: `python benchmarks/curves.py starts` or `speed`."""

import sys
import time
import warnings
from collections import Counter

import numpy as np
from intervals import curves
from intervals.curves import Design

import gee

DESIGNS = curves.DESIGNS | {
    "gompertz": Design(
        "a * exp(-b * exp(-k * t))", {"a": 2500, "b": 4, "k": 0.05},
        [0, 14, 28, 42, 56, 84, 112], "gamma", 0.15,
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


def starts(runs=20):
    """How often starts that are off by up to a factor, or are all 1, lead to the same curve."""
    for name, design in DESIGNS.items():
        rng = np.random.default_rng(0)
        for factor in (3, 10, 100, "ones"):
            found = Counter()
            for _ in range(runs):
                data = design.simulate(rng, 40)
                start = {
                    term: 1 if factor == "ones" else value * factor ** rng.uniform(-1, 1)
                    for term, value in design.truth.items()
                }
                right = design.fit(data).fitted
                try:
                    same = np.allclose(design.fit(data, start).fitted, right, rtol=1e-5)
                    found["same" if same else "other"] += 1
                except gee.GEEError:
                    found["refused"] += 1
            print(f"{name:12}{factor:>5}", dict(found), flush=True)


def speed():
    """Beside gee.fit of a quadratic in time, with the same family and correlation."""
    for name in ("logistic", "decay", "hill", "emax"):
        design = DESIGNS[name]
        start = {term: 1.5 * value for term, value in design.truth.items()}
        for rows in (500, 100_000):
            data = design.simulate(np.random.default_rng(0), rows // len(design.times))
            options = {"groups": "id", "family": design.family, "corr": "exchangeable"}
            times = []
            for _ in range(9):
                first = time.process_time()
                gee.fit("y ~ t + I(t**2)", data, **options).tidy()
                second = time.process_time()
                design.fit(data, start).tidy()
                times.append((second - first, time.process_time() - second))
            plain, curve = np.min(times, axis=0)
            print(f"{name:10}{rows:>8,} rows {curve * 1e3:7.1f} ms {curve / plain:4.1f} plain fits")


if __name__ == "__main__":
    warnings.simplefilter("ignore", gee.GEEWarning)
    {"starts": starts, "speed": speed}[sys.argv[1]]()
