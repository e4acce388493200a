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


@dataclass(frozen=True)
class Unstructured(Correlation):
    """A correlation for each pair of visits. `alpha`, the upper triangle by rows, holds them."""

    alpha: Any = None
    name = "unstructured"
    ordered = False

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
        grid = on_grid(values, layout, layout.positions, len(self.outline.visits))
        return grid[self._pairs[0]] * grid[self._pairs[1]]

    def pair_totals(self, values: Array, layout: Layout) -> Array:
        return gram(on_grid(values, layout, layout.positions, len(self.outline.visits)))[
            self._pairs
        ]

    @property
    def _pairs(self) -> tuple[Array, ...]:
        return np.triu_indices(len(self.outline.visits), 1)
