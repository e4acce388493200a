"""The leverage of the reported terms, with what the wide factors add to it."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from gee.base.arrays import Array, gram
from gee.base.parts import Parts
from gee.sandwich.covariance import BlindDirections
from gee.sandwich.influence import Batch, Influence
from gee.sandwich.leverage import Clusters, Leverage
from gee.sandwich.symmetric import UNIT, SymmetricClusters
from gee.wide.hat import BlockHat, Hat

# Where P is not exact: the leverage that counts as 1, and a contrast's share that counts as none.
NEARLY_ALL = 0.95
ROUGH = 0.01


@dataclass(frozen=True, eq=False, kw_only=True)
class WideLeverage(Leverage):
    """`alone` is the leverage of the reported terms, as if the effects were known."""

    hat: Hat
    alone: Leverage

    @classmethod
    def of(cls, hat: Hat, alone: Leverage) -> "WideLeverage":
        def clusters(number: int) -> Clusters:
            return _WithDeletions.of(hat.blocks[number], len(hat.axes))

        parts = Parts(range(len(hat.root.system.slopes))).lazy_map(clusters)
        return cls(parts, hat.axes, hat.axes, hat.n_groups, hat=hat, alone=alone)

    def corrected(self, power: float) -> Influence:
        def batch(hat: BlockHat) -> Batch:
            steps = hat.products(hat.design[:, : len(self.axes)], hat.corrected(power))[:, :, 0]
            return Batch(hat.block.labels, hat.block.clusters, steps @ self.axes.T)

        return Influence(Parts(self.hat.blocks).map(batch))

    @cached_property
    def bias(self) -> float:
        """The classic sandwich lacks ΣFᵢᵀPᵢFᵢ too, which the largest share bounds."""
        bound = self.alone.bias_bound + sum(self.hat.largest_shares)
        if bound <= self.tolerated:
            return bound
        return self.alone.bias + self.of_levels

    @cached_property
    def of_levels(self) -> float:
        lacking = np.zeros_like(self.axes)
        for each in self.hat.cells.values():
            for cells, design in zip(each, self.hat.designs, strict=True):
                lacking += gram(cells.along(design).T * np.sqrt(cells.open_shares))
        return float(np.linalg.eigvalsh(lacking)[-1])

    @cached_property
    def blind(self) -> BlindDirections | None:
        # No cluster's FᵢFᵢᵀ has an eigenvalue past the root of the bound on their squares.
        least_left = np.prod(1 - np.array(self.hat.largest_shares))
        if self.largest_own < NEARLY_ALL * least_left:
            return None
        exact = self.hat.is_exact
        edge = 1 - UNIT if exact else NEARLY_ALL
        size = len(self.axes)
        found = [np.empty((0, size))]
        for block in self.hat.blocks:
            suspects = block.inflated.design[block.inflated.bounds() > edge]
            _, roots, directions = np.linalg.svd(suspects, full_matrices=False)
            found.append(directions[roots**2 > edge][:, :size])
        directions = np.vstack(found)
        precision = self.precision if exact else ROUGH
        directions = directions[np.square(directions).sum(axis=1) > precision]
        if not len(directions):
            return None
        return BlindDirections(self.axes @ directions.T, precision * self.axes @ self.axes.T)

    @property
    def largest_own(self) -> float:
        """A bound on the eigenvalues of each FᵢFᵢᵀ, as `bias_bound` is on them or their squares."""
        return float(np.sqrt(min(self.alone.bias_bound, 1)))


@dataclass(frozen=True, eq=False)
class _WithDeletions(SymmetricClusters):
    """Clusters that know how far each one's deletion moves the estimate, with the effects free."""

    deletions: Array = field(kw_only=True)

    @classmethod
    def of(cls, hat: BlockHat, size: int) -> "_WithDeletions":
        design = hat.design[:, :size]
        residuals = hat.fold(hat.residuals)[:, :, 0]
        deletions = hat.products(design, hat.corrected(-1))[:, :, 0]
        block = hat.block
        return cls(block.labels, block.clusters, hat.fold(design), residuals, deletions=deletions)

    def __getitem__(self, which: Any) -> "_WithDeletions":
        arrays = self.codes[which], self.design[which], self.residuals[which]
        return _WithDeletions(self.labels, *arrays, deletions=self.deletions[which])

    def influence(self, power: float) -> Array:
        return self.deletions if power == -1 else super().influence(power)
