"""A maximized likelihood, as the covariances see it."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from gee.base.arrays import Array
from gee.mestimation.equations.derivatives import Derivatives
from gee.mestimation.equations.search import Search
from gee.mestimation.equations.solution import NumericalSolution, same_values
from gee.mestimation.likelihood.derivatives import Likelihood, Local
from gee.mestimation.likelihood.maximum import maximize
from gee.mestimation.likelihood.skewness import SkewedDF
from gee.mestimation.user.grouping import Grouping
from gee.sandwich.df import DegreesOfFreedom
from gee.sandwich.influence import Influence
from gee.sandwich.solution import Objective


class LikelihoodSolution(NumericalSolution):
    """The maximum of a likelihood, in coordinates along which its derivatives were taken.

    `spreads` says which parameters are scales or shapes.
    """

    def __init__(
        self,
        likelihood: Likelihood,
        local: Local,
        grouping: Grouping,
        search: Search,
        spreads: Array,
    ) -> None:
        self.spreads = spreads
        self.likelihood = likelihood
        self.local = local
        self.search = search.quiet()
        self.theta = local.theta
        self.basis = local.basis
        self.estimate = np.linalg.solve(local.basis, local.theta)
        identity = np.eye(len(local.theta))
        derivatives = Derivatives(grouping, len(identity))
        scores, columns = likelihood.row_derivatives(local.theta, local.basis)
        slope = np.empty_like(identity)
        for index, column in enumerate(columns):
            derivatives.add(identity[index], column)
            slope[:, index] = likelihood.weights @ column
        super().__init__(scores, derivatives, identity, slope, np.ones(len(slope)))
        self.model_based: Array = -self.inverse_slope

    @property
    def bread(self) -> Array:
        return np.linalg.solve(self.basis.T, -self.slope)

    def satterthwaite(self, influence: Influence) -> DegreesOfFreedom:
        symmetric = super().satterthwaite(influence)
        if not self.spreads.any():
            return symmetric
        on_spreads = np.linalg.solve(self.basis, self.spreads[:, None] * self.basis)
        return SkewedDF(symmetric, influence, on_spreads)

    def objective(self) -> Objective:
        likelihood = self.likelihood

        def fall(theta: Array) -> tuple[float, Array]:
            self.require_unchanged()
            at = self.basis @ theta
            values = likelihood.at(at)
            scores = [likelihood.along(at, values, direction)[0] for direction in self.basis.T]
            weights = likelihood.weights
            return weights @ (self.local.values - values), -np.array(scores) @ weights

        return Objective(fall, -self.slope)

    def _changes(self) -> Iterable[Array]:
        _, columns = self.likelihood.row_derivatives(self.theta, self.basis)
        return columns

    def _solve(self, weights: Array) -> Array:
        weighted = replace(self.likelihood, weights=weights)
        found = maximize(weighted, self.theta, self.search, self.basis)
        return np.linalg.solve(self.basis, found.theta)

    def _unchanged(self) -> bool:
        return same_values(self.likelihood.at(self.theta), self.local.values)
