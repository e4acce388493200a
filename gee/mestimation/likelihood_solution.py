"""A maximized likelihood, as the covariances see it."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from gee.base.arrays import Array
from gee.mestimation.likelihood import Likelihood, Local, maximize
from gee.mestimation.numerical import Derivatives, NumericalSolution, same_values
from gee.mestimation.roots import Search
from gee.mestimation.user_model import Grouping
from gee.sandwich.solution import Objective


class LikelihoodSolution(NumericalSolution):
    """The maximum of a likelihood, in coordinates along which its derivatives were taken."""

    def __init__(
        self, likelihood: Likelihood, local: Local, grouping: Grouping, search: Search
    ) -> None:
        self.likelihood = likelihood
        self.local = local
        self.search = replace(search, progress=False)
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

    def objective(self) -> Objective:
        likelihood = self.likelihood

        def fall(theta: Array) -> tuple[float, Array]:
            at = self.basis @ theta
            values = likelihood.at(at)
            scores = [likelihood.along(at, values, direction)[0] for direction in self.basis.T]
            weights = likelihood.weights
            return weights @ (self.local.values - values), -np.array(scores) @ weights

        return Objective(fall, -self.slope)

    def _changes(self) -> Iterable[Array]:
        return self.likelihood.row_derivatives(self.local.theta, self.basis)[1]

    def _solve(self, weights: Array) -> Array:
        found = maximize(
            replace(self.likelihood, weights=weights), self.local.theta, self.search, self.basis
        )
        return np.linalg.solve(self.basis, found.theta)

    def _unchanged(self) -> bool:
        return same_values(self.likelihood.at(self.local.theta), self.local.values)
