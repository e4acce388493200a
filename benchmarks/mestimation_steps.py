"""Coverage of 95% intervals from equations with steps, under default settings.

    python benchmarks/mestimation_steps.py [runs] [rows ...]

Every search starts from zeros and ones. Clusters have five rows unless their number is given, and
an intracluster correlation of 0.3. The parameter `target` is the one that is counted.
"""

import sys
from functools import partial

import numpy as np
from scipy import optimize, special, stats

import gee

SKEWED = stats.lognorm(0.5)


def skewed(rows, rng):
    return np.exp(0.5 * rng.normal(size=rows))


def regression(rows, rng, size=1):
    """A treatment of clusters, and covariates of rows, of which the first widens the errors."""
    site = np.arange(rows) // size
    noise = 0.3**0.5 * rng.normal(size=rows)[site] + 0.7**0.5 * rng.normal(size=rows)
    x = np.column_stack([np.ones(rows), rng.uniform(-1, 1, (rows, 8)), site % 2])
    return {"x": x, "y": 10 + x[:, -1] + (1 + 0.4 * x[:, 1]) * noise, "site": site}


def quantile(level, y):
    return gee.mestimate(lambda t, y: level - (y <= t[0]), y, {"target": 0})


def quantile_regression(level, width, data):
    def psi(theta, data):
        return data["x"] * ((data["y"] < data["x"] @ theta) - level)[:, None]

    data = data | {"x": data["x"][:, [*range(width - 1), -1]]}
    return gee.mestimate(psi, data, {"b": np.zeros(width - 1), "target": 0}, "site")


def positive_mean_deviation(y):
    def psi(theta, y):
        target, median = theta
        return np.column_stack([2 * (y - median) * (y > median) - target, 0.5 - (y <= median)])

    return gee.mestimate(psi, y, {"target": 0, "median": 0})


def hodges_lehmann(y):
    """The rows are the projection of the U-statistic, as each value enters n pairs."""
    ordered = np.sort(y)

    def psi(theta, y):
        excess = np.searchsorted(ordered, 2 * theta[0] - y, side="right") / len(y) - 0.5
        return 2 * excess - excess.mean()

    return gee.mestimate(psi, y, {"target": 0})


def huber(y):
    return gee.mestimate(lambda t, y: np.clip(y - t[0], -0.5, 0.5), y, {"target": 0})


def huber_with_scale(y):
    def psi(theta, y):
        z = (y - theta["target"]) / theta["scale"]
        return np.column_stack([np.clip(z, -1.345, 1.345), 0.5 - (np.abs(z) <= 0.6745)])

    return gee.mestimate(psi, y, {"target": 0, "scale": 1})


def interquartile_range(y):
    def psi(theta, y):
        low, high, target = theta
        defined = np.full(len(y), high - low - target)
        return np.column_stack([0.25 - (y <= low), 0.75 - (y <= high), defined])

    return gee.mestimate(psi, y, {"low": 0, "high": 0, "target": 0})


def line_and_step(y):
    return gee.mestimate(lambda t, y: (y - t[0]) + np.sign(y - t[0]), y, {"target": 0})


def sensitivity(y):
    case = np.arange(len(y)) % 2

    def psi(theta, y):
        mean, variance, target = theta
        above = y > mean + 1.645 * variance**0.5
        controls = np.column_stack([y - mean, (y - mean) ** 2 - variance]) * (1 - case)[:, None]
        return np.column_stack([controls, case * (above - target)])

    return gee.mestimate(psi, y + 2 * case, {"mean": 0, "variance": 1, "target": 0})


def laplace(y):
    return gee.mle(stats.laplace, y).transform(lambda t: {"target": t["loc"]})


def broken_stick(data):
    def logpdf(theta, data):
        x = data["x"]
        mean = theta["a"] + theta["b"] * np.maximum(x - theta["target"], 0)
        return -((data["y"] - mean) ** 2) / 2

    return gee.mle(logpdf, data, {"a": 0, "b": 1, "target": 0.2})


def bent(rows, rng):
    x = rng.uniform(-1, 1, rows)
    return {"x": x, "y": 6 * np.maximum(x, 0) + rng.normal(size=rows)}


def normal(rows, rng):
    return rng.normal(size=rows)


def root_for_skewed(psi):
    """The value that the estimates tend to, from a fine grid of quantiles."""
    return optimize.brentq(lambda t: psi(GRID - t).mean(), 0.1, 3)


GRID = SKEWED.ppf(np.arange(0.5, 400_000) / 400_000)
FIVES = partial(regression, size=5)
CASES = {
    "Median": (skewed, partial(quantile, 0.5), 1.0),
    "90th percentile": (skewed, partial(quantile, 0.9), SKEWED.ppf(0.9)),
    "Interquartile range": (skewed, interquartile_range, SKEWED.ppf(0.75) - SKEWED.ppf(0.25)),
    "Positive mean deviation": (skewed, positive_mean_deviation, 2 * (GRID - 1).clip(0).mean()),
    "Hodges-Lehmann": (normal, hodges_lehmann, 0.0),
    "Huber": (skewed, huber, root_for_skewed(lambda r: r.clip(-0.5, 0.5))),
    "Huber, with a median scale": (
        skewed,
        huber_with_scale,
        gee.huber("y ~ 1", {"y": GRID}).params.item(),
    ),
    "A line plus a step": (skewed, line_and_step, root_for_skewed(lambda r: r + np.sign(r))),
    "Sensitivity at an estimated cut-off": (normal, sensitivity, special.ndtr(2 - 1.645)),
    "Median regression, 3 terms": (regression, partial(quantile_regression, 0.5, 3), 1.0),
    "Median regression, 10 terms": (regression, partial(quantile_regression, 0.5, 10), 1.0),
    "Median regression, clusters": (FIVES, partial(quantile_regression, 0.5, 3), 1.0),
    "Median regression, 20 clusters": (
        lambda rows, rng: regression(rows, rng, rows // 20),
        partial(quantile_regression, 0.5, 3),
        1.0,
    ),
    "90th percentile regression, clusters": (FIVES, partial(quantile_regression, 0.9, 3), 1.0),
    "`mle`, Laplace location": (skewed, laplace, 1.0),
    "`mle`, knot of a broken stick": (bent, broken_stick, 0.0),
}


def main(runs=2000, *sizes):
    sizes = sizes or (200, 1000)
    print("| Estimate |", " | ".join(f"{rows:,} rows" for rows in sizes), "| Failed |")
    print("|---" + "|--:" * (len(sizes) + 1) + "|")
    for name, (generate, fit, truth) in CASES.items():
        tables = [
            gee.coverage(partial(generate, rows), fit, {"target": truth}, runs, seed=rows).iloc[0]
            for rows in sizes
        ]
        cells = [f"{t.coverage:.1%} ({t.average_se / t.empirical_se:.2f})" for t in tables]
        print(f"| {name} | {' | '.join(cells)} | {sum(t.failed for t in tables)} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
