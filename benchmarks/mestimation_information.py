"""How often `information_test` rejects a normal model at the 5% level.

    python benchmarks/mestimation_information.py [runs]

Clusters have five rows and an intracluster correlation of 0.2. Each test has 39 replicates.
"""

import sys
import warnings

import numpy as np
from scipy import special, stats

import gee

DESIGNS = {
    "Function without `simulate`, 100 rows": (100, False, True),
    "Function without `simulate`, 1,000 rows": (1000, False, True),
    "`stats.norm`, 20 clusters": (100, True, False),
    "`stats.norm`, 50 rows": (50, False, False),
}


def normal(theta, y):
    return -np.log(theta["sd"]) - ((y - theta["mean"]) / theta["sd"]) ** 2 / 2


def rejections(rows, clustered, as_function, skewed, runs):
    rng, groups, p_values = np.random.default_rng(rows), np.arange(rows) // 5, []
    for _ in range(runs):
        y = gee.simulate(0, groups, alpha=0.2 * clustered, seed=rng)
        y = special.gammaincinv(2, special.ndtr(y)) if skewed else y
        model, start = (normal, {"mean": 0, "sd": 1}) if as_function else (stats.norm, None)
        fit = gee.mle(model, y, start, groups if clustered else None, cov="robust")
        test = fit.information_test(39, rng)
        p_values.append([test.p_value, test.asymptotic_p_value])
    return np.mean(np.array(p_values) <= 0.05, axis=0)


def main(runs):
    print("| Data | Normal: bootstrap | Normal: χ² | Gamma(2): bootstrap |\n|---|--:|--:|--:|")
    warnings.simplefilter("ignore", gee.GEEWarning)
    for name, design in DESIGNS.items():
        level, power = (
            rejections(*design, skewed, runs // 4 if skewed else runs) for skewed in (False, True)
        )
        print(f"| {name} | {level[0]:.1%} | {level[1]:.1%} | {power[0]:.0%} |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 300)
