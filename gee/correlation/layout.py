"""How a block's rows are arranged in clusters."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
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
    sizes: Array  # In people.

    def sums(self, cells: Array) -> Array:
        return np.bincount(self.index, cells)

    def by_cluster(self, values: Array) -> Array:
        return np.bincount(self.cluster, values)


@dataclass(frozen=True, eq=False)
class Slots:
    """Each cluster's distinct positions in rising order, as (cluster, slot)."""

    index: Array  # Each cell's place in the flattened array.
    positions: Array
    filled: Array

    def sums(self, cells: Array) -> Array:
        return np.bincount(self.index, cells, self.filled.size).reshape(self.filled.shape)


@dataclass(frozen=True, eq=False)
class Layout:
    """A block of clusters side by side. Its arrays end in the axes (row, cluster).

    A cluster shorter than the block is padded at its end with zeros.

    Attributes:
        sizes: The number of real rows in each cluster.
        height: The number of rows, padding included.
        positions: Each row's visit number, time or subgroup, in rising order, where the structure
            uses one. Padding repeats the cluster's last.
        inner: Codes of further subgroups, outermost first, as (level, row, cluster). In a cohort
            they are people, whose rows are together. `positions` then rise within each person.
        counts: How many people each row stands for, for a structure that `takes_counts`.
    """

    sizes: Array
    height: int
    positions: Array = field(default_factory=lambda: np.empty((0, 0)))
    inner: Array = field(default_factory=lambda: np.empty((0, 0, 0), int))
    counts: Array | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)}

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
    def people(self) -> Array:
        """The number in each cluster, which is that of its rows unless they have `counts`."""
        return self.sizes if self.counts is None else self.counts.sum(axis=0)

    def weigh(self, values: Array) -> Array:
        """(..., row, cluster) times the root of any `counts`.

        A row's Pearson residual then becomes the sum of its people's.
        """
        return values if self.counts is None else values * self._root_counts

    @property
    def places(self) -> Array:
        """Each row's position and inner codes, as (row, cluster, level)."""
        return np.stack([self.positions, *self.inner], axis=-1)

    @cached_property
    def runs(self) -> Runs:
        return self._runs(self.gaps != 0)

    @cached_property
    def nesting(self) -> list[Runs]:
        """The subgroups of each level, from the innermost to `runs`."""
        breaks = self.gaps != 0
        levels = [self.runs]
        for codes in self.inner:
            breaks = breaks | (codes[1:] != codes[:-1])
            levels.insert(0, self._runs(breaks))
        return levels

    @cached_property
    def ancestors(self) -> list[tuple[Array, Array]]:
        """The groups of each level of `nesting`, and then the clusters, over the innermost ones.

        Each is the first innermost subgroup of every group, and every such subgroup's group.
        """
        innermost = self.nesting[0]
        cell = np.empty(len(innermost.sizes), int)
        cell[innermost.index] = np.arange(len(innermost.index))
        groups = [*(runs.index[cell] for runs in self.nesting), innermost.cluster]
        return [(np.flatnonzero(np.diff(group, prepend=-1)), group) for group in groups]

    @cached_property
    def persons(self) -> Runs:
        """The rows of each person of a cohort."""
        return self._runs(np.diff(self.inner[0], axis=0) != 0)

    @cached_property
    def own_gaps(self) -> Array:
        """`gaps`, with zero where a new person starts."""
        return self.gaps * (np.diff(self.inner[0], axis=0) == 0)

    @cached_property
    def slots(self) -> Slots:
        width = len(self.sizes)
        stride = self.positions.max() + 1
        keys = self.unfold(self.positions + stride * np.arange(width))
        codes, distinct = pd.factorize(keys, sort=True)
        cluster, position = np.divmod(distinct, stride)
        counts = np.bincount(cluster)
        filled = np.arange(counts.max()) < counts[:, None]
        positions = np.zeros(filled.shape, int)
        positions[filled] = position
        return Slots(np.flatnonzero(filled)[codes], positions, filled)

    @cached_property
    def _root_counts(self) -> Array:
        assert self.counts is not None
        return np.sqrt(self.counts)

    def _runs(self, breaks: Array) -> Runs:
        within = np.zeros(self.positions.shape, int)
        np.cumsum(breaks, axis=0, out=within[1:])
        counts = within[-1] + 1
        index = self.unfold(within + np.cumsum(counts) - counts)
        cluster = np.repeat(np.arange(len(counts)), counts)
        people = self.present if self.counts is None else self.counts
        return Runs(index, cluster, np.bincount(index, self.unfold(people)))


@dataclass(frozen=True)
class Outline:
    """What a structure may learn about the whole data before the fit.

    Attributes:
        visits: The sorted distinct times, for a structure that counts in visits.
        largest: The number of rows in the largest cluster, or of people where rows count them.
        mean_size: The mean of those numbers.
        total: Sums `function(layout, frequency)` over all blocks, where `frequency` is how often
            each cluster counts: 1, except under frequency weights and in resampling.
    """

    visits: pd.Index
    largest: int
    mean_size: float
    total: Callable[[Callable[[Layout, Array], Any]], Any]
