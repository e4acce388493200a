"""How often `information_test` rejects at the 5% level: a right model, and then a wrong one.

    python benchmarks/mestimation_information.py [runs]

Each test has 19 replicates, the fewest that give that level. The wrong model gets a fifth of the
runs. Clusters have five rows.
"""

import sys
from functools import partial

import numpy as np
from scipy import special, stats

import gee

SIZE = 5


def independent(rows, rng):
    return rng.random(rows), None


def shared_level(correlation, rows, rng):
    site = np.arange(rows) // SIZE
    common = rng.normal(size=rows)[site]
    own = rng.normal(size=rows)
    return special.ndtr(correlation**0.5 * common + (1 - correlation) ** 0.5 * own), site


def shared_spread(rows, rng):
    """Uncorrelated rows, whose sizes are alike within clusters: a t copula with 3 df."""
    site = np.arange(rows) // SIZE
    spread = np.sqrt(3 / rng.chisquare(3, rows))[site]
    return special.stdtr(3, spread * rng.normal(size=rows)), site


def normal(theta, y):
    return -np.log(theta["sd"]) - ((y - theta["mean"]) / theta["sd"]) ** 2 / 2


def by_function(y, groups, rng):
    """Its `simulate` draws independent rows, whatever the clusters."""
    fit = gee.mle(normal, y, {"mean": 0, "sd": 1}, groups, cov="robust")
    return fit.information_test(19, rng, simulate=lambda t, y, r: r.normal(*t, len(y)))


def by_scipy(family, y, groups, rng):
    return gee.mle(family, y, groups=groups, cov="robust").information_test(19, rng)


# The test, the right distribution and a wrong one.
FUNCTION = (by_function, stats.norm(), stats.gamma(2))
NORMAL = (partial(by_scipy, stats.norm), stats.norm(), stats.gamma(2))
GAMMA = (partial(by_scipy, stats.gamma), stats.gamma(2), stats.lognorm(1))
POISSON = (partial(by_scipy, stats.poisson), stats.poisson(1), stats.nbinom(1, 0.5))
DESIGNS = {
    "Normal, 20 rows": (NORMAL, independent, 20),
    "Gamma, 100 rows": (GAMMA, independent, 100),
    "Function, 100 rows": (FUNCTION, independent, 100),
    "Normal, 20 clusters, correlation 0.2": (NORMAL, partial(shared_level, 0.2), 100),
    "Normal, 10 clusters, correlation 0.7": (NORMAL, partial(shared_level, 0.7), 50),
    "Poisson, 40 clusters, correlation 0.7": (POISSON, partial(shared_level, 0.7), 200),
    "Normal, 40 clusters, shared spread": (NORMAL, shared_spread, 200),
    "Function, 20 clusters, correlation 0.7": (FUNCTION, partial(shared_level, 0.7), 100),
    "Function, 100 clusters, correlation 0.7": (FUNCTION, partial(shared_level, 0.7), 500),
}


def rejections(test, distribution, ranks, rows, runs):
    rng = np.random.default_rng(rows)
    p_values = []
    for _ in range(runs):
        uniform, groups = ranks(rows, rng)
        p_values.append(test(distribution.ppf(uniform), groups, rng).p_value)
    return np.mean(np.array(p_values) <= 0.05)


def main(runs):
    print("| Model and data | Right model | Wrong model |\n|---|--:|--:|")
    for name, ((test, right, wrong), ranks, rows) in DESIGNS.items():
        level = rejections(test, right, ranks, rows, runs)
        power = rejections(test, wrong, ranks, rows, runs // 5)
        print(f"| {name} | {level:.1%} | {power:.0%} |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1000)
