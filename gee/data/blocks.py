"""Rows gathered into dense, cache-sized blocks of clusters."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from gee.base.arrays import Array
from gee.base.parts import Parts
from gee.correlation.layout import Layout
from gee.data.panel import sort_rows
from gee.data.sample import Sample
from gee.formula.design import Design, Encoded, check_size

BLOCK_VALUES = 400_000  # 3 MB: large enough to hide Python's overhead, small enough for cache.
MAX_PADDING = 1_500  # This many cells cost about as much as one more block.


@dataclass(frozen=True, eq=False)
class Block:
    """Clusters of similar size. Arrays run over cells, which `layout.fold` arranges.

    Padding repeats a cluster's last row, with zero weight.
    """

    layout: Layout
    x: Array  # (column, cell)
    y: Array
    offset: Array | None
    root_weight: Array | None
    rows: Array  # Each cell's row in the sample.
    clusters: Array  # Codes into `labels`.
    labels: pd.Index
    frequency: Array | None = None  # How often each cluster counts.
    residual_weight: Array | None = None  # The W of DᵀV⁻¹W(y − μ); zero for a missing outcome.
    z: Array | None = None  # The design of the dispersion, as (column, cell).

    def observed(self) -> Array:
        """Which cells hold a real outcome."""
        present = self.layout.unfold(self.layout.present)
        return present if self.residual_weight is None else present & (self.residual_weight > 0)

    def only_observed(self, values: Array) -> Array:
        """Values that are zero in padding, with zero for a missing outcome too."""
        return values if self.residual_weight is None else values * (self.residual_weight > 0)

    def counted(self) -> Array | None:
        """The cells that enter the equation; None if all do, as padding repeats real rows."""
        if self.frequency is None and self.residual_weight is None:
            return None
        return self.layout.unfold(self.layout.fold(self.observed()) & (self.copies() > 0))

    def copies(self) -> Array:
        """How often each cluster counts."""
        return np.ones(len(self.clusters)) if self.frequency is None else self.frequency

    def one_copy(self) -> Self:
        return self if self.frequency is None else replace(self, frequency=None)

    def root_copies(self) -> Array:
        """The root of how often each observed row counts, as (row, cluster)."""
        observed = self.layout.weigh(self.layout.fold(self.observed()))
        return observed * (1.0 if self.frequency is None else np.sqrt(self.frequency))

    def scale(self) -> Array | None:
        """The root of each cell's precision weight and frequency together; None for all ones."""
        if self.frequency is None:
            return self.root_weight
        scale = np.ones(len(self.y)) if self.root_weight is None else self.root_weight.copy()
        self.layout.fold(scale)[...] *= np.sqrt(self.frequency)
        return scale

    def root_total_weight(self) -> Array | None:
        """`scale`, with the root of the weight on the residual too."""
        scale = self.scale()
        if self.residual_weight is None:
            return scale
        return np.sqrt(self.residual_weight) * (1 if scale is None else scale)


@dataclass(frozen=True, eq=False)
class Rows:
    """One partition's numbers, before they are gathered. `order` groups them by cluster."""

    encoded: Encoded
    y: Array
    offset: Array | None
    weight: Array | None
    clusters: Array
    labels: pd.Index
    order: Array
    positions: Array | None
    inner: Array | None = None  # (level, row)
    copies: Array | None = None  # By cluster.


def columns_over(design: Design, sample: Sample) -> Array:
    """The design as (column, kept row)."""
    check_size(design, sample.size)
    encoded = design.evaluate(design.formula.factors, sample.table, sample.size)
    return design.fill(encoded, slice(None), np.empty((len(design.names), sample.size)))


def block_cells(width: int) -> int:
    return int(np.clip(BLOCK_VALUES // (width + 1), 2_048, 50_000))


def build_blocks(rows: Rows, design: Design, values_per_cell: int = 1) -> list[Block]:
    """`values_per_cell` says how many times wider than the design the solver's arrays are."""
    width = len(design.names)
    check_size(design, len(rows.order))
    every_row = len(rows.order) == len(rows.clusters)
    sizes = np.bincount(rows.clusters if every_row else rows.clusters[rows.order])
    starts = np.cumsum(sizes) - sizes
    by_size = sort_rows(sizes.max() - sizes)[: np.count_nonzero(sizes)]
    groups = [by_size[each] for each in _plan(sizes[by_size], block_cells(width * values_per_cell))]
    ends = np.cumsum([width * sizes[group[0]] * len(group) for group in groups])
    storage = np.split(np.empty(ends[-1]), ends[:-1])  # One allocation gets huge pages.

    def gather(number: int) -> Block:
        clusters = groups[number]
        layout = Layout(sizes[clusters], int(sizes[clusters[0]]))
        within = np.arange(layout.height)[:, None]
        if layout.padded:
            within = np.minimum(within, layout.sizes - 1)
        cells = rows.order[layout.unfold(starts[clusters] + within)]
        if rows.positions is not None:
            layout = Layout(layout.sizes, layout.height, layout.fold(rows.positions[cells]))
        if rows.inner is not None:
            layout = replace(layout, inner=layout.fold(rows.inner.take(cells, axis=1)))
        root_weight = None if rows.weight is None else np.sqrt(rows.weight[cells])
        if layout.padded:
            present = layout.unfold(layout.present)
            root_weight = present * (1.0 if root_weight is None else root_weight)
        return Block(
            layout=layout,
            x=design.fill(rows.encoded, cells, storage[number].reshape(width, -1)),
            y=rows.y[cells],
            offset=None if rows.offset is None else rows.offset[cells],
            root_weight=root_weight,
            rows=cells,
            clusters=clusters,
            labels=rows.labels,
            frequency=None if rows.copies is None else rows.copies[clusters],
        )

    return Parts(range(len(groups))).collect(gather)


def _plan(sizes: Array, cells: int) -> Iterator[slice]:
    """Cut clusters of falling size into runs that fill a block without much padding."""
    total = int(sizes.sum())
    if total > cells / 2:  # An even number of equal blocks keeps two cores busy.
        n_blocks = 2 * math.ceil(total / (2 * cells))
        cells = math.ceil(total / n_blocks)
    start = 0
    while start < len(sizes):
        height = sizes[start]
        candidates = sizes[start : start + math.ceil(cells / height)]
        count = len(candidates)
        if candidates[-1] < height:
            count = int(np.searchsorted(np.cumsum(height - candidates), MAX_PADDING, side="right"))
        yield slice(start, start + count)
        start += count
