"""The working covariance of categories: multinomial within a row, and odds ratios between rows."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
import pandas as pd
from scipy import special

from gee.base.arrays import Array
from gee.base.errors import DataError
from gee.base.parts import Parts
from gee.correlation.odds_ratios import LocalOddsRatios, joint_table
from gee.correlation.structure import Correlation
from gee.data.blocks import Block
from gee.families.multinomial import Multinomial
from gee.marginal.covariance import Parameters, WorkingCovariance, infeasible_warning
from gee.marginal.pair_tables import TABLE_TOLERANCE, estimate_log_odds, excess, tabulate
from gee.marginal.pair_whitening import LARGE_CLUSTER, whiten
from gee.marginal.state import Fitted, Moments, Point
from gee.marginal.variance import NO_PARAMETERS, Variance

MAX_ORDINAL = 30_000  # Rows times cut points in one cluster.
MAX_NOMINAL = 3_000
ROUGH_TABLE = 1e-9  # The tolerance where no table stands in for others.
NO_ASSOCIATION = 1e-6


@dataclass(frozen=True, eq=False, kw_only=True)
class MultinomialCovariance(WorkingCovariance):
    """Independent rows. Each has J − 1 residuals, uncorrelated as conditional binomials."""

    variance: Variance[Multinomial]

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


@dataclass(frozen=True, eq=False, kw_only=True)
class OddsRatioCovariance(MultinomialCovariance):
    """The odds ratios are `estimated` once, before the model, and held at a `share` of that."""

    structure: LocalOddsRatios
    estimated: Array | None = None
    share: Array | float = 1.0
    pairs_seen: int = 0  # Of different visits, in one cluster.

    @property
    def log_odds(self) -> Array:
        assert self.estimated is not None
        return self.share * self.estimated

    @property
    def n_noisy(self) -> int:
        return self.pairs_seen if self.structure.pairs.by_visit else 0

    def prepared(self, blocks: Parts[Block], visits: pd.Index) -> Self:
        ready = super().prepared(blocks, visits)
        structure = ready.structure
        cuts = self.variance.family.n_predictors
        # An ordinal row's probabilities follow one number, so few landmarks stand for any cluster.
        most = (MAX_ORDINAL if structure.ordinal else MAX_NOMINAL) // cuts
        if structure.outline.largest > most:
            raise DataError(
                f"With {cuts + 1} categories, odds ratios take clusters of up to "
                f"{most:,} rows, and one has {structure.outline.largest:,}. "
                "Use corr='independence'; the sandwich still allows for clustering."
            )
        counts = blocks.total(partial(tabulate, structure, cuts + 1))
        with np.errstate(all="ignore"):
            estimated = estimate_log_odds(counts, structure)
        times_limit = excess(estimated, structure.ordinal)
        share = np.where(times_limit > 1, 0.5 / times_limit.clip(min=1), 1.0)
        pairs_seen = int(np.count_nonzero(np.triu(counts.sum(axis=(1, 3)), 1)))
        return replace(ready, estimated=estimated, share=share, pairs_seen=pairs_seen)

    def decorrelate(self, columns: Array, fitted: Fitted, block: Block, point: Point) -> Array:
        stacked = super().decorrelate(columns, fitted, block, point)
        layout = block.layout
        chances = fitted.mu
        if point.alpha is None or layout.height == 1 or not np.isfinite(chances).all():
            return stacked
        pairs = self.structure.pairs
        visits = layout.unfold(layout.positions) if pairs.by_visit else None
        standardize = _Standardizer.at(chances)
        tolerance = TABLE_TOLERANCE if layout.height >= LARGE_CLUSTER else ROUGH_TABLE

        def between(first: Array, second: Array) -> Array:
            classes = 0 if visits is None else pairs.classes(visits[first], visits[second])
            margins = chances.take(first, 1), chances.take(second, 1)
            table = joint_table(self.log_odds.take(classes, 2), *margins, tolerance)
            by_first = standardize.of_cells(first)(table)
            return standardize.of_cells(second)(by_first.swapaxes(0, 1)).swapaxes(0, 1)

        return whiten(stacked, layout, between, None if pairs.by_visit else np.log(chances))

    def weakened(self) -> Self | None:
        if np.abs(self.log_odds).max() <= NO_ASSOCIATION:
            return None
        return replace(self, share=self.share / 2)

    def parameters(self, alpha: Array) -> Parameters:
        structure = self.structure
        labels = structure.labels(self.variance.family.levels)
        single = structure.uniform and not structure.pairs.by_visit
        return Parameters(labels, structure.values(self.log_odds), single)

    def warnings(self, point: Point, infeasible_alpha: Array | None, moments: Moments) -> list[str]:
        if np.all(self.share == 1):
            return []
        values = self.structure.values
        estimated = values(self.log_odds / self.share)
        return [infeasible_warning(self.structure.name, estimated, values(self.log_odds))]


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

    def of_cells(self, cells: Array) -> "_Standardizer":
        return _Standardizer(self.own.take(cells, 1), self.later.take(cells, 1))

    def __call__(self, deviations: Array) -> Array:
        shape = (len(self.own), 1, -1) if deviations.ndim == 3 else self.own.shape
        later = _tail_sums(deviations[1:]) * self.later.reshape(shape)
        return deviations[:-1] * self.own.reshape(shape) - later


def _tail_sums(values: Array) -> Array:
    sums = values.copy()
    for index in range(len(sums) - 2, -1, -1):
        sums[index] += sums[index + 1]
    return sums
