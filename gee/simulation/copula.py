"""Discrete outcomes as cuts of normal variables, and the normal correlations that they need.

An outcome is a sum of indicators 1{Z > t}. Mehler's formula makes the correlation of two outcomes
a power series in that of their Z, with coefficients that depend on each mean separately.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from gee.base.arrays import Array, spans
from gee.base.errors import DataError
from gee.base.progress import track

if TYPE_CHECKING:
    from scipy.stats.distributions import rv_frozen


class Truncation(NamedTuple):
    """The terms of the series, and the normal correlation up to which they are enough."""

    terms: int
    reach: float


SHORT = Truncation(terms=40, reach=0.8)
LONG = Truncation(terms=1_000, reach=0.995)
MAX_CUTS = 50_000_000
CHUNK_VALUES = 500_000
TAIL_PROBABILITY = 1e-10  # Counts that are further out have no cut.
FARTHEST_CUT = 30  # In standard deviations. It stands in for infinity.
CORRELATION_TOLERANCE = 1e-8
SMALLEST_DIVISOR = 1e-12
MAX_ITERATIONS = 60
HORNER_PAIRS = 200  # Horner's rule is quicker once a row outweighs the loop.


@dataclass(frozen=True)
class Margin:
    """Binary outcomes, or counts whose variance is `dispersion` times the mean."""

    binary: bool
    dispersion: float

    def outcomes(self, means: Array, normals: Array) -> Array:
        if self.binary:
            return (normals > -ndtri(means)).astype(np.int64)
        return self._counts(means).isf(ndtr(-normals)).astype(np.int64)

    def sd(self, means: Array) -> Array:
        variances = means * (1 - means) if self.binary else means * self.dispersion
        return np.sqrt(variances)

    def n_cuts(self, means: Array) -> int:
        """The most cuts that matter for any of these means."""
        if self.binary:
            return 1
        low, high = self._counts(means.max()).interval(1 - 2 * TAIL_PROBABILITY)
        return int(high - low) + 3

    def survival(self, means: Array) -> Array:
        """The chance of passing each cut, as (mean, cut)."""
        if self.binary:
            return means[:, None]
        counts = self._counts(means[:, None])
        lowest = counts.ppf(TAIL_PROBABILITY)
        return counts.sf(lowest + np.arange(self.n_cuts(means)))

    def _counts(self, means: Array) -> "rv_frozen":
        from scipy import stats  # Slow to import.

        if self.dispersion == 1:
            return stats.poisson(means)
        return stats.nbinom(means / (self.dispersion - 1), 1 / self.dispersion)


def normal_correlations(
    margin: Margin, first: Array, second: Array, target: Array, progress: bool | None
) -> Array:
    """For pairs of means, the normal correlation that gives the outcomes the `target` one."""
    means, codes = np.unique(np.append(first, second), return_inverse=True)
    n_cuts = margin.n_cuts(means)
    if len(means) * n_cuts > MAX_CUTS:
        raise DataError(
            f"Correlated counts take up to {MAX_CUTS:,} distinct means times likely values. Round "
            "the means, or use family='gaussian' for counts this large."
        )
    first_code, second_code = codes.reshape(2, -1)
    coefficients = _coefficients(margin, means, SHORT.terms)
    result = np.empty(len(target))
    parts = spans(len(target), CHUNK_VALUES // SHORT.terms)
    for part in track(parts, "Matching correlations", progress, len(parts)):
        series = coefficients.take(first_code[part], axis=1)
        series *= coefficients.take(second_code[part], axis=1)
        result[part] = _invert(series, target[part], SHORT.reach)

    strong = np.flatnonzero(np.abs(result) >= SHORT.reach)
    parts = spans(len(strong), CHUNK_VALUES // max(LONG.terms, n_cuts))
    for part in track(parts, "Matching correlations", progress, len(parts)):
        at = strong[part]
        result[at] = _strong(margin, first[at], second[at], target[at])
    return result


def _strong(margin: Margin, first: Array, second: Array, target: Array) -> Array:
    """The normal correlations of pairs that are past the short series' reach."""
    low, high = _frechet_bounds(margin, first, second)
    excess = np.maximum(target - high, low - target)
    worst = excess.argmax()
    if excess[worst] > CORRELATION_TOLERANCE:
        raise DataError(
            f"A correlation of {target[worst]:.4g} is not attainable: outcomes with the means "
            f"{first[worst]:.4g} and {second[worst]:.4g} have the bounds {low[worst]:.4g} and "
            f"{high[worst]:.4g}. Choose a weaker correlation, or means that are closer."
        )
    series = _coefficients(margin, first, LONG.terms) * _coefficients(margin, second, LONG.terms)
    found = _invert(series, target, LONG.reach)
    # Past the series, the gap to the bound closes as the root of the gap to ±1.
    bound = np.where(target > 0, high, low)
    reached, _ = _evaluate(series, found)
    gap = np.maximum(np.abs(bound - reached), SMALLEST_DIVISOR)
    share_left = np.minimum(np.abs(bound - target) / gap, 1)
    extrapolated = np.sign(found) * (1 - (1 - LONG.reach) * share_left**2)
    return np.where(np.abs(found) < LONG.reach, found, extrapolated)


def _frechet_bounds(margin: Margin, first: Array, second: Array) -> tuple[Array, Array]:
    """The least and the greatest correlation that outcomes with these means can have."""
    one = margin.survival(first)
    other = margin.survival(second)
    scale = margin.sd(first) * margin.sd(second)
    low = -_comonotone(one, 1 - other) / scale
    high = _comonotone(one, other) / scale
    return low, high


def _comonotone(one: Array, other: Array) -> Array:
    """The largest covariance: Σ min(S, T) − ST over all pairs of cuts."""

    def sum_of_minima(chances: Array) -> Array:
        larger_ones = np.arange(chances.shape[1])[::-1]
        return np.sort(chances, axis=1) @ larger_ones

    between = sum_of_minima(np.hstack([one, other])) - sum_of_minima(one) - sum_of_minima(other)
    return between - one.sum(axis=1) * other.sum(axis=1)


def _coefficients(margin: Margin, means: Array, terms: int) -> Array:
    """The standardised outcome's Hermite coefficients, as (order, mean)."""
    result = np.empty((terms, len(means)))
    for part in spans(len(means), CHUNK_VALUES // margin.n_cuts(means)):
        cuts = np.clip(-ndtri(margin.survival(means[part])), -FARTHEST_CUT, FARTHEST_CUT)
        # The recurrence of the orthonormal polynomials, each times the normal density.
        previous = np.zeros_like(cuts)
        current = np.exp(-(cuts**2) / 2) / np.sqrt(2 * np.pi)
        for order in range(1, terms + 1):
            result[order - 1, part] = current.sum(axis=1) / order**0.5
            following = (cuts * current - (order - 1) ** 0.5 * previous) / order**0.5
            previous = current
            current = following
    return result / margin.sd(means)


def _evaluate(series: Array, at: Array) -> tuple[Array, Array]:
    """The series, which starts at the first power, and its derivative."""
    if len(at) > HORNER_PAIRS:
        value = series[-1] * at
        slope = series[-1].copy()
        for coefficient in series[-2::-1]:
            value += coefficient
            slope *= at
            slope += value
            value *= at
        return value, slope
    powers = np.cumprod(np.broadcast_to(at, series.shape), axis=0)
    value = np.einsum("kn,kn->n", series, powers)
    slope = series[0] + np.arange(2, len(series) + 1) @ (series[1:] * powers[:-1])
    return value, slope


def _invert(series: Array, target: Array, reach: float) -> Array:
    """Newton's method inside a bracket; ±`reach` where the root lies beyond it."""
    edge = np.where(target > 0, reach, -reach)
    at_edge = _evaluate(series, edge)[0]
    beyond = np.abs(at_edge) <= np.abs(target)
    low = np.minimum(edge, 0)
    high = np.maximum(edge, 0)
    at = target.clip(-reach, reach)
    for _ in range(MAX_ITERATIONS):
        value, slope = _evaluate(series, at)
        settled = beyond | (np.abs(value - target) < CORRELATION_TOLERANCE)
        if settled.all():
            break
        low = np.where(value < target, at, low)
        high = np.where(value < target, high, at)
        newton = at - (value - target) / np.maximum(slope, SMALLEST_DIVISOR)
        in_bracket = (low < newton) & (newton < high)
        following = np.where(in_bracket, newton, (low + high) / 2)
        at = np.where(settled, at, following)
    return np.where(beyond, edge, at)
