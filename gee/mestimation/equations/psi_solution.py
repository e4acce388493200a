"""A user's solved equations, as the covariances see them."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from gee.base.arrays import Array
from gee.mestimation.equations.derivatives import Derivatives
from gee.mestimation.equations.differences import Equations, Slope
from gee.mestimation.equations.newton import Root
from gee.mestimation.equations.roots import find_root
from gee.mestimation.equations.search import Search
from gee.mestimation.equations.solution import NumericalSolution, same_values

Jacobian = Callable[[Array], Array]


class PsiSolution(NumericalSolution):
    """The root of a user's own equations.

    The directions of the differences are well conditioned even where the user's parameters, as for
    year and year², are not.
    """

    def __init__(
        self, equations: Equations, search: Search, root: Root, derivatives: Derivatives
    ) -> None:
        slope = root.slope
        super().__init__(root.rows, derivatives, slope.directions, slope.matrix, slope.sizes)
        self.equations = equations
        self.search = search.quiet()
        self.theta = root.theta
        self.near: Slope = slope
        self.jacobian: Jacobian | None = None
        self.basis = slope.directions
        self.estimate = np.linalg.solve(slope.directions, root.theta)

    @property
    def bread(self) -> Array:
        return -self.slope @ np.linalg.inv(self.to_estimate)

    def use_jacobian(self, jacobian: Jacobian) -> None:
        """Take A from the user's ∂Σψ/∂θ."""
        self.jacobian = jacobian
        self.to_estimate = np.linalg.inv(
            self.inverse_slope @ jacobian(self.theta) @ self.directions
        )
        self.sandwich = self.scores.squares()

    def _changes_at(self, theta: Array) -> Iterable[Array]:
        return self.equations.changes(theta, self.moves)

    def _root(self, equations: Equations) -> Array:
        """The root of the same equations under other weights."""
        return find_root(equations, self.theta, self.search, self.near, self.rows).theta

    def _unchanged(self) -> bool:
        return same_values(self.equations.rows(self.theta), self.rows)

    def _changes(self) -> Iterable[Array]:
        return self._changes_at(self.theta)

    def _solve(self, weights: Array) -> Array:
        theta = self._root(replace(self.equations, weights=weights))
        return self.estimate + np.linalg.solve(self.basis, theta - self.theta)
