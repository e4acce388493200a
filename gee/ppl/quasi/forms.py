"""rᵀR⁻¹r over all clusters, in operations that PyTensor and JAX can compile and differentiate.

Exchangeable, nested and autoregressive structures take time in proportion to the rows. Any other
takes a matrix for each cluster, which is read off its own `whiten`.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gee.base.arrays import Array
from gee.correlation.ar1 import AR1
from gee.correlation.car1 import CAR1
from gee.correlation.exchangeable import Exchangeable
from gee.correlation.layout import Layout
from gee.correlation.nested import Nested
from gee.correlation.structure import Correlation
from gee.data.blocks import Block
from gee.ppl.libraries import Algebra, Tensor
from gee.ppl.quasi.outcome import Outcome

Form = Callable[[Algebra, Tensor], Tensor]  # Of standardised residuals over the outcome's rows.


def form_of(outcome: Outcome, alpha: Array) -> Form:
    structure = outcome.covariance.structure
    if outcome.independent:
        return _Levels.of([], alpha)
    if type(structure) is Exchangeable:
        return _Levels.of([outcome.clusters], alpha)
    if type(structure) is Nested:
        levels = [_subgroups(outcome, level) for level in range(len(alpha) - 1)]
        return _Levels.of([*levels, outcome.clusters], alpha)
    if type(structure) in (AR1, CAR1):
        return _Recursion.of(outcome, alpha)
    parts = [_Matrices.of(structure, block, alpha) for block in outcome.blocks]
    return lambda algebra, residuals: sum(part(algebra, residuals) for part in parts)


@dataclass(frozen=True, eq=False)
class _Level:
    """Units that share an effect. `parents` gives each unit of the level below its unit here."""

    parents: Array
    carried: Array | None  # The factor on the sums of the level below.
    coefficients: Array

    def sums(self, algebra: Algebra, values: Tensor) -> Tensor:
        if self.carried is not None:
            values = values * self.carried
        count = len(self.coefficients)
        size = len(self.parents) // count
        if np.array_equal(self.parents, np.arange(count).repeat(size)):  # No need to scatter.
            return values.reshape((count, size)) @ np.ones(size)
        return algebra.sums(values, self.parents, count)


@dataclass(frozen=True, eq=False)
class _Levels:
    """R is `own` · I plus a shared effect at each level, which Woodbury's identity takes off."""

    own: float
    levels: list[_Level]

    @classmethod
    def of(cls, units: list[Array], alpha: Array) -> "_Levels":
        """`units` has each row's at every level, innermost first, as `alpha` has."""
        own = 1 - alpha[0] if units else 1.0
        shared = alpha - np.append(alpha[1:], 0) if units else []
        levels = []
        below: Array | None = None
        carried: Array | None = None
        for codes, variance in zip(units, shared, strict=True):
            codes = np.unique(codes, return_inverse=True)[1]
            if below is None:
                parents = codes
                precisions = np.bincount(codes) / own
            else:
                parents = codes[np.unique(below, return_index=True)[1]]
                precisions = np.bincount(parents, precisions * carried)
            shrinkage = 1 / (1 + variance * precisions)
            levels.append(_Level(parents, carried, variance * shrinkage / own**2))
            below = codes
            carried = shrinkage
        return cls(float(own), levels)

    def __call__(self, algebra: Algebra, residuals: Tensor) -> Tensor:
        total = (residuals**2).sum() / self.own
        sums = residuals
        for level in self.levels:
            sums = level.sums(algebra, sums)
            total -= (level.coefficients * sums**2).sum()
        return total


@dataclass(frozen=True, eq=False)
class _Recursion:
    """A whitened row is `own` times its residual, and `carried` times that of row `previous`."""

    own: Array
    carried: Array
    previous: Array

    @classmethod
    def of(cls, outcome: Outcome, alpha: Array) -> "_Recursion":
        structure = outcome.covariance.structure
        found = []
        for block in outcome.blocks:
            layout = block.layout
            # A row draws only on itself and the one before, so alternate rows tell the two apart.
            odd = (np.arange(layout.height) % 2 == 1)[:, None]
            probes = np.array([odd & layout.present, ~odd & layout.present], float)
            of_odd, of_even = structure.whiten(probes, layout, alpha)
            own = np.where(odd, of_odd, of_even)
            carried = np.where(odd, of_even, of_odd)
            previous = np.roll(layout.fold(block.rows), 1, axis=0)
            found.append(layout.unfold(np.array([own, carried, previous])))
        own, carried, previous = outcome.in_rows(found)
        return cls(own, carried, previous.astype(int))

    def __call__(self, algebra: Algebra, residuals: Tensor) -> Tensor:
        follows = self.previous == np.arange(len(self.own)) - 1
        if (follows | (self.carried == 0)).all():  # Sorted rows need no gathering.
            later = self.own[1:] * residuals[1:] + self.carried[1:] * residuals[:-1]
            return (self.own[0] * residuals[0]) ** 2 + (later**2).sum()
        return ((self.own * residuals + self.carried * residuals[self.previous]) ** 2).sum()


@dataclass(frozen=True, eq=False)
class _Matrices:
    """`rows` is (cluster, row), and `roots` is (cluster, row, whitened row), or one for all."""

    rows: Array
    roots: Array

    @classmethod
    def of(cls, structure: Correlation, block: Block, alpha: Array) -> "_Matrices":
        layout = block.layout
        examples, patterns = layout.patterns
        positions = layout.positions[:, examples] if structure.axis else layout.positions
        distinct = Layout(layout.sizes[examples], layout.height, positions)
        identities = np.eye(layout.height)[:, :, None] * distinct.present
        roots = structure.whiten(identities, distinct, alpha).transpose(2, 0, 1)
        return cls(layout.fold(block.rows).T, roots[0] if len(roots) == 1 else roots[patterns])

    def __call__(self, algebra: Algebra, residuals: Tensor) -> Tensor:
        cells = residuals[self.rows.ravel()].reshape(self.rows.shape)
        if self.roots.ndim == 2:
            return ((cells @ self.roots) ** 2).sum()
        return ((cells[:, :, None] * self.roots).sum(axis=1) ** 2).sum()


def _subgroups(outcome: Outcome, level: int) -> Array:
    """Each row's, numbered across the clusters. Level 0 is the innermost."""
    runs = [block.layout.nesting[level] for block in outcome.blocks]
    counts = [len(each.sizes) for each in runs]
    starts = np.cumsum(counts) - counts
    pairs = zip(runs, starts, strict=True)
    return outcome.in_rows([each.index + start for each, start in pairs]).astype(int)
