"""The working covariance of a binary outcome, from odds ratios: alternating logistic regression.

α holds the log odds ratios. They solve the score of the pairs' likelihood at the fitted means,
which is the equation of Carey, Zeger and Diggle (1993) in the form of Zink and Qaqish (2009).
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from gee.base.arrays import Array, spans
from gee.base.errors import DataError
from gee.base.parts import Parts
from gee.correlation.exchangeable import MAX_WEIGHT_RATIO
from gee.correlation.layout import Layout
from gee.correlation.odds_ratios import OddsRatios, both_events, log_slopes
from gee.correlation.structure import NEARLY_SINGULAR, Correlation
from gee.data.blocks import Block
from gee.families.scalar import Family
from gee.marginal.covariance import (
    WHAT_HOLDS,
    Parameters,
    WorkingCovariance,
    count_rows,
    outline_of,
    rounded,
)
from gee.marginal.pair_whitening import Between, cell_numbers, whiten
from gee.marginal.state import Counts, Fitted, Moments, Point
from gee.marginal.variance import NO_PARAMETERS, Variance

MAX_ROWS = 2_000  # In one cluster, as every pair of them is visited.
INFINITE = np.log(1e6)  # The log odds ratio at which an estimate is stopped.
STRONGEST = np.log(1e3)  # The largest that weights the rows.
CHUNK_PAIRS = 12_000  # Their arrays stay in cache.
MAX_STEP = 1.5
LEAST_CURVATURE = 1e-3  # As a share of the expected information.
LEAST_SHARE = 1e-3


class Pairs(NamedTuple):
    """The rows that lie some distance apart in their cluster, as places in (row, cluster).

    `weight` is how often each pair counts, and `classes` says which parameter it has.
    """

    first: tuple[slice, slice]
    second: tuple[slice, slice]
    classes: Array
    weight: Array


@dataclass(frozen=True, eq=False, kw_only=True)
class BinaryCovariance(WorkingCovariance):
    """The rows are weighted by the estimated odds ratios, unless those would not do.

    Attributes:
        pooled: Whether their median stands for all, and is at most the number of pairs. That is
            about what adding a half to an empty cell would give.
        share: That of the log odds ratios which is used.
    """

    variance: Variance[Family]
    structure: OddsRatios
    pooled: bool = False
    share: float = 1.0

    def prepared(self, blocks: Parts[Block], visits: pd.Index) -> Self:
        structure = self.structure.prepare(outline_of(blocks, visits))
        if structure.outline.largest > MAX_ROWS:
            raise DataError(
                f"gee.OddsRatios takes clusters of up to {MAX_ROWS:,} binary rows, and one has "
                f"{structure.outline.largest:,}. Use corr='exchangeable', which has no limit."
            )
        ready = replace(self, structure=structure)
        *counts, fractions = blocks.total(ready._count)
        if fractions:
            raise not_binary()
        return replace(ready, counts=Counts(*counts))

    def standardize(
        self, fitted: Fitted, residuals: Array, block: Block, point: Point
    ) -> tuple[Array, Array, Moments]:
        scale = block.scale()
        factor = (1 if scale is None else scale) / np.sqrt(self.row_variance(fitted.mu, point))
        residuals *= factor
        seen = block.only_observed(residuals)
        sums = np.zeros((4, self.structure.size))
        if point.alpha is not None and self.structure.alpha is None:
            sums[:3] = self.alpha_terms(fitted.mu, block, point.alpha).sum(axis=2)
            sums[3] = sums[1] * point.alpha  # So that `next_alpha` knows where it steps from.
        return factor * fitted.slopes, residuals, Moments(np.dot(seen, seen), sums, NO_PARAMETERS)

    def alpha_terms(self, mu: Array, block: Block, alpha: Array) -> Array:
        """The score for α, and its expected and observed information, as (parameter, cluster)."""
        fold = block.layout.fold
        chance = fold(1 - block.y + (2 * block.y - 1) * mu)
        sign = fold(2 * block.y - 1)
        terms = np.zeros((3, len(alpha), len(block.clusters)))
        for first, second, classes, weight in self.pairs(block):
            # With each row's own outcome as the event, the odds ratio inverts where they differ.
            agree = sign[first] * sign[second]
            both = both_events(chance[first], chance[second], np.exp(agree * alpha[classes]))
            expected, (seen, *others, opposite) = log_slopes(chance[first], chance[second], both)
            bend = seen**2 + opposite**2 - others[0] ** 2 - others[1] ** 2
            own = terms[..., first[1]]
            own[0] += self._by_class(weight * agree * seen, classes)
            own[1] += self._by_class(weight * expected, classes)
            own[2] += self._by_class(weight * seen * (seen - bend), classes)
        return terms

    def pairs(self, block: Block) -> Iterator[Pairs]:
        counted = block.root_copies()
        height, width = counted.shape
        visits = block.layout.positions if self.structure.by_visit else counted
        for clusters, distance in product(spans(width, CHUNK_PAIRS // height), range(1, height)):
            first = slice(None, -distance), clusters
            second = slice(distance, None), clusters
            classes = self.structure.classes(visits[first], visits[second])
            yield Pairs(first, second, classes, counted[first] * counted[second])

    def decorrelate(self, columns: Array, fitted: Fitted, block: Block, point: Point) -> Array:
        layout = block.layout
        if point.alpha is None or layout.height == 1 or not np.isfinite(fitted.mu).all():
            return layout.fold(columns)
        places = None if self.structure.by_visit else np.log(fitted.mu / (1 - fitted.mu))[None]
        with_probes = layout.fold(np.vstack([columns, _probes(layout)]))
        whitened = whiten(with_probes, layout, self.between(fitted.mu, layout, point), places)
        level, last = np.square(whitened[-2:]).sum(axis=1)
        if (level > MAX_WEIGHT_RATIO * layout.sizes).any() or last.max() > 1 / NEARLY_SINGULAR:
            raise np.linalg.LinAlgError("nearly singular")
        return whitened[:-2]

    def between(self, mu: Array, layout: Layout, point: Point) -> Between:
        assert point.alpha is not None
        visits = layout.unfold(layout.positions) if self.structure.by_visit else None
        rarer = np.minimum(mu, 1 - mu)  # As the event, it keeps every digit.
        factor = np.copysign(1, 0.5 - mu) / np.sqrt(mu * (1 - mu))
        used = self.in_use(point.alpha)

        def correlations(first: Array, second: Array) -> Array:
            classes = 0 if visits is None else self.structure.classes(visits[first], visits[second])
            scale = factor[first] * factor[second]
            ratio = np.exp(np.sign(scale) * used[classes])
            left = rarer[first]
            right = rarer[second]
            return ((both_events(left, right, ratio) - left * right) * scale)[None, None]

        return correlations

    def in_use(self, alpha: Array) -> Array:
        """The log odds ratios that weight the rows."""
        if self.structure.alpha is not None:
            return alpha
        if self.pooled:
            pairs = self.counts.pairs
            most = np.log1p(pairs[pairs > 0].mean())
            alpha = np.full(len(alpha), np.median(alpha[pairs > 0]).clip(-most, most))
        return self.share * alpha.clip(-STRONGEST, STRONGEST)

    @property
    def n_noisy(self) -> int:
        if not (self.estimates_alpha and self.structure.by_visit):
            return 0
        return int(np.count_nonzero(self.counts.pairs))

    def held_alpha(self) -> Array | None:
        return self.structure.held()

    def next_alpha(self, moments: Moments, free: int) -> Array:
        score, expected, observed, weighted = moments.pairs
        expected = np.where(expected > 0, expected, np.inf)
        # Newton's step, as scoring creeps or cycles where a table has a cell that is nearly empty.
        step = score / np.maximum(observed, LEAST_CURVATURE * expected)
        return weighted / expected + step.clip(-MAX_STEP, MAX_STEP)

    def feasible_alpha(self, alpha: Array) -> Array:
        return alpha.clip(-INFINITE, INFINITE)

    def weakened(self) -> Self | None:
        if self.structure.alpha is not None or self.share < LEAST_SHARE:
            return None
        return replace(self, share=self.share / 2)

    def fallback(self) -> Self | None:
        return None if self.pooled or not self.estimates_alpha else replace(self, pooled=True)

    def row_variance(self, mu: Array, point: Point) -> Array:
        return self.variance.family.variance(mu)

    def quasi_likelihood(self, y: Array, mu: Array, point: Point) -> Array:
        return self.variance.family.quasi_likelihood(y, mu)

    def correlation(self, purpose: str) -> Correlation:
        raise DataError(
            f"{purpose} needs one matrix for all clusters. Under gee.OddsRatios the correlation "
            "depends on each row's probability; `alpha` holds the odds ratios."
        )

    def parameters(self, alpha: Array) -> Parameters:
        ratios = np.exp(alpha)
        if self.structure.alpha is None:
            ratios = np.select([alpha >= INFINITE, alpha <= -INFINITE], [np.inf, 0.0], ratios)
        pairs = self.counts.pairs.round().astype(int)
        return Parameters(self.structure.labels(), ratios, not self.structure.by_visit, pairs)

    def warnings(self, point: Point, infeasible_alpha: Array | None, moments: Moments) -> list[str]:
        assert point.alpha is not None
        used = self.in_use(point.alpha)
        if np.array_equal(used, point.alpha):
            return []

        return [
            f"The estimated odds ratios, {rounded(self.parameters(point.alpha).values)}, would "
            "make the working correlation invalid (not positive definite) or nearly singular, so "
            f"the rows are weighted by {rounded(np.exp(used))}. {WHAT_HOLDS}"
        ]

    def _count(self, block: Block) -> tuple[float, float, Array, int]:
        unit = block.root_copies()
        pairs = np.zeros(self.structure.size)
        for each in self.pairs(block):
            pairs += self._by_class(each.weight, each.classes).sum(axis=1)
        fractions = np.count_nonzero((block.y > 0) & (block.y < 1))
        return *count_rows(unit, unit, block.layout), pairs, int(fractions)

    def _by_class(self, values: Array, classes: Array) -> Array:
        """Sums as (parameter, cluster)."""
        if not self.structure.by_visit:
            return values.sum(axis=0)[None]
        width = values.shape[1]
        slots = (classes * width + np.arange(width)).ravel()
        return np.bincount(slots, values.ravel(), self.structure.size * width).reshape(-1, width)


def not_binary() -> DataError:
    return DataError(
        "gee.OddsRatios needs an outcome of 0 or 1 in each row, and not a proportion or counts of "
        "trials. Give each trial a row, or use corr='exchangeable'."
    )


def _probes(layout: Layout) -> Array:
    """Columns that grow without bound under a nearly singular matrix: ones, and the last row."""
    probes = np.zeros((2, layout.present.size))
    probes[0] = layout.unfold(layout.present)
    probes[1, cell_numbers(layout)[layout.sizes - 1, np.arange(len(layout.sizes))]] = 1
    return probes
