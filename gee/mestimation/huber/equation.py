"""Huber's regression: Newton steps at a given scale, inside a search for that scale."""

from dataclasses import dataclass

import numpy as np

from gee.base.arrays import EPSILON, Array, gram
from gee.base.errors import ConvergenceError, DataError
from gee.base.progress import track
from gee.mestimation.equations.search import Search

NORMAL_QUARTILE = 0.6745
INSIDE = 1 - 1e-6  # Of k. A flat loss has its ends where a row is just clipped.
ROUNDING = 1e3 * EPSILON  # A scale that is this share of the outcome is zero.
SOLVED = 1e-12  # The log of the ratio of two scales.
LEAST_RATIO = 1e-3
MAX_LOG_STEP = 3
TRACE = 1e-6  # Of its reweighting, which a clipped row keeps so that a step always exists.
LEVEL = 1e-13  # A slope of the loss, as a share of the greatest that it could have.
OVERSHOOT = 0.1  # The share of its first slope by which the loss may be rising after a whole step.
HALF_MARGIN = 1e-3  # In weights, so that an even count gives the mean of the middle two.


@dataclass(frozen=True, eq=False)
class HuberEquation:
    """Σ wᵢxᵢψ(rᵢ/s) = 0, where ψ clips at ±k. `x` is (column, row); no `scale` estimates s."""

    x: Array
    y: Array
    k: float
    scale: float | None
    search: Search

    def residuals(self, beta: Array) -> Array:
        return self.y - beta @ self.x

    def psi(self, beta: Array, scale: float) -> Array:
        return np.clip(self.residuals(beta) / scale, -self.k, self.k)

    def is_unclipped(self, z: Array) -> Array:
        return np.abs(z) < INSIDE * self.k

    def information(self, weights: Array) -> Array:
        return gram(self.x * np.sqrt(weights))

    def solve(
        self, weights: Array | None = None, start: Array | None = None
    ) -> tuple[Array, float]:
        """β and s, from least squares unless there is a `start`."""
        if start is None:
            start = np.linalg.solve(gram(self.x), self.x @ self.y)
        if self.scale:
            return self._at_scale(start, self.scale, weights), self.scale
        return self._with_scale(start, weights)

    def _with_scale(self, beta: Array, weights: Array | None) -> tuple[Array, float]:
        """Plain re-estimation can cycle in a small sample, so the scale is bracketed instead."""
        from scipy.optimize import brentq  # Slow to import.

        gaps: dict[float, float] = {}

        def gap(log_scale: float) -> float:
            """The log of the residuals' scale over the one that they were fitted with."""
            nonlocal beta
            if log_scale not in gaps:
                scale = np.exp(log_scale)
                beta = self._at_scale(beta, scale, weights)
                spread = _median(np.abs(self.residuals(beta)), weights) / NORMAL_QUARTILE
                gaps[log_scale] = np.log(max(spread / scale, LEAST_RATIO))
            return gaps[log_scale]

        sizes = np.abs(self.residuals(beta))
        first = _median(sizes, weights) / NORMAL_QUARTILE or sizes.mean()
        floor = ROUNDING * (np.median(np.abs(self.y)) or np.abs(self.y).mean())
        near = np.log(first) if first > floor else -np.inf
        for attempt in range(self.search.max_iter):
            if np.exp(near) <= floor:
                raise DataError(
                    "Half of the rows or more lie on the fit, so the median residual is zero and "
                    "gives no scale. Pass a number as `scale`."
                )
            if abs(gap(near)) < SOLVED and np.exp(near) > 100 * floor:
                return beta, float(np.exp(near))
            stride = 1.5 * 2.0**attempt * gap(near)
            far = near + np.clip(stride, -MAX_LOG_STEP, MAX_LOG_STEP)
            if gap(near) * gap(far) <= 0:
                scale = float(np.exp(brentq(gap, near, far, xtol=self.search.tol / 100)))
                return self._at_scale(beta, scale, weights), scale
            near = far
        raise self._unsolved()

    def _at_scale(self, beta: Array, scale: float, weights: Array | None) -> Array:
        if weights is None:
            weights = np.ones(len(self.y))
        limit = self.k * scale
        residuals = self.residuals(beta)
        for _ in track(range(self.search.max_iter), "Solving", self.search.progress):
            sizes = np.abs(residuals)
            score = self.x @ (weights * residuals.clip(-limit, limit))
            curvature = np.where(sizes <= limit, 1, TRACE * limit / np.maximum(sizes, limit))
            step = np.linalg.solve(self.information(weights * curvature), score)
            change = step @ self.x
            share = _line_minimum(residuals, change, limit, weights)
            beta = beta + share * step
            residuals = self.residuals(beta)
            noise = 8 * EPSILON * np.abs(self.y - residuals).max()
            if share * np.abs(change).max() <= self.search.tol * scale + noise:
                return beta
        raise self._unsolved()

    def _unsolved(self) -> ConvergenceError:
        return ConvergenceError(
            f"Huber's estimate did not converge in {self.search.max_iter} steps. Raise `max_iter` "
            "or `k`, or pass a number as `scale`."
        )


def _line_minimum(residuals: Array, change: Array, limit: float, weights: Array) -> float:
    """The share of a step at which the loss, which is convex, stops falling."""
    from scipy.optimize import brentq

    weighted = weights * change

    def descent(share: float) -> float:
        return weighted @ (residuals - share * change).clip(-limit, limit)

    first = descent(0)
    if first <= LEVEL * limit * np.abs(weighted).sum():
        return 0.0
    if descent(1) >= -OVERSHOOT * first:
        return 1.0
    return brentq(descent, 0, 1, xtol=1e-30, rtol=1e-3, maxiter=500)


def _median(values: Array, weights: Array | None) -> float:
    """With whole weights, the median of the values repeated so many times."""
    if weights is None:
        return float(np.median(values))
    order = np.argsort(values)
    below = np.cumsum(weights[order])
    half = below[-1] / 2
    middle = np.searchsorted(below, [half - HALF_MARGIN, half + HALF_MARGIN])
    return float(values[order[middle]].mean())
