"""First-order autoregression over visits."""

from dataclasses import dataclass

import numpy as np

from gee.base.arrays import Array
from gee.correlation.layout import Layout
from gee.correlation.structure import NEARLY_SINGULAR, WELL_CLEAR, Correlation
from gee.correlation.toeplitz import lag_sums


@dataclass(frozen=True)
class AR1(Correlation):
    """The correlation α^d between rows d visits apart. A number holds α fixed."""

    alpha: float | None = None
    name = "ar1"
    stationary = True

    def matrix(self, alpha: Array, first: Array, second: Array) -> Array:
        return alpha[0] ** np.abs(first - second)

    def pair_sums(self, values: Array, layout: Layout) -> Array:
        later = values[1:] if layout.consecutive else values[1:] * (layout.gaps == 1)
        return np.einsum("mk,mk->k", later, values[:-1])[None]

    def smallest_eigenvalue(self, alpha: Array) -> float:
        return (1 - abs(alpha[0])) / (1 + abs(alpha[0]))

    def mend(self, alpha: Array) -> Array:
        return alpha if abs(alpha[0]) <= 1 - NEARLY_SINGULAR else np.sign(alpha) * (1 - WELL_CLEAR)

    def whiten(self, columns: Array, layout: Layout, alpha: Array) -> Array:
        carried, rescale = self._recursion(layout, alpha)
        if layout.tall:
            for column in columns:  # A slice at a time needs no second copy of the block.
                column[1:] -= carried * column[:-1]
        else:
            by_row = np.broadcast_to(carried, columns[0, 1:].shape)
            for row in range(layout.height - 1, 0, -1):
                columns[:, row] -= by_row[row - 1] * columns[:, row - 1]
        columns[:, 1:] *= rescale
        return columns

    def solve(self, columns: Array, layout: Layout, alpha: Array) -> Array:
        carried, rescale = self._recursion(layout, alpha)
        columns = self.whiten(columns, layout, alpha)
        columns[:, 1:] *= rescale
        columns[:, :-1] -= carried * columns[:, 1:]
        return columns

    def _neighbours(self, layout: Layout, alpha: Array) -> Array:
        """Each row's correlation with the one before it."""
        if layout.consecutive:
            return alpha[0]
        return (alpha[0] ** np.arange(layout.gaps.max() + 1))[layout.gaps]

    def _recursion(self, layout: Layout, alpha: Array) -> tuple[Array, Array]:
        carried = self._neighbours(layout, alpha)
        if not layout.padded:
            return carried, 1 / np.sqrt(1 - carried**2)
        if np.ndim(carried):  # In padding the gap is zero, and so the correlation one.
            carried = carried * layout.present[1:]
        return carried, layout.present[1:] / np.sqrt(1 - carried**2)


class LeastSquaresAR1(AR1):
    """AR(1) as geepack estimates it: least squares of the products at every lag on α^lag."""

    def pair_sums(self, values: Array, layout: Layout) -> Array:
        return lag_sums(values, layout, max(self.reach - 1, 1))

    def estimate(self, means: Array, counts: Array) -> Array:
        from scipy.optimize import brentq  # Slow to import.

        seen = np.flatnonzero(counts > 0)
        lags, means, counts = seen + 1, means[seen], counts[seen]

        def slope(alpha: float) -> float:
            return np.sum(counts * lags * alpha ** (lags - 1) * (means - alpha**lags))

        grid = np.linspace(1, -1, 201)  # Where only even lags are seen, the positive root wins.
        best = np.argmin(((means - grid[:, None] ** lags) ** 2 @ counts).round(10))
        low, high = grid[best] - 0.01, grid[best] + 0.01
        if slope(low) * slope(high) >= 0:
            return np.array([grid[best] if len(seen) else 0.0])
        return np.array([brentq(slope, low, high, xtol=1e-15)])
