"""No correlation."""

from dataclasses import dataclass

import numpy as np

from gee.base.arrays import Array
from gee.correlation.layout import Layout
from gee.correlation.structure import Correlation


@dataclass(frozen=True)
class Independence(Correlation):
    """Rows are weighted as if uncorrelated. The sandwich still allows for clustering."""

    name = "independence"
    axis = None

    def matrix(self, alpha: Array, first: Array, second: Array) -> Array:
        return np.zeros(())

    def pair_sums(self, values: Array, layout: Layout) -> Array:
        return np.empty((0, values.shape[1]))

    def smallest_eigenvalue(self, alpha: Array) -> float:
        return 1.0

    def whiten(self, columns: Array, layout: Layout, alpha: Array) -> Array:
        return columns

    solve = whiten
