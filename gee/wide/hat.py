"""Each cluster's block of the hat matrix, Hᵢ = Pᵢ + FᵢFᵢᵀ, where P is that of the wide factors.

With T = (I − P)^−½ and G = TF, the matrix A = (I − GGᵀ)^−½ T has A(I − H)Aᵀ = I. So it corrects the
residuals as Kauermann and Carroll's root does, and is that root wherever P and FFᵀ commute.

P is exact for one factor, unless it changes within clusters that have a working correlation.
Among few clusters, small factors join F as columns, which is always exact.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from gee.base.arrays import Array, gram
from gee.data.blocks import Block
from gee.sandwich.leverage import MANY_CLUSTERS
from gee.sandwich.symmetric import SymmetricClusters
from gee.wide.cells import Cells
from gee.wide.solving import Root

MAX_DENSE_LEVELS = 120
MAX_DENSE_VALUES = 10_000_000
FIRST_ORDER = 0.003  # Up to this leverage, the next term of a root is 1e-5 or less.
NO_COLUMN = 1e-10  # The share of a dummy's sum of squares that the others must leave.


@dataclass(frozen=True, eq=False)
class BlockHat:
    """One block's. Arrays are (row, column), and `design` is F with the reported terms first."""

    block: Block
    design: Array
    residuals: Array
    cells: Sequence[Cells]

    def fold(self, values: Array) -> Array:
        """A view as (cluster, row, column)."""
        return self.block.layout.fold(values.T).T

    def unfold(self, folded: Array) -> Array:
        ordered = folded if self.block.layout.tall else folded.swapaxes(0, 1)
        return ordered.reshape(-1, folded.shape[2])

    def products(self, left: Array, right: Array) -> Array:
        """Each cluster's, as (cluster, left column, right column)."""
        if right.shape[1] == 1:
            return self.block.layout.fold(left.T * right.T).sum(axis=1).T[:, :, None]
        return self.fold(left).mT @ self.fold(right)

    def corrected(self, power: float) -> Array:
        """The residuals, corrected by that power of I − H: 0, −½ or −1."""
        if not power:
            return self.residuals
        rows = self._root(self._inflate(self.residuals, self.cells), power)
        return self._inflate(rows, self.cells[::-1]) if power == -1 else rows

    def transposed(self, values: Array) -> Array:
        """Aᵀ times the values: the weights that they put on the residuals as these are."""
        return self._inflate(self._root(values, -0.5), self.cells[::-1])

    @cached_property
    def inflated(self) -> SymmetricClusters:
        """Those with the design G."""
        design = self.fold(self._inflate(self.design, self.cells))
        return SymmetricClusters(self.block.labels, self.block.clusters, design, np.empty(0))

    def _root(self, values: Array, power: float) -> Array:
        folded = self.fold(values)
        design = self.inflated.design
        if self.inflated.bounds().max() > FIRST_ORDER:
            return self.unfold(self.inflated.on_rows(folded, power))
        projected = np.einsum("kmp,kmq->kpq", design, folded)
        return self.unfold(folded - power * np.einsum("kmp,kpq->kmq", design, projected))

    def _inflate(self, values: Array, factors: Sequence[Cells]) -> Array:
        for cells in factors:
            values = cells.inflate(values)
        return values


@dataclass(frozen=True, eq=False)
class Hat:
    """All blocks', in coordinates z with θ = axes · z, in which the information is I."""

    root: Root
    axes: Array
    n_groups: int

    @cached_property
    def cells(self) -> dict[int, list[Cells]]:
        """For each factor that adds to the others, those of each block."""
        system = self.root.system
        dummies = system.dummies
        totals = np.zeros(dummies.size)
        found: dict[int, list[Cells]] = {}
        for factor in np.flatnonzero(dummies.ranks).tolist():
            found[factor] = []
            for number, (own, slopes) in enumerate(zip(dummies.blocks, system.slopes, strict=True)):
                whole = dummies.whole[factor]
                direction = self.whiten(number, np.ones((1, 1)))[:, 0] if whole else slopes
                found[factor].append(Cells.of(own, factor, direction, totals))
        return found

    @cached_property
    def largest_shares(self) -> list[float]:
        """Each factor's, among the cells that are not a whole level."""
        return [max(cells.open_shares.max() for cells in each) for each in self.cells.values()]

    @cached_property
    def blocks(self) -> list[BlockHat]:
        dense = self._dense_columns()
        found = []
        for number, block in enumerate(self.root.converged.equation.blocks.items):
            design = self.designs[number]
            design = np.hstack([design, dense[number]]) if dense else design
            cells = [self.cells[factor][number] for factor in self._sparse]
            found.append(BlockHat(block, design, self.residuals[number], cells))
        return found

    @property
    def designs(self) -> Sequence[Array]:
        """Each block's whitened design of the reported terms, in z."""
        return self._whitened[0]

    @property
    def residuals(self) -> Sequence[Array]:
        return self._whitened[1]

    @cached_property
    def alone(self) -> Array:
        """The levels that lie in one cluster."""
        return np.concatenate([c.level[c.alone] for each in self.cells.values() for c in each])

    def by_cell(self, values: Sequence[Array], factor: int = 0) -> sparse.csr_array:
        """From values over each block's cells of a factor to (cluster, level)."""
        shape = self.n_groups, self.root.system.dummies.size
        order, levels, starts = self._patterns[factor]
        return sparse.csr_array((np.concatenate(values)[order], levels, starts), shape, copy=True)

    def in_levels(self, values: Sequence[Array]) -> list[sparse.csr_array]:
        """For each column of the blocks' (row, column), its parts as (cluster, shared level)."""
        shape = self.n_groups, self.root.system.dummies.size
        found = [sparse.csr_array(shape) for _ in values[0].T]
        for factor in filter(self._is_shared, self._sparse):
            pairs = zip(self.cells[factor], values, strict=True)
            parts = [cells.in_levels(own) for cells, own in pairs]
            for column in range(len(found)):
                found[column] += self.by_cell([part[:, column] for part in parts], factor)
        return found

    @property
    def is_exact(self) -> bool:
        if not any(map(self._is_shared, self._sparse)):
            return True
        system = self.root.system
        first, *rest = self._sparse
        return not rest and (not system.decorrelate or system.dummies.whole[first])

    def whiten(self, number: int, columns: Array) -> Array:
        """Columns of the design in one block, from (column, row) to whitened (row, column)."""
        converged = self.root.converged
        block = converged.equation.blocks.items[number]
        alpha = converged.point.alpha
        assert alpha is not None
        scaled = block.layout.fold(columns * self.root.system.slopes[number])
        structure = converged.equation.covariance.correlation("A wide factor")
        return block.layout.unfold(structure.whiten(scaled, block.layout, alpha)).T

    def whitened_effects(self, number: int, effects: Array) -> Array:
        """Z times (column, level) in one block, whitened."""
        system = self.root.system
        empty = np.zeros((len(effects), len(system.slopes[number])))
        return self.whiten(number, system.dummies.blocks[number].add_effects(effects, empty))

    @cached_property
    def _whitened(self) -> tuple[list[Array], list[Array]]:
        converged = self.root.converged
        designs = []
        residuals = []
        for block in converged.equation.blocks.items:
            columns = block.layout.unfold(converged.equation.whitened(block, converged.point)[0])
            designs.append((self.axes.T @ columns[:-1]).T)
            residuals.append(columns[-1:].T.copy())
        return designs, residuals

    @cached_property
    def _patterns(self) -> dict[int, tuple[Array, Array, Array]]:
        """For each factor, its cells in the order of the clusters, as a CSR matrix holds them."""
        counts = [len(each.layout.sizes) for each in self.root.system.dummies.blocks]
        firsts = np.cumsum(counts) - counts
        found = {}
        for factor, each in self.cells.items():
            cluster = np.concatenate([c.cluster + at for c, at in zip(each, firsts, strict=True)])
            order = np.argsort(cluster, kind="stable")
            levels = np.concatenate([cells.level for cells in each])[order]
            found[factor] = order, levels, np.append(0, np.cumsum(np.bincount(cluster)))
        return found

    def _is_shared(self, factor: int) -> bool:
        return any(cells.open_shares.any() for cells in self.cells[factor])

    @cached_property
    def _sparse(self) -> list[int]:
        return [factor for factor in self.cells if factor not in self._dense]

    @cached_property
    def _dense(self) -> dict[int, Array]:
        """The factors that join F, with their levels."""
        system = self.root.system
        dummies = system.dummies
        if self.n_groups > MANY_CLUSTERS:
            return {}
        room = min(MAX_DENSE_LEVELS, MAX_DENSE_VALUES // sum(map(len, system.slopes)))
        found = {}
        for factor in sorted(filter(self._is_shared, self.cells), key=lambda f: dummies.ranks[f]):
            levels = dummies.starts[factor] + np.flatnonzero(dummies.in_use[dummies.span(factor)])
            room -= len(levels)
            if room >= 0:
                found[factor] = levels
        return found

    def _dense_columns(self) -> list[Array]:
        """For each block, orthonormal columns for what those factors add to the sparse ones."""
        if not self._dense:
            return []
        root = self.root
        system = root.system
        point = root.converged.point
        levels = np.concatenate(list(self._dense.values()))
        columns = [
            np.sum([own.over_cells(f) == levels[:, None] for f in self._dense], 0, float)
            for own in system.dummies.blocks
        ]
        squares = np.sum([np.square(self.whiten(*each)).sum(0) for each in enumerate(columns)], 0)
        if self._sparse:
            dummies = system.dummies.only(self._sparse)
            sums = np.zeros((len(levels), dummies.size))
            for number, (own, slopes) in enumerate(zip(dummies.blocks, system.slopes, strict=True)):
                solved = root.profiled.decorrelate(point, number, columns[number] * slopes)
                own.add_sums(solved * slopes, sums)
            of_sparse = root.profiled.system(dummies, point, system.slopes, system.weights)
            means = of_sparse.solve(sums, squares)
            for own, each in zip(dummies.blocks, columns, strict=True):
                own.add_effects(-means, each)
        whitened = [self.whiten(*each) / np.sqrt(squares) for each in enumerate(columns)]
        values, vectors = np.linalg.eigh(sum(gram(each.T) for each in whitened))
        kept = values > NO_COLUMN
        return [each @ (vectors[:, kept] / np.sqrt(values[kept])) for each in whitened]
