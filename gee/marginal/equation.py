"""Σ DᵀV⁻¹(y − μ) as a sum over blocks: what all kinds of outcome share."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from gee.base.arrays import Array, flatten, gram
from gee.base.parts import Largest, Parts
from gee.correlation.layout import Survey
from gee.correlation.structure import Correlation
from gee.data.blocks import Block
from gee.families.links import Link


@dataclass(frozen=True, eq=False)
class Point:
    """The parameters. `alpha=None` works under independence; `k` is the negative binomial's."""

    theta: Array
    alpha: Array | None = None
    k: float = 0.0


class Moments(NamedTuple):
    """Sums over Pearson residuals."""

    squares: float
    pairs: Array
    k_slope: float = 0.0  # Minus the derivative of `squares` in k.


class Sums(NamedTuple):
    """One pass. Neither the information nor the score is divided by φ."""

    information: Array
    score: Array
    moments: Moments


class Counts(NamedTuple):
    """The divisors of the moments."""

    rows: float
    weight: float
    pairs: Array


class Drift(NamedTuple):
    """What a step does to the rows whose outcome a mean can reach only at infinity.

    `closed` is the largest share of such a residual that it removes; below 1 proves that the
    estimate is finite. `against` is the largest move of any row away from its outcome, and
    `towards` the largest towards it.
    """

    closed: float
    against: float
    towards: float


@dataclass(frozen=True, eq=False, kw_only=True)
class Equation(ABC):
    blocks: Parts[Block]
    link: Link
    corr: Correlation
    metric: Array  # The parameters' mean squared effect on the linear predictor.
    geepack: bool = False
    counts: Counts = field(default_factory=lambda: Counts(0, 0, np.empty(0)))

    @abstractmethod
    def whitened(self, block: Block, point: Point) -> tuple[Array, Moments]:
        """The columns [D, y − μ] times a root of V⁻¹, as (column, row, cluster), and moments.

        They hold NaN if a mean is out of range.
        """

    @abstractmethod
    def starts(self, space: Array) -> list[Array]:
        """Starting values in the span of `space`, the best first and the safest last."""

    @abstractmethod
    def drift(self, point: Point, step: Array) -> Drift:
        """What `step` does to the rows, for the test of separation."""

    def at_boundary(self, point: Point) -> bool:
        """Whether a fitted mean lies at the edge of a range that the link does not enforce."""
        return False

    def next_k(self, point: Point, moments: Moments, free: int) -> float:
        return point.k

    def weakened(self) -> Self | None:
        """The equation to try if the working covariance turns out not to be positive definite."""
        return None

    def detached(self) -> Self:
        """The equation without its data: what a task on another machine needs."""
        if not self.blocks.distributed:
            return self
        survey = replace(self.corr.survey, total=sum)  # type: ignore[arg-type]
        return replace(self, blocks=Parts([]), corr=self.corr._knowing(survey=survey))

    def sums(self, point: Point, information: Array | None = None) -> Sums:
        """One pass. A subclass may save work by reusing the `information` of a point nearby."""
        light = self.detached()

        def one_block(block: Block) -> tuple[Array, Moments]:
            columns, moments = light.whitened(block, point)
            return gram(flatten(columns)), moments

        products, moments = self.blocks.total(one_block)
        return Sums(products[:-1, :-1], products[:-1, -1], Moments(*moments))

    def score_and_jacobian(self, point: Point) -> tuple[Array, Array]:
        """The score and its derivative, by central differences unless a subclass knows better."""
        steps = 1e-5 / np.sqrt(np.diag(self.metric))
        slopes = [
            self.sums(replace(point, theta=point.theta + shift)).score
            - self.sums(replace(point, theta=point.theta - shift)).score
            for shift in np.diag(steps)
        ]
        return self.sums(point).score, np.column_stack(slopes) / (2 * steps)

    def dispersion(self, moments: Moments, free: int) -> float:
        """φ, where `free` parameters were estimated."""
        return moments.squares / (self.counts.weight if self.geepack else self.counts.rows - free)

    def mean_products(self, moments: Moments, free: int) -> Array:
        """Each class's mean product of standardised residuals; zero if it has too few pairs."""
        divisor = self.counts.pairs - (0 if self.geepack else free)
        divisor = np.where(divisor > 1e-9, divisor, np.inf)
        return moments.pairs / (divisor * self.dispersion(moments, free))

    def prepared(self, visits: pd.Index) -> Self:
        """The equation with its structure and counts fitted to the blocks' present weights."""
        blocks = self.blocks

        def sizes(block: Block) -> tuple[Largest, Any, Any]:
            counted = frequency(block)
            size = block.layout.sizes
            return Largest(block.layout.height), counted @ size, counted.sum()

        largest, rows, clusters = blocks.tally(sizes)
        survey = Survey(visits, int(largest.value), rows / clusters, _LayoutSum(blocks))
        ready = replace(self, corr=self.corr.prepare(survey))
        light = ready.detached()

        def count(block: Block) -> tuple[float, float, Array]:
            unit, weight = light.units(block), light.pair_weight(block)
            weighted = unit if weight is None else unit * weight**2
            cells = block.layout.unfold
            pairs = light.corr.pair_totals(weighted, block.layout)
            return np.dot(cells(unit), cells(unit)), np.dot(cells(unit), cells(weighted)), pairs

        return replace(ready, counts=Counts(*blocks.total(count)))

    def units(self, block: Block) -> Array:
        """The root of how often each observed row counts, as (row, cluster)."""
        observed = block.layout.fold(block.observed())
        return observed * (1.0 if block.frequency is None else np.sqrt(block.frequency))

    def pair_weight(self, block: Block) -> Array | None:
        """geepack weights a pair by wⱼwₖ, which takes one more root of w on each residual."""
        if self.geepack and block.root_weight is not None:
            return block.layout.fold(block.root_weight)
        return None


@dataclass(frozen=True)
class _LayoutSum:
    blocks: Parts[Block]

    def __call__(self, function: Any) -> Any:
        return self.blocks.total(lambda block: function(block.layout, frequency(block)))


def frequency(block: Block) -> Array:
    return np.ones(len(block.clusters)) if block.frequency is None else block.frequency


def row_scale(block: Block) -> Array | None:
    """The root of each cell's weight and frequency together."""
    if block.frequency is None:
        return block.root_weight
    scale = np.ones(len(block.y)) if block.root_weight is None else block.root_weight.copy()
    block.layout.fold(scale)[...] *= np.sqrt(block.frequency)
    return scale


def dropout_factors(block: Block, point: Point) -> tuple[Any, Any]:
    """The factors on a row's design and on its residual.

    Before any correlation enters, they may share the weight. That makes the step Newton's own, as
    the test of separation needs.
    """
    assert block.dropout_weight is not None
    if point.alpha is None:
        return (np.sqrt(block.dropout_weight),) * 2
    return 1.0, block.dropout_weight


def counted_cells(block: Block) -> Array | None:
    """The cells that enter the equation; None if all do."""
    if block.frequency is None and block.dropout_weight is None:
        return None  # Padding repeats real rows.
    return block.layout.unfold(block.layout.fold(block.observed()) & (frequency(block) > 0))
