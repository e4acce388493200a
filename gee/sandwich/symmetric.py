"""Leverages Hᵢ = FᵢᵀFᵢ, where F is a whitened design in coordinates that make the bread I.

FᵢᵀFᵢ has the same nonzero eigenvalues as FᵢFᵢᵀ, so the work is done in whichever is smaller.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from gee.base.arrays import Array
from gee.sandwich.leverage import SERIES_LIMIT, Chosen, Clusters, power_series, series_terms

UNIT = 1e-8  # An eigenvalue this close to 1 belongs to a direction that only this cluster sees.
INFLUENCE_TOLERANCE = 1e-11
DF_TOLERANCE = 1e-8
TINY_MATRIX = 64  # Below this, numpy's product with a transposed view is several times slower.


@dataclass(frozen=True, eq=False)
class SymmetricClusters(Clusters):
    """`design` is (cluster, row, parameter), and `residuals` is (cluster, row)."""

    design: Array
    residuals: Array

    by_cluster: ClassVar[tuple[str, ...]] = ("design", "residuals")

    def influence(self, power: float) -> Array:
        if not power:
            return np.einsum("kmp,km->kp", self.design, self.residuals)
        residuals = self.residuals[:, :, None]
        if self._by_rows:
            corrected = self._power(residuals, power, INFLUENCE_TOLERANCE)
            return np.einsum("kmp,km->kp", self.design, corrected[:, :, 0])
        return self._power(self.design.mT @ residuals, power, INFLUENCE_TOLERANCE)[:, :, 0]

    def on_rows(self, values: Array, power: float) -> Array:
        """(I − FᵢFᵢᵀ)^power times (cluster, row, column), with zero in a blind direction."""
        if self._by_rows:
            return self._power(values, power, INFLUENCE_TOLERANCE)
        # It adds F g(FᵀF) Fᵀ times the values, where g(s) = ((1 − s)^power − 1)/s.
        heavy = self._norms > SERIES_LIMIT
        projected = self.design.mT @ values
        term = -power * projected
        added = term.copy()
        terms = series_terms(self._norms[~heavy].max(initial=0), INFLUENCE_TOLERANCE)
        for order in range(2, terms + 1):
            term = self._small @ term * ((order - 1 - power) / order)
            added += term
        if heavy.any():
            shares, vectors = np.linalg.eigh(self._small[heavy])
            shares = shares.clip(min=UNIT)
            grown = np.expm1(power * np.log1p(-shares.clip(max=1 - UNIT)))
            factors = np.where(shares > 1 - UNIT, -1, grown) / shares
            added[heavy] = vectors @ (factors[:, :, None] * (vectors.mT @ projected[heavy]))
        return values + self.design @ added

    def own_shares(self, left: Array, right: Array) -> Array:
        return np.einsum("kmp,kmp->kp", self._project(left.T), self._project(right))

    def squared(self) -> Array:
        size = self.design.shape[2]
        if self._by_rows:
            design = self.counted(self.design)
            return design.reshape(-1, size).T @ (self._small @ design).reshape(-1, size)
        stacked = self.counted(self._small).reshape(-1, size)
        return stacked.T @ stacked

    def leverages_and_variances(self) -> tuple[Array, Array]:
        leverages = np.ascontiguousarray(self.design.mT) @ self.design
        return leverages, leverages

    def bounds(self) -> Array:
        """The traces."""
        return np.einsum("kmp,kmp->k", self.design, self.design)

    def blind_directions(self) -> Array:
        suspects = np.flatnonzero(self._norms > 1 - UNIT)
        if not len(suspects):
            return np.empty((0, self.design.shape[2]))
        values, vectors = np.linalg.eigh(self._small[suspects])
        directions = vectors.mT @ self.design[suspects] if self._by_rows else vectors.mT
        return directions[values > 1 - UNIT]

    def shares(self, contrasts: Array) -> Array:
        if self._by_rows:
            projected = self._project(contrasts)
            return np.einsum("kmq,kmq->kq", projected, projected)
        return np.einsum("kpq,pq->kq", self._small @ contrasts, contrasts)

    def cross_shares(self, contrasts: Array) -> Array:
        if self._by_rows:
            projected = self._project(contrasts)
            return projected.mT @ projected
        return contrasts.T @ self._small @ contrasts

    def couplings(self, contrasts: Array) -> Array:
        # Their weight in the df is about the leverage itself, so one term fewer is as accurate.
        if self._by_rows:
            return self.design.mT @ self._power(self._project(contrasts), -0.5, DF_TOLERANCE, 1)
        return self._power(self._small @ contrasts, -0.5, DF_TOLERANCE, 1)

    def chosen_couplings(self, contrasts: Array, floor: float) -> Chosen:
        if not self._by_rows:
            return super().chosen_couplings(contrasts, floor)
        count, height, size = self.design.shape
        projected = (self.design.reshape(-1, size) @ contrasts).reshape(count, height, -1)
        shares = np.einsum("kmq,kmq->kq", projected, projected)
        rows = self._power(projected, -0.5, DF_TOLERANCE, 1)
        lengths = np.einsum("kmq,kmq->kq", rows, self._small @ rows)
        chosen = shares > floor
        couplings = [rows[k].T[chosen[k]] @ self.design[k] for k in np.flatnonzero(chosen.any(1))]
        return Chosen(shares, lengths, np.vstack([np.empty((0, size)), *couplings]))

    @cached_property
    def _by_rows(self) -> bool:
        return self.design.shape[1] < self.design.shape[2]

    @cached_property
    def _small(self) -> Array:
        transposed = self.design.mT
        if self.design.shape[1] < TINY_MATRIX:
            transposed = np.ascontiguousarray(transposed)
        return self.design @ transposed if self._by_rows else transposed @ self.design

    @cached_property
    def _norms(self) -> Array:
        return np.sqrt(np.einsum("kij,kij->k", self._small, self._small))

    def _project(self, contrasts: Array) -> Array:
        if self.design.strides[0] < self.design.strides[1]:  # One product for each row position.
            return (self.design.swapaxes(0, 1) @ contrasts).swapaxes(0, 1)
        return self.design @ contrasts

    def _power(self, right: Array, power: float, tolerance: float, fewer: int = 0) -> Array:
        """(I − S)^power times `right`, with a pseudo-inverse where S has the eigenvalue 1."""
        heavy = self._norms > SERIES_LIMIT
        terms = series_terms(self._norms[~heavy].max(initial=0), tolerance) - fewer
        result = power_series(self._small, right, power, terms)
        if not heavy.any():
            return result
        values, vectors = np.linalg.eigh(self._small[heavy])
        factors = np.where(values > 1 - UNIT, 0, np.maximum(1 - values, UNIT) ** power)
        result = result.copy()
        result[heavy] = vectors @ (factors[:, :, None] * (vectors.mT @ right[heavy]))
        return result
