"""Discrete outcomes as cuts of normal variables, and the normal correlations that they need.

An outcome is a sum of indicators 1{Z > t}. Mehler's formula makes the correlation of two outcomes
a power series in that of their Z, with coefficients that depend on each mean separately.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from gee.base.arrays import Array, spans
from gee.base.errors import DataError
from gee.base.progress import track

# Terms of the series, and the normal correlation up to which they are enough.
SHORT, LONG = (40, 0.8), (1_000, 0.995)
MAX_CUTS = 50_000_000
CHUNK_VALUES = 500_000


@dataclass(frozen=True)
class Margin:
    """Binary outcomes, or counts whose variance is `dispersion` times the mean."""

    binary: bool
    dispersion: float

    def outcomes(self, means: Array, normals: Array) -> Array:
        if self.binary:
            return (normals > -ndtri(means)).astype(np.int64)
        return self._counts(means).isf(ndtr(-normals)).astype(np.int64)

    def spread(self, means: Array) -> Array:
        return np.sqrt(means * (1 - means if self.binary else self.dispersion))

    def width(self, means: Array) -> int:
        """The most cuts that matter for any of these means."""
        if self.binary:
            return 1
        low, high = self._counts(means.max()).interval(1 - 2e-10)
        return int(high - low) + 3

    def survival(self, means: Array) -> Array:
        """The chance of passing each cut, as (mean, cut)."""
        if self.binary:
            return means[:, None]
        counts = self._counts(means[:, None])
        return counts.sf(counts.ppf(1e-10) + np.arange(self.width(means)))

    def _counts(self, means: Array) -> Any:
        from scipy import stats  # Slow to import.

        if self.dispersion == 1:
            return stats.poisson(means)
        return stats.nbinom(means / (self.dispersion - 1), 1 / self.dispersion)


def normal_correlations(
    margin: Margin, first: Array, second: Array, target: Array, progress: bool | None
) -> Array:
    """For pairs of means, the normal correlation that gives the outcomes the `target` one."""
    means, codes = np.unique(np.append(first, second), return_inverse=True)
    if len(means) * margin.width(means) > MAX_CUTS:
        raise DataError(
            f"Correlated counts take up to {MAX_CUTS:,} distinct means times likely values. Round "
            "the means, or use family='gaussian' for counts this large."
        )
    pairs, result = codes.reshape(2, -1), np.empty(len(target))
    series = _coefficients(margin, means, SHORT[0])
    parts = spans(len(target), CHUNK_VALUES // SHORT[0])
    for part in track(parts, "Matching correlations", progress, len(parts)):
        result[part] = _invert(
            series.take(pairs[0, part], 1) * series.take(pairs[1, part], 1), target[part], SHORT[1]
        )
    strong = np.flatnonzero(np.abs(result) >= SHORT[1])
    parts = spans(len(strong), CHUNK_VALUES // max(LONG[0], margin.width(means)))
    for part in track(parts, "Matching correlations", progress, len(parts)):
        at = strong[part]
        result[at] = _strong(margin, first[at], second[at], target[at])
    return result


def _strong(margin: Margin, first: Array, second: Array, target: Array) -> Array:
    one, other = margin.survival(first), margin.survival(second)
    spread = margin.spread(first) * margin.spread(second)
    low, high = -_comonotone(one, 1 - other) / spread, _comonotone(one, other) / spread
    excess = np.maximum(target - high, low - target)
    if excess[worst := excess.argmax()] > 1e-8:
        raise DataError(
            f"A correlation of {target[worst]:.4g} is not attainable: outcomes with the means "
            f"{first[worst]:.4g} and {second[worst]:.4g} have the bounds {low[worst]:.4g} and "
            f"{high[worst]:.4g}. Choose a weaker correlation, or means that are closer."
        )
    series = _coefficients(margin, first, LONG[0]) * _coefficients(margin, second, LONG[0])
    found = _invert(series, target, LONG[1])
    # Past the series, the gap to the bound closes as the root of the gap to ±1.
    bound = np.where(target > 0, high, low)
    gap = np.abs(bound - _evaluate(series, found)[0])
    share = np.minimum(np.abs(bound - target) / np.maximum(gap, 1e-12), 1)
    return np.where(np.abs(found) < LONG[1], found, np.sign(found) * (1 - (1 - LONG[1]) * share**2))


def _comonotone(one: Array, other: Array) -> Array:
    """The largest covariance: Σ min(S, T) − ST over all pairs of cuts."""

    def minima(chances: Array) -> Array:
        return np.sort(chances, axis=1) @ np.arange(chances.shape[1])[::-1]

    between = minima(np.hstack([one, other])) - minima(one) - minima(other)
    return between - one.sum(axis=1) * other.sum(axis=1)


def _coefficients(margin: Margin, means: Array, terms: int) -> Array:
    """The standardised outcome's Hermite coefficients, as (order, mean)."""
    result = np.empty((terms, len(means)))
    for part in spans(len(means), CHUNK_VALUES // margin.width(means)):
        cuts = np.clip(-ndtri(margin.survival(means[part])), -30, 30)
        previous, current = 0 * cuts, np.exp(-(cuts**2) / 2) / np.sqrt(2 * np.pi)
        for order in range(1, terms + 1):
            result[order - 1, part] = current.sum(axis=1) / order**0.5
            previous, current = (
                current,
                (cuts * current - (order - 1) ** 0.5 * previous) / order**0.5,
            )
    return result / margin.spread(means)


def _evaluate(series: Array, at: Array) -> tuple[Array, Array]:
    """The series and its derivative."""
    if len(at) > 200:  # Horner's rule is quicker once a row outweighs the loop.
        value, slope = series[-1] * at, series[-1].copy()
        for coefficient in series[-2::-1]:
            value += coefficient
            slope *= at
            slope += value
            value *= at
        return value, slope
    powers = np.cumprod(np.broadcast_to(at, series.shape), axis=0)
    slope = series[0] + np.arange(2, len(series) + 1) @ (series[1:] * powers[:-1])
    return np.einsum("kn,kn->n", series, powers), slope


def _invert(series: Array, target: Array, reach: float) -> Array:
    """Newton's method inside a bracket; ±`reach` where the root lies beyond it."""
    edge = np.where(target > 0, reach, -reach)
    beyond = np.abs(_evaluate(series, edge)[0]) <= np.abs(target)
    low, high, at = np.minimum(edge, 0), np.maximum(edge, 0), target.clip(-reach, reach)
    for _ in range(60):
        value, slope = _evaluate(series, at)
        settled = beyond | (np.abs(value - target) < 1e-8)
        if settled.all():
            break
        low, high = np.where(value < target, at, low), np.where(value < target, high, at)
        newton = at - (value - target) / np.maximum(slope, 1e-12)
        at = np.where(
            settled, at, np.where((low < newton) & (newton < high), newton, (low + high) / 2)
        )
    return np.where(beyond, edge, at)
