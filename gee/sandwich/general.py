"""Leverages Hᵢ = A⁻¹Aᵢ of any estimating equation. They sum to I, but need not be symmetric."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np
from scipy.linalg import fractional_matrix_power

from gee.base.arrays import Array, spans
from gee.base.parts import add
from gee.sandwich.satterthwaite import Satterthwaite
from gee.sandwich.symmetric import CHUNK_VALUES, SERIES_LIMIT

UNIT = 1e-6  # Numerical derivatives place an eigenvalue of 1 no closer than this.


@dataclass(frozen=True, eq=False)
class Leverages:
    """`matrices` is (cluster, parameter, parameter), in coordinates that have no units."""

    matrices: Array

    @cached_property
    def bias(self) -> float:
        """The spectral radius of ΣHᵢ²: the classic sandwich's worst relative bias."""
        squares = (self.matrices.T @ self.matrices.transpose(1, 0, 2)).sum(axis=0)
        return float(np.abs(np.linalg.eigvals(squares)).max())

    @cached_property
    def blind(self) -> dict[int, tuple[Array, Array]]:
        """For each cluster whose Hᵢ has the eigenvalue 1, its right and left eigenvectors."""
        found = {}
        for cluster in self._extreme:
            left, values, right = np.linalg.svd(self._identity - self.matrices[cluster])
            if (null := values < UNIT).any():
                found[int(cluster)] = right[null].T, left[:, null].T
        return found

    def power(self, power: float) -> Array:
        """(I − Hᵢ)^power for the power −1 or −½, with zero in a blind direction."""
        result = np.empty_like(self.matrices)
        light = self._norms <= SERIES_LIMIT
        heavy = np.setdiff1d(np.flatnonzero(~light), self._extreme)
        result[light] = _series(self.matrices[light], power, self._norms[light].max(initial=0))
        rest = self._identity - self.matrices[heavy]
        result[heavy] = np.linalg.inv(rest) if power == -1 else _inverse_roots(rest)
        for cluster in self._extreme:
            rest, projector = self._identity - self.matrices[cluster], 0 * self._identity
            if cluster in self.blind:
                right, left = self.blind[cluster]
                projector = right @ np.linalg.pinv(left @ right) @ left
            rest = rest + projector
            if power == -1:
                result[cluster] = np.linalg.pinv(rest) - projector
            else:  # An observed derivative can pass 1, where the square keeps the root real.
                result[cluster] = fractional_matrix_power(rest @ rest, power / 2).real - projector
        return result

    @cached_property
    def inverse_roots(self) -> Array:
        return self.power(-0.5)

    def satterthwaite(self, root: Array, directions: Array, n_groups: int) -> Satterthwaite:
        """The df if each cluster's influence has the variance HᵢΣ, with Σ = root rootᵀ."""
        back = np.linalg.inv(root)
        shares = back @ self.matrices @ root
        spills = (back @ self.matrices @ self.inverse_roots @ root).mT
        pieces: Any = _Pieces((shares + shares.mT) / 2, spills)
        return _BoundedDF(lambda function: function(pieces), (directions @ root).T, n_groups)

    @cached_property
    def _identity(self) -> Array:
        return np.eye(self.matrices.shape[1])

    @cached_property
    def _norms(self) -> Array:
        return np.sqrt(np.einsum("kij,kij->k", self.matrices, self.matrices))

    @cached_property
    def _extreme(self) -> Array:
        """The clusters with an eigenvalue near 1 or past it."""
        suspects = np.flatnonzero(self._norms > 0.999)
        largest = np.linalg.eigvals(self.matrices[suspects]).real.max(axis=1)
        return suspects[largest > 0.999]


def _series(matrices: Array, power: float, norm: float) -> Array:
    result = term = np.eye(matrices.shape[1])
    for order in range(1, 1 + int(np.log(1e-11) / np.log(norm)) if norm else 0):
        term = matrices @ term * ((order - 1 - power) / order)
        result = result + term
    return result


def _inverse_roots(matrices: Array) -> Array:
    """The Denman-Beavers iteration. Stacked equations have too few eigenvectors for `eig`."""
    root, inverse = matrices, np.broadcast_to(np.eye(matrices.shape[1]), matrices.shape)
    for _ in range(50):
        following = (inverse + np.linalg.inv(root)) / 2
        if np.abs(following - inverse).max(initial=0) < 1e-8:
            break
        root, inverse = (root + np.linalg.inv(inverse)) / 2, following
    return following


@dataclass(frozen=True, eq=False)
class _Pieces:
    """What `Satterthwaite` asks of `Clusters`, from whole matrices."""

    own: Array
    spilled: Array

    def total(self, function: Callable[["_Pieces"], Any], values_per_cluster: int) -> Any:
        return reduce(add, map(function, self._chunks(CHUNK_VALUES // values_per_cluster)))

    def spill(self, contrasts: Array) -> Array:
        return self.spilled @ contrasts

    def shares(self, contrasts: Array) -> Array:
        return np.einsum("kpq,pq->kq", self.own @ contrasts, contrasts)

    def cross_shares(self, contrasts: Array) -> Array:
        return contrasts.T @ self.own @ contrasts

    def _chunks(self, step: int) -> Iterator["_Pieces"]:
        return (_Pieces(self.own[part], self.spilled[part]) for part in spans(len(self.own), step))


class _BoundedDF(Satterthwaite):
    """Observed derivatives can give a cluster a negative share, and so a df out of range."""

    def each(self, contrasts: Array) -> Array:
        with np.errstate(divide="ignore"):
            return np.clip(super().each(contrasts), 1, self.n_groups - 1)
