"""The working covariance V of a marginal model: how it whitens a block, and how it is updated."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from gee.base.arrays import Array
from gee.base.errors import listing
from gee.base.parts import Largest, Parts
from gee.correlation.layout import Layout, Outline
from gee.correlation.structure import Association, Correlation
from gee.data.blocks import Block
from gee.data.sample import Sample
from gee.marginal.state import Counts, Fitted, Moments, Point
from gee.marginal.variance import NO_PARAMETERS, Variance

WHAT_HOLDS = (
    "The standard errors do not need the right correlation, but the estimates can be biased if "
    "the chance that an outcome is missing depends on other outcomes."
)


class Parameters(NamedTuple):
    """The association's parameters as users see them. `single` ones need no axis."""

    labels: list[str]
    values: Array
    single: bool = False
    pairs: Array | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class WorkingCovariance(ABC):
    """Variance function × dispersion × association. The whitening leaves out the dispersion."""

    variance: Variance[Any]
    structure: Association
    fixed_dispersion: float | None
    counts: Counts = field(default_factory=lambda: Counts(0, 0, np.empty(0)))
    differentiable = False  # Whether `derivatives.standardized` applies to it.

    def prepared(self, blocks: Parts[Block], visits: pd.Index) -> Self:
        """A copy with its structure and counts fitted to the blocks' present weights."""

        def count(block: Block) -> tuple[float, float]:
            unit = block.root_copies()
            return count_rows(unit, unit, block.layout)

        rows, weight = blocks.total(count)
        structure = self.structure.prepare(outline_of(blocks, visits))
        return replace(self, structure=structure, counts=Counts(rows, weight, NO_PARAMETERS))

    @abstractmethod
    def standardize(
        self, fitted: Fitted, residuals: Array, block: Block, point: Point
    ) -> tuple[Array, Array, Moments]:
        """∂μ/∂η and y − μ over the root of each row's variance, and the moments of the latter."""

    @abstractmethod
    def decorrelate(self, columns: Array, fitted: Fitted, block: Block, point: Point) -> Array:
        """Standardised columns times a root of R⁻¹, as (column, row, cluster), in place."""

    @property
    def solves_quickly(self) -> bool:
        """Whether there is a `solve`, which gives the score without whitening the design."""
        return False

    def solve(self, columns: Array, block: Block, point: Point) -> Array:
        """R⁻¹ times (column, cell)."""
        raise NotImplementedError

    def dispersion(self, moments: Moments, free: int) -> float:
        """The estimate of φ, where `free` coefficients were estimated; 1 if V leaves it nothing."""
        return 1.0

    def start_variance(self) -> Array:
        """The first `Point.variance`."""
        return self.variance.start()

    def next_variance(self, point: Point, moments: Moments, free: int) -> Array:
        """A better one, from a pass at `point`."""
        return self.variance.update(point.variance, moments, self.counts.rows - free)

    def feasible_variance(self, parameters: Array) -> Array:
        """The nearest that is allowed."""
        return self.variance.feasible(parameters)

    def cell_dispersion(self, block: Block, point: Point) -> Array | float:
        """Each cell's dispersion over φ."""
        return 1.0

    @property
    def estimates_alpha(self) -> bool:
        """Whether the solver estimates α from pairs of rows."""
        return self.structure.alpha is None and bool(self.counts.pairs.any())

    @property
    def n_noisy(self) -> int:
        """How many estimated parameters can make enough noise for the default to allow for it."""
        return 0

    @property
    def corrects_leverage(self) -> bool:
        """Whether α comes from `Adjusted` residuals, and not from `next_alpha`."""
        return False

    def held_alpha(self) -> Array | None:
        """The α that the solver leaves alone; None if it comes from `next_alpha`."""
        return np.empty(0)

    def next_alpha(self, moments: Moments, free: int) -> Array:
        """The estimate from a pass, which may not be valid."""
        return np.empty(0)

    def feasible_alpha(self, alpha: Array) -> Array:
        """`alpha` itself if it is usable; otherwise a value well clear of singularity."""
        return alpha

    def weakened(self) -> Self | None:
        """What to try if this turns out not to be positive definite."""
        return None

    def fallback(self) -> Self | None:
        """What to prepare and try, in place of a fit that failed or whose α was infeasible."""
        return None

    def relative_dispersion(self, point: Point, sample: Sample) -> Array | float:
        """Each kept row's dispersion over φ."""
        return 1.0

    @abstractmethod
    def row_variance(self, mu: Array, point: Point) -> Array:
        """That of each element of y, up to φ and the weights."""

    @abstractmethod
    def quasi_likelihood(self, y: Array, mu: Array, point: Point) -> Array:
        """Each row's, under independence, for an outcome as μ estimates it."""

    @abstractmethod
    def correlation(self, purpose: str) -> Correlation:
        """The structure, or an error that names the `purpose` if it is no one matrix."""

    @abstractmethod
    def parameters(self, alpha: Array) -> Parameters:
        """The association in use."""

    def warnings(self, point: Point, infeasible_alpha: Array | None, moments: Moments) -> list[str]:
        """Where the association in use is not the one that was estimated."""
        return []


def outline_of(blocks: Parts[Block], visits: pd.Index) -> Outline:
    def sizes(block: Block) -> tuple[Largest, Array, float]:
        copies = block.copies()
        return Largest(block.layout.people.max()), copies @ block.layout.people, copies.sum()

    def total(function: Callable[[Layout, Array], Any]) -> Any:
        return blocks.total(lambda block: function(block.layout, block.copies()))

    largest, rows, clusters = blocks.tally(sizes)
    return Outline(visits, round(largest.value), rows / clusters, total)


def count_rows(root_copies: Array, weighted: Array, layout: Layout) -> tuple[float, float]:
    """A block's rows, and their weight."""
    cells = layout.unfold(root_copies)
    return np.dot(cells, cells), np.dot(cells, layout.unfold(weighted))


def infeasible_warning(name: str, estimated: Array, used: Array) -> str:
    changed = estimated != used
    where = "" if changed.all() else f" in {changed.sum()} of its {changed.size} values"
    return (
        f"The estimate of the {name} correlation, alpha = {rounded(estimated[changed])}{where}, "
        "would make the working correlation invalid (not positive definite) or nearly singular, "
        f"so the fit uses {rounded(used[changed])}. {WHAT_HOLDS}"
    )


def rounded(values: Array) -> str:
    """The first few parameters, for a warning."""
    return listing([float(f"{value:.4g}") for value in values], 6)
