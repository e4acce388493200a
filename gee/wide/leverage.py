"""The leverage of the reported terms, with what the wide factors add to it."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from gee.base.arrays import Array, gram
from gee.base.parts import Parts
from gee.sandwich.covariance import BlindDirections
from gee.sandwich.influence import Batch, Influence
from gee.sandwich.leverage import Clusters, Leverage
from gee.sandwich.symmetric import UNIT, SymmetricClusters
from gee.wide.hat import BlockHat, Hat
from gee.wide.system import LevelSystem

# Where P is not exact: the leverage that counts as 1, and a contrast's share that counts as none.
NEARLY_ALL = 0.95
ROUGH = 0.01
MANY_EFFECTS = 50
SMALL_LEVEL = 50  # Rows.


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
        to_estimate = self.axes @ self.stretch

        def batch(hat: BlockHat) -> Batch:
            steps = hat.products(hat.design[:, : len(self.axes)], hat.corrected(power))[:, :, 0]
            return Batch(hat.block.labels, hat.block.clusters, steps @ to_estimate.T)

        return Influence(Parts(self.hat.blocks).map(batch))

    @cached_property
    def bias(self) -> float:
        """The classic sandwich lacks ΣFᵢᵀPᵢFᵢ too, which the largest share bounds."""
        of_bread = 1 - 1 / max(float(np.linalg.norm(self.stretch, 2)), 1) ** 2
        bound = self.alone.bias_bound + sum(self.hat.largest_shares) + of_bread
        if bound <= self.tolerated:
            return bound
        return self.alone.bias + self.of_levels + of_bread

    @cached_property
    def stretch(self) -> Array:
        """From the expected information of z to the observed, where the two stay apart.

        With many small levels they do, unless the link is canonical: by 14% for a gamma of shape 2
        with three rows a level.
        """
        root = self.hat.root
        profiled = root.profiled
        count = profiled.n_profiled
        many = count >= max(MANY_EFFECTS, profiled.covariance.counts.rows / SMALL_LEVEL)
        if profiled.is_canonical or not many or profiled.is_correlated(root.converged.point):
            return np.eye(len(self.axes))
        dummies = profiled.dummies
        blocks = root.converged.equation.blocks.items
        weights = [profiled.observed_weights(block, root.converged.point) for block in blocks]
        products = np.zeros_like(self.axes)
        by_level = np.zeros((len(self.axes), dummies.size))
        for block, own, weight in zip(blocks, dummies.blocks, weights, strict=True):
            products += block.x * weight @ block.x.T
            own.add_sums(block.x * weight, by_level)
        system = LevelSystem(dummies, root.system.slopes, weights)
        products -= by_level @ system.solve(by_level, np.diag(products)).T
        return np.linalg.inv(self.axes.T @ products @ self.axes)

    @cached_property
    def of_levels(self) -> float:
        lacking = np.zeros_like(self.axes)
        for each in self.hat.cells.values():
            for cells, design in zip(each, self.hat.designs, strict=True):
                lacking += gram(cells.along(design).T * np.sqrt(cells.open_shares))
        return min(float(np.linalg.eigvalsh(lacking)[-1]), NEARLY_ALL)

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

    by_cluster = (*SymmetricClusters.by_cluster, "deletions")

    def influence(self, power: float) -> Array:
        return self.deletions if power == -1 else super().influence(power)
