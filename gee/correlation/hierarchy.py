"""R⁻¹ and its root for nested subgroups, from sums over them.

R is (1 − α₀) I plus τ uuᵀ for each subgroup of each level and for the cluster, where u is the root
of each row's count of people. Undoing these from the inside out takes one rank-one step each.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gee.base.arrays import Array
from gee.correlation.layout import Layout


class _Level(NamedTuple):
    """One level's groups, over the innermost subgroups that make them."""

    starts: Array  # Each group's first innermost subgroup.
    group: Array  # Each innermost subgroup's group.
    direction: Array  # u, as the levels inside have left it.
    precision: Array  # Its squared length in each group.
    inflation: Array  # 1 + τ · precision

    def undo(self, sums: Array) -> None:
        """This level's rank-one step on (column, innermost subgroup), in place."""
        if len(self.starts) == len(self.group):  # Each group is one subgroup.
            sums /= np.sqrt(self.inflation)
            return
        shrink = (1 - self.inflation**-0.5) / self.precision
        along = np.add.reduceat(sums * self.direction, self.starts, axis=1)
        sums -= (shrink * along).take(self.group, axis=1) * self.direction


def components(alpha: Array) -> Array:
    """Each level's τ, from the innermost to the cluster."""
    return -np.diff(alpha, append=0)


def transform(columns: Array, layout: Layout, alpha: Array, twice: bool) -> Array:
    """W z, or WᵀW z = R⁻¹ z if `twice`, in place."""
    subgroups = layout.nesting[0]
    root_sizes = np.sqrt(subgroups.sizes)
    sums = np.array([subgroups.sums(layout.unfold(layout.weigh(each))) for each in columns])
    before = sums / root_sizes
    after = before.copy()
    levels = list(_levels(layout, alpha))
    for level in [*levels, *reversed(levels)] if twice else levels:
        level.undo(after)
    for column, shift in zip(columns, (after - before) / root_sizes, strict=True):
        column += layout.weigh(layout.fold(shift.take(subgroups.index)))
    columns *= (layout.present if layout.padded else 1) * (1 - alpha[0]) ** (-1 if twice else -0.5)
    return columns


def smallest(layout: Layout, alpha: Array) -> float:
    """The least variance of any group's mean, per person, given the levels outside it."""
    least = 1 - alpha[0]
    for level in _levels(layout, alpha):
        sizes = np.add.reduceat(layout.nesting[0].sizes, level.starts)
        least = min(least, np.min(sizes * level.inflation / level.precision))
        if least <= 0:
            break
    return least


def _levels(layout: Layout, alpha: Array) -> Iterator[_Level]:
    direction = np.sqrt(layout.nesting[0].sizes / (1 - alpha[0]))
    for (starts, group), component in zip(layout.ancestors, components(alpha), strict=True):
        precision = np.add.reduceat(direction**2, starts)
        inflation = 1 + component * precision
        yield _Level(starts, group, direction, precision, inflation)
        direction = direction / np.sqrt(inflation)[group]
