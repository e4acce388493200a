"""Leverages Hᵢ = A⁻¹Aᵢ of any estimating equation. They sum to I, but need not be symmetric."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
from scipy.linalg import fractional_matrix_power

from gee.base.arrays import Array
from gee.sandwich.leverage import SERIES_LIMIT, Clusters, power_series, series_terms

UNIT = 1e-6  # Numerical derivatives place an eigenvalue of 1 no closer than this.
NEAR_ONE = 0.999
SERIES_TOLERANCE = 1e-11
ROOT_TOLERANCE = 1e-8
MAX_ROOT_STEPS = 50


@dataclass(frozen=True, eq=False)
class GeneralClusters(Clusters):
    """`steps` is A⁻¹Uᵢ as (cluster, parameter), and `matrices` is (cluster, parameter, parameter).

    The df take HᵢΣ for the variance of a step, where Σ = working_root · working_rootᵀ.
    """

    steps: Array
    matrices: Array
    working_root: Array

    by_cluster: ClassVar[tuple[str, ...]] = ("steps", "matrices")

    def influence(self, power: float) -> Array:
        if not power:
            return self.steps
        return np.einsum("kij,kj->ki", self._power(power), self.steps)

    def own_shares(self, left: Array, right: Array) -> Array:
        return np.einsum("kjb,bj->kj", left @ self.matrices, right)

    def squared(self) -> Array:
        matrices = self.counted(self.matrices)
        return np.tensordot(matrices, matrices, axes=([0, 2], [0, 1]))

    def leverages_and_variances(self) -> tuple[Array, Array]:
        return self.matrices, self.matrices @ self.working_root @ self.working_root.T

    def bounds(self) -> Array:
        """The Frobenius norms."""
        return self._norms

    def blind_directions(self) -> Array:
        found = [right.T for right, _ in self.blind.values()]
        return np.vstack([np.empty((0, len(self._identity))), *found])

    def shares(self, contrasts: Array) -> Array:
        return np.einsum("kpq,pq->kq", self._in_working(self.matrices) @ contrasts, contrasts)

    def cross_shares(self, contrasts: Array) -> Array:
        shares = contrasts.T @ self._in_working(self.matrices) @ contrasts
        return (shares + shares.mT) / 2

    def couplings(self, contrasts: Array) -> Array:
        return self._in_working(self.matrices @ self._power(-0.5)).mT @ contrasts

    @cached_property
    def blind(self) -> dict[int, tuple[Array, Array]]:
        """For each cluster whose Hᵢ has the eigenvalue 1, its right and left eigenvectors."""
        found = {}
        for cluster in self._extreme:
            left, values, right = np.linalg.svd(self._identity - self.matrices[cluster])
            if (null := values < UNIT).any():
                found[int(cluster)] = right[null].T, left[:, null].T
        return found

    def _in_working(self, matrices: Array) -> Array:
        return np.linalg.inv(self.working_root) @ matrices @ self.working_root

    def _power(self, power: float) -> Array:
        """(I − Hᵢ)^power for the power −1 or −½."""
        norms = self._norms
        light = norms <= SERIES_LIMIT
        heavy = np.setdiff1d(np.flatnonzero(~light), self._extreme)
        terms = series_terms(norms[light].max(initial=0), SERIES_TOLERANCE)
        result = np.empty_like(self.matrices)
        result[light] = power_series(self.matrices[light], self._identity, power, terms)
        rest = self._identity - self.matrices[heavy]
        result[heavy] = np.linalg.inv(rest) if power == -1 else _inverse_roots(rest)
        for cluster in self._extreme:
            result[cluster] = self._extreme_power(cluster, power)
        return result

    def _extreme_power(self, cluster: int, power: float) -> Array:
        projector = np.zeros_like(self._identity)
        if cluster in self.blind:
            right, left = self.blind[cluster]
            projector = right @ np.linalg.pinv(left @ right) @ left
        rest = self._identity - self.matrices[cluster] + projector
        if power == -1:
            return np.linalg.pinv(rest) - projector
        # An observed derivative can pass 1, where the square keeps the root real.
        return fractional_matrix_power(rest @ rest, power / 2).real - projector

    @cached_property
    def _norms(self) -> Array:
        return np.sqrt(np.einsum("kij,kij->k", self.matrices, self.matrices))

    @cached_property
    def _identity(self) -> Array:
        return np.eye(self.steps.shape[1])

    @cached_property
    def _extreme(self) -> Array:
        """The clusters with an eigenvalue near 1 or past it."""
        suspects = np.flatnonzero(self._norms > NEAR_ONE)
        largest = np.linalg.eigvals(self.matrices[suspects]).real.max(axis=1)
        return suspects[largest > NEAR_ONE]


class SlightClusters(GeneralClusters):
    """Clusters whose leverage counts as zero, so that one matrix of zeros stands for all."""

    by_cluster = ("steps",)

    def influence(self, power: float) -> Array:
        return self.steps

    def bounds(self) -> Array:
        return np.zeros(len(self.codes))


def _inverse_roots(matrices: Array) -> Array:
    """The Denman-Beavers iteration. Stacked equations have too few eigenvectors for `eig`."""
    root = matrices
    inverse = np.broadcast_to(np.eye(matrices.shape[1]), matrices.shape)
    for _ in range(MAX_ROOT_STEPS):
        following = (inverse + np.linalg.inv(root)) / 2
        if np.abs(following - inverse).max(initial=0) < ROOT_TOLERANCE:
            break
        root = (root + np.linalg.inv(inverse)) / 2
        inverse = following
    return following
