"""The design Z of the wide factors, never formed: each row has only its levels' numbers."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy import sparse

from gee.base.arrays import Array
from gee.columns.labels import as_labels
from gee.correlation.layout import Layout
from gee.data.blocks import Block
from gee.wide.factors import Factor


@dataclass(frozen=True, eq=False)
class BlockDummies:
    """Z in one block. A factor that is `whole` has a code for each cluster, and not each cell."""

    layout: Layout
    codes: Sequence[Array]
    whole: Sequence[bool]

    def add_effects(self, effects: Array, to: Array) -> Array:
        """Add Z times (..., level) to (..., cell), in place."""
        for codes, whole in zip(self.codes, self.whole, strict=True):
            own = effects.take(codes, axis=-1)
            if whole:
                self.layout.fold(to)[...] += own[..., None, :]
            else:
                to += own
        return to

    def add_sums(self, values: Array, to: Array) -> None:
        """Add Zᵀ times (column, cell) to (column, level), in place."""
        by_cluster = self.layout.fold(values).sum(axis=1) if any(self.whole) else values
        for codes, whole in zip(self.codes, self.whole, strict=True):
            for total, column in zip(to, by_cluster if whole else values, strict=True):
                np.add.at(total, codes, column)

    def over_cells(self, number: int) -> Array:
        """Each cell's level of one factor."""
        codes = self.codes[number]
        return self.by_cell(codes) if self.whole[number] else codes

    def by_cell(self, values: Array) -> Array:
        """Values over the clusters, repeated on their cells."""
        return self.layout.unfold(np.broadcast_to(values, (self.layout.height, len(values))))


class Crossing(NamedTuple):
    """The pairs of two factors' levels that occur, and the pair of each cell of all blocks."""

    first: Array
    second: Array
    pair: Array


@dataclass(frozen=True, eq=False)
class Dummies:
    """Z in all blocks. The factors' levels are numbered end to end, from their `starts`."""

    blocks: Sequence[BlockDummies]
    starts: Sequence[int]
    size: int

    @classmethod
    def of(cls, factors: Sequence[Factor], blocks: Sequence[Block]) -> "Dummies":
        *starts, size = np.cumsum([0, *(each.size for each in factors)]).tolist()
        codes = []
        whole = []
        for factor, start in zip(factors, starts, strict=True):
            cells = [factor.codes[block.rows] + start for block in blocks]
            folded = [block.layout.fold(own) for block, own in zip(blocks, cells, strict=True)]
            whole.append(all((own == own[0]).all() for own in folded))
            codes.append([own[0].copy() for own in folded] if whole[-1] else cells)
        each = zip(blocks, zip(*codes, strict=True), strict=True)
        return cls([BlockDummies(block.layout, own, whole) for block, own in each], starts, size)

    @property
    def whole(self) -> Sequence[bool]:
        """Which factors are constant within clusters."""
        return self.blocks[0].whole

    def span(self, number: int) -> slice:
        """One factor's levels."""
        return slice(self.starts[number], [*self.starts, self.size][number + 1])

    def only(self, numbers: Sequence[int]) -> "Dummies":
        """Some of the factors, with the same numbers for their levels."""
        whole = [self.whole[number] for number in numbers]
        blocks = [
            BlockDummies(each.layout, [each.codes[number] for number in numbers], whole)
            for each in self.blocks
        ]
        return Dummies(blocks, [self.starts[number] for number in numbers], self.size)

    @cached_property
    def in_use(self) -> Array:
        """The levels that have rows in the blocks."""
        used = np.zeros(self.size, bool)
        for block in self.blocks:
            for codes in block.codes:
                used[codes] = True
        return used

    @cached_property
    def crossings(self) -> dict[tuple[int, int], Crossing]:
        """For each two factors, by their numbers."""
        return {pair: self._cross(*pair) for pair in combinations(range(len(self.starts)), 2)}

    @cached_property
    def components(self) -> dict[tuple[int, int], Array]:
        """For each two factors, a label on every level for the group that rows link it to.

        The sum of two effects is determined only within a group.
        """
        found = {}
        for pair, (first, second, _) in self.crossings.items():
            from scipy.sparse.csgraph import connected_components  # Slow to import.

            links = sparse.coo_array((np.ones(len(first)), (first, second)), (self.size,) * 2)
            found[pair] = connected_components(links, directed=False)[1]
        return found

    @cached_property
    def ranks(self) -> list[int]:
        """The parameters that each factor adds to those with more levels; zero if they nest in it.

        With three factors or more it can count a few too many.
        """
        spans = [self.span(number) for number in range(len(self.starts))]
        counts = [int(self.in_use[span].sum()) for span in spans]
        ranks = counts.copy()
        for pair, labels in self.components.items():
            coarser = min(pair[::-1], key=lambda number: counts[number])
            span = spans[coarser]
            groups = len(np.unique(labels[span][self.in_use[span]]))
            ranks[coarser] = min(ranks[coarser], counts[coarser] - groups)
        return ranks

    def _cross(self, one: int, other: int) -> Crossing:
        first, second = (
            np.concatenate([block.over_cells(number) for block in self.blocks])
            for number in (one, other)
        )
        lowest = second.min()
        width = second.max() - lowest + 1
        pairs = as_labels(first * width + (second - lowest))
        rows, columns = np.divmod(pairs.levels.to_numpy(), width)
        return Crossing(rows, columns + lowest, pairs.codes)
