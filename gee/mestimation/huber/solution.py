"""A solved Huber regression, with the equation for its scale stacked beneath."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from gee.base.arrays import Array, gram
from gee.base.parts import Parts
from gee.marginal.solution import MarginalSolution
from gee.mestimation.huber.bread import row_slopes
from gee.mestimation.huber.equation import NORMAL_QUARTILE, HuberEquation
from gee.sandwich.averages import Averages, Totals
from gee.sandwich.corrections import influence_on
from gee.sandwich.influence import Influence
from gee.sandwich.leverage import Leverage
from gee.sandwich.solution import Input, Solution

TRACE = 1e-9  # The weight left to a cluster, which holds any coefficient that only it determines.
WIDEST_BAND = 0.25  # The share of the residuals on each side of their median.


class HuberSolution(Solution):
    """Least squares on the clipped residuals has Huber's scores, and the design's leverages.

    Those are the expected leverages. The observed ones are zero in a cluster of outliers.
    `codes` gives each row's place in `ids`.
    """

    def __init__(
        self,
        equation: HuberEquation,
        least_squares: Callable[[Array], MarginalSolution],
        ids: pd.Index,
        codes: Array,
    ) -> None:
        self.estimate, self.scale = equation.solve()
        self.equation = replace(equation, search=equation.search.quiet())
        self.ids = ids
        self.codes = codes
        psi = equation.psi(self.estimate, self.scale)
        self.linear = linear = least_squares(psi)
        self.basis = linear.basis
        self.n_obs = linear.n_obs
        self.n_groups = linear.n_groups
        self.stacked = equation.scale is None

        def covariance(information: Array) -> Array:
            # With few clusters their sandwich alone could leave a row no window.
            meat = linear.information @ linear.sandwich @ linear.information
            inverse = np.linalg.inv(information)
            return inverse @ (meat + gram(equation.x * psi)) / 2 @ inverse

        z = equation.residuals(self.estimate) / self.scale
        slopes = row_slopes(equation, z, covariance)
        inside = equation.is_unclipped(z)
        self.n_clipped = self.n_obs - int(np.count_nonzero(inside))
        self.smooth = not slopes.step_like
        self.slope = equation.information(slopes.values) / self.scale
        self._scale_slope = equation.x @ (psi * inside) / self.scale
        self._from_linear = np.linalg.solve(self.slope, linear.information)
        self.sandwich = self._from_linear @ linear.sandwich @ self._from_linear.T
        psi_variance = psi @ psi / (self.n_obs - len(self.estimate))
        mean_slope = slopes.values.mean() / self.scale
        self.model_based = psi_variance / mean_slope**2 * linear.inverse_information

    @property
    def bread(self) -> Array:
        return np.linalg.solve(self.basis.T, self.slope)

    @property
    def scores(self) -> Influence:
        return self.linear.scores.through(self._from_linear)

    @cached_property
    def leverage(self) -> Leverage:
        return replace(self.linear.leverage, to_estimate=self._from_linear @ self.linear.axes)

    def inputs(self, power: float) -> Sequence[Input]:
        return [self._scale_input(power)] if self.stacked else []

    def refit(self, weights: Array) -> Array:
        return self._root(self.equation, weights)

    def jackknife_refit(self, weights: Array) -> Array:
        """The scale moves by the cluster's influence, as a median's own jackknife is erratic."""
        if not self.stacked:
            return self.refit(weights)
        scale = self.scale * np.exp((weights - 1) @ self._influence_on_scale / self.scale)
        return self._root(replace(self.equation, scale=scale), weights)

    def _root(self, equation: HuberEquation, weights: Array) -> Array:
        if not weights.all():
            self.linear.refit(weights)  # It refuses clusters that leave a coefficient open.
        by_id = weights[self.labels.get_indexer(self.ids.to_flat_index())]
        beta, _ = equation.solve(np.maximum(by_id[self.codes], TRACE), self.estimate)
        return beta

    @cached_property
    def _influence_on_scale(self) -> Array:
        """Each cluster's, directly and through β, in the order of `labels`."""
        scale = self._scale_input(power=-1)
        assert scale.feedback is not None
        direct = scale.influence.frame().to_numpy()
        through_beta = influence_on(self, power=-1).through(scale.feedback).frame().to_numpy()
        return (direct + through_beta)[:, 0]

    def _scale_input(self, power: float) -> Input:
        """Half of the residuals lie within the scale's quartile, whose error moves a skewed fit."""
        residuals = self.equation.residuals(self.estimate)
        sizes = np.abs(residuals)
        within = (1 + np.sign(np.median(sizes) - sizes)) / 2
        present = np.unique(self.codes)
        sums = np.bincount(self.codes, within)[present, None]
        counts = np.bincount(self.codes)[present, None]
        share = Averages.of(Parts([Totals(self.ids, present, sums, counts)]))

        # The median's slopes are secants over the band that Hall and Sheather's rule gives.
        half_width = min(len(sizes) ** (-1 / 3), WIDEST_BAND)
        low, high = np.quantile(sizes, [0.5 - half_width, 0.5 + half_width])
        scale_per_share = -(high - low) / (2 * half_width) / NORMAL_QUARTILE
        in_band = (sizes >= low) & (sizes <= high)
        median_per_beta = -self.equation.x @ (np.sign(residuals) * in_band) / max(in_band.sum(), 1)
        return Input(
            influence=share.influence(power).through(np.array([[scale_per_share]])),
            sensitivity=-np.linalg.solve(self.slope, self._scale_slope)[:, None],
            feedback=median_per_beta[None] / NORMAL_QUARTILE,
        )
