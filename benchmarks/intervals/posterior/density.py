"""A fit's density under informative priors on several terms, from which the truth is drawn.

The priors are normal, so each posterior is worked out exactly.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import linalg, special

import gee

from ..runner import Limits

Z = special.ndtri(0.975)


class Design(NamedTuple):
    """`prior` is the coefficients' covariance, and `shown` are the positions that are judged."""

    x: np.ndarray
    prior: np.ndarray
    shown: list[int]
    within: np.ndarray  # The covariance of a cluster's outcomes.


def adjusters(rng, clusters, count=10, sd=0.05, size=5):
    subject = np.arange(clusters).repeat(size)
    between = rng.normal(size=(clusters, count // 2))[subject]
    within = rng.normal(size=(len(subject), count - count // 2))
    x = np.column_stack([np.ones(len(subject)), subject % 2, between, within])
    return Design(x, np.diag([1, 1] + [sd**2] * count), [1], (np.eye(size) + 1) / 2)


def random_walk(_, clusters, visits=10, sd=0.05):
    within = linalg.toeplitz(0.7 ** np.arange(visits))
    subject, visit = np.divmod(np.arange(clusters * visits), visits)
    cells = np.eye(visits)[visit]
    walk = 1 + sd**2 * np.minimum.outer(np.arange(visits), np.arange(visits))
    x = np.hstack([cells, cells * (subject % 2)[:, None]])
    return Design(x, linalg.block_diag(walk, walk), list(range(visits, 2 * visits)), within)


def fit(design, y, corr):
    subject, visit = np.divmod(np.arange(len(y)), len(design.within))
    data = pd.DataFrame(design.x).add_prefix("x")
    formula = "y ~ 0 + " + " + ".join(data.columns)
    data = data.assign(y=y, subject=subject, visit=visit)
    if corr == "mmrm":
        return gee.mmrm(formula, data, groups="subject", time="visit")
    return gee.fit(formula, data, groups="subject", time="visit", corr=corr)


def posterior(rng, clusters, build, corr):
    design = build(rng, clusters)
    prior = design.prior
    beta = rng.multivariate_normal(np.zeros(len(prior)), prior, method="cholesky")
    zeros = np.zeros(len(design.within))
    noise = rng.multivariate_normal(zeros, design.within, clusters, method="cholesky")
    result = fit(design, design.x @ beta + noise.ravel(), corr)

    gain = np.linalg.solve(prior + gee.ppl.log_density(result).cov, prior).T
    centre = (gain @ result.params.values)[design.shown]
    half = Z * np.sqrt(np.diag(prior - gain @ prior)[design.shown])
    return {"The effect": Limits(centre - half, centre + half, beta[design.shown], np.mean)}
