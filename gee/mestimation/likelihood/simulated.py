"""The likelihoods of data that are drawn from a fitted model."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from gee.base.arrays import Array
from gee.base.errors import DataError
from gee.columns.user_data import Theta, snapshot
from gee.mestimation.likelihood.densities import Density, ScipyDensity
from gee.mestimation.likelihood.derivatives import Likelihood
from gee.mestimation.likelihood.solution import LikelihoodSolution
from gee.mestimation.user.grouping import Grouping

Simulate = Callable[[Theta, Any, np.random.Generator], Any]
Simulator = Callable[[np.random.Generator], Likelihood]


def simulator(
    density: Density, solution: LikelihoodSolution, simulate: Simulate | None
) -> Simulator:
    new_data = _source(density, solution, simulate)

    def draw(rng: np.random.Generator) -> Likelihood:
        logpdf = partial(density.on(new_data(rng)).logpdf, solution.n_obs)
        return Likelihood(logpdf, solution.likelihood.weights)

    return draw


def _source(
    density: Density, solution: LikelihoodSolution, simulate: Simulate | None
) -> Callable[[np.random.Generator], Any]:
    values = density.all_values(solution.theta)
    if simulate is not None:
        if not callable(simulate):
            raise DataError("`simulate` must be a function of (theta, data, rng).")
        labelled = density.parameters.labelled
        return lambda rng: simulate(labelled(values), snapshot(density.data), rng)
    if not isinstance(density, ScipyDensity):
        raise DataError(
            "The test holds its level only against data drawn from the fitted model, which a log "
            "density alone does not give. Pass simulate(theta, data, rng), which returns such data."
        )
    family = density.family
    if solution.n_groups == solution.n_obs:
        return lambda rng: family.rvs(*values, size=solution.n_obs, random_state=rng)
    shared = _rank_correlation(density.sample, solution.grouping)
    return lambda rng: family.ppf(_clustered_ranks(solution.grouping, shared, rng), *values)


def _rank_correlation(values: Array, grouping: Grouping) -> float:
    """The correlation of the normal scores within clusters."""
    from scipy.stats import rankdata  # Slow to import.

    scores = ndtri(rankdata(values) / (len(values) + 1))
    scores -= scores.mean()
    sums = grouping.sums(scores)
    sizes = grouping.sums(np.ones(len(values)))
    squares = scores @ scores
    covariance = (sums @ sums - squares) / (sizes @ (sizes - 1))
    return float(np.clip(covariance / (squares / len(values)), 0, 1))


def _clustered_ranks(grouping: Grouping, shared: float, rng: np.random.Generator) -> Array:
    """Uniform values from an exchangeable normal copula."""
    common = grouping.spread(rng.standard_normal(len(grouping.labels)))
    own = rng.standard_normal(len(common))
    return ndtr(np.sqrt(shared) * common + np.sqrt(1 - shared) * own)
