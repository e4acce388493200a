"""The robust t statistic of a treatment, under every allocation at once.

The fit under the null hypothesis does not depend on the allocation. Each allocation's refit is one
scoring step from it, which needs only sums of what each cluster would give under each sequence.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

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


class Products(NamedTuple):
    """Each cluster's, of the whitened treatment x, other terms N (with ΣNᵀN = I) and residuals e.

    Those with x are (cluster, sequence, ...).
    """

    xx: Array
    xe: Array
    xn: Array
    nn: Array
    ne: Array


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
        parts = spans(len(allocations), CHUNK_VALUES // (products.ne.size + len(products.ne)))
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

        def one_block(block: Block) -> tuple[Array, ...]:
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
            return cluster, np.hstack(with_treatment), both[:, :, 1:-1].mT @ both[:, :, 1:]

        found = zip(*equation.blocks.collect(one_block), strict=True)
        cluster, with_treatment, with_others = map(np.concatenate, found)
        x = with_treatment[np.argsort(cluster)]
        n = with_others[np.argsort(cluster)]
        return Products(x[:, :, 0], x[:, :, -1], x[:, :, 1:-1], n[:, :, :-1], n[:, :, -1])


def refit(products: Products, allocations: Array) -> Array:
    """The estimate over its sandwich SE, after one step, for each (allocation, cluster)."""
    dealt = np.arange(allocations.shape[1]), allocations
    xx = products.xx[dealt]
    xn = products.xn[dealt]
    # The treatment's column less its regression on the other terms.
    slopes = np.linalg.solve(products.nn.sum(axis=0), xn.sum(axis=1).T).T
    squares = (slopes[:, :, None] * slopes[:, None]).reshape(len(slopes), -1)
    information = xx - 2 * np.einsum("akq,aq->ak", xn, slopes)
    information += squares @ products.nn.reshape(len(products.nn), -1).T
    scores = products.xe[dealt] - slopes @ products.ne.T

    total = information.sum(axis=1)
    is_estimable = total > COLLINEAR * xx.sum(axis=1)
    step = scores.sum(axis=1) / np.where(is_estimable, total, np.inf)
    spread = np.linalg.norm(scores - step[:, None] * information, axis=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.nan_to_num(step * total / spread)
