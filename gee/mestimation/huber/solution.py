"""A solved Huber regression, with the equation for its scale stacked beneath."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from gee.base.arrays import Array, inverse_root
from gee.base.parts import Parts
from gee.marginal.solution import MarginalSolution
from gee.mestimation.huber.equation import NORMAL_QUARTILE, HuberEquation
from gee.sandwich.averages import Averages, Totals
from gee.sandwich.influence import Influence
from gee.sandwich.leverage import Leverage
from gee.sandwich.solution import Input, Solution

INSIDE = 1 - 1e-6
FLAT = 1e-9
TRACE = 1e-9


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
        self.equation = replace(equation, search=replace(equation.search, progress=False))
        self.ids = ids
        self.codes = codes
        psi = equation.psi(self.estimate, self.scale)
        self.linear = linear = least_squares(psi)
        self.basis = linear.basis
        self.n_obs = linear.n_obs
        self.n_groups = linear.n_groups

        inside = np.abs(psi) < equation.k * INSIDE
        self.n_clipped = self.n_obs - int(np.count_nonzero(inside))
        mean_slope = max(inside.mean(), 1 / self.n_obs) / self.scale
        self.slope = equation.information(1.0 * inside) / self.scale
        whiten = inverse_root(linear.information)
        self.is_flat = np.linalg.eigvalsh(whiten @ self.slope @ whiten.T)[0] * self.scale < FLAT
        if self.is_flat:
            self.slope = mean_slope * linear.information
        self._from_linear = np.linalg.solve(self.slope, linear.information)
        self.sandwich = self._from_linear @ linear.sandwich @ self._from_linear.T
        psi_variance = psi @ psi / (self.n_obs - len(self.estimate))
        self.model_based = psi_variance / mean_slope**2 * linear.inverse_information
        self.stacked = equation.scale is None
        self._unclipped = psi * inside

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
        if not weights.all():
            self.linear.refit(weights)  # It refuses clusters that leave a coefficient open.
        by_row = weights[self.labels.get_indexer(self.ids.to_flat_index())][self.codes]
        # A trace of a cluster that is left out holds any coefficient that only it determines.
        return self.equation.solve(np.maximum(by_row, TRACE), self.estimate)[0]

    def _scale_input(self, power: float) -> Input:
        """Half of the residuals lie within the scale's quartile, whose error moves a skewed fit."""
        x = self.equation.x
        residuals = self.equation.residuals(self.estimate)
        sizes = np.abs(residuals)
        within = (1 + np.sign(np.median(sizes) - sizes)) / 2
        present = np.unique(self.codes)
        sums = np.bincount(self.codes, within)[present, None]
        counts = np.bincount(self.codes)[present, None]
        share = Averages.of(Parts([Totals(self.ids, present, sums, counts)]))

        # The median's slopes are secants over the band that Hall and Sheather's rule gives.
        half_width = min(len(sizes) ** (-1 / 3), 0.25)
        low, high = np.quantile(sizes, [0.5 - half_width, 0.5 + half_width])
        to_scale = np.array([[-(high - low) / (2 * half_width) / NORMAL_QUARTILE]])
        near = (sizes >= low) & (sizes <= high)
        feedback = -x @ (np.sign(residuals) * near) / max(near.sum(), 1) / NORMAL_QUARTILE
        sensitivity = -np.linalg.solve(self.slope, x @ self._unclipped) / self.scale
        return Input(
            share.influence(power).through(to_scale),
            sensitivity[:, None],
            feedback[None],
        )
