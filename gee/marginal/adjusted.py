"""α from residuals that are corrected for leverage (Preisser, Lu and Qaqish 2008).

A fit draws the mean towards each cluster, so products of residuals are too small. One factor of
each product is then the residual that the fit without that cluster would leave, (I − Hᵢ)⁻¹eᵢ.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gee.base.arrays import Array
from gee.data.blocks import Block
from gee.marginal.equation import by_cluster
from gee.marginal.nuisance import Nuisance
from gee.sandwich.averages import Averages, Totals
from gee.sandwich.symmetric import SymmetricClusters


@dataclass(frozen=True, eq=False)
class Adjusted(Nuisance):
    """`axes` span the coefficients that were estimated, and make the information I."""

    axes: Array

    @property
    def averages(self) -> Averages:
        return Averages(self.equation.blocks.lazy_map(self._totals), *self._summed)

    @property
    def mean_square(self) -> float:
        """φ."""
        return self.averages.values[-1]

    @property
    def means(self) -> Array:
        too_few = self.working.mean_products(self.moments, self.axes.shape[1]) == 0
        return np.where(too_few, 0, self.averages.values[:-1] / self.mean_square)

    @property
    def alpha(self) -> Array:
        return self.working.structure.estimate(self.means, self.working.counts.pairs)

    @cached_property
    def _summed(self) -> Array:
        return self.equation.blocks.total(lambda block: self._totals(block).summed())

    def _totals(self, block: Block) -> Totals:
        rows = self._rows(block)
        layout = block.layout
        moved = np.einsum("pmk,kp->mk", layout.fold(rows.x), self._deletions(block))
        half = rows.scale * layout.unfold(moved) / 2
        # The totals are quadratic, and e(e + 2h) = (e + h)² − h².
        larger = self._totals_of(block, rows._replace(residuals=rows.residuals + half))
        smaller = self._totals_of(block, rows._replace(residuals=half))
        return replace(larger, sums=larger.sums - smaller.sums)

    def _deletions(self, block: Block) -> Array:
        """θ less its one-step estimate without each cluster, as (cluster, parameter)."""
        if not self.axes.size:
            return np.zeros((len(block.clusters), len(self.axes)))
        columns, _ = self.equation.whitened(block.one_copy(), self.point)
        design = by_cluster(columns, self.axes)
        if block.frequency is not None:  # A resample may leave a cluster out.
            design *= (block.frequency > 0)[:, None, None]
        clusters = SymmetricClusters(block.labels, block.clusters, design, columns[-1].T)
        return clusters.influence(-1) @ self.axes.T
