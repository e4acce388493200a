"""Leverages under weights that are not inverse variances.

A cluster's step then has a variance Vᵢ of its own, in place of its leverage Hᵢ. One with a large
weight pulls the fit towards itself by Hᵢ, and yet holds far more than that share of the variance.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from gee.base.arrays import Array
from gee.sandwich.general import GeneralClusters

NO_VARIANCE = 1e-10  # As a share of the cluster's largest.


@dataclass(frozen=True, eq=False)
class WeightedClusters(GeneralClusters):
    """`variances` is (cluster, parameter, parameter), in coordinates where they sum to I."""

    variances: Array

    def __getitem__(self, which: Any) -> "WeightedClusters":
        return replace(
            self,
            codes=self.codes[which],
            steps=self.steps[which],
            matrices=self.matrices[which],
            variances=self.variances[which],
        )

    def influence(self, power: float) -> Array:
        """For the power −½, the least change that gives each step its working variance Vᵢ."""
        if power != -0.5:
            return super().influence(power)
        root = _powers(self.variances, 0.5)
        stretch = root @ _powers(root @ self._residual_variances @ root, -0.5) @ root
        untouched = np.eye(root.shape[1]) - root @ _powers(self.variances, -0.5)
        return np.einsum("kij,kj->ki", stretch + untouched, self.steps)

    def squared(self) -> Array:
        """What the classic sandwich lacks, which is ΣHᵢ² where Vᵢ = Hᵢ."""
        return (self.variances - self._residual_variances).sum(axis=0)

    def bounds(self) -> Array:
        return super().bounds() + np.einsum("kpp->k", self.variances)

    def shares(self, contrasts: Array) -> Array:
        return self._by_variance.shares(contrasts)

    def cross_shares(self, contrasts: Array) -> Array:
        return self._by_variance.cross_shares(contrasts)

    def couplings(self, contrasts: Array) -> Array:
        return self._by_variance.couplings(contrasts)

    @cached_property
    def _residual_variances(self) -> Array:
        """The variance of each step at the estimate."""
        pulled = self.matrices @ self.variances
        return self.variances - pulled - pulled.mT + self.matrices @ self.matrices.mT

    @cached_property
    def _by_variance(self) -> GeneralClusters:
        return GeneralClusters(
            self.labels, self.codes, self.steps, self.variances, self.working_root
        )


def _powers(matrices: Array, power: float) -> Array:
    """Of symmetric matrices, with zero along the eigenvalues that are only rounding."""
    values, vectors = np.linalg.eigh(matrices)
    kept = values > NO_VARIANCE * values[:, -1:].clip(min=0)
    factors = np.where(kept, values, 1) ** power * kept
    return vectors * factors[:, None] @ vectors.mT
