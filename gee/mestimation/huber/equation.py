"""Huber's regression: Newton steps at a given scale, inside a search for that scale."""

from dataclasses import dataclass

import numpy as np

from gee.base.arrays import EPSILON, Array, gram
from gee.base.errors import ConvergenceError, DataError
from gee.base.progress import track
from gee.mestimation.roots import Search

NORMAL_QUARTILE = 0.6745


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

    def information(self, weights: Array) -> Array:
        return gram(self.x * np.sqrt(weights))

    def solve(
        self, weights: Array | None = None, start: Array | None = None
    ) -> tuple[Array, float]:
        """β and s, from least squares unless there is a `start`."""
        from scipy.optimize import brentq  # Slow to import.

        each = np.ones(len(self.y)) if weights is None else weights
        beta = np.linalg.solve(gram(self.x), self.x @ self.y) if start is None else start
        if self.scale:
            return self._at_scale(beta, self.scale, each), self.scale
        gaps: dict[float, float] = {}

        def gap(log_scale: float) -> float:
            nonlocal beta
            if log_scale not in gaps:
                beta = self._at_scale(beta, np.exp(log_scale), each)
                spread = _median(np.abs(self.residuals(beta)), weights) / NORMAL_QUARTILE
                gaps[log_scale] = np.log(max(spread / np.exp(log_scale), 1e-3))
            return gaps[log_scale]

        # Plain re-estimation can cycle in a small sample, so the scale is bracketed instead.
        sizes = np.abs(self.residuals(beta))
        first = _median(sizes, weights) / NORMAL_QUARTILE or sizes.mean()
        floor = 1e3 * EPSILON * (np.median(np.abs(self.y)) or np.abs(self.y).mean())
        far = np.log(first) if first > floor else -np.inf
        for attempt in range(self.search.max_iter):
            near = far
            if np.exp(near) <= floor:
                raise DataError(
                    "Half of the rows or more lie on the fit, so the median residual is zero and "
                    "gives no scale. Pass a number as `scale`."
                )
            if abs(gap(near)) < 1e-12 and np.exp(near) > 100 * floor:
                return beta, float(np.exp(near))
            far = near + np.clip(gap(near) * 1.5 * 2.0**attempt, -3, 3)
            if gap(near) * gap(far) <= 0:
                scale = float(np.exp(brentq(gap, near, far, xtol=self.search.tol / 100)))
                return self._at_scale(beta, scale, each), scale
        raise self._unsolved()

    def _at_scale(self, beta: Array, scale: float, weights: Array) -> Array:
        limit, residuals = self.k * scale, self.residuals(beta)
        for _ in track(range(self.search.max_iter), "Solving", self.search.progress):
            sizes, score = np.abs(residuals), self.x @ (weights * residuals.clip(-limit, limit))
            # Clipped rows keep a trace of their reweighting, so that a step always exists.
            curvature = np.where(sizes <= limit, 1, 1e-6 * limit / np.maximum(sizes, limit))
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
    if first <= 1e-13 * limit * np.abs(weighted).sum():
        return 0.0
    if descent(1) >= -0.1 * first:
        return 1.0
    return brentq(descent, 0, 1, xtol=1e-30, rtol=1e-3, maxiter=500)


def _median(values: Array, weights: Array | None) -> float:
    """With whole weights, the median of the values repeated so many times."""
    if weights is None:
        return float(np.median(values))
    order = np.argsort(values)
    below = np.cumsum(weights[order])
    return float(
        values[order[np.searchsorted(below, below[-1] / 2 + np.array([-1e-3, 1e-3]))]].mean()
    )
