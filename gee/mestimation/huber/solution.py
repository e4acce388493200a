"""A solved Huber regression, as the covariances see it."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from gee.base.arrays import Array, inverse_root
from gee.marginal.solution import SolvedGEE
from gee.mestimation.huber.equation import HuberEquation
from gee.sandwich.covariance import BlindDirections, DegreesOfFreedom
from gee.sandwich.solution import Choice, SolvedEquation


class SolvedHuber(SolvedEquation):
    """Least squares on the clipped residuals has Huber's scores, and the design's leverages.

    Those are the expected leverages. The observed ones are zero in a cluster of outliers.
    """

    def __init__(
        self,
        equation: HuberEquation,
        least_squares: Callable[[Array], SolvedGEE],
        labels: pd.Index,
        codes: Array,
    ) -> None:
        self.estimate, self.scale = equation.solve()
        self.equation = replace(equation, search=replace(equation.search, progress=False))
        psi = equation.psi(self.estimate, self.scale)
        self.linear = linear = least_squares(psi)
        self.labels, self.codes = labels, codes
        self.basis, self.meat = linear.basis, linear.meat
        self.n_obs, self.n_groups = linear.n_obs, linear.n_groups
        inside = np.abs(psi) < equation.k * (1 - 1e-6)
        self.n_clipped = self.n_obs - int(np.count_nonzero(inside))
        self._psi_variance = psi @ psi / (self.n_obs - len(self.estimate))
        self._mean_slope = max(inside.mean(), 1 / self.n_obs) / self.scale
        self.bread = equation.information(1.0 * inside) / self.scale
        whiten = inverse_root(linear.bread)
        self.is_flat = np.linalg.eigvalsh(whiten @ self.bread @ whiten.T)[0] * self.scale < 1e-9
        if self.is_flat:
            self.bread = self._mean_slope * linear.bread

    @property
    def unavailable(self) -> Mapping[str, str]:
        return {"mbn": "it takes the bread for an information, and Huber's is none"}

    @property
    def blind(self) -> BlindDirections | None:
        return self.linear.blind

    @property
    def clusters(self) -> pd.Index:
        return self.linear.clusters

    def scores(self) -> Array:
        return self.linear.scores()

    def score(self, theta: Array) -> tuple[Array, Array]:
        equation = self.equation
        psi = equation.psi(theta, self.scale)
        return equation.x @ psi, -equation.information(
            1.0 * (np.abs(psi) < equation.k)
        ) / self.scale

    def refit(self, weights: Array) -> Array:
        if not weights.all():
            self.linear.refit(weights)  # It refuses clusters that leave a coefficient open.
        weights = weights[self.clusters.get_indexer(self.labels)][self.codes]
        # A trace of a cluster that is left out holds any coefficient that only it determines.
        return self.equation.solve(np.maximum(weights, 1e-9), self.estimate)[0]

    def corrected_meat(self, name: str) -> Array:
        return self.linear.corrected_meat(name)

    def satterthwaite(self) -> DegreesOfFreedom:
        return self.linear.satterthwaite()

    def auto(self) -> Choice:
        return self.linear.auto()

    def naive(self) -> Array:
        return self._psi_variance / self._mean_slope**2 * self.linear.inverse_bread
