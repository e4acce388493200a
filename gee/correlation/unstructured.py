"""One correlation for each pair of visits."""

from dataclasses import dataclass
from itertools import combinations
from typing import Any, Self

import numpy as np

from gee.base.arrays import Array, gram
from gee.base.errors import DataError
from gee.correlation.layout import Layout, Outline
from gee.correlation.structure import Correlation
from gee.correlation.toeplitz import on_grid

MAX_VISITS = 45  # 990 parameters
NO_VARIANCE = 1e-12  # As a share of the mean over all visits.


@dataclass(frozen=True)
class Unstructured(Correlation):
    """A correlation for each pair of visits.

    To hold them fixed, pass the upper triangle, row by row, as `alpha`.
    """

    alpha: Any = None
    name = "unstructured"
    linear = True

    @property
    def ordered(self) -> bool:  # type: ignore[override]
        return self.alpha is not None  # Given values go to the pairs by position.

    def prepare(self, outline: Outline) -> Self:
        visits = len(outline.visits)
        if visits > MAX_VISITS:
            raise DataError(
                f"corr='unstructured' over {visits:,} visits would estimate "
                f"{visits * (visits - 1) // 2:,} correlations; the limit is {MAX_VISITS} visits. "
                "Use 'ar1', 'exchangeable' or gee.Toeplitz(lags=...), or pass a visit column as "
                "`time`."
            )
        return super().prepare(outline)

    def labels(self, count: int) -> list[str]:
        return [f"{first}, {second}" for first, second in combinations(self.outline.visits, 2)]

    def matrix(self, alpha: Array, first: Array, second: Array) -> Array:
        upper = np.zeros((len(self.outline.visits),) * 2)
        upper[self._pairs] = alpha
        return (upper + upper.T)[first, second]

    def pair_sums(self, values: Array, layout: Layout) -> Array:
        grid = self._on_grid(values, layout)
        first, second = self._classes
        return grid[first] * grid[second]

    def pair_totals(self, values: Array, layout: Layout) -> Array:
        return gram(self._on_grid(values, layout))[self._classes]

    def _on_grid(self, values: Array, layout: Layout) -> Array:
        return on_grid(values, layout, layout.positions, len(self.outline.visits))

    @property
    def _pairs(self) -> tuple[Array, ...]:
        return np.triu_indices(len(self.outline.visits), 1)

    @property
    def _classes(self) -> tuple[Array, ...]:
        return self._pairs


class StandardizedUnstructured(Unstructured):
    """The correlation of residuals that are standardised by visit.

    After the classes of pairs come those of each visit with itself.
    """

    def variances(self, means: Array) -> Array:
        """Each visit's mean square, from those of all classes."""
        return means[len(self._pairs[0]) :]

    def estimate(self, means: Array, counts: Array) -> Array:
        first, second = self._pairs
        variances = self.variances(means)
        spread = np.sqrt(np.where(variances > NO_VARIANCE, variances, np.inf))
        return means[: len(first)] / (spread[first] * spread[second])

    @property
    def _classes(self) -> tuple[Array, ...]:
        visits = np.arange(len(self.outline.visits))
        return tuple(np.concatenate([each, visits]) for each in self._pairs)


def can_standardize(corr: Correlation) -> bool:
    """Whether `StandardizedUnstructured` is another estimate of this structure."""
    return type(corr) is Unstructured and corr.alpha is None
