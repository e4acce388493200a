"""Coverage of a fit's density under informative priors on several terms, which are exactly right.

    python benchmarks/bayesian_priors.py [runs]

The priors are normal, so each posterior is worked out exactly. "Plain" is the density with the
fit's own covariance, widened only for its df. Widths are over those of the posterior that knows the
true covariance of the outcomes.
"""

import sys
import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import linalg, special

import gee
from gee.inference.sampling import t_over_z

Z = special.ndtri(0.975)


class Design(NamedTuple):
    """`prior` is the coefficients' covariance, and `shown` are the positions that are judged."""

    x: np.ndarray
    prior: np.ndarray
    shown: list[int]
    within: np.ndarray  # The covariance of a cluster's outcomes.


def adjusters(count, clusters, rng, sd=0.05, size=5):
    subject = np.arange(clusters).repeat(size)
    between = rng.normal(size=(clusters, count // 2))[subject]
    within = rng.normal(size=(len(subject), count - count // 2))
    x = np.column_stack([np.ones(len(subject)), subject % 2, between, within])
    return Design(x, np.diag([1, 1] + [sd**2] * count), [1], (np.eye(size) + 1) / 2)


def random_walk(clusters, within, visits=10, sd=0.05):
    subject, visit = np.divmod(np.arange(clusters * visits), visits)
    cells = np.eye(visits)[visit]
    walk = 1 + sd**2 * np.minimum.outer(np.arange(visits), np.arange(visits))
    x = np.hstack([cells, cells * (subject % 2)[:, None]])
    return Design(x, linalg.block_diag(walk, walk), list(range(visits, 2 * visits)), within)


AR1 = linalg.toeplitz(0.7 ** np.arange(10))
CLUSTERED = ("independence", "exchangeable", "ar1")
REPEATED = (*CLUSTERED, "unstructured", "mmrm")
DESIGNS = {
    "30 adjusters, 40 clusters": (lambda rng: adjusters(30, 40, rng), CLUSTERED),
    "10 adjusters, 20 clusters": (lambda rng: adjusters(10, 20, rng), CLUSTERED),
    "Random walk, 30 subjects, AR(1)": (lambda _: random_walk(30, AR1), REPEATED),
    "Random walk, 30 subjects, exchangeable": (
        lambda _: random_walk(30, 0.4 * np.eye(10) + 0.6),
        REPEATED,
    ),
}


def fit(design, y, corr):
    subject, visit = np.divmod(np.arange(len(y)), len(design.within))
    data = pd.DataFrame(design.x).add_prefix("x")
    formula = "y ~ 0 + " + " + ".join(data.columns)
    data = data.assign(y=y, subject=subject, visit=visit)
    if corr == "mmrm":
        return gee.mmrm(formula, data, groups="subject", time="visit")
    return gee.fit(formula, data, groups="subject", time="visit", corr=corr)


def intervals(design, estimate, cov):
    """The posterior's means and half-widths."""
    gain = np.linalg.solve(design.prior + cov, design.prior).T
    variances = np.diag(design.prior - gain @ design.prior)
    return (gain @ estimate)[design.shown], Z * np.sqrt(variances[design.shown])


def one_run(build, corr, rng):
    design = build(rng)
    size = len(design.within)
    clusters = len(design.x) // size
    beta = rng.multivariate_normal(np.zeros(len(design.prior)), design.prior, method="cholesky")
    noise = rng.multivariate_normal(np.zeros(size), design.within, clusters, method="cholesky")
    result = fit(design, design.x @ beta + noise.ravel(), corr)
    estimate = result.params.values

    x = design.x.reshape(clusters, size, -1)
    information = (x.mT @ np.linalg.solve(design.within, x)).sum(axis=0)
    _, best = intervals(design, estimate, np.linalg.inv(information))
    factor = t_over_z(result.df.values)
    found = []
    for cov in (result.cov.values * np.outer(factor, factor), gee.ppl.log_density(result).cov):
        centre, half = intervals(design, estimate, cov)
        found.append([np.mean(np.abs(centre - beta[design.shown]) < half), np.mean(half / best)])
    return found


def main(runs):
    warnings.simplefilter("ignore", gee.GEEWarning)
    print("| Design | Working correlation | Plain | `gee.ppl` |\n|---|---|--:|--:|")
    for title, (build, structures) in DESIGNS.items():
        for corr in structures:
            rng = np.random.default_rng(0)
            means = np.mean([one_run(build, corr, rng) for _ in range(runs)], axis=0)
            cells = " | ".join(f"{covered:.1%} ({width:.2f})" for covered, width in means)
            print(f"| {title} | {corr} | {cells} |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 200)
