"""Batches against loops, in CPU seconds on one thread: many outcomes, and resampling.

python benchmarks/many_outcomes.py [a folder that holds gee 0.1.0]
"""

import json
import os
import subprocess
import sys
import tracemalloc
from time import process_time

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
import pandas as pd

import gee

OUTCOMES = 2_000
LOOPED = 100  # The loop's time is that of so many outcomes, scaled up.
CASES = [  # Subjects, visits, family, correlation, and the share of values that are missing.
    (100, 4, "gaussian", "independence", 0),
    (100, 4, "gaussian", "exchangeable", 0),
    (100, 4, "gaussian", "exchangeable", 0.1),
    (100, 4, "gaussian", "ar1", 0.1),
    (100, 4, "binomial", "exchangeable", 0),
    (100, 4, "poisson", "exchangeable", 0),
    (100, 4, "negative_binomial", "exchangeable", 0),
    (20, 20, "gaussian", "exchangeable", 0),
]


def timed(call, repeats=3):
    times = []
    for _ in range(repeats):
        start = process_time()
        result = call()
        times.append(process_time() - start)
    return min(times), result


def study(subjects, visits, family, missing, count):
    rng = np.random.default_rng(0)
    subject = np.repeat(np.arange(subjects), visits)
    visit = np.tile(np.arange(visits), subjects)
    data = pd.DataFrame({"id": subject, "visit": visit, "treat": subject % 2})
    data["age"] = rng.normal(50, 10, subjects)[subject]
    values = rng.normal(size=(subjects, count))[subject] + rng.normal(size=(len(data), count))
    if family == "binomial":
        values = 1.0 * (values > 0)
    if family in ("poisson", "negative_binomial"):
        values = 1.0 * rng.poisson(np.exp(values / 3))
    values[rng.random(values.shape) < missing] = np.nan
    return data, pd.DataFrame(values).add_prefix("y")


def compare_with_loop(subjects, visits, family, corr, missing):
    data, values = study(subjects, visits, family, missing, OUTCOMES)
    wide = data.join(values)
    formula = "~ treat * visit + age"
    options = {"groups": "id", "time": "visit", "family": family, "corr": corr}
    frames = [data.assign(y=values[name]) for name in values.columns[:LOOPED]]
    loop, singles = timed(lambda: [gee.fit(f"y {formula}", f, **options).tidy() for f in frames], 2)
    batch, table = timed(
        lambda: gee.fit_many(formula, wide, outcomes=values.columns, **options).tidy(), 2
    )
    numbers = pd.concat(singles).drop(columns="term")
    np.testing.assert_allclose(table[numbers.columns][: len(numbers)], numbers, 1e-5, 1e-6)
    loop *= OUTCOMES / LOOPED
    shape = f"{subjects} of {visits} | {family} | {corr} | {missing:.0%}"
    print(f"| {shape} | {batch:.2f} s | {loop:.1f} s | {loop / batch:.0f} |", flush=True)


def resampling():
    data = gee.datasets.load("respiratory")
    formula = "outcome ~ treat + center + sex + age + baseline"
    options = {"groups": "subject", "time": "visit", "family": "binomial", "corr": "exchangeable"}
    result = gee.fit(formula, data, **options)
    calls = {
        "Bootstrap, 1,000 refits": lambda: result.with_cov("bootstrap").tidy(),
        "Bayesian bootstrap, 1,000 refits": lambda: result.draws(1000, 1, "bayesian_bootstrap"),
        "Jackknife": lambda: result.with_cov("jackknife").tidy(),
    }
    return {name: timed(call)[0] for name, call in calls.items()}


def compare_with_release(folder):
    command = [sys.executable, __file__, "--resampling"]
    printed = subprocess.check_output(command, env=os.environ | {"PYTHONPATH": folder})
    release = json.loads(printed)
    print("\n| Refits | Now | 0.1.0 | Ratio |\n|---|--:|--:|--:|")
    for name, now in resampling().items():
        old = release[name]
        print(f"| {name} | {1000 * now:.0f} ms | {1000 * old:.0f} ms | {old / now:.1f} |")


def memory():
    print("\n| Outcomes | Peak beyond the input and the result |\n|--:|--:|")
    for count in (2_000, 100_000):
        data, values = study(100, 4, "gaussian", 0, count)
        tracemalloc.start()
        result = gee.fit_many("~ treat * visit", data, outcomes=values, groups="id")
        kept, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        print(f"| {len(result.params):,} | {(peak - kept) / 1e6:.0f} MB |")


if __name__ == "__main__":
    if sys.argv[1:] == ["--resampling"]:
        print(json.dumps(resampling()))
        sys.exit()
    print("| Clusters | Family | Correlation | Missing | `fit_many` | Loop | Ratio |")
    print("|---|---|---|--:|--:|--:|--:|")
    for case in CASES:
        compare_with_loop(*case)
    if sys.argv[1:]:
        compare_with_release(sys.argv[1])
    memory()
