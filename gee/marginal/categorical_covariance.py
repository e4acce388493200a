"""The working covariance of categories: multinomial within a row, and odds ratios between rows."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
import pandas as pd
from scipy import special

from gee.base.arrays import Array, spans
from gee.base.errors import DataError
from gee.base.parts import Parts
from gee.correlation.odds_ratios import LocalOddsRatios, joint_table
from gee.correlation.structure import Correlation
from gee.data.blocks import Block
from gee.families.multinomial import Multinomial
from gee.marginal.covariance import (
    Parameters,
    WorkingCovariance,
    count_rows,
    mending_warning,
    outline_of,
)
from gee.marginal.pair_tables import estimate_log_odds, excess, tabulate
from gee.marginal.state import Counts, Fitted, Moments, Point
from gee.marginal.variance import NO_PARAMETERS, Variance

MAX_ASSOCIATED = 3_000  # Rows times cut points in one cluster.
CHUNK_VALUES = 250_000
NO_ASSOCIATION = 1e-6


@dataclass(frozen=True, eq=False, kw_only=True)
class MultinomialCovariance(WorkingCovariance):
    """Independent rows. Each has J − 1 residuals, uncorrelated as conditional binomials."""

    variance: Variance[Multinomial]

    def prepared(self, blocks: Parts[Block], visits: pd.Index) -> Self:
        def count(block: Block) -> tuple[float, float]:
            unit = block.root_copies()
            return count_rows(unit, unit, block.layout)

        rows, weight = blocks.total(count)
        structure = self.structure.prepare(outline_of(blocks, visits))
        return replace(self, structure=structure, counts=Counts(rows, weight, NO_PARAMETERS))

    def standardize(
        self, fitted: Fitted, residuals: Array, block: Block, point: Point
    ) -> tuple[Array, Array, Moments]:
        standardize = _Standardizer.at(fitted.mu)
        slopes = standardize(fitted.slopes)
        residuals = standardize(residuals)
        if (scale := block.scale()) is not None:
            slopes *= scale
            residuals *= scale
        seen = block.only_observed(residuals)
        squares = np.vdot(seen, seen) / len(seen)
        return slopes, residuals, Moments(squares, NO_PARAMETERS, NO_PARAMETERS)

    def decorrelate(self, columns: Array, fitted: Fitted, block: Block, point: Point) -> Array:
        return block.layout.fold(columns).reshape(len(columns), -1, len(block.clusters))

    def dispersion(self, moments: Moments, free: int) -> float:
        return 1.0

    def row_variance(self, mu: Array, point: Point) -> Array:
        return mu * (1 - mu)

    def quasi_likelihood(self, y: Array, mu: Array, point: Point) -> Array:
        return special.xlogy(y, mu).sum(axis=0)

    def correlation(self, purpose: str) -> Correlation:
        raise DataError(
            f"{purpose} needs one number a row. For categories, the correlation depends on each "
            "row's probabilities, so there is no one matrix; `alpha` holds any odds ratios."
        )

    def parameters(self, alpha: Array) -> Parameters:
        return Parameters([], alpha)

    def warnings(self, point: Point, unmended: Array | None, moments: Moments) -> list[str]:
        return []


@dataclass(frozen=True, eq=False, kw_only=True)
class OddsRatioCovariance(MultinomialCovariance):
    """The odds ratios are `estimated` once, before the model, and held at a `share` of that."""

    structure: LocalOddsRatios
    estimated: Array | None = None
    share: float = 1.0

    @property
    def log_odds(self) -> Array:
        assert self.estimated is not None
        return self.share * self.estimated

    def prepared(self, blocks: Parts[Block], visits: pd.Index) -> Self:
        ready = super().prepared(blocks, visits)
        structure = ready.structure
        cuts = self.variance.family.n_predictors
        if structure.outline.largest * cuts > MAX_ASSOCIATED:
            raise DataError(
                f"With {cuts + 1} categories, corr='exchangeable' takes clusters of up to "
                f"{MAX_ASSOCIATED // cuts:,} rows, and one has {structure.outline.largest:,}. "
                "Use corr='independence'; the sandwich still allows for clustering."
            )
        counts = blocks.total(partial(tabulate, structure, cuts + 1))
        with np.errstate(all="ignore"):
            estimated = estimate_log_odds(counts, structure.uniform)
        times_limit = excess(estimated, structure.uniform)
        share = 0.5 / times_limit if times_limit > 1 else 1.0
        return replace(ready, estimated=estimated, share=share)

    def decorrelate(self, columns: Array, fitted: Fitted, block: Block, point: Point) -> Array:
        stacked = super().decorrelate(columns, fitted, block, point)
        layout = block.layout
        if point.alpha is None or layout.height == 1 or not np.isfinite(fitted.mu).all():
            return stacked
        chances = layout.fold(fitted.mu)
        for part in spans(len(layout.sizes), CHUNK_VALUES // stacked.shape[1] ** 2):
            matrices = _correlations(chances[:, :, part], layout.present[:, part], self.log_odds)
            stacked[..., part] = _whiten(matrices, stacked[..., part])
        return stacked

    def weakened(self) -> Self | None:
        if np.abs(self.log_odds).max() <= NO_ASSOCIATION:
            return None
        return replace(self, share=self.share / 2)

    def parameters(self, alpha: Array) -> Parameters:
        structure = self.structure
        labels = structure.labels(self.variance.family.levels)
        return Parameters(labels, structure.values(self.log_odds), single=structure.uniform)

    def warnings(self, point: Point, unmended: Array | None, moments: Moments) -> list[str]:
        if self.share == 1:
            return []
        values = self.structure.values
        estimated = values(self.log_odds / self.share)
        return [mending_warning(self.structure.name, estimated, values(self.log_odds))]


def _correlations(chances: Array, present: Array, log_odds: Array) -> Array:
    """The standardised residuals' matrices, with clusters last, from (category, row, cluster)."""
    categories, height, width = chances.shape
    cuts = categories - 1
    first, second = np.triu_indices(height, 1)
    standardize = _Standardizer.at(chances.reshape(categories, -1))
    left = chances.take(first, 1).reshape(categories, -1)
    right = chances.take(second, 1).reshape(categories, -1)
    table = standardize.of_rows(first, height)(joint_table(log_odds, left, right))
    between = standardize.of_rows(second, height)(table.swapaxes(0, 1))
    between = between.reshape(cuts, cuts, len(first), width)
    between *= present[second]
    matrices = np.zeros((cuts, height, cuts, height, width))
    matrices[:, second, :, first] = between.transpose(2, 0, 1, 3)
    matrices[:, first, :, second] = between.transpose(2, 1, 0, 3)
    matrices = matrices.reshape(cuts * height, cuts * height, width)
    matrices[np.diag_indices(cuts * height)] = 1
    return matrices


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


@dataclass(frozen=True, eq=False)
class _Standardizer:
    """From deviations of all J indicators to J − 1 uncorrelated ones of unit variance."""

    own: Array
    later: Array

    @classmethod
    def at(cls, chances: Array) -> "_Standardizer":
        remaining = _tail_sums(chances)
        scale = 1 / np.sqrt(chances[:-1] * remaining[:-1] * remaining[1:])
        return cls(remaining[1:] * scale, chances[:-1] * scale)

    def of_rows(self, rows: Array, height: int) -> "_Standardizer":
        """The one for these rows of every cluster."""

        def take(values: Array) -> Array:
            return values.reshape(len(values), height, -1).take(rows, 1).reshape(len(values), -1)

        return _Standardizer(take(self.own), take(self.later))

    def __call__(self, deviations: Array) -> Array:
        shape = (len(self.own), 1, -1) if deviations.ndim == 3 else self.own.shape
        later = _tail_sums(deviations[1:]) * self.later.reshape(shape)
        return deviations[:-1] * self.own.reshape(shape) - later


def _tail_sums(values: Array) -> Array:
    sums = values.copy()
    for index in range(len(sums) - 2, -1, -1):
        sums[index] += sums[index + 1]
    return sums
