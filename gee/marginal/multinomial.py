"""The estimating equation for ordinal and nominal outcomes."""

from copy import copy
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from gee.base.arrays import Array, spans
from gee.base.errors import DataError, SeparationError, show
from gee.base.parts import Largest, quietly
from gee.correlation.odds_ratios import LocalOddsRatios, joint_table
from gee.data.blocks import Block
from gee.families.multinomial import Multinomial
from gee.marginal.equation import (
    Drift,
    Equation,
    Moments,
    Point,
    counted_cells,
    dropout_factors,
    row_scale,
)

MAX_ASSOCIATED = 3_000  # Rows times cut points in one cluster.


@dataclass(frozen=True, eq=False, kw_only=True)
class MultinomialEquation(Equation):
    """Each row has J − 1 residuals, uncorrelated once they are taken as conditional binomials."""

    family: Multinomial
    mapping: Array  # The family's `coefficient_map`.
    has_intercept: bool

    def probabilities(self, block: Block, theta: Array) -> tuple[Array, Array]:
        eta = self.mapping @ theta @ block.x
        if block.offset is not None:
            eta += self.family.offset_sign * block.offset
        return self.family.probabilities(eta, self.link)

    def whitened(self, block: Block, point: Point) -> tuple[Array, Moments]:
        layout, (cuts, width, size) = block.layout, self.mapping.shape
        chances, slopes = self.probabilities(block, point.theta)
        standardize = _Standardizer(chances)
        slopes = standardize(slopes)
        residuals = standardize((np.arange(cuts + 1)[:, None] == block.y) - chances)
        if (scale := row_scale(block)) is not None:
            slopes *= scale
            residuals *= scale
        if block.dropout_weight is not None:
            on_design, on_residual = dropout_factors(block, point)
            slopes *= on_design
            residuals *= on_residual
        columns = np.empty((size + 1, cuts, len(block.y)))
        by_predictor = slopes.swapaxes(0, 1)[:, None] * block.x[:, None]
        np.matmul(
            self.mapping.reshape(-1, size).T,
            by_predictor.reshape(cuts * width, -1),
            out=columns[:-1].reshape(size, -1),
        )
        columns[-1] = residuals
        stacked = layout.fold(columns).reshape(size + 1, cuts * layout.height, -1)
        paired = point.alpha is not None and layout.height > 1 and np.isfinite(chances).all()
        if paired and isinstance(self.corr, LocalOddsRatios):
            self._decorrelate(stacked, layout.fold(chances), layout.present, self.corr.log_odds)
        return stacked, Moments(np.vdot(residuals, residuals) / cuts, np.empty(0))

    def starts(self, space: Array) -> list[Array]:
        categories = len(self.mapping) + 1

        def count(block: Block) -> Array:
            counted = counted_cells(block)
            scale = row_scale(block)
            weight = (1 if counted is None else counted) * np.ones(len(block.y))
            return np.bincount(block.y, weight if scale is None else weight * scale**2, categories)

        counts = self.blocks.total(count)
        if not counts.all():
            absent = show(self.family.levels[counts.argmin()])
            raise SeparationError(f"The category {absent} never occurs. Merge it with another.")
        target = np.zeros(self.mapping.shape[:2])
        if self.has_intercept:
            target[:, 0] = self.family.predictors(counts / counts.sum(), self.link)
        reachable = self.mapping.reshape(target.size, -1) @ space
        return [space @ np.linalg.lstsq(reachable, target.ravel())[0]]

    def drift(self, point: Point, step: Array) -> Drift:
        light = self.detached()

        def one_block(block: Block) -> Largest:
            chances, slopes = light.probabilities(block, point.theta)
            moved = np.einsum("jln,ln->jn", slopes, light.mapping @ step @ block.x)
            if (counted := counted_cells(block)) is not None:
                moved *= counted
            others = np.arange(len(chances))[:, None] != block.y
            closed = np.max(-moved * others / chances)
            own = chances[block.y, np.arange(len(block.y))]
            gain = -(moved * others).sum(axis=0) / ((chances * others).sum(axis=0) * own)
            return Largest(np.array([closed, -gain.min(), max(gain.max(), closed)]))

        return Drift(*self.blocks.total(one_block).value)

    def dispersion(self, moments: Moments, free: int) -> float:
        return 1.0

    def prepared(self, visits: pd.Index) -> Self:
        categories = len(self.mapping) + 1
        if not isinstance(self.corr, LocalOddsRatios):
            return super().prepared(visits)
        largest = self.blocks.total(lambda block: Largest(block.layout.height)).value
        if largest * (categories - 1) > MAX_ASSOCIATED:
            raise DataError(
                f"With {categories} categories, corr='exchangeable' takes clusters of up to "
                f"{MAX_ASSOCIATED // (categories - 1):,} rows, and one has {largest:,}. "
                "Use corr='independence'; the sandwich still allows for clustering."
            )
        ready = super().prepared(visits)
        light = ready.detached()

        def tabulate(block: Block) -> Array:
            assert isinstance(light.corr, LocalOddsRatios)
            layout = block.layout
            return light.corr.tabulate(layout.fold(block.y), categories, layout, light.units(block))

        assert isinstance(ready.corr, LocalOddsRatios)
        return replace(ready, corr=quietly(ready.corr.fitted_to, self.blocks.total(tabulate)))

    def weakened(self) -> Self | None:
        if isinstance(self.corr, LocalOddsRatios) and np.abs(self.corr.log_odds).max() > 1e-6:
            return replace(self, corr=self.corr.weakened(0.5))
        return None

    @staticmethod
    def _decorrelate(columns: Array, chances: Array, present: Array, log_odds: Array) -> None:
        """Whiten between rows, in place. `chances` is (category, row, cluster)."""
        categories, height, width = chances.shape
        size = (categories - 1) * height
        first, second = np.triu_indices(height, 1)
        for part in spans(width, 250_000 // size**2):
            margins = chances[:, :, part]
            left, right = (
                margins.take(rows, 1).reshape(categories, -1) for rows in (first, second)
            )
            standardize = _Standardizer(margins.reshape(categories, -1))
            table = standardize.of_rows(first, height)(joint_table(log_odds, left, right))
            between = standardize.of_rows(second, height)(table.swapaxes(0, 1))
            between = between.reshape(categories - 1, categories - 1, len(first), -1)
            between *= present[second, part]
            matrices = np.zeros((categories - 1, height, categories - 1, height, between.shape[-1]))
            matrices[:, second, :, first] = between.transpose(2, 0, 1, 3)
            matrices[:, first, :, second] = between.transpose(2, 1, 0, 3)
            matrices = matrices.reshape(size, size, -1)
            matrices[np.diag_indices(size)] = 1
            columns[..., part] = _whiten(matrices, columns[..., part])


def _whiten(matrices: Array, columns: Array) -> Array:
    """L⁻¹z with LLᵀ each matrix. Clusters are on the last axis of both."""
    size, _, count = matrices.shape
    if count < size:
        return np.linalg.solve(np.linalg.cholesky(matrices.T), columns.T).T
    # For many small matrices, Cholesky's steps across all at once beat a LAPACK call for each.
    work = np.concatenate([matrices, columns])
    for step in range(size):
        column = work[step:, step]
        column -= np.einsum("rik,ik->rk", work[step:, :step], work[step, :step])
        if column[0].min() <= 0:
            raise np.linalg.LinAlgError("not positive definite")
        column /= np.sqrt(column[0])
    return work[size:]


class _Standardizer:
    """From deviations of all J indicators to J − 1 uncorrelated ones of unit variance."""

    def __init__(self, chances: Array) -> None:
        remaining = _tail_sums(chances)
        scale = 1 / np.sqrt(chances[:-1] * remaining[:-1] * remaining[1:])
        self.own, self.later = remaining[1:] * scale, chances[:-1] * scale

    def of_rows(self, rows: Array, height: int) -> "_Standardizer":
        """The one for these rows of every cluster."""
        chosen, cuts = copy(self), len(self.own)
        chosen.own, chosen.later = (
            each.reshape(cuts, height, -1).take(rows, 1).reshape(cuts, -1)
            for each in (self.own, self.later)
        )
        return chosen

    def __call__(self, deviations: Array) -> Array:
        own, later = (w[:, None] if deviations.ndim == 3 else w for w in (self.own, self.later))
        return deviations[:-1] * own - _tail_sums(deviations[1:]) * later


def _tail_sums(values: Array) -> Array:
    sums = values.copy()
    for index in range(len(sums) - 2, -1, -1):
        sums[index] += sums[index + 1]
    return sums
