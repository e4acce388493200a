"""The kernel: Σ DᵀV⁻¹(y − μ) as a sum over blocks, from whatever parts make the model."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gee.base.arrays import Array, flatten, gram
from gee.base.parts import Parts
from gee.data.blocks import Block
from gee.marginal.covariance import WorkingCovariance
from gee.marginal.derivatives import standardized
from gee.marginal.mean import Mean
from gee.marginal.penalty import Penalty
from gee.marginal.state import Drift, Fitted, Moments, Point, Sums


@dataclass(frozen=True, eq=False)
class Equation:
    """`metric` is the parameters' mean squared effect on the linear predictor."""

    blocks: Parts[Block]
    metric: Array
    mean: Mean
    covariance: WorkingCovariance
    penalty: Penalty

    @property
    def n_profiled(self) -> int:
        """The parameters of the mean that a pass solves for by itself, beside θ."""
        return 0

    def on(self, blocks: Parts[Block]) -> Self:
        """The same model on the same rows, under other weights."""
        visits = self.covariance.structure.outline.visits
        return replace(self, blocks=blocks, covariance=self.covariance.prepared(blocks, visits))

    def whitened(self, block: Block, point: Point) -> tuple[Array, Moments]:
        """The columns [D, y − μ] times a root of V⁻¹, as (column, row, cluster), and moments.

        They hold NaN if a mean is out of range.
        """
        fitted, slopes, residuals, moments = self.standardized(block, point)
        columns = self.mean.columns(fitted, slopes, residuals)
        return self.covariance.decorrelate(columns, fitted, block, point), moments

    def sums(self, point: Point, information: Array | None = None) -> Sums:
        """One pass, which is cheaper if it may reuse the `information` of a point nearby."""
        if information is not None and self.covariance.solves_quickly and not self.penalty.active:
            score, moments = self.blocks.total(lambda block: self._score(block, point))
            return Sums(information, score, Moments(*moments))

        def one_block(block: Block) -> tuple[Array, Moments]:
            columns, moments = self.whitened(block, point)
            return gram(flatten(columns)), moments

        products, moments = self.blocks.total(one_block)
        information = products[:-1, :-1]
        score = products[:-1, -1]
        if not self.penalty.active or not np.isfinite(information).all():
            return Sums(information, score, Moments(*moments))
        parts = self.mean, self.covariance, self.blocks
        added, curvature = self.penalty.score(*parts, point, information)
        return Sums(information, score + added, Moments(*moments), curvature)

    @property
    def has_exact_jacobian(self) -> bool:
        return self.mean.linear and self.covariance.differentiable and not self.penalty.active

    def score_and_jacobian(self, point: Point) -> tuple[Array, Array]:
        """The score and its exact derivative, with the working covariance's parameters held."""
        return self.blocks.total(lambda block: self._score_and_jacobian(block, point))

    def starts(self, space: Array) -> list[Array]:
        return self.mean.starts(self.blocks, space, self.penalty.active)

    def drift(self, point: Point, step: Array) -> Drift:
        return Drift() if self.penalty.active else self.mean.drift(self.blocks, point.theta, step)

    def at_boundary(self, point: Point) -> bool:
        return self.mean.at_boundary(self.blocks, point.theta)

    def standardized(self, block: Block, point: Point) -> tuple[Fitted, Array, Array, Moments]:
        """The mean, and its slopes and the weighted residuals before any correlation enters."""
        fitted = self.mean.in_block(block, point.theta)
        residuals = self.mean.observed(block.y) - fitted.mu
        slopes, residuals, moments = self.covariance.standardize(fitted, residuals, block, point)
        if (weight := block.residual_weight) is not None:
            # Before any correlation enters, D may share the weight. That makes the step Newton's
            # own, as the test of separation needs.
            if point.alpha is None:
                weight = np.sqrt(weight)
                slopes *= weight
            residuals *= weight
        return fitted, slopes, residuals, moments

    def _score(self, block: Block, point: Point) -> tuple[Array, Moments]:
        fitted, slopes, residuals, moments = self.standardized(block, point)
        slopes *= self.covariance.solve(residuals[None], block, point)[0]
        return np.dot(fitted.x, slopes), moments

    def _score_and_jacobian(self, block: Block, point: Point) -> tuple[Array, Array]:
        rows = standardized(self.mean, self.covariance, block, point)
        weight = 1 if block.residual_weight is None else block.residual_weight
        both = np.vstack([rows.x * (rows.residual_slope * weight), rows.residuals * weight])
        solved = self.covariance.solve(both, block, point)
        products = np.dot(rows.x * rows.scale, solved.T)
        through_design = rows.x * (rows.scale_slope * solved[-1]) @ rows.x.T
        return products[:, -1], products[:, :-1] + through_design


def by_cluster(columns: Array, axes: Array) -> Array:
    """The design of whitened (column, row, cluster) along `axes`, as (cluster, row, parameter)."""
    _, height, width = columns.shape
    cells = flatten(columns)[:-1].T @ axes
    if columns.strides[1] < columns.strides[2]:
        return cells.reshape(width, height, -1)
    return cells.reshape(height, width, -1).swapaxes(0, 1)
