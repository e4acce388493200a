"""A wide factor that is an ordinary term: it is solved as if absorbed, and then reported.

The solver's parameters z are the other terms and then the levels, scaled so that the information
is I. Whatever has no sparse form here asks the dense equation, whose blocks are made as needed.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from gee.base.arrays import Array, gram, spans
from gee.base.parts import Parts
from gee.correlation.layout import Layout
from gee.data.blocks import Block, block_cells
from gee.marginal.adjusted import Adjusted
from gee.marginal.nuisance import Nuisance
from gee.marginal.solution import ROUNDING, MarginalSolution
from gee.sandwich.corrections import POWERS
from gee.sandwich.covariance import BlindDirections
from gee.sandwich.df import DegreesOfFreedom
from gee.sandwich.influence import Batch, Influence
from gee.sandwich.leverage import CHUNK_VALUES, Leverage
from gee.sandwich.satterthwaite import Satterthwaite
from gee.wide.hat import Hat
from gee.wide.nuisance import AdjustedForLevels, SparseAdjusted, SparseNuisance
from gee.wide.solution import AbsorbedSolution
from gee.wide.sparse_df import SparseDF

BIAS_TOLERANCE = 1e-4


class SparseSolution(MarginalSolution):
    """`basis` takes z to the user's coefficients."""

    def __init__(self, absorbed: AbsorbedSolution, basis: Array) -> None:
        vars(self).update(vars(absorbed))
        for name in ("leverage", "sandwich"):
            vars(self).pop(name, None)
        self.absorbed = absorbed
        self.basis = basis
        root = absorbed.root
        information = root.system.diagonal
        levels = np.sqrt(information) * root.profiled.memory.profile.effects
        self.estimate = np.append(np.linalg.solve(absorbed.axes, absorbed.estimate), levels)
        self.point = replace(absorbed.point, theta=self.estimate)
        identity = np.eye(len(basis))
        self.information = self.inverse_information = self.axes = identity
        self.model_based = self.dispersion * identity
        self.rounding = ROUNDING * absorbed.moments.squares / self.n_obs * identity
        self._bias_bound = np.inf
        blocks = _dense_blocks(absorbed.hat)
        self.equation = replace(
            absorbed.equation, blocks=blocks, metric=identity / sum(information)
        )
        self.converged = replace(absorbed.converged, equation=self.equation, point=self.point)

    @cached_property
    def sandwich(self) -> Array:  # type: ignore[override]
        return _Steps(self.absorbed.hat, 0).squares()

    def squares(self, name: str) -> Array | None:
        if name in ("kc", "md"):
            return _Steps(self.absorbed.hat, POWERS[name]).squares()
        return super().squares(name)

    @property
    def scores(self) -> Influence:
        return _Steps(self.absorbed.hat, 0).influence()

    def influence_through(self, slopes: Array) -> Influence:
        return _Steps(self.absorbed.hat, 0).influence(slopes)

    @cached_property
    def leverage(self) -> Leverage:
        return _SparseLeverage(**vars(self.own_leverage()), absorbed=self.absorbed)

    @property
    def nuisance(self) -> Nuisance:
        absorbed = self.absorbed
        return SparseNuisance(**vars(super().nuisance), narrow=absorbed.nuisance, hat=absorbed.hat)

    @property
    def adjusted(self) -> Adjusted:
        hat = self.absorbed.hat
        narrow = AdjustedForLevels(**vars(self.absorbed.nuisance), axes=hat.axes, hat=hat)
        return SparseAdjusted(**vars(super().nuisance), axes=self.axes, narrow=narrow, hat=hat)

    def satterthwaite(self, influence: Influence) -> DegreesOfFreedom:
        return SparseDF(self.absorbed, Satterthwaite(self.leverage))


@dataclass(frozen=True, eq=False)
class _Steps:
    """Each cluster's influence on z, with its residuals corrected by a `power` of I − H."""

    hat: Hat
    power: float

    @cached_property
    def _parts(self) -> tuple[Array, sparse.csr_array]:
        blocks = self.hat.blocks
        rows = [block.corrected(self.power) for block in blocks]
        pairs = zip(blocks, rows, strict=True)
        dense = np.vstack([block.products(block.design, own)[:, :, 0] for block, own in pairs])
        return dense, self.hat.in_levels(rows)[0]

    def squares(self) -> Array:
        dense, levels = self._parts
        mixed = levels.T @ dense
        return np.block([[gram(dense.T), mixed.T], [mixed, (levels.T @ levels).toarray()]])

    def influence(self, slopes: Array | None = None) -> Influence:
        """On z, or on functions of it with these `slopes`."""
        blocks = self.hat.root.profiled.blocks.items
        codes = np.concatenate([block.clusters for block in blocks])
        labels = blocks[0].labels

        def batch(some: slice) -> Batch:
            dense, levels = self._parts
            if slopes is None:
                return Batch(labels, codes[some], np.hstack([dense[some], levels[some].toarray()]))
            in_others, in_levels = np.split(slopes.T, [dense.shape[1]])
            return Batch(labels, codes[some], dense[some] @ in_others + levels[some] @ in_levels)

        step = max(CHUNK_VALUES // self.hat.root.system.dummies.size, 1_000)
        return Influence(Parts(spans(len(codes), step)).lazy_map(batch))


@dataclass(frozen=True, eq=False, kw_only=True)
class _SparseLeverage(Leverage):
    absorbed: AbsorbedSolution

    def corrected(self, power: float) -> Influence:
        return _Steps(self.absorbed.hat, power).influence()

    @cached_property
    def bias(self) -> float:
        """The largest eigenvalue of ΣHᵢ², where Hᵢ is sparse in the levels."""
        from scipy.sparse.linalg import LinearOperator, eigsh  # Slow to import.

        hat = self.absorbed.hat
        if len(hat.alone):
            return 1.0
        shares = hat.by_cell([each.shares for each in hat.cells[0]])
        diagonal = (shares**2).sum(axis=0)
        # Each cluster's FᵢᵀZᵢ as rows, and the columns of ΣHᵢ² for the other terms.
        mixed = sparse.vstack(hat.in_levels(hat.designs), "csr")
        spread = [block.leveraged() for block in hat.blocks]
        corner = sum(design.T @ own for design, own in zip(hat.designs, spread, strict=True))
        edge = np.array([each.sum(axis=0) for each in hat.in_levels(spread)])

        def times(vector: Array) -> Array:
            others, levels = np.split(vector.ravel(), [len(edge)])
            in_levels = others @ edge + diagonal * levels + mixed.T @ (mixed @ levels)
            return np.append(corner @ others + edge @ levels, in_levels)

        size = len(self.axes)
        squared = LinearOperator((size, size), times, dtype=float)
        start = np.random.default_rng(0).normal(size=size)
        return float(eigsh(squared, 1, v0=start, tol=BIAS_TOLERANCE)[0][0])

    @cached_property
    def blind(self) -> BlindDirections | None:
        if self.absorbed.leverage.blind:
            return super().blind
        levels = len(self.absorbed.axes) + self.absorbed.hat.alone
        noise = self.precision * self.axes
        return BlindDirections(self.axes[:, levels], noise) if len(levels) else None


def _dense_blocks(hat: Hat) -> Parts[Block]:
    """The blocks with a column for each of z, in parts that stay small."""
    profiled = hat.root.profiled
    scales = np.sqrt(hat.root.system.variances)
    size = len(hat.axes)
    cells = block_cells(size + len(scales))

    def dense(part: tuple[int, slice]) -> Block:
        number, clusters = part
        block = profiled.blocks.items[number]
        sizes = block.layout.sizes[clusters]
        layout = Layout(sizes, block.layout.height)

        def take(values: Array) -> Array:
            return layout.unfold(block.layout.fold(values)[..., clusters])

        levels = take(profiled.dummies.blocks[number].over_cells(0))
        x = np.zeros((size + len(scales), len(levels)))
        x[:size] = hat.axes.T @ take(block.x)
        x[size + levels, np.arange(len(levels))] = scales[levels]
        positions = block.layout.positions
        return replace(
            block,
            layout=replace(layout, positions=positions[:, clusters]),
            x=x,
            y=take(block.y),
            offset=None if block.offset is None else take(block.offset),
            root_weight=None if block.root_weight is None else take(block.root_weight),
            rows=take(block.rows),
            clusters=block.clusters[clusters],
        )

    return Parts(
        (number, clusters)
        for number, block in enumerate(profiled.blocks.items)
        for clusters in spans(len(block.clusters), cells // block.layout.height)
    ).lazy_map(dense)
