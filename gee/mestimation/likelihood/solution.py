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
from gee.mestimation.user.grouping import Grouping


class LikelihoodSolution(NumericalSolution):
    """The maximum of a likelihood, in coordinates along which its derivatives were taken."""

    def __init__(
        self, likelihood: Likelihood, local: Local, grouping: Grouping, search: Search
    ) -> None:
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

    def step(self, theta: Array) -> tuple[Array, Array]:
        weights = self.likelihood.weights
        with np.errstate(all="ignore"):
            self.require_unchanged()
            scores, columns = self.likelihood.row_derivatives(self.basis @ theta, self.basis)
            jacobian = np.array([weights @ column for column in columns])
            return self.model_based @ (weights @ scores), self.model_based @ jacobian

    def _changes(self) -> Iterable[Array]:
        _, columns = self.likelihood.row_derivatives(self.theta, self.basis)
        return columns

    def _solve(self, weights: Array) -> Array:
        weighted = replace(self.likelihood, weights=weights)
        found = maximize(weighted, self.theta, self.search, self.basis)
        return np.linalg.solve(self.basis, found.theta)

    def _unchanged(self) -> bool:
        return same_values(self.likelihood.at(self.theta), self.local.values)
