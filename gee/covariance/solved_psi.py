"""A user's solved equations, as the covariances see them."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from gee.base.arrays import Array
from gee.base.errors import DataError
from gee.covariance.solved_general import Derivatives, SolvedGeneral, same_values
from gee.data.user_model import Grouping
from gee.solver.differences import Equations
from gee.solver.roots import Search, find_root


class SolvedPsi(SolvedGeneral):
    """The root of a user's own equations."""

    def __init__(
        self, equations: Equations, grouping: Grouping, search: Search, **start: Any
    ) -> None:
        derivatives = Derivatives(grouping, len(search.names))
        root = find_root(equations, search=search, observe=derivatives.add, **start)
        self.equations, self.search, self.near = (
            equations,
            replace(search, progress=False),
            root.slope,
        )
        self.estimate, self.basis = root.theta, np.eye(len(root.theta))
        self.jacobian: Callable[[Array], Array] | None = None
        super().__init__(
            root.rows, derivatives, root.slope.directions, root.slope.matrix, root.slope.sizes
        )

    @property
    def unavailable(self) -> Mapping[str, str]:
        reason = "it needs a model-based covariance, and an estimating function alone gives none"
        return dict.fromkeys(["naive", "mbn", "floored"], reason)

    def use_jacobian(self, jacobian: Callable[[Array], Array]) -> None:
        """Take A from the user's derivative, in either sign, unless it is far from psi's own."""
        ratio = self.to_directions @ jacobian(self.estimate) @ self.directions
        sign, values = np.sign(np.trace(ratio)), np.linalg.eigvals(ratio)
        if (np.abs(sign * values - 2) >= 1.75).any():  # Wide enough for an expected derivative.
            raise DataError(
                f"`jacobian` is {np.abs(values).min():.3g} to {np.abs(values).max():.3g} times the "
                "numerical derivative. It must give ∂Σψ/∂θ, summed over the rows and not "
                "averaged, with a row for each equation. Correct it, or leave it out."
            )
        self.jacobian = lambda theta: sign * jacobian(theta)
        self.bread = -self.jacobian(self.estimate)
        self.inverse_bread = -sign * self.directions @ np.linalg.solve(ratio, self.to_directions)

    def score(self, theta: Array) -> tuple[Array, Array]:
        with np.errstate(all="ignore"):
            rows = self.equations.rows(theta)
            total = self.equations.weights @ rows
            if self.jacobian:
                return total, self.jacobian(theta)
            changes = [
                self.equations.weights @ c for c in self.equations.changes(theta, self._moves)
            ]
        return total, np.array(changes).T @ np.linalg.inv(self._moves)

    def _changes(self) -> Iterable[Array]:
        return self.equations.changes(self.estimate, self._moves)

    def _solve(self, weights: Array) -> Array:
        equations = replace(self.equations, weights=weights)
        return find_root(equations, self.estimate, self.search, self.near, self.rows).theta

    def _unchanged(self) -> bool:
        return same_values(self.equations.rows(self.estimate), self.rows)
