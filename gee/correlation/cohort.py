"""R⁻¹ and its root for people over periods, with no matrix larger than periods by periods.

R = B + Z G Zᵀ, where B has a block for each person, Z marks each row's period, and G is the
correlation of two people over the periods. Once B is undone, the rest acts on the span of Z alone.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gee.base.arrays import Array
from gee.correlation.layout import Layout
from gee.correlation.spacing import TICKS


@dataclass(frozen=True)
class OwnPart:
    """B where each row is a different person: `variance` times I."""

    variance: float

    def smallest_eigenvalue(self, periods: int) -> float:
        return self.variance

    def whiten(self, columns: Array, layout: Layout) -> Array:
        """A root W of B⁻¹ times (column, row, cluster)."""
        return columns / np.sqrt(self.variance)

    def transposed(self, columns: Array, layout: Layout) -> Array:
        """Wᵀ times them."""
        return self.whiten(columns, layout)


@dataclass(frozen=True)
class Lasting(OwnPart):
    """Any two rows of a person have the same `covariance`."""

    covariance: float

    def smallest_eigenvalue(self, periods: int) -> float:
        return self.variance + min(-self.covariance, (periods - 1) * self.covariance)

    def whiten(self, columns: Array, layout: Layout) -> Array:
        persons = layout.persons
        rest = self.variance - self.covariance
        shrink = (1 - np.sqrt(rest / (rest + persons.sizes * self.covariance))) / persons.sizes
        whitened = np.empty_like(columns)
        for column, out in zip(columns, whitened, strict=True):
            shift = shrink * persons.sums(layout.unfold(column))
            np.subtract(column, layout.fold(shift[persons.index]), out=out)
        whitened *= layout.present / np.sqrt(rest)
        return whitened


@dataclass(frozen=True)
class Decaying(OwnPart):
    """Rows of a person that are d steps apart have the correlation `rate`^d."""

    rate: float

    def smallest_eigenvalue(self, periods: int) -> float:
        return self.variance * (1 - abs(self.rate)) / (1 + abs(self.rate))

    def whiten(self, columns: Array, layout: Layout) -> Array:
        carried = self._carried(layout)
        whitened = columns / np.sqrt(self.variance)
        whitened[:, 1:] -= carried * whitened[:, :-1]
        whitened[:, 1:] /= np.sqrt(1 - carried**2)
        return whitened

    def transposed(self, columns: Array, layout: Layout) -> Array:
        carried = self._carried(layout)
        result = columns / np.sqrt(self.variance)
        result[:, 1:] /= np.sqrt(1 - carried**2)
        result[:, :-1] -= carried * result[:, 1:]
        return result

    def _carried(self, layout: Layout) -> Array:
        """Each row's correlation with the one before it."""
        powers = self.rate ** (np.arange(layout.own_gaps.max(initial=0) + 1) / TICKS)
        powers[0] = 0
        return powers[layout.own_gaps]


@dataclass(frozen=True, eq=False)
class Root:
    """W = (I + Q (K⁻¹ − I) Qᵀ) W_B, where W_B Z = Q Cᵀ, QᵀQ = I and K Kᵀ = I + Cᵀ G C.

    `shared` is G, as (cluster, slot, slot).
    """

    layout: Layout
    own: OwnPart
    shared: Array

    @cached_property
    def inflation(self) -> Array:
        """K Kᵀ."""
        factor = self._factor * self.layout.slots.filled[:, :, None]
        return np.eye(factor.shape[1]) + factor.mT @ self.shared @ factor

    def whiten(self, columns: Array) -> Array:
        inverse = np.linalg.inv(np.linalg.cholesky(self.inflation))
        columns[...] = self._on_span(inverse, self.own.whiten(columns, self.layout))
        return columns

    def solve(self, columns: Array) -> Array:
        solved = self._on_span(np.linalg.inv(self.inflation), self.own.whiten(columns, self.layout))
        columns[...] = self.own.transposed(solved, self.layout)
        return columns

    @cached_property
    def _periods(self) -> Array:
        """W_B Z, as (cluster, slot, row)."""
        layout = self.layout
        count = layout.slots.positions.shape[1]
        marks = np.arange(count)[:, None] == layout.slots.index % count
        columns = layout.weigh(layout.fold(1.0 * marks) * layout.present)
        return np.ascontiguousarray(self.own.whiten(columns, layout).transpose(2, 0, 1))

    @cached_property
    def _factor(self) -> Array:
        """C, with a one on the diagonal for each empty slot."""
        empty = ~self.layout.slots.filled
        products = self._periods @ self._periods.mT
        return np.linalg.cholesky(products + empty[:, :, None] * np.eye(empty.shape[1]))

    def _on_span(self, matrices: Array, columns: Array) -> Array:
        """(I + Q (matrices − I) Qᵀ) times (column, row, cluster), in place."""
        inverse = np.linalg.inv(self._factor)
        change = inverse.mT @ (matrices - np.eye(matrices.shape[1])) @ inverse
        along = np.ascontiguousarray(columns.transpose(2, 0, 1)) @ self._periods.mT
        columns += (along @ change.mT @ self._periods).transpose(1, 2, 0)
        return columns
