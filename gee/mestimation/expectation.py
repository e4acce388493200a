"""Expectations under a frozen scipy distribution, as weighted sums over points."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit

from gee.base.arrays import Array
from gee.base.errors import DataError
from gee.mestimation.densities import is_discrete, is_family, log_density

SPACING = 1 / 512
DEPTH = 4.5  # The outermost point of a continuous distribution has about 1e-61 beyond it.
FAR_TAIL = 1e-13
MAX_REACH = 1_000_000


def as_frozen(argument: str, distribution: Any) -> Any:
    """A distribution with all its parameters set to valid numbers."""
    if is_family(distribution) and not distribution.shapes:
        distribution = distribution.freeze()
    if not is_family(getattr(distribution, "dist", None)):
        raise DataError(
            f"`{argument}` must be a frozen univariate scipy.stats distribution, such as "
            "stats.gamma(2, scale=3)."
        )
    low, _ = distribution.support()
    if np.ndim(low) or np.isnan(low):
        raise DataError(f"`{argument}` needs one valid number for each of its parameters.")
    return distribution


@dataclass(frozen=True, eq=False)
class Expectation:
    """Points of a distribution g in rising order, their weights, and log g there."""

    g: Any
    points: Array
    weights: Array
    logs: Array

    @classmethod
    def under(cls, g: Any) -> "Expectation":
        with np.errstate(all="ignore"), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Quantiles that fail in the far tails are dropped.
            points, weights = _lattice(g) if is_discrete(g) else _quantiles(g)
            logs = log_density(g)(points)
        usable = np.isfinite(logs) & (weights > 0)
        if abs(weights[usable].sum() - 1) > 1e-6:
            raise DataError(
                "`g` puts more of its mass at the ends of its range than floating point can "
                "resolve. Choose less extreme parameters."
            )
        return cls(g, points[usable], weights[usable] / weights[usable].sum(), logs[usable])

    def only(self, kept: Array) -> "Expectation":
        return Expectation(self.g, self.points[kept], self.weights[kept], self.logs[kept])

    def where_finite(self, values: Array) -> "Expectation":
        """Without the far tails in which another density underflows."""
        return self.only(np.isfinite(values) | (self.weights > FAR_TAIL))

    def diverges(self, values: Array) -> bool:
        """Whether the mean of these values is infinite, as their terms do not die away."""
        terms = self.weights * np.abs(values)
        if not np.isfinite(terms).all():
            return True
        for end, limit in zip((0, -1), self.g.support(), strict=True):
            if is_discrete(self.g):
                beyond = terms[end] * len(terms) if np.isinf(limit) else 0
            else:
                beyond = terms[end] / SPACING / 50
            if beyond > 1e-4 * (1 + terms.sum()):
                return True
        return False


def _quantiles(g: Any) -> tuple[Array, Array]:
    """The tanh-sinh rule over probability, which follows g's own location, scale and tails."""
    steps = np.arange(SPACING / 2, DEPTH, SPACING)
    tails = expit(-np.pi * np.sinh(steps))
    weights = SPACING * np.pi * np.cosh(steps) * tails * (1 - tails)
    points, (low, high) = np.append(g.ppf(tails[::-1]), g.isf(tails)), g.support()
    return points, np.append(weights[::-1], weights) * ((points > low) & (points < high))


def _lattice(g: Any) -> tuple[Array, Array]:
    """The values about the median, out to where the mass is negligible."""
    low, high = g.support()
    if hasattr(g.dist, "xk"):
        points = g.dist.xk + (low - g.dist.xk[0])
        return points, g.pmf(points)
    centre, reach = g.median(), 16
    while True:
        points = np.arange(max(low, centre - reach), min(high, centre + reach) + 1)
        weights = g.pmf(points)
        edge = max(weights[0] * (points[0] > low), weights[-1] * (points[-1] < high))
        if edge < 1e-25 or reach >= MAX_REACH:
            break
        reach *= 4
    if weights.sum() < 1 - 1e-7:
        raise DataError(
            f"`g` has mass more than {MAX_REACH:,} from its median, which is the limit. Use a "
            "continuous approximation."
        )
    return points, weights
