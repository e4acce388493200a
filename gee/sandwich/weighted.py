"""Leverages under weights that are not inverse variances.

A cluster's step then has a variance Vᵢ of its own, in place of its leverage Hᵢ. One with a large
weight pulls the fit towards itself by Hᵢ, and yet holds far more than that share of the variance.
The coordinates are those in which the Vᵢ sum to I.
"""

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from gee.base.arrays import Array
from gee.sandwich.general import GeneralClusters
from gee.sandwich.leverage import Chosen, Clusters
from gee.sandwich.symmetric import SymmetricClusters

NO_VARIANCE = 1e-10  # As a share of the cluster's largest.
NO_SQUARE = 1e-14  # The same for a product of two variances.


class _OwnVariances(Clusters):
    """Their df are those of clusters whose leverages are the Vᵢ."""

    @property
    @abstractmethod
    def _by_variance(self) -> Clusters: ...

    def shares(self, contrasts: Array) -> Array:
        return self._by_variance.shares(contrasts)

    def cross_shares(self, contrasts: Array) -> Array:
        return self._by_variance.cross_shares(contrasts)

    def couplings(self, contrasts: Array) -> Array:
        return self._by_variance.couplings(contrasts)


@dataclass(frozen=True, eq=False)
class WeightedClusters(_OwnVariances, GeneralClusters):
    """`variances` is (cluster, parameter, parameter).

    `with_total` is each step's covariance with the sum of all, where they are not independent.
    """

    variances: Array
    with_total: Array | None = None

    by_cluster: ClassVar[tuple[str, ...]] = ("steps", "matrices", "variances", "with_total")

    def influence(self, power: float) -> Array:
        """For the power −½, the least change that gives each step its working variance Vᵢ."""
        if power != -0.5:
            return super().influence(power)
        values, axes = np.linalg.eigh(self.variances)
        varies = values > NO_VARIANCE * values[:, -1:].clip(min=0)
        scaled = axes * np.sqrt(values * varies)[:, None]
        squares, turn = np.linalg.eigh(scaled.mT @ self._residual_variances @ scaled)
        directions = scaled @ turn
        seen = squares > NO_SQUARE * values[:, -1:] ** 2
        factors = seen / np.sqrt(np.where(seen, squares, 1))
        stretched = _along(directions, factors, self.steps)
        return stretched + _along(axes, ~varies, self.steps)

    def squared(self) -> Array:
        """What the classic sandwich lacks, which is ΣHᵢ² where Vᵢ = Hᵢ."""
        lacking = self.variances - self._residual_variances
        return self.counted(self.counted(lacking)).sum(axis=0)

    def leverages_and_variances(self) -> tuple[Array, Array]:
        return self.matrices, self.variances

    def bounds(self) -> Array:
        return super().bounds() + np.einsum("kpp->k", self.variances)

    @cached_property
    def _residual_variances(self) -> Array:
        """The variance of each step at the estimate."""
        pulled = self.matrices @ (self.variances if self.with_total is None else self.with_total)
        return self.variances - pulled - pulled.mT + self.matrices @ self.matrices.mT

    @cached_property
    def _by_variance(self) -> GeneralClusters:
        return GeneralClusters(
            self.labels, self.codes, self.steps, self.variances, self.working_root
        )


@dataclass(frozen=True, eq=False)
class WeightedRows(_OwnVariances):
    """The same held as rows, so that only clusters that matter get matrices of their own.

    Hᵢ = leftᵢᵀ rightᵢ and Vᵢ = carriedᵢᵀ carriedᵢ, where each is (cluster, row, parameter). A
    cluster whose leverage is within `negligible` is corrected to the first order.
    """

    steps: Array
    left: Array
    right: Array
    carried: Array
    negligible: float

    by_cluster = ("steps", "left", "right", "carried")

    def influence(self, power: float) -> Array:
        if not power:
            return self.steps
        heavy = self.bounds() > self.negligible
        # For the rest, the first term of the series.
        pulled = np.einsum("kmp,kp->km", self.right, self.steps)
        steps = self.steps - power * np.einsum("kmp,km->kp", self.left, pulled)
        if not heavy.any():
            return steps
        if self._is_wide:
            own, axes = self[heavy]._in_own_axes()
            steps[heavy] = np.einsum("kpq,kq->kp", axes, own.influence(power))
        else:
            steps[heavy] = self[heavy].whole().influence(power)
        return steps

    def own_shares(self, left: Array, right: Array) -> Array:
        return np.einsum("kmp,kmp->kp", self.left @ left.T, self.right @ right)

    def squared(self) -> Array:
        size = self.steps.shape[1]
        if self._is_wide:
            left = self.counted(self.left).reshape(-1, size)
            half = self.right @ self.carried.mT @ self.carried
            half -= self.right @ self.right.mT @ self.left / 2
            pulled = left.T @ self.counted(half).reshape(-1, size)
            return pulled + pulled.T
        each = (some.whole().squared() for some in self.chunks(size**2))
        return sum(each, np.zeros((size, size)))

    def leverages_and_variances(self) -> tuple[Array, Array]:
        return self.left.mT @ self.right, self.carried.mT @ self.carried

    def bounds(self) -> Array:
        left, right, carried = (
            np.einsum("kmp,kmp->k", each, each) for each in (self.left, self.right, self.carried)
        )
        return np.sqrt(left * right) + carried

    def blind_directions(self) -> Array:
        suspects = self[self.bounds() >= 1]
        if not self._is_wide:
            return suspects.whole().blind_directions()
        own, axes = suspects._in_own_axes()
        found = [(axes[cluster] @ right).T for cluster, (right, _) in own.blind.items()]
        return np.vstack([np.empty((0, self.steps.shape[1])), *found])

    def chosen_couplings(self, contrasts: Array, floor: float) -> Chosen:
        return self._by_variance.chosen_couplings(contrasts, floor)

    def whole(self) -> WeightedClusters:
        leverages, variances = self.leverages_and_variances()
        identity = np.eye(self.steps.shape[1])
        return WeightedClusters(
            self.labels, self.codes, self.steps, leverages, identity, variances, copies=self.copies
        )

    @property
    def _is_wide(self) -> bool:
        """Whether a cluster's rows span far fewer directions than there are parameters."""
        _, height, size = self.left.shape
        return size > 2 * (3 * height + 1)

    def _in_own_axes(self) -> tuple[WeightedClusters, Array]:
        """`whole`, with each cluster in the span of its rows, and those axes."""
        rows = np.concatenate([self.left, self.right, self.carried, self.steps[:, None]], axis=1)
        axes, triangles = np.linalg.qr(rows.mT)
        left, right, carried = np.split(triangles.mT[:, :-1], 3, axis=1)
        own = replace(self, steps=triangles[:, :, -1], left=left, right=right, carried=carried)
        return own.whole(), axes

    @cached_property
    def _by_variance(self) -> SymmetricClusters:
        return SymmetricClusters(self.labels, self.codes, self.carried, np.empty(0))


def _along(directions: Array, factors: Array, steps: Array) -> Array:
    """D diag(factors) Dᵀ times each cluster's step."""
    return np.einsum("kpq,kq->kp", directions, factors * np.einsum("kpq,kp->kq", directions, steps))
