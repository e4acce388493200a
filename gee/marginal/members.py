"""The kernel with a batch axis: equations that differ only in their outcomes or cluster weights.

Arrays end in the axis of these members. A structure sees each member's clusters as further clusters
of one wide block, each with its own α.
"""

from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any, NamedTuple, Self

import numpy as np

from gee.base.arrays import Array, inverse_root
from gee.base.batches import member_gram
from gee.base.parts import add
from gee.correlation.ar1 import AR1
from gee.correlation.exchangeable import Exchangeable
from gee.correlation.independence import Independence
from gee.correlation.layout import Layout
from gee.data.blocks import Block
from gee.marginal.conventions import Convention
from gee.marginal.dispersion import Dispersion
from gee.marginal.equation import Equation
from gee.marginal.scalar_covariance import ScalarCovariance
from gee.marginal.scalar_mean import ScalarMean
from gee.marginal.state import Counts, Moments

STRUCTURES = (Independence, Exchangeable, AR1)  # Those whose α may differ between clusters.
BATCH_VALUES = 300_000  # Of the whitened columns, so that they stay in cache.
BATCH_SIZES = (24, 256)
MAX_WORK = 400_000  # Cells times columns squared. Past this, a single fit's BLAS is as quick.


def batch_size(equation: Equation) -> int:
    """How many members to solve at once; zero if the model has no batched form, or needs none."""
    mean = equation.mean
    working = equation.covariance
    if type(equation) is not Equation or equation.blocks.distributed or equation.penalty.active:
        return 0
    if type(mean) is not ScalarMean or not mean.link.keeps_within(*mean.bounds):
        return 0
    if type(working) is not ScalarCovariance or type(working.structure) not in STRUCTURES:
        return 0
    if type(working.convention) is not Convention:
        return 0
    if type(working.dispersion_model) is not Dispersion:
        return 0
    if not all(equation.blocks.collect(_is_plain)):
        return 0
    cells = equation.blocks.tally(lambda block: len(block.y))
    width = len(equation.metric) + 1
    if cells * width * max(width, 8) > MAX_WORK:
        return 0
    return int(np.clip(BATCH_VALUES // (cells * width), *BATCH_SIZES))


def _is_plain(block: Block) -> bool:
    return block.residual_weight is None and block.layout.counts is None


class Tiling(NamedTuple):
    """The wide block. `slots` are its cells' places once each cluster's gaps move to its end."""

    layout: Layout
    slots: Array | None = None
    sources: Array | None = None  # The inverse of `slots`.


@dataclass(frozen=True, eq=False)
class MemberBlock:
    """A block whose cells run in the order (row, cluster). What members share has a last axis of 1.

    Attributes:
        x: The design as (column, cell), along the members' axes.
        root_copies: The root of how often each cell counts; zero in padding and in gaps.
        has_gaps: Whether some outcomes are missing.
    """

    layout: Layout
    x: Array
    y: Array
    offset: Array | None
    root_weight: Array | None
    root_copies: Array
    has_gaps: bool = False

    def take(self, members: Array) -> Self:
        y = self.y if self.y.shape[1] == 1 else self.y.take(members, axis=1)
        return replace(self, y=y, root_copies=self.root_copies.take(members, axis=1))

    @cached_property
    def scale(self) -> Array:
        return self.root_copies if self.root_weight is None else self.root_copies * self.root_weight

    def tile(self, values: Array) -> Array:
        """(..., cell, member) as the wide block's (..., row, cluster)."""
        leading = values.shape[:-2]
        if self.tiling.sources is not None:
            values = values.reshape(*leading, -1).take(self.tiling.sources, axis=-1)
        return values.reshape(*leading, self.layout.height, -1)

    def untile(self, values: Array) -> Array:
        """(row, cluster) of the wide block as (cell, member)."""
        if self.tiling.slots is not None:
            values = values.take(self.tiling.slots)
        return values.reshape(self.root_copies.shape)

    def for_clusters(self, alpha: Array) -> Array:
        """The members' α as that of each cluster in the wide block."""
        return np.tile(alpha, len(self.layout.sizes))

    @cached_property
    def tiling(self) -> Tiling:
        count = self.root_copies.shape[1]
        height = self.layout.height
        positions = self.layout.positions.repeat(count, axis=1)
        if not self.has_gaps:
            return Tiling(Layout(self.layout.sizes.repeat(count), height, positions))
        seen = self.root_copies.reshape(height, -1) > 0
        rank = seen.cumsum(axis=0)
        sizes = rank[-1]
        rows = np.arange(height)[:, None]
        slots = np.where(seen, rank - 1, sizes + rows - rank) * len(sizes) + np.arange(len(sizes))
        sources = np.empty(slots.size, int)
        sources[slots.ravel()] = np.arange(slots.size)
        if positions.size:
            positions = positions.take(sources).reshape(height, -1)
            positions = np.maximum.accumulate(positions * (rows < sizes), axis=0)
        # A cluster with no outcome keeps one row, of zeros.
        return Tiling(Layout(np.maximum(sizes, 1), height, positions), slots, sources)


class Standardized(NamedTuple):
    """∂μ/∂η and y − μ over the root of each cell's variance, and μ."""

    slopes: Array
    residuals: Array
    mu: Array


@dataclass(frozen=True, eq=False)
class Members:
    """A batch of equations. Its parameters z have the metric I, and θ = `axes` · z."""

    mean: ScalarMean
    shared: ScalarCovariance
    axes: Array
    blocks: list[MemberBlock]

    @classmethod
    def of(cls, equation: Equation, each: list[tuple[Array | None, Array]]) -> "Members":
        """From each block's outcomes as (cell, member), or None for its own, and cluster weights.

        The weights are (cluster, member). An outcome is NaN where it is missing.
        """
        assert isinstance(equation.mean, ScalarMean)
        assert isinstance(equation.covariance, ScalarCovariance)
        axes = inverse_root(equation.metric).T
        pairs = zip(equation.blocks.in_memory("A batch"), each, strict=True)
        blocks = [_member_block(block, axes, *own) for block, own in pairs]
        return cls(equation.mean, equation.covariance, axes, blocks)

    @property
    def count(self) -> int:
        return self.blocks[0].root_copies.shape[1]

    def n_groups(self) -> Array:
        """How many clusters each member has rows in."""
        shaped = (b.root_copies.reshape(b.layout.height, -1, self.count) for b in self.blocks)
        return reduce(add, (each.any(axis=0).sum(axis=0) for each in shaped))

    def take(self, members: Array) -> "Members":
        return replace(self, blocks=[block.take(members) for block in self.blocks])

    @cached_property
    def covariance(self) -> ScalarCovariance:
        """The working covariance, with each member's own counts."""
        counted = (self._products(block, block.root_copies) for block in self.blocks)
        rows, pairs = reduce(add, counted)
        return replace(self.shared, counts=Counts(rows, rows, pairs))

    def start_variance(self) -> Array:
        """The parameters of each member's variance function."""
        return self.shared.start_variance()[:, None].repeat(self.count, axis=1)

    def at(self, z: Array, variance: Array) -> list[Standardized]:
        return [self.standardized(each, self.predictor(each, z), variance) for each in self.blocks]

    def predictor(self, block: MemberBlock, z: Array) -> Array:
        eta = block.x.T @ z
        if block.offset is not None:
            eta += block.offset
        return eta

    def standardized(self, block: MemberBlock, eta: Array, variance: Array) -> Standardized:
        # A user's link may count on arrays of one axis.
        mu, slopes = (each.reshape(eta.shape) for each in self.mean.response(eta.ravel()))
        factor = block.scale / np.sqrt(self.shared.variance.of_members(mu, variance))
        residuals = block.y - mu
        residuals *= factor
        factor *= slopes
        return Standardized(factor, residuals, mu)

    def moments(self, rows: list[Standardized], variance: Array) -> Moments:
        def one_block(block: MemberBlock, each: Standardized) -> tuple[Any, ...]:
            of_variance = self.shared.variance.moments(each.residuals, each.mu, variance)
            return *self._products(block, each.residuals), of_variance

        return Moments(*reduce(add, map(one_block, self.blocks, rows)))

    def score(self, rows: list[Standardized], alpha: Array | None) -> Array:
        """As (parameter, member). None for α is independence."""

        def one_block(block: MemberBlock, each: Standardized) -> Array:
            solved = each.residuals
            if alpha is not None and len(alpha):
                tiled = block.tile(solved[None].copy())
                own = block.for_clusters(alpha)
                solved = block.untile(self.shared.structure.solve(tiled, block.tiling.layout, own))
            return block.x @ (each.slopes * solved)

        return reduce(add, map(one_block, self.blocks, rows))

    def information(self, rows: list[Standardized], alpha: Array | None) -> Array:
        """As (parameter, parameter, member)."""

        def one_block(block: MemberBlock, each: Standardized) -> Array:
            if alpha is None or not len(alpha):
                return (block.x[:, None] * block.x) @ np.square(each.slopes)
            return member_gram(self._whiten(block, block.x[:, :, None] * each.slopes, alpha))

        return reduce(add, map(one_block, self.blocks, rows))

    def whitened(self, rows: list[Standardized], alpha: Array) -> list[Array]:
        """Each block's [D, y − μ] times a root of V⁻¹, as (column, row, cluster, member)."""

        def one_block(block: MemberBlock, each: Standardized) -> Array:
            columns = np.empty((len(block.x) + 1, *each.slopes.shape))
            np.multiply(block.x[:, :, None], each.slopes, out=columns[:-1])
            columns[-1] = each.residuals
            return self._whiten(block, columns, alpha)

        return list(map(one_block, self.blocks, rows))

    def _whiten(self, block: MemberBlock, columns: Array, alpha: Array) -> Array:
        if len(alpha):
            own = block.for_clusters(alpha)
            columns = self.shared.structure.whiten(block.tile(columns), block.tiling.layout, own)
        return columns.reshape(len(columns), block.layout.height, -1, self.count)

    def _products(self, block: MemberBlock, values: Array) -> tuple[Any, Array]:
        """The sum of squares, and that of the products in each class of pairs."""
        squares = np.einsum("nb,nb->b", values, values)
        if isinstance(self.shared.structure, Independence):
            return squares, np.empty((0, self.count))
        sums = self.shared.structure.pair_sums(block.tile(values), block.tiling.layout)
        return squares, sums.reshape(len(sums), -1, self.count).sum(axis=1)


def _member_block(block: Block, axes: Array, outcomes: Array | None, copies: Array) -> MemberBlock:
    layout = block.layout
    cells = layout.fold(np.arange(len(block.y))).ravel()
    one_copy = block.one_copy().root_copies()
    root_copies = (one_copy[:, :, None] * np.sqrt(copies)).reshape(len(cells), -1)
    y = block.y[cells, None] if outcomes is None else outcomes[cells]
    gaps = np.isnan(y)
    if has_gaps := bool(gaps.any()):
        root_copies = root_copies * ~gaps
        y = np.where(gaps, 0.0, y)
    offset = None if block.offset is None else block.offset[cells, None]
    root_weight = None if block.root_weight is None else block.root_weight[cells, None]
    x = axes.T @ block.x[:, cells]
    return MemberBlock(layout, x, y, offset, root_weight, root_copies, has_gaps)
