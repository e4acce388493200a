"""An estimated covariance over visits, as the working covariance of a marginal model."""

from dataclasses import dataclass

import numpy as np

from gee.base.arrays import Array
from gee.base.errors import DataError
from gee.correlation.structure import Correlation
from gee.data.blocks import Block, columns_over
from gee.data.sample import Sample
from gee.formula.design import Design
from gee.marginal.covariance import Parameters, WorkingCovariance
from gee.marginal.state import Fitted, Moments, Point
from gee.marginal.variance import NO_PARAMETERS
from gee.repeated.matrices import Matrices
from gee.repeated.subjects import arms_of, inverse_roots, visits_of


@dataclass(frozen=True, eq=False, kw_only=True)
class VisitCovariance(WorkingCovariance):
    """The `matrices` at their `estimate`, which the solver holds. They leave nothing to φ.

    `arms` is the design that tells the arms apart, if there are several.
    """

    matrices: Matrices
    estimate: Array
    arms: Design | None
    fixed_dispersion: float | None = 1.0

    @property
    def variances(self) -> Array:
        """(arm, visit)."""
        return np.einsum("aii->ai", self.matrices.at(self.estimate))

    @property
    def correlations(self) -> Array:
        """(arm, visit, visit)."""
        return np.array([self.matrices.correlation(own) for own in self.estimate])

    @property
    def n_noisy(self) -> int:
        return self.estimate.size - 1

    def standardize(
        self, fitted: Fitted, residuals: Array, block: Block, point: Point
    ) -> tuple[Array, Array, Moments]:
        scale = block.scale()
        spread = np.sqrt(self.variances)[arms_of(block), visits_of(block, self.matrices)]
        factor = (1 if scale is None else scale) / spread
        residuals *= factor
        moments = Moments(np.dot(residuals, residuals), NO_PARAMETERS, NO_PARAMETERS)
        return factor * fitted.slopes, residuals, moments

    def decorrelate(self, columns: Array, fitted: Fitted, block: Block, point: Point) -> Array:
        layout = block.layout
        folded = layout.fold(columns)
        if point.alpha is None:
            return folded
        examples, pattern = layout.patterns
        visits = layout.fold(visits_of(block, self.matrices)).T[examples]
        by_pattern = self.correlations[:, visits[:, :, None], visits[:, None, :]]
        roots = inverse_roots(by_pattern, layout.present.T[examples])
        arms = layout.fold(arms_of(block))[0]
        folded[...] = (roots[arms, pattern] @ np.ascontiguousarray(folded.T)).T
        return folded

    def relative_dispersion(self, point: Point, sample: Sample) -> Array:
        arms = 0 if self.arms is None else columns_over(self.arms, sample).argmax(axis=0)
        visits = np.searchsorted(self.matrices.used, sample.take(sample.panel.visit))
        return self.variances[arms, visits]

    def row_variance(self, mu: Array, point: Point) -> Array:
        return np.ones_like(mu)

    def quasi_likelihood(self, y: Array, mu: Array, point: Point) -> Array:
        return self.variance.family.quasi_likelihood(y, mu)

    def correlation(self, purpose: str) -> Correlation:
        raise DataError(f"{purpose} is not defined for an MMRM. See its `residual_covariance`.")

    def parameters(self, alpha: Array) -> Parameters:
        matrices = self.matrices
        values = matrices.correlations.to_user(self.estimate[:, matrices.n_variances :].ravel())
        labels = in_each_arm(matrices, matrices.correlations.labels)
        return Parameters(labels, values, single=labels == ["alpha"])


def in_each_arm(matrices: Matrices, labels: list[str]) -> list[str]:
    if not matrices.by:
        return labels
    return [f"{label} | {matrices.by}={arm}" for arm in matrices.arms for label in labels]
