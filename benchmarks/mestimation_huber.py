"""Coverage of `huber`'s 95% intervals under skew, ties and heavy clipping, by default.

    python benchmarks/mestimation_huber.py [runs]

The model is y ~ treat + x, with no effects. Clusters have an intracluster correlation of 0.3.
"""

import sys
from functools import partial

import numpy as np
from scipy import special, stats

import gee

LOGNORMAL = stats.lognorm(1).ppf
# Name: the errors' quantile function, rows, rows a cluster, the treated rows' spread, and k.
DESIGNS = {
    "Normal, 30 rows": (special.ndtri, 30, 1, 1, 1.345),
    "Lognormal, 30 rows": (LOGNORMAL, 30, 1, 1, 1.345),
    "Lognormal, 100 rows": (LOGNORMAL, 100, 1, 1, 1.345),
    "Lognormal, 1,000 rows": (LOGNORMAL, 1000, 1, 1, 1.345),
    "Lognormal, 20 clusters of 10": (LOGNORMAL, 200, 10, 1, 1.345),
    "Lognormal, 100 clusters of 5": (LOGNORMAL, 500, 5, 1, 1.345),
    "Poisson with mean 3, 200 rows": (stats.poisson(3).ppf, 200, 1, 1, 1.345),
    "Normal, 100 rows, k = 0.05": (special.ndtri, 100, 1, 1, 0.05),
    "Normal, 80 rows, treated SD 10 times": (special.ndtri, 80, 1, 10, 1.345),
}


def generate(quantiles, rows, size, spread, rng):
    site = np.arange(rows) // size
    noise = 0.3**0.5 * rng.normal(size=rows)[site] + 0.7**0.5 * rng.normal(size=rows)
    treat = 1.0 * (site % 3 == 0)
    y = quantiles(special.ndtr(noise)) * np.where(treat, spread, 1)
    return {"site": site, "treat": treat, "x": rng.normal(size=rows), "y": y}


def main(runs):
    print("| Errors | Location | Intercept | Treatment | Failed |\n|---|--:|--:|--:|--:|")
    for name, (quantiles, rows, size, spread, k) in DESIGNS.items():
        grid = quantiles(np.arange(0.5, 200_000) / 200_000)
        centre = gee.huber("y ~ 1", {"y": grid}, k=k).params.item()
        draw = partial(generate, quantiles, rows, size, spread)
        cells = []
        failed = 0
        for formula, effect in (("y ~ 1", {}), ("y ~ treat + x", {"treat": 0})):
            fit = partial(gee.huber, formula, groups="site", k=k)
            table = gee.coverage(draw, fit, {"Intercept": centre} | effect, runs, seed=rows)
            cells += [f"{each:.1%}" for each in table["coverage"]]
            failed += table["failed"][0]
        print(f"| {name} | {' | '.join(cells)} | {failed} |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 2000)
