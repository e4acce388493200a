"""The working covariance of one number a row: a variance function and a correlation matrix."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from gee.base.arrays import Array
from gee.base.parts import Parts
from gee.correlation.structure import Correlation
from gee.correlation.unstructured import (
    NO_VARIANCE,
    StandardizedUnstructured,
    Unstructured,
    can_standardize,
)
from gee.data.blocks import Block
from gee.data.sample import Sample
from gee.families.scalar import Family
from gee.marginal.conventions import Convention
from gee.marginal.covariance import (
    WHAT_HOLDS,
    Parameters,
    WorkingCovariance,
    count_rows,
    infeasible_warning,
    outline_of,
)
from gee.marginal.dispersion import Dispersion
from gee.marginal.state import Counts, Fitted, Moments, Point
from gee.marginal.variance import Variance

UNEQUAL = 2  # The ratio of two visits' variances from which one for all is worth a warning.


@dataclass(frozen=True, eq=False, kw_only=True)
class ScalarCovariance(WorkingCovariance):
    variance: Variance[Family]
    structure: Correlation
    convention: Convention
    dispersion_model: Dispersion
    differentiable = True

    def prepared(self, blocks: Parts[Block], visits: pd.Index) -> Self:
        corr = self.structure.prepare(outline_of(blocks, visits))

        def count(block: Block) -> tuple[float, float, Array]:
            unit = block.root_copies()
            weight = self.convention.pair_weight(block)
            weighted = unit if weight is None else unit * weight**2
            pairs = corr.pair_totals(weighted, block.layout)
            return *count_rows(unit, weighted, block.layout), pairs

        counts = Counts(*blocks.total(count))
        corr.check_held(len(counts.pairs))
        dispersion = self.dispersion_model.prepared(blocks)
        return replace(self, structure=corr, counts=counts, dispersion_model=dispersion)

    def root_precision(self, fitted: Fitted, block: Block, point: Point) -> Array:
        """√(w/v) for each cell, where v includes its dispersion over φ."""
        scale = block.scale()
        variance = self.row_variance(fitted.mu, point)
        if self.dispersion_model.size:
            variance = variance * self.cell_dispersion(block, point)
        return (1 if scale is None else scale) / np.sqrt(variance)

    def cell_dispersion(self, block: Block, point: Point) -> Array | float:
        return self.dispersion_model.relative(block, self.gamma(point))

    def gamma(self, point: Point) -> Array:
        """The parameters of the dispersion."""
        return self._split(point.variance)[1]

    def start_variance(self) -> Array:
        return np.append(self.variance.start(), np.zeros(self.dispersion_model.size))

    def next_variance(self, point: Point, moments: Moments, free: int) -> Array:
        own, gamma = self._split(point.variance)
        own = self.variance.update(own, moments, self.counts.rows - free)
        return np.append(own, self.dispersion_model.update(gamma, moments))

    def feasible_variance(self, parameters: Array) -> Array:
        own, gamma = self._split(parameters)
        return np.append(self.variance.feasible(own), gamma)

    def relative_dispersion(self, point: Point, sample: Sample) -> Array | float:
        return self.dispersion_model.over_rows(self.gamma(point), sample)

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
            self.dispersion_model.moments(seen, block, self.gamma(point)),
        )
        return factor, residuals, moments

    def decorrelate(self, columns: Array, fitted: Fitted, block: Block, point: Point) -> Array:
        folded = block.layout.fold(columns)
        if point.alpha is None:
            return folded
        return self.structure.whiten(folded, block.layout, point.alpha)

    @property
    def solves_quickly(self) -> bool:
        return self.structure.solves_quickly and not self.corrects_leverage

    @property
    def corrects_leverage(self) -> bool:
        return self.convention.corrects_leverage and self.estimates_alpha

    def solve(self, columns: Array, block: Block, point: Point) -> Array:
        if point.alpha is None:
            return columns
        layout = block.layout
        return layout.unfold(self.structure.solve(layout.fold(columns), layout, point.alpha))

    def dispersion(self, moments: Moments, free: int) -> float:
        return self.convention.dispersion(self._levelled(moments), self.counts, free)

    def held_alpha(self) -> Array | None:
        return self.structure.held()

    @property
    def n_noisy(self) -> int:
        count = self.dispersion_model.size
        if self.estimates_alpha and isinstance(self.structure, Unstructured):
            count += int(np.count_nonzero(self._pair_counts.pairs))
        return count

    def mean_products(self, moments: Moments, free: int) -> Array:
        """Each class's mean product of standardised residuals; zero if it has too few pairs."""
        moments = self._levelled(moments)
        means = self.convention.mean_products(moments, self.counts, free)
        if not isinstance(self.structure, StandardizedUnstructured):
            return means
        # Giving up pairs for the coefficients would inflate the classes that have fewest.
        return np.where(means == 0, 0, self.convention.mean_products(moments, self.counts, 0))

    def next_alpha(self, moments: Moments, free: int) -> Array:
        return self.structure.estimate(self.mean_products(moments, free), self.counts.pairs)

    def fallback(self) -> Self | None:
        if not can_standardize(self.structure):
            return None
        outline = self.structure.outline
        return replace(self, structure=StandardizedUnstructured().replace(outline=outline))

    def feasible_alpha(self, alpha: Array) -> Array:
        return self.structure.mend(alpha)

    def row_variance(self, mu: Array, point: Point) -> Array:
        return self.variance.at(point.variance).variance(mu)

    def quasi_likelihood(self, y: Array, mu: Array, point: Point) -> Array:
        return self.variance.at(point.variance).quasi_likelihood(y, mu)

    def correlation(self, purpose: str) -> Correlation:
        return self.structure

    def parameters(self, alpha: Array) -> Parameters:
        labels = self.structure.labels(len(alpha))
        pairs = self._pair_counts.pairs
        counted = self.convention.counts_pairs and len(pairs) == len(labels)
        return Parameters(
            labels,
            np.array(self.structure.to_user(alpha)),
            single=labels == ["alpha"],
            pairs=pairs.round().astype(int) if counted else None,
        )

    def warnings(self, point: Point, infeasible_alpha: Array | None, moments: Moments) -> list[str]:
        corr = self.structure
        if corr.alpha is not None:
            return []
        warnings = self.convention.warnings(corr, self._pair_counts, len(point.theta))
        if isinstance(corr, StandardizedUnstructured) and not self.dispersion_model.size:
            warnings += _unequal(corr.variances(self.mean_products(moments, len(point.theta))))
        if infeasible_alpha is None or point.alpha is None:
            return warnings
        replaced = infeasible_warning(
            corr.name, corr.to_user(infeasible_alpha), corr.to_user(point.alpha)
        )
        return [replaced, *warnings]

    @property
    def _pair_counts(self) -> Counts:
        """The counts without any classes of a visit with itself."""
        if not isinstance(self.structure, StandardizedUnstructured):
            return self.counts
        return self.counts._replace(pairs=self.counts.pairs[: -len(self.structure.outline.visits)])

    def _split(self, parameters: Array) -> tuple[Array, Array]:
        """The variance function's own parameters, and γ."""
        own = len(parameters) - self.dispersion_model.size
        return parameters[:own], parameters[own:]

    def _levelled(self, moments: Moments) -> Moments:
        """The moments, with the sum of squares from which the convention estimates φ."""
        squares, weight = self.dispersion_model.totals(moments, self.counts.weight)
        return moments._replace(squares=squares * (self.counts.weight / weight))


def _unequal(variances: Array) -> list[str]:
    ratio = variances.max() / variances.min(where=variances > NO_VARIANCE, initial=np.inf)
    if ratio < UNEQUAL:
        return []
    return [
        f"The visits' variances differ up to {ratio:.3g}-fold, and the model has one variance for "
        "all. That made the unstructured correlation invalid (not positive definite) or nearly "
        "singular, so it was estimated from residuals that are standardised at each visit. "
        f"{WHAT_HOLDS} To give each visit its own variance, use gee.mmrm, or a formula as "
        "`dispersion`."
    ]
