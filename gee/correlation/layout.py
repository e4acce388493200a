"""How a block's rows are arranged in clusters."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from gee.base.arrays import Array


@dataclass(frozen=True, eq=False)
class Runs:
    """Runs of rows that share a position, numbered across a block's clusters."""

    index: Array  # Each cell's run.
    cluster: Array  # Each run's cluster.
    sizes: Array

    def sums(self, cells: Array) -> Array:
        return np.bincount(self.index, cells)

    def by_cluster(self, values: Array) -> Array:
        return np.bincount(self.cluster, values)


@dataclass(frozen=True, eq=False)
class Layout:
    """A block of clusters side by side. Its arrays end in the axes (row, cluster).

    A cluster shorter than the block is padded at its end with zeros.

    Attributes:
        sizes: The number of real rows in each cluster.
        height: The number of rows, padding included.
        positions: Each row's visit number, time or subgroup, in rising order, where the structure
            uses one. Padding repeats the cluster's last.
    """

    sizes: Array
    height: int
    positions: Array = field(default_factory=lambda: np.empty((0, 0)))

    def __getstate__(self) -> dict[str, Any]:
        return {"sizes": self.sizes, "height": self.height, "positions": self.positions}

    @property
    def tall(self) -> bool:
        """Whether memory runs along rows. It follows the longer axis, as numpy's loops do."""
        return self.height > len(self.sizes)

    def fold(self, cells: Array) -> Array:
        """A view of (..., cell) as (..., row, cluster)."""
        if self.tall:
            return cells.reshape(*cells.shape[:-1], -1, self.height).swapaxes(-1, -2)
        return cells.reshape(*cells.shape[:-1], self.height, -1)

    def unfold(self, folded: Array) -> Array:
        """(..., row, cluster) as (..., cell)."""
        return (folded.swapaxes(-1, -2) if self.tall else folded).reshape(*folded.shape[:-2], -1)

    @cached_property
    def padded(self) -> bool:
        return bool(self.sizes.min() < self.height)

    @cached_property
    def present(self) -> Array:
        """True for real rows, False for padding."""
        rows = np.arange(self.height)
        return (rows < self.sizes[:, None]).T if self.tall else rows[:, None] < self.sizes

    @cached_property
    def gaps(self) -> Array:
        """The distance from each row to the one before it; zero in padding."""
        return np.diff(self.positions, axis=0)

    @cached_property
    def consecutive(self) -> bool:
        """Whether every cluster's rows are one step apart."""
        return bool(((self.gaps == 1) == self.present[1:]).all())

    @cached_property
    def patterns(self) -> tuple[Array, Array]:
        """One cluster for each distinct pattern of positions, and each cluster's pattern."""
        keys = np.ascontiguousarray(np.vstack([*self.positions, self.sizes]).T)
        packed = keys.view(f"V{keys.shape[1] * keys.itemsize}").ravel()
        _, examples, pattern = np.unique(packed, return_index=True, return_inverse=True)
        return examples, pattern

    @cached_property
    def runs(self) -> Runs:
        within = np.zeros(self.positions.shape, int)
        np.cumsum(self.gaps != 0, axis=0, out=within[1:])
        counts = within[-1] + 1
        index = self.unfold(within + np.cumsum(counts) - counts)
        cluster = np.repeat(np.arange(len(counts)), counts)
        return Runs(index, cluster, np.bincount(index, self.unfold(self.present)))


@dataclass(frozen=True)
class Outline:
    """What a structure may learn about the whole data before the fit.

    Attributes:
        visits: The sorted distinct times, for a structure that counts in visits.
        largest: The number of rows in the largest cluster.
        mean_size: The mean number of rows in a cluster.
        total: Sums `function(layout, frequency)` over all blocks, where `frequency` is how often
            each cluster counts: 1, except under frequency weights and in resampling.
    """

    visits: pd.Index
    largest: int
    mean_size: float
    total: Callable[[Callable[[Layout, Array], Any]], Any]
