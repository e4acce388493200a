"""Satterthwaite's df where a wide factor is an ordinary term."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from gee.base.arrays import Array
from gee.sandwich.df import JointDF, welch
from gee.sandwich.satterthwaite import Satterthwaite
from gee.wide.df import RowDF
from gee.wide.few_clusters import FewClustersDF
from gee.wide.solution import AbsorbedSolution

NO_PART = 1e-20  # As a share of a contrast's variance.
DOMINANT = 0.25  # One level's share, from which the closed form of the df holds.
MAX_DIFFUSE = 40  # Each contrast without such a level takes a pass over the rows.
MAX_EXACT_CLUSTERS = 40  # Each contrast's exact df take a matrix between the clusters.


@dataclass(frozen=True, eq=False)
class SparseDF:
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
