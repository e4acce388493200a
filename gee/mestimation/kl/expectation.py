"""Expectations under a frozen scipy distribution, as weighted sums over points."""

import warnings
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from gee.base.arrays import Array
from gee.base.errors import DataError
from gee.mestimation.likelihood.families import (
    Frozen,
    is_discrete,
    is_family,
    is_new_style,
    log_density,
)

SPACING = 1 / 512
DEPTH = 4.5  # The outermost point of a continuous distribution has about 1e-61 beyond it.
FAR_TAIL = 1e-13
LOST_MASS = 1e-6
TAIL_TERMS = 1 / SPACING / 50  # How many times the outermost term the rest of a tail is taken for.
DIED_AWAY = 1e-4  # That rest, as a share of the whole sum.
FIRST_REACH = 16
MAX_REACH = 1_000_000
NO_MASS = 1e-25
OUT_OF_REACH = 1e-7


def as_frozen(argument: str, distribution: Frozen) -> Frozen:
    """A distribution with all its parameters set to valid numbers."""
    if is_family(distribution) and not distribution.shapes:
        distribution = distribution.freeze()
    if not is_family(getattr(distribution, "dist", None)):
        is_new = is_new_style(distribution)
        style = " New-style ones, such as stats.Normal(), are not taken." if is_new else ""
        raise DataError(
            f"`{argument}` must be a frozen univariate scipy.stats distribution, such as "
            f"stats.gamma(2, scale=3).{style}"
        )
    low, _ = distribution.support()
    if np.ndim(low) or np.isnan(low):
        raise DataError(f"`{argument}` needs one valid number for each of its parameters.")
    return distribution


@dataclass(frozen=True, eq=False)
class Expectation:
    """Points of a distribution g in rising order, their weights, and log g there."""

    g: Frozen
    points: Array
    weights: Array
    logs: Array

    @classmethod
    def under(cls, g: Frozen) -> "Expectation":
        with np.errstate(all="ignore"), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Quantiles that fail in the far tails are dropped.
            points, weights = _lattice(g) if is_discrete(g) else _quantiles(g)
            logs = log_density(g)(points)
        usable = np.isfinite(logs) & (weights > 0)
        mass = weights[usable].sum()
        if abs(mass - 1) > LOST_MASS:
            raise DataError(
                "`g` puts more of its mass at the ends of its range than floating point can "
                "resolve. Choose less extreme parameters."
            )
        return cls(g, points[usable], weights[usable] / mass, logs[usable])

    def only(self, kept: Array) -> "Expectation":
        return Expectation(self.g, self.points[kept], self.weights[kept], self.logs[kept])

    def where_finite(self, values: Array) -> "Expectation":
        """Without the far tails in which another density underflows."""
        return self.only(np.isfinite(values) | (self.weights > FAR_TAIL))

    def typical(self, count: int) -> Array:
        """Evenly spaced quantiles, to stand for a sample."""
        shares = np.arange(0.5, count) / count
        return self.points[np.searchsorted(self.weights.cumsum(), shares)]

    def diverges(self, values: Array) -> bool:
        """Whether the mean of these values is infinite, as their terms do not die away."""
        terms = self.weights * np.abs(values)
        if not np.isfinite(terms).all():
            return True
        outermost = terms[[0, -1]]
        if is_discrete(self.g):
            beyond = outermost * len(terms) * np.isinf(self.g.support())
        else:
            beyond = outermost * TAIL_TERMS
        return bool((beyond > DIED_AWAY * (1 + terms.sum())).any())


def _quantiles(g: Frozen) -> tuple[Array, Array]:
    """The tanh-sinh rule over probability, which follows g's own location, scale and tails."""
    steps = np.arange(SPACING / 2, DEPTH, SPACING)
    tails = expit(-np.pi * np.sinh(steps))
    weights = SPACING * np.pi * np.cosh(steps) * tails * (1 - tails)
    points = np.append(g.ppf(tails[::-1]), g.isf(tails))
    low, high = g.support()
    inside = (points > low) & (points < high)
    # Some quantile functions stop growing in the far tails, which would hide an infinite mean.
    same = points[1:] == points[:-1]
    repeated = np.append(same, False) | np.append(False, same)
    weights = np.append(weights[::-1], weights)
    return points, weights * inside * ~(repeated & (weights < FAR_TAIL * SPACING))


def _lattice(g: Frozen) -> tuple[Array, Array]:
    """The values about the median, out to where the mass is negligible."""
    low, high = g.support()
    if hasattr(g.dist, "xk"):  # It was made from a table of values.
        points = g.dist.xk + (low - g.dist.xk[0])
        return points, g.pmf(points)
    centre = g.median()
    reach = FIRST_REACH
    while True:
        points = np.arange(max(low, centre - reach), min(high, centre + reach) + 1)
        weights = g.pmf(points)
        at_the_cuts = weights[[0, -1]] * [points[0] > low, points[-1] < high]
        if at_the_cuts.max() < NO_MASS or reach >= MAX_REACH:
            break
        reach *= 4
    if weights.sum() < 1 - OUT_OF_REACH:
        raise DataError(
            f"`g` has mass more than {MAX_REACH:,} from its median, which is the limit. Use a "
            "continuous approximation."
        )
    return points, weights
