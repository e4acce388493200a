"""Exchangeable within subgroups, and between the subgroups of a cluster."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from gee.base.arrays import Array
from gee.base.parts import Largest
from gee.correlation.exchangeable import MAX_WEIGHT_RATIO, all_pairs
from gee.correlation.layout import Layout, Outline
from gee.correlation.structure import NEARLY_SINGULAR, Correlation


@dataclass(frozen=True)
class Nested(Correlation):
    """Two correlations: within a subgroup (a class, a period) and between subgroups of a cluster.

    `subgroup` names the column. `alpha=(within, between)` holds them fixed.
    """

    subgroup: Any = field()
    alpha: Any = None
    name = "nested"
    axis = "subgroup"
    _largest_subgroup = 1

    def prepare(self, outline: Outline) -> Self:
        largest = outline.total(lambda layout, _: Largest(layout.runs.sizes.max()))
        return self.replace(outline=outline, _largest_subgroup=int(largest.value))

    def labels(self, count: int) -> list[str]:
        return [f"within {self.subgroup}", f"between {self.subgroup}"]

    def matrix(self, alpha: Array, first: Array, second: Array) -> Array:
        return np.where(first == second, alpha[0], alpha[1])

    def example(self) -> Array:
        def widest(layout: Layout, _: Array) -> list[Array]:
            column = np.argmax(layout.sizes)
            return [layout.positions[: layout.sizes[column], column]]

        return max(self.outline.total(widest), key=len)

    def pair_sums(self, values: Array, layout: Layout) -> Array:
        subgroups = layout.runs
        squares = subgroups.by_cluster(subgroups.sums(layout.unfold(values)) ** 2)
        within = (squares - np.einsum("mk,mk->k", values, values)) / 2
        return np.array([within, all_pairs(values) - within])

    def smallest_eigenvalue(self, alpha: Array) -> float:
        """Exact for balanced clusters, and of the right sign for any."""
        within, between = alpha
        of_subgroup = 1 - within + min(within - between, 0) * self._largest_subgroup
        if between >= 0 or of_subgroup <= 0:
            return min(1 - within, of_subgroup)

        def worst(layout: Layout, _: Array) -> Largest:
            subgroups = layout.runs
            precision = subgroups.by_cluster(subgroups.sizes / _eigenvalue(subgroups.sizes, alpha))
            return Largest(-np.min(layout.sizes / precision + between * layout.sizes))

        return min(1 - within, of_subgroup, -self.outline.total(worst).value)

    def mend(self, alpha: Array) -> Array:
        within, between = alpha
        if within > 1 - NEARLY_SINGULAR:
            alpha = 0.95 / within * alpha
        # Any smaller eigenvalue than 1 − within belongs to the largest cluster or subgroup alone.
        margin = min(1 - alpha[0], 1)
        if self.smallest_eigenvalue(alpha) >= margin / MAX_WEIGHT_RATIO:
            return alpha
        within = max(alpha[0], -0.5 / max(self._largest_subgroup - 1, 1))
        between = float(np.clip(between, 0, max(within, 0)))
        return np.array([within, between])

    def whiten(self, columns: Array, layout: Layout, alpha: Array) -> Array:
        return self._transform(columns, layout, alpha, power=0.5)

    def solve(self, columns: Array, layout: Layout, alpha: Array) -> Array:
        return self._transform(columns, layout, alpha, power=1)

    def _transform(self, columns: Array, layout: Layout, alpha: Array, power: float) -> Array:
        """R = D + between·11ᵀ with D exchangeable by subgroup: undo D, then the rank-one part."""
        subgroups = layout.runs
        sizes = subgroups.sizes
        cluster = subgroups.cluster
        eigenvalue = _eigenvalue(sizes, alpha)
        precision = subgroups.by_cluster(sizes / eigenvalue)
        shrink = (1 - (1 + alpha[1] * precision) ** -power) / precision
        rescale = (1 - alpha[0]) ** -power
        for column in columns:
            sums = subgroups.sums(layout.unfold(column))
            common = (shrink * subgroups.by_cluster(sums / eigenvalue))[cluster]
            means = sums / sizes
            shift = (means - common) * eigenvalue**-power - means * rescale
            column *= rescale
            column += layout.fold(shift[subgroups.index])
        return np.multiply(columns, layout.present, out=columns) if layout.padded else columns


def _eigenvalue(sizes: Array, alpha: Array) -> Array:
    """That of D along a subgroup's mean."""
    return 1 - alpha[0] + sizes * (alpha[0] - alpha[1])
