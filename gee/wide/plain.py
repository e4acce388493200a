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
from gee.sandwich.df import DegreesOfFreedom, JointDF, welch
from gee.sandwich.influence import Batch, Influence
from gee.sandwich.leverage import CHUNK_VALUES, Leverage
from gee.sandwich.satterthwaite import Satterthwaite
from gee.wide.df import RowDF
from gee.wide.few_clusters import FewClustersDF
from gee.wide.hat import Hat
from gee.wide.nuisance import AdjustedForLevels, SparseAdjusted, SparseNuisance
from gee.wide.solution import AbsorbedSolution

NO_PART = 1e-20  # As a share of a contrast's variance.
DOMINANT = 0.25  # One level's share, from which the closed form of the df holds.
MAX_DIFFUSE = 40  # Each contrast without such a level takes a pass over the rows.
MAX_EXACT_CLUSTERS = 40  # Each contrast's exact df take a matrix between the clusters.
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
        return _SparseDF(self.absorbed, Satterthwaite(self.leverage))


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


@dataclass(frozen=True, eq=False)
class _SparseDF:
    """Exact among few clusters, for the other terms, and for a mean over many levels.

    Otherwise one level leads, and Welch's rule adds the levels' part, which has a closed form.
    """

    absorbed: AbsorbedSolution
    dense: Satterthwaite

    label = Satterthwaite.label

    def each(self, contrasts: Array) -> Array:
        absorbed = self.absorbed
        if absorbed.n_groups <= MAX_EXACT_CLUSTERS:
            return self._exact.each(contrasts)
        squares = np.square(contrasts)
        leading = squares[:, len(absorbed.axes) :].max(axis=1) / squares.sum(axis=1)
        diffuse = (leading > NO_PART) & (leading < DOMINANT)
        df = self._by_parts(contrasts)
        if 0 < diffuse.sum() <= MAX_DIFFUSE:
            exact = RowDF(absorbed.hat, self._on_rows, absorbed.leverage.of_levels)
            df[diffuse] = exact.each(contrasts[diffuse])
        return df

    def _on_rows(self, number: int, contrasts: Array) -> Array:
        hat = self.absorbed.hat
        others, levels = np.split(contrasts, [len(hat.axes)], axis=1)
        rows = hat.effects_on_rows(number, levels * np.sqrt(hat.root.system.variances))
        return rows + hat.designs[number] @ others.T

    def _by_parts(self, contrasts: Array) -> Array:
        absorbed = self.absorbed
        others, levels = self._split(contrasts)
        variances = np.column_stack([np.square(others @ absorbed.axes).sum(1), levels.sum(1)])
        df = np.full(variances.shape, np.inf)
        apart = variances[:, 1] <= NO_PART * variances[:, 0]
        mixed = ~apart & (variances[:, 0] > 0)
        if apart.any():
            df[apart, 0] = absorbed.satterthwaite().each(others[apart])
        if mixed.any():
            df[mixed, 0] = absorbed.rough_df().each(others[mixed])
        own = levels[~apart]
        with np.errstate(divide="ignore", invalid="ignore"):
            df[~apart, 1] = own.sum(axis=1) ** 2 / np.einsum("ql,ql->q", own @ self._form, own)
        return welch(variances, df).clip(1, absorbed.n_groups - 1)

    def joint(self, contrasts: Array) -> JointDF:
        others, levels = self._split(contrasts)
        if (levels.sum(axis=1) <= NO_PART * np.square(contrasts).sum(axis=1)).all():
            return self.absorbed.satterthwaite().joint(others)
        return self.dense.joint(contrasts)

    def _split(self, contrasts: Array) -> tuple[Array, Array]:
        """Contrasts of the other terms' θ, and the squared parts in the levels."""
        axes = self.absorbed.axes
        others = np.linalg.solve(axes.T, contrasts[:, : len(axes)].T).T
        return others, np.square(contrasts[:, len(axes) :])

    @cached_property
    def _exact(self) -> FewClustersDF:
        return FewClustersDF.of(self.absorbed.hat)

    @cached_property
    def _form(self) -> sparse.csr_array | Array:
        """tr Ω² as a quadratic form in those squares. A cell's share s gives t = s/√(1 − s)."""
        hat = self.absorbed.hat
        cells = [each.open_shares for each in hat.cells[0]]
        shares = hat.by_cell(cells)
        couplings = hat.by_cell([each / np.sqrt(1 - each) for each in cells])
        squared = couplings**2
        form = shares.T @ shares - squared.T @ squared + (couplings.T @ couplings) ** 2
        return form if hat.root.system.dummies.whole[0] else form.toarray()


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
