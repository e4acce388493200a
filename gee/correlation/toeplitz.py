"""One correlation for each distance between visits."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from gee.base.arrays import Array
from gee.base.errors import DataError
from gee.base.options import whole_number
from gee.correlation.layout import Layout, Outline
from gee.correlation.structure import MAX_DENSE_ROWS, Correlation


@dataclass(frozen=True)
class Toeplitz(Correlation):
    """A correlation for each lag up to `lags`, and zero beyond (m-dependent).

    By default every lag has its own. `alpha`, one value a lag, holds them fixed.
    """

    lags: int | None = None
    alpha: Any = None
    name = "toeplitz"
    stationary = True
    linear = True

    _lags = 0  # Those of `lags` that the data have.

    def __post_init__(self) -> None:
        if self.lags is not None:
            whole_number("lags", self.lags)

    def prepare(self, outline: Outline) -> Self:
        prepared = super().prepare(outline)
        if prepared.reach > MAX_DENSE_ROWS:
            raise DataError(
                f"corr='toeplitz' takes clusters that span up to {MAX_DENSE_ROWS:,} visits, and "
                f"one spans {prepared.reach:,}. Use 'ar1', which has one parameter and no limit."
            )
        lags = self.lags or (prepared.reach if self.alpha is None else np.size(self.alpha))
        return prepared.replace(_lags=min(lags, prepared.reach - 1))

    def labels(self, count: int) -> list[str]:
        return [f"lag {lag + 1}" for lag in range(count)]

    def matrix(self, alpha: Array, first: Array, second: Array) -> Array:
        return np.concatenate([[1], alpha, [0]]).take(np.abs(first - second), mode="clip")

    def pair_sums(self, values: Array, layout: Layout) -> Array:
        return lag_sums(values, layout, self._lags)


def lag_sums(values: Array, layout: Layout, lags: int) -> Array:
    """Σ vⱼvₖ over pairs 1, 2, …, `lags` visits apart, as (lag, cluster)."""
    grid = on_grid(values, layout, layout.positions - layout.positions[0])
    sums = np.zeros((lags, grid.shape[1]))
    for lag in range(1, min(lags + 1, len(grid))):
        sums[lag - 1] = np.einsum("mk,mk->k", grid[lag:], grid[:-lag])
    return sums


def on_grid(values: Array, layout: Layout, slots: Array, height: int = 0) -> Array:
    """Values at their slots in a (slot, cluster) array, with zero for a skipped one."""
    width = len(layout.sizes)
    height = height or slots.max() + 1
    cells = slots * width + np.arange(width)
    return np.bincount(cells.ravel(), values.ravel(), height * width).reshape(height, width)
