"""Exchangeable within subgroups, and between the subgroups of each level above them."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from gee.base.arrays import Array
from gee.base.parts import Largest
from gee.correlation import hierarchy
from gee.correlation.exchangeable import MAX_WEIGHT_RATIO, all_pairs, grouped_pairs
from gee.correlation.layout import Layout, Outline
from gee.correlation.structure import NEARLY_SINGULAR, WELL_CLEAR, Correlation


class Hierarchical(Correlation):
    """A correlation for each level of `Layout.nesting`, innermost first, and one for the rest."""

    takes_counts = True
    _largest_subgroup = 1.0

    def prepare(self, outline: Outline) -> Self:
        largest = outline.total(lambda layout, _: Largest(layout.nesting[0].sizes.max()))
        return self.replace(outline=outline, _largest_subgroup=largest.value)

    def pair_sums(self, values: Array, layout: Layout) -> Array:
        within = [grouped_pairs(values, layout, runs) for runs in layout.nesting]
        return np.diff([*within, all_pairs(values, layout)], axis=0, prepend=0)

    def lower_bounds(self, alpha: Array, partners: Array) -> Array:
        # A level's mean has the variance 1 + Σ partners · α, over that level and those inside it.
        inside = np.cumsum(partners * alpha.clip(min=0)) - partners * alpha.clip(min=0)
        return -(1 + inside) / np.maximum(partners, 1)

    def smallest_eigenvalue(self, alpha: Array) -> float:
        """Exact for balanced clusters, and of the right sign for any."""
        if alpha[0] >= 1 or (hierarchy.components(alpha) >= 0).all():
            return 1 - alpha[0]
        worst = self.outline.total(lambda layout, _: Largest(-hierarchy.smallest(layout, alpha)))
        return -worst.value

    def mend(self, alpha: Array) -> Array:
        if alpha[0] > 1 - NEARLY_SINGULAR:
            alpha = (1 - WELL_CLEAR) / alpha[0] * alpha
        # Any smaller eigenvalue than 1 − within belongs to the largest cluster or subgroup alone.
        margin = min(1 - alpha[0], 1)
        if self.smallest_eigenvalue(alpha) >= margin / MAX_WEIGHT_RATIO:
            return alpha
        within = max(alpha[0], -0.5 / max(self._largest_subgroup - 1, 1))
        falling = np.minimum.accumulate(alpha.clip(min=0))
        return np.append(within, falling[1:])

    def whiten(self, columns: Array, layout: Layout, alpha: Array) -> Array:
        return hierarchy.transform(columns, layout, alpha, twice=False)

    def solve(self, columns: Array, layout: Layout, alpha: Array) -> Array:
        return hierarchy.transform(columns, layout, alpha, twice=True)

    def example(self) -> Array:
        def widest(layout: Layout, _: Array) -> list[Array]:
            column = np.argmax(layout.people)
            places = layout.places[: layout.sizes[column], column]
            if layout.counts is None:
                return [places]
            ends = np.cumsum(layout.counts[: len(places), column]).round().astype(int)
            return [places.repeat(np.diff(ends, prepend=0), axis=0)]

        return max(self.outline.total(widest), key=len)

    def dense(self, alpha: Array, positions: Array) -> Array:
        """`positions` are `Layout.places`, as (..., row, level)."""
        entries = self.matrix(alpha, positions[..., :, None, :], positions[..., None, :, :])
        return np.where(np.eye(positions.shape[-2], dtype=bool), 1.0, entries)

    def matrix(self, alpha: Array, first: Array, second: Array) -> Array:
        shared = np.logical_and.accumulate(first == second, axis=-1).sum(axis=-1)
        return alpha[::-1][shared]


@dataclass(frozen=True)
class Nested(Hierarchical):
    """Subgroups within clusters, to any depth: pupils in rooms in a school.

    `subgroup` names a column, or lists several with the outermost first. There is a correlation
    within each level, from the innermost outwards, and a last one between the outermost subgroups.
    `alpha` holds them fixed, in that order: for one level, `(within, between)`.
    """

    subgroup: Any = field()
    alpha: Any = None
    name = "nested"
    axis = "subgroup"

    def on_columns(self, subgroups: tuple[str, ...], time: str | None) -> Self:
        return self.replace(subgroup=subgroups if len(subgroups) > 1 else subgroups[0])

    def labels(self, count: int) -> list[str]:
        levels = self.subgroup if isinstance(self.subgroup, tuple) else (self.subgroup,)
        return [*(f"within {level}" for level in reversed(levels)), f"between {levels[0]}"]
