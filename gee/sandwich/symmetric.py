"""Each cluster's leverage Gᵢ, in coordinates where the bread is the identity.

With Fᵢ the whitened design, Gᵢ = FᵢᵀFᵢ has the same nonzero eigenvalues as FᵢFᵢᵀ, so the work is
done in whichever is smaller.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np

from gee.base.arrays import Array, flatten, spans
from gee.base.parts import add

SERIES_LIMIT = 0.05  # Below this norm, a power of I − G is a short series.
UNIT = 1e-8  # An eigenvalue this close to 1 belongs to a direction that only this cluster sees.
CHUNK_VALUES = 200_000


@dataclass(frozen=True, eq=False)
class Clusters:
    """`design` is (cluster, row, parameter), and `residuals` is (cluster, row)."""

    design: Array
    residuals: Array

    @classmethod
    def of(cls, columns: Array, root: Array) -> "Clusters":
        """From whitened (column, row, cluster), with `root` the bread's inverse root."""
        _, height, width = columns.shape
        cells = flatten(columns)[:-1].T @ root.T
        if columns.strides[1] < columns.strides[2]:
            return cls(cells.reshape(width, height, -1), columns[-1].T)
        return cls(cells.reshape(height, width, -1).swapaxes(0, 1), columns[-1].T)

    def __getitem__(self, which: Any) -> "Clusters":
        return Clusters(self.design[which], self.residuals[which])

    def chunks(self, values_per_cluster: int) -> Iterator["Clusters"]:
        """Parts small enough for arrays with that many values a cluster to stay in cache."""
        return (self[part] for part in spans(len(self.design), CHUNK_VALUES // values_per_cluster))

    def total(self, function: Callable[["Clusters"], Any], values_per_cluster: int) -> Any:
        return reduce(add, map(function, self.chunks(values_per_cluster)))

    @property
    def traces(self) -> Array:
        return np.einsum("kmp,kmp->k", self.design, self.design)

    @cached_property
    def _by_rows(self) -> bool:
        return self.design.shape[1] < self.design.shape[2]

    @cached_property
    def _small(self) -> Array:
        # For tiny matrices numpy's product with a transposed view is several times slower.
        tiny = self.design.shape[1] < 64
        transposed = np.ascontiguousarray(self.design.mT) if tiny else self.design.mT
        return self.design @ transposed if self._by_rows else transposed @ self.design

    def scores(self, power: float) -> Array:
        """(I − Gᵢ)^power Uᵢ, as (cluster, parameter)."""
        if self._by_rows:
            residuals = self._power(self.residuals[:, :, None], power, 1e-11)[:, :, 0]
            return np.einsum("kmp,km->kp", self.design, residuals)
        return self._power(self.design.mT @ self.residuals[:, :, None], power, 1e-11)[:, :, 0]

    def spill(self, contrasts: Array) -> Array:
        """Gᵢ(I − Gᵢ)^−½ c, as (cluster, parameter, contrast), for contrasts as columns."""
        # Its weight in the df is about the leverage itself, so a shorter series is as accurate.
        if self._by_rows:
            return self.design.mT @ self._power(self._project(contrasts), -0.5, 1e-8, slack=1)
        return self._power(self._small @ contrasts, -0.5, 1e-8, slack=1)

    def shares(self, contrasts: Array) -> Array:
        """cᵀGᵢc, as (cluster, contrast)."""
        if self._by_rows:
            projected = self._project(contrasts)
            return np.einsum("kmq,kmq->kq", projected, projected)
        return np.einsum("kpq,pq->kq", self._small @ contrasts, contrasts)

    def cross_shares(self, contrasts: Array) -> Array:
        """CᵀGᵢC, as (cluster, contrast, contrast)."""
        if self._by_rows:
            projected = self._project(contrasts)
            return projected.mT @ projected
        return contrasts.T @ self._small @ contrasts

    def squared(self) -> Array:
        """ΣGᵢ²."""
        size = self.design.shape[2]
        if self._by_rows:
            return self.design.reshape(-1, size).T @ (self._small @ self.design).reshape(-1, size)
        stacked = self._small.reshape(-1, size)
        return stacked.T @ stacked

    def blind_directions(self) -> Array:
        """The eigenvectors with eigenvalue 1, as rows."""
        suspects = np.flatnonzero(self._norms > 1 - UNIT)
        if not len(suspects):
            return np.empty((0, self.design.shape[2]))
        values, vectors = np.linalg.eigh(self._small[suspects])
        directions = vectors.mT @ self.design[suspects] if self._by_rows else vectors.mT
        return directions[values > 1 - UNIT]

    @cached_property
    def _norms(self) -> Array:
        return np.sqrt(np.einsum("kij,kij->k", self._small, self._small))

    def _project(self, contrasts: Array) -> Array:
        if self.design.strides[0] < self.design.strides[1]:  # One product for each row position.
            return (self.design.swapaxes(0, 1) @ contrasts).swapaxes(0, 1)
        return self.design @ contrasts

    def _power(self, right: Array, power: float, tolerance: float, slack: int = 0) -> Array:
        """(I − S)^power times `right`, with a pseudo-inverse where S has the eigenvalue 1."""
        heavy = self._norms > SERIES_LIMIT
        largest = self._norms[~heavy].max(initial=0)
        terms = int(np.log(tolerance) / np.log(largest)) - slack if largest else 0
        result = term = right
        for order in range(1, terms + 1):
            term = self._small @ term * ((order - 1 - power) / order)
            result = result + term
        if heavy.any():
            values, vectors = np.linalg.eigh(self._small[heavy])
            factors = np.where(values > 1 - UNIT, 0, np.maximum(1 - values, UNIT) ** power)
            result = result.copy() if result is right else result
            result[heavy] = vectors @ (factors[:, :, None] * (vectors.mT @ right[heavy]))
        return result
