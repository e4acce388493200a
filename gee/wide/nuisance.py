"""α beside a wide term, without its columns. Where α is estimated, a cluster is in one level."""

from dataclasses import dataclass

import numpy as np

from gee.base.arrays import Array
from gee.data.blocks import Block
from gee.marginal.adjusted import Adjusted
from gee.marginal.nuisance import Nuisance
from gee.sandwich.averages import Averages
from gee.wide.hat import Hat


@dataclass(frozen=True, eq=False, kw_only=True)
class SparseNuisance(Nuisance):
    """That of the whole design. Its sums come from the `narrow` one, which holds the effects."""

    narrow: Nuisance
    hat: Hat

    @property
    def averages(self) -> Averages:
        return self.narrow.averages

    def product_slopes(self) -> Array:
        system = self.hat.root.system
        in_others = self.narrow.product_slopes() @ self.hat.axes
        in_levels = np.zeros((system.dummies.size, len(in_others)))
        for block, cells in zip(self.narrow.equation.blocks.items, self.hat.cells[0], strict=True):
            np.add.at(in_levels, cells.level, self.narrow.own_slopes(block).T)
        return np.hstack([in_others, in_levels.T * np.sqrt(system.variances)])


@dataclass(frozen=True, eq=False, kw_only=True)
class SparseAdjusted(SparseNuisance, Adjusted):
    """The same, corrected for leverage."""


@dataclass(frozen=True, eq=False, kw_only=True)
class AdjustedForLevels(Adjusted):
    """A cluster's deletion moves its level's effect too."""

    hat: Hat

    def _moved(self, block: Block, x: Array) -> Array:
        number = next(at for at, each in enumerate(self.hat.blocks) if each.block is block)
        own = self.hat.blocks[number]
        cells = self.hat.cells[0][number]
        residuals = own.corrected(-1)
        in_others = own.products(own.design, residuals)[:, :, 0] @ self.axes.T
        errors = np.sqrt(self.hat.root.system.variances[cells.level])
        in_level = cells.in_levels(residuals)[:, 0] * errors
        return np.einsum("pmk,kp->mk", block.layout.fold(x), in_others) + in_level
