"""First-order autoregression over visits."""

from dataclasses import dataclass

import numpy as np

from gee.base.arrays import Array
from gee.correlation.layout import Layout
from gee.correlation.structure import NEARLY_SINGULAR, WELL_CLEAR, Correlation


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
        if alpha.ndim > 1:  # In a batch, each cluster has its own.
            each = np.tile(alpha[0], (len(layout.gaps), 1))
            return np.power(each, layout.gaps, out=each, where=layout.gaps > 1)
        return (alpha[0] ** np.arange(layout.gaps.max() + 1))[layout.gaps]

    def _recursion(self, layout: Layout, alpha: Array) -> tuple[Array, Array]:
        carried = self._neighbours(layout, alpha)
        if not layout.padded:
            return carried, 1 / np.sqrt(1 - carried**2)
        if np.ndim(carried):  # In padding the gap is zero, and so the correlation one.
            carried = carried * layout.present[1:]
        return carried, layout.present[1:] / np.sqrt(1 - carried**2)
