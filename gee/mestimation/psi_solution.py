"""A user's solved equations, as the covariances see them."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from gee.base.arrays import Array
from gee.base.errors import DataError
from gee.mestimation.differences import Equations
from gee.mestimation.numerical import Derivatives, NumericalSolution, same_values
from gee.mestimation.roots import Search, find_root
from gee.mestimation.user_model import Grouping


class PsiSolution(NumericalSolution):
    """The root of a user's own equations.

    The directions of the differences are well conditioned even where the user's parameters, as for
    year and year², are not.
    """

    def __init__(
        self, equations: Equations, grouping: Grouping, search: Search, **start: Any
    ) -> None:
        derivatives = Derivatives(grouping, len(search.names))
        root = find_root(equations, search=search, observe=derivatives.add, **start)
        slope = root.slope
        super().__init__(root.rows, derivatives, slope.directions, slope.matrix, slope.sizes)
        self.equations = equations
        self.search = replace(search, progress=False)
        self.theta = root.theta
        self.near = slope
        self.basis = slope.directions
        self.estimate = np.linalg.solve(slope.directions, root.theta)

    @property
    def bread(self) -> Array:
        return -self.slope @ np.linalg.inv(self.to_estimate)

    def use_jacobian(self, jacobian: Callable[[Array], Array]) -> None:
        """Take A from the user's derivative, in either sign, unless it is far from psi's own."""
        ratio = self.inverse_slope @ jacobian(self.theta) @ self.directions
        sign = np.sign(np.trace(ratio))
        values = np.linalg.eigvals(ratio)
        if (np.abs(sign * values - 2) >= 1.75).any():  # Wide enough for an expected derivative.
            raise DataError(
                f"`jacobian` is {np.abs(values).min():.3g} to {np.abs(values).max():.3g} times the "
                "numerical derivative. It must give ∂Σψ/∂θ, summed over the rows and not "
                "averaged, with a row for each equation. Correct it, or leave it out."
            )
        self.to_estimate = sign * np.linalg.inv(ratio)
        self.sandwich = self.scores.squares()

    def _changes(self) -> Iterable[Array]:
        return self.equations.changes(self.theta, self.moves)

    def _solve(self, weights: Array) -> Array:
        equations = replace(self.equations, weights=weights)
        root = find_root(equations, self.theta, self.search, self.near, self.rows)
        return self.estimate + np.linalg.solve(self.basis, root.theta - self.theta)

    def _unchanged(self) -> bool:
        return same_values(self.equations.rows(self.theta), self.rows)
