"""The working covariance of one number a row: a variance function and a correlation matrix."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from gee.base.arrays import Array
from gee.base.errors import DataError
from gee.base.parts import Parts
from gee.correlation.structure import SINGULAR, Correlation
from gee.data.blocks import Block
from gee.families.scalar import Family
from gee.marginal.conventions import Convention
from gee.marginal.covariance import (
    Parameters,
    WorkingCovariance,
    count_rows,
    mending_warning,
    outline_of,
)
from gee.marginal.state import Counts, Fitted, Moments, Point
from gee.marginal.variance import Variance


@dataclass(frozen=True, eq=False, kw_only=True)
class ScalarCovariance(WorkingCovariance):
    variance: Variance[Family]
    structure: Correlation
    convention: Convention

    def prepared(self, blocks: Parts[Block], visits: pd.Index) -> Self:
        corr = self.structure.prepare(outline_of(blocks, visits))

        def count(block: Block) -> tuple[float, float, Array]:
            unit = block.root_copies()
            weight = self.convention.pair_weight(block)
            weighted = unit if weight is None else unit * weight**2
            pairs = corr.pair_totals(weighted, block.layout)
            return *count_rows(unit, weighted, block.layout), pairs

        counts = Counts(*blocks.total(count))
        _check_held(corr, len(counts.pairs))
        return replace(self, structure=corr, counts=counts)

    def root_precision(self, fitted: Fitted, block: Block, point: Point) -> Array:
        """√(w/v) for each cell."""
        scale = block.scale()
        return (1 if scale is None else scale) / np.sqrt(self.row_variance(fitted.mu, point))

    def standardize(
        self, fitted: Fitted, residuals: Array, block: Block, point: Point
    ) -> tuple[Array, Array, Moments]:
        factor = self.root_precision(fitted, block, point)
        residuals *= factor
        factor *= fitted.slopes
        seen = block.only_observed(residuals)
        moments = Moments(
            np.dot(seen, seen),
            self.convention.pair_totals(self.structure, block.layout.fold(seen), block),
            self.variance.moments(seen, fitted.mu, point.variance),
        )
        return factor, residuals, moments

    def decorrelate(self, columns: Array, fitted: Fitted, block: Block, point: Point) -> Array:
        folded = block.layout.fold(columns)
        if point.alpha is None:
            return folded
        return self.structure.whiten(folded, block.layout, point.alpha)

    @property
    def solves_quickly(self) -> bool:
        return self.structure.solves_quickly

    def solve(self, columns: Array, block: Block, point: Point) -> Array:
        if point.alpha is None:
            return columns
        layout = block.layout
        return layout.unfold(self.structure.solve(layout.fold(columns), layout, point.alpha))

    def dispersion(self, moments: Moments, free: int) -> float:
        return self.convention.dispersion(moments, self.counts, free)

    def held_alpha(self) -> Array | None:
        return self.structure.held()

    def next_alpha(self, moments: Moments, free: int) -> Array:
        means = self.convention.mean_products(moments, self.counts, free)
        return self.structure.estimate(means, self.counts.pairs)

    def mend(self, alpha: Array) -> Array:
        return self.structure.mend(alpha)

    def row_variance(self, mu: Array, point: Point) -> Array:
        return self.variance.at(point.variance).variance(mu)

    def quasi_likelihood(self, y: Array, mu: Array, point: Point) -> Array:
        return self.variance.at(point.variance).quasi_likelihood(y, mu)

    def correlation(self, purpose: str) -> Correlation:
        return self.structure

    def parameters(self, alpha: Array) -> Parameters:
        labels = self.structure.labels(len(alpha))
        counted = self.convention.counts_pairs and len(self.counts.pairs) == len(labels)
        return Parameters(
            labels,
            np.array(self.structure.to_user(alpha)),
            single=labels == ["alpha"],
            pairs=self.counts.pairs.round().astype(int) if counted else None,
        )

    def warnings(self, point: Point, unmended: Array | None) -> list[str]:
        corr = self.structure
        if corr.alpha is not None:
            return []
        warnings = self.convention.warnings(corr, self.counts, len(point.theta))
        if unmended is None or point.alpha is None:
            return warnings
        mended = mending_warning(corr.name, corr.to_user(unmended), corr.to_user(point.alpha))
        return [mended, *warnings]


def _check_held(corr: Correlation, expected: int) -> None:
    if corr.alpha is None:
        return
    held = corr.held() if np.asarray(corr.alpha).dtype.kind in "iuf" else None
    if held is None or len(held) != expected or not np.isfinite(held).all():
        raise DataError(f"corr={corr.name!r} needs {expected} number(s) as `alpha` on these data.")
    if not corr.smallest_eigenvalue(held) > SINGULAR:
        raise DataError(
            f"alpha={corr.alpha} does not give a valid {corr.name} correlation for clusters of up "
            f"to {corr.outline.largest:,} rows. Choose a value nearer zero."
        )
