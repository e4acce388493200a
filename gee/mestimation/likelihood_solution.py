"""A maximized likelihood, as the covariances see it."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from gee.base.arrays import Array
from gee.mestimation.likelihood import Likelihood, Local, maximize
from gee.mestimation.numerical import Derivatives, SolvedGeneral, same_values
from gee.mestimation.roots import Search
from gee.mestimation.user_model import Grouping


class SolvedLikelihood(SolvedGeneral):
    """The maximum of a likelihood, in coordinates along which its derivatives were taken."""

    def __init__(
        self, likelihood: Likelihood, local: Local, grouping: Grouping, search: Search
    ) -> None:
        self.likelihood, self.local, self.search = (
            likelihood,
            local,
            replace(search, progress=False),
        )
        self.basis, self.estimate = local.basis, np.linalg.solve(local.basis, local.theta)
        derivatives, identity = Derivatives(grouping, len(local.theta)), np.eye(len(local.theta))
        scores, columns = likelihood.row_derivatives(local.theta, local.basis)
        slope = np.empty_like(identity)
        for index, column in enumerate(columns):
            derivatives.add(identity[index], column)
            slope[:, index] = likelihood.weights @ column
        super().__init__(scores, derivatives, identity, slope, np.ones(len(slope)))

    def score(self, theta: Array) -> tuple[Array, Array]:
        weights = self.likelihood.weights
        with np.errstate(all="ignore"):
            scores, columns = self.likelihood.row_derivatives(self.basis @ theta, self.basis)
            return weights @ scores, np.array([weights @ column for column in columns])

    def _changes(self) -> Iterable[Array]:
        return self.likelihood.row_derivatives(self.local.theta, self.basis)[1]

    def _solve(self, weights: Array) -> Array:
        found = maximize(
            replace(self.likelihood, weights=weights), self.local.theta, self.search, self.basis
        )
        return np.linalg.solve(self.basis, found.theta)

    def _unchanged(self) -> bool:
        return same_values(self.likelihood.at(self.local.theta), self.local.values)
