"""The robust t statistic of a treatment, under every allocation at once.

The fit under the null hypothesis does not depend on the allocation. Each allocation's refit is one
scoring step from it, which needs only sums of what each cluster would give under each sequence.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import null_space

from gee.base.arrays import Array, inverse_root, spans
from gee.data.blocks import Block
from gee.marginal.equation import by_cluster
from gee.marginal.scoring import Converged, solve
from gee.marginal.solution import MarginalSolution
from gee.trials.sequences import Sequences

CHUNK_VALUES = 500_000
COLLINEAR = 1e-10


@dataclass(frozen=True, eq=False)
class Products:
    """Each cluster's, of the whitened treatment x, other terms N (with ΣNᵀN = I) and residuals e.

    Those with x are (cluster, sequence, ...). `root` is the R with RᵀR = NᵀN, as (row, cluster,
    term). It has no more rows than the largest cluster, which keeps a model of many terms quick.
    """

    xx: Array
    xe: Array
    xn: Array
    root: Array
    ne: Array

    @cached_property
    def inverse_nn(self) -> Array:
        """Of the sum over the clusters."""
        return np.linalg.inv(np.tensordot(self.root, self.root, ((0, 1), (0, 1))))


@dataclass(frozen=True, eq=False)
class Statistic:
    """`coefficient` is the treatment's place, and `to_design` its column's share in each of x's."""

    solution: MarginalSolution
    sequences: Sequences
    coefficient: int
    to_design: Array
    doses: Array  # The column's value, as (sequence, period).

    def under(self, effect: float, allocations: Array) -> Array:
        """Its value for each of these, if the treatment has that effect."""
        products = self._products(self._fit_null(effect), effect)
        values_each = products.xx.size + math.prod(products.root.shape[:2])
        parts = spans(len(allocations), max(CHUNK_VALUES // values_each, 1))
        return np.concatenate([refit(products, allocations[part]) for part in parts])

    def _fit_null(self, effect: float) -> Converged:
        solution = self.solution
        distance = effect - solution.basis[self.coefficient] @ solution.estimate
        start = solution.estimate + distance * self._direction
        return solve(solution.equation, solution.control, start, self._others)

    @cached_property
    def _direction(self) -> Array:
        """The step in θ that raises the effect by one, and moves the fit least."""
        row = self.solution.basis[self.coefficient]
        step = self.solution.inverse_information @ row
        return step / (row @ step)

    @cached_property
    def _others(self) -> Array:
        """The steps that leave it alone."""
        axes = self.solution.axes
        return axes @ null_space((self.solution.basis[self.coefficient] @ axes)[None])

    def _products(self, null: Converged, effect: float) -> Products:
        equation = null.equation
        sequences = self.sequences
        others = self._others
        if others.size:
            others = others @ inverse_root(others.T @ null.sums.information @ others).T
        axes = np.column_stack([self._direction, others])

        def one_block(block: Block) -> tuple[Any, ...]:
            period = sequences.period[block.rows]
            own = self.doses[sequences.observed[sequences.cluster[block.rows]], period]
            with_treatment = []
            for doses in self.doses:
                # The offset keeps the means, so only the treatment's column of D changes.
                change = doses[period] - own
                offset = (0 if block.offset is None else block.offset) - effect * change
                dealt = replace(block, x=block.x + self.to_design[:, None] * change, offset=offset)
                columns, _ = equation.whitened(dealt, null.point)
                both = np.concatenate(
                    [by_cluster(columns, axes), columns[-1].T[:, :, None]], axis=2
                )
                with_treatment.append(both[:, None, :, 0] @ both)
            cluster = sequences.cluster[block.layout.fold(block.rows)[0]]
            n = both[:, :, 1:-1]
            ne = n.mT @ both[:, :, -1:]
            return cluster, np.hstack(with_treatment), np.linalg.qr(n, mode="r"), ne[:, :, 0]

        clusters, xs, roots, nes = zip(*equation.blocks.collect(one_block), strict=True)
        order = np.argsort(np.concatenate(clusters))
        height = max(each.shape[1] for each in roots)
        padded = [np.pad(each, ((0, 0), (0, height - each.shape[1]), (0, 0))) for each in roots]
        x = np.concatenate(xs)[order]
        return Products(
            xx=x[:, :, 0],
            xe=x[:, :, -1],
            xn=np.ascontiguousarray(x[:, :, 1:-1]),
            root=np.ascontiguousarray(np.concatenate(padded)[order].swapaxes(0, 1)),
            ne=np.concatenate(nes)[order],
        )


def refit(products: Products, allocations: Array) -> Array:
    """The estimate over its sandwich SE, after one step, for each (allocation, cluster)."""
    n_clusters, n_sequences, n_terms = products.xn.shape
    dealt = np.arange(n_clusters) * n_sequences + allocations
    xx = products.xx.ravel()[dealt]
    xn = products.xn.reshape(products.xx.size, n_terms)
    is_dealt = np.zeros((len(dealt), len(xn)))
    np.put_along_axis(is_dealt, dealt, 1, axis=1)
    # The treatment's column less its regression on the other terms.
    slopes = is_dealt @ xn @ products.inverse_nn
    fitted = np.tensordot(slopes, products.root, (1, 2))
    information = xx - 2 * np.take_along_axis(slopes @ xn.T, dealt, axis=1)
    information += np.einsum("ark,ark->ak", fitted, fitted)
    scores = products.xe.ravel()[dealt] - slopes @ products.ne.T

    total = information.sum(axis=1)
    is_estimable = total > COLLINEAR * xx.sum(axis=1)
    step = scores.sum(axis=1) / np.where(is_estimable, total, np.inf)
    spread = np.linalg.norm(scores - step[:, None] * information, axis=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.nan_to_num(step * total / spread)
