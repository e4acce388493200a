"""How often `information_test` rejects a normal model at the 5% level.

    python benchmarks/mestimation_information.py [runs]

Clusters have five rows and an intracluster correlation of 0.2. Each test has 39 replicates.
"""

import sys

import numpy as np
from scipy import special, stats

import gee


def rejections(rows, clustered, skewed, runs):
    rng, groups, p_values = np.random.default_rng(rows), np.arange(rows) // 5, []
    for _ in range(runs):
        y = gee.simulate(0, groups, alpha=0.2 * clustered, seed=rng)
        y = special.gammaincinv(2, special.ndtr(y)) if skewed else y
        fit = gee.mle(stats.norm, y, groups=groups if clustered else None, cov="robust")
        test = fit.information_test(39, rng)
        p_values.append([test.p_value, test.asymptotic_p_value])
    return np.mean(np.array(p_values) <= 0.05, axis=0)


def main(runs):
    print("| Data | Normal: bootstrap | Normal: χ² | Gamma(2): bootstrap |\n|---|--:|--:|--:|")
    for rows, clustered in [(50, False), (100, True), (500, True)]:
        level, power = (
            rejections(rows, clustered, skewed, runs // 4 if skewed else runs)
            for skewed in (False, True)
        )
        name = f"{rows // 5} clusters" if clustered else f"{rows} independent rows"
        print(f"| {name} | {level[0]:.1%} | {level[1]:.1%} | {power[0]:.0%} |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 400)
