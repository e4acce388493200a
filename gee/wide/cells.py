"""The leverage that a wide factor gives to a cluster, in closed form.

A cell is the rows of one cluster in one level. Along the cell's own direction, the leverage is
its share of the level's information, and across that direction it is zero.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from gee.base.arrays import Array
from gee.sandwich.symmetric import UNIT
from gee.wide.dummies import BlockDummies


@dataclass(frozen=True, eq=False)
class Cells:
    """Those of one block and one factor.

    Attributes:
        of_row: The cell of each of the block's rows.
        direction: The factor's whitened column, over those rows.
        cluster: Each cell's place in the block.
        level: Its level.
        information: The squared length of its direction.
        totals: That of every level, over all blocks.
    """

    of_row: Array
    direction: Array
    cluster: Array
    level: Array
    information: Array
    totals: Array

    @classmethod
    def of(cls, dummies: BlockDummies, number: int, direction: Array, totals: Array) -> "Cells":
        """It adds their information to `totals`."""
        level = dummies.codes[number]
        cluster = np.arange(len(dummies.layout.sizes))
        of_row = dummies.by_cell(cluster)
        if not dummies.whole[number]:
            of_row, keys = pd.factorize(of_row * len(totals) + level)
            cluster, level = np.divmod(keys, len(totals))
        information = np.bincount(of_row, direction**2)
        np.add.at(totals, level, information)
        return cls(of_row, direction, cluster, level, information, totals)

    @cached_property
    def shares(self) -> Array:
        totals = self.totals[self.level]
        return self.information / np.where(totals > 0, totals, np.inf)

    @cached_property
    def alone(self) -> Array:
        """The cells that are a whole level. No residual has a part along them."""
        return self.shares > 1 - UNIT

    @cached_property
    def open_shares(self) -> Array:
        """The shares, with zero for those that are alone."""
        return np.where(self.alone, 0, self.shares)

    def along(self, values: Array) -> Array:
        """The parts of (row, column) along the cells, as (cell, column)."""
        weighted = values.T * self._units
        return np.transpose([np.bincount(self.of_row, column) for column in weighted])

    def in_levels(self, values: Array) -> Array:
        """The same, along the unit directions of the levels that clusters share."""
        return self.along(values) * np.sqrt(self.open_shares)[:, None]

    def without_alone(self, values: Array) -> Array:
        """(row, column), less its parts along the cells that are a whole level."""
        return self._with_more(values, -1.0 * self.alone)

    def inflate(self, values: Array) -> Array:
        """(I − P)^−½ times (row, column), where P is this leverage."""
        if self.alone.all():
            return values
        return self._with_more(values, 1 / np.sqrt(1 - self.open_shares) - 1)

    def _with_more(self, values: Array, factors: Array) -> Array:
        """The values, plus these multiples of their parts along the cells."""
        added = (self.along(values).T * factors).take(self.of_row, axis=1)
        added *= self._units
        return values + added.T

    @cached_property
    def _units(self) -> Array:
        """The direction, with unit length in each cell."""
        lengths = np.sqrt(np.where(self.information > 0, self.information, 1))
        return self.direction / lengths[self.of_row]
