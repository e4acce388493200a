"""The levels' own information, ZᵀV⁻¹Z with the slopes of the mean, and its linear systems."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from gee.base.arrays import Array
from gee.base.errors import ConvergenceError
from gee.wide.dummies import Dummies

TOLERANCE = 1e-10  # As a share of the length of the column that is projected.
MAX_STEPS = 20_000


@dataclass(frozen=True, eq=False)
class LevelSystem:
    """Arrays over cells come as a list, with one for each block.

    Attributes:
        slopes: Each cell's s = μ′/√v.
        weights: Its s · R⁻¹s, which sum to the matrix if no factor crosses a working correlation.
        decorrelate: Otherwise, R⁻¹ times (column, cell), given the number of the block.
    """

    dummies: Dummies
    slopes: Sequence[Array]
    weights: Sequence[Array]
    decorrelate: Callable[[int, Array], Array] | None = None

    @cached_property
    def diagonal(self) -> Array:
        """Each level's information. Where it crosses a correlation, that under independence."""
        total = np.zeros((1, self.dummies.size))
        weights = map(np.square, self.slopes) if self.decorrelate else self.weights
        for dummies, own in zip(self.dummies.blocks, weights, strict=True):
            dummies.add_sums(own[None], total)
        return total[0]

    @cached_property
    def variances(self) -> Array:
        """Each effect's, if it were the only parameter; zero for a level with no weight."""
        return 1 / np.where(self.diagonal > 0, self.diagonal, np.inf)

    def solve(self, sums: Array, squares: Array, start: Array | None = None) -> Array:
        """The effects, as (column, level), that fit columns with these `sums` and `squares`.

        With several factors they are not unique, but each row's total is.
        """
        if len(self.dummies.starts) == 1 and not self.decorrelate:
            return sums * self.variances
        # Conjugate gradients, for all columns side by side.
        effects = np.zeros_like(sums) if start is None else start.copy()
        residuals = sums.copy() if start is None else sums - self._times(effects)
        directions = np.zeros_like(sums)
        previous = np.ones(len(sums))
        for _ in range(MAX_STEPS):
            scaled = residuals * self.variances
            sizes = np.einsum("cl,cl->c", residuals, scaled)
            moving = sizes > TOLERANCE**2 * squares
            if not moving.any():
                return effects
            directions *= (sizes / previous * moving)[:, None]
            directions += scaled * moving[:, None]
            previous = np.where(moving, sizes, 1)
            pushed = self._times(directions)
            curvatures = np.einsum("cl,cl->c", directions, pushed)
            lengths = (sizes / np.where(curvatures > 0, curvatures, np.inf))[:, None]
            effects += lengths * directions
            residuals -= lengths * pushed
        raise ConvergenceError(
            "The absorbed effects did not converge, as too few rows link the factors' levels. "
            "Absorb fewer factors, or their combinations, as in 'y ~ x | site:year'."
        )

    def _times(self, effects: Array) -> Array:
        if not self.decorrelate:
            product = effects * self.diagonal
            for table in self._tables:
                product += (table @ effects.T + table.T @ effects.T).T
            return product
        product = np.zeros_like(effects)
        for number, dummies in enumerate(self.dummies.blocks):
            slopes = self.slopes[number]
            columns = dummies.add_effects(effects, np.zeros((len(effects), len(slopes))))
            columns *= slopes
            dummies.add_sums(self.decorrelate(number, columns) * slopes, product)
        return product

    @cached_property
    def _tables(self) -> list[sparse.csr_array]:
        weights = np.concatenate(self.weights)
        shape = (self.dummies.size,) * 2
        return [
            sparse.csr_array((np.bincount(pair, weights), (first, second)), shape)
            for first, second, pair in self.dummies.crossings.values()
        ]
