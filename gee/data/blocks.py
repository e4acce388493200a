"""Rows gathered into dense, cache-sized blocks of clusters."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from gee.base.arrays import Array
from gee.base.parts import Parts
from gee.correlation.layout import Layout
from gee.data.panel import sort_rows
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
    frequency: Array | None = None  # How often each cluster counts, in resampling.
    dropout_weight: Array | None = None  # Multiplies the residual alone; zero where unseen.

    def __sizeof__(self) -> int:
        """Dask spills to disk by this."""
        return self.x.nbytes + 4 * self.y.nbytes

    def observed(self) -> Array:
        """Which cells hold a real outcome."""
        present = self.layout.unfold(self.layout.present)
        return present if self.dropout_weight is None else present & (self.dropout_weight > 0)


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
        root_weight = None if rows.weight is None else np.sqrt(rows.weight[cells])
        if layout.padded:
            root_weight = layout.unfold(layout.present) * (
                1.0 if root_weight is None else root_weight
            )
        return Block(
            layout=layout,
            x=design.fill(rows.encoded, cells, storage[number].reshape(width, -1)),
            y=rows.y[cells],
            offset=None if rows.offset is None else rows.offset[cells],
            root_weight=root_weight,
            rows=cells,
            clusters=clusters,
            labels=rows.labels,
        )

    return Parts(range(len(groups))).collect(gather)


def _plan(sizes: Array, cells: int) -> Iterator[slice]:
    """Cut clusters of falling size into runs that fill a block without much padding."""
    total = int(sizes.sum())
    if total > cells / 2:  # An even number of equal blocks keeps two cores busy.
        cells = -(-total // (2 * -(-total // (2 * cells))))
    start = 0
    while start < len(sizes):
        height = sizes[start]
        candidates = sizes[start : start - (-cells // height)]
        count = len(candidates)
        if candidates[-1] < height:
            count = int(np.searchsorted(np.cumsum(height - candidates), MAX_PADDING, side="right"))
        yield slice(start, start + count)
        start += count
