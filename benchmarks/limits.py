"""A job at or near each stated limit: its time, and the memory that its process takes.

    python benchmarks/limits.py [text that a row's name must contain]

Each includes the fit, its table and its summary.
"""

import resource
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd
from studies import duration, header, panel, row

import gee

VISITS = {"groups": "id", "time": "t"}


def even(clusters, size, columns=4):
    data, terms = panel(np.full(clusters, size), columns)
    return data.assign(arm=data["id"] % 2), terms


def fit(clusters, size, outcome="y", columns=4, **options):
    def prepare():
        data, terms = even(clusters, size, columns)
        return lambda: gee.fit(f"{outcome} ~ {terms}", data, **VISITS | options)

    return prepare


def skipping(corr):
    data, terms = even(2_000, 45)
    data = data.sample(frac=0.8, random_state=0)
    return lambda: gee.fit(f"latent ~ {terms}", data, corr=corr, **VISITS)


def categories(family, corr):
    data, terms = even(400, 5)
    data["grade"] = pd.qcut(data["latent"], 50, labels=False)
    return lambda: gee.fit(f"grade ~ {terms}", data, family=family, corr=corr, **VISITS)


def wide_design():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(20_000, 2_001))).add_prefix("x")
    formula = "x0 ~ " + " + ".join(data.columns[1:])
    return lambda: gee.fit(formula, data, groups=np.arange(len(data)) // 2)


def many_means():
    data, _ = even(20_000, 5)
    result = gee.fit("y ~ x1 + x2 + x3", data, family="binomial", **VISITS)
    return lambda: result.means(at={"x1": np.linspace(-2, 2, 5_000)})


def many_contrasts():
    data, _ = even(4_000, 5)
    data["site"] = pd.Categorical(data["id"] % 100)
    result = gee.fit("latent ~ site + x1", data, **VISITS)
    return lambda: result.means("site").contrast("pairwise")


def long_mmrm():
    data, _ = even(500, 30)
    data = data[data["t"] <= 30 - data["id"] // 2 % 15]
    return lambda: gee.mmrm("latent ~ arm * C(t) + x1", data, **VISITS)


def many_periods():
    data = gee.trial_layout("parallel", 20, 10, periods=200)
    rng = np.random.default_rng(0)
    data["y"] = rng.normal(size=len(data)) + 0.3 * rng.normal(size=21)[data["cluster"]]
    corr = gee.Periods("period", decay=True)
    return lambda: gee.fit("y ~ treat + C(period)", data, groups="cluster", corr=corr)


def many_equations():
    x = np.random.default_rng(0).normal(size=(5_000, 300))
    return lambda: gee.mestimate(lambda theta, data: data - theta, x, {"mean": np.zeros(300)})


def many_arms():
    data, terms = even(100_000, 1)
    data["dose"] = pd.Categorical(data["id"] % 20)
    weights = gee.Propensity(f"dose ~ {terms}")
    return lambda: gee.fit("latent ~ dose", data, weights=weights, **VISITS)


BINARY = {"family": "binomial"}
CATEGORIES = {"outcome": "grade", "corr": "exchangeable"}
JOBS = {
    "2,000 covariates, 20,000 rows": wide_design,
    "`unstructured`, 2,000 × 45 with a fifth skipped": lambda: skipping("unstructured"),
    "`toeplitz`, 50 × 1,000": fit(50, 1_000, "latent", corr="toeplitz"),
    "`Periods`, 200 periods of 200 people": many_periods,
    "`OddsRatios`, 2,000 × 20, unstructured": fit(
        2_000, 20, corr=gee.OddsRatios("unstructured"), **BINARY
    ),
    "`OddsRatios`, 10 × 2,000": fit(10, 2_000, corr=gee.OddsRatios(), **BINARY),
    "Ordinal, exchangeable, 6 × 15,000": fit(6, 15_000, family="ordinal", **CATEGORIES),
    "Nominal, exchangeable, 6 × 1,500": fit(6, 1_500, family="nominal", **CATEGORIES),
    "Ordinal, 50 categories, 400 × 5": lambda: categories("ordinal", "exchangeable"),
    "Nominal, 50 categories, 400 × 5": lambda: categories("nominal", "exchangeable"),
    "`jackknife`, 5,000 × 5": fit(5_000, 5, corr="exchangeable", cov="jackknife", **BINARY),
    "5,000 means of 100,000 rows": many_means,
    "4,950 contrasts": many_contrasts,
    "`gee.mmrm`, 500 × 30": long_mmrm,
    "`gee.mestimate`, 300 parameters, 5,000 rows": many_equations,
    "`gee.Propensity`, 20 arms, 100,000 rows": many_arms,
}


def measure(name):
    warnings.simplefilter("ignore", gee.GEEWarning)
    job = JOBS[name]()
    started = time.perf_counter()
    result = job()
    result.tidy()
    str(result)
    return time.perf_counter() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def main():
    header("Job", "Time", "Peak memory (MB)")
    for name in JOBS:
        if sys.argv[1:] and not any(text in name for text in sys.argv[1:]):
            continue
        with ProcessPoolExecutor(1) as process:
            seconds, megabytes = process.submit(measure, name).result()
        row(name, duration(seconds), f"{megabytes:,.0f}")


if __name__ == "__main__":
    main()
