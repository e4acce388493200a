"""Solved equations with steps, as the covariances see them."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from gee.base.arrays import Array, gram
from gee.base.errors import ConvergenceError, DataError
from gee.mestimation.equations.calibration import null_direction
from gee.mestimation.equations.derivatives import Derivatives
from gee.mestimation.equations.differences import Equations, Slope
from gee.mestimation.equations.newton import NO_INVERSE, Root, singular_bread
from gee.mestimation.equations.psi_solution import PsiSolution
from gee.mestimation.equations.roots import find_root
from gee.mestimation.equations.search import Search
from gee.mestimation.equations.solution import NumericalSolution, same_values
from gee.mestimation.steps.detection import find_steps
from gee.mestimation.steps.dilation import by_dilation
from gee.mestimation.steps.probes import off_tangent, probes, root_of
from gee.mestimation.steps.roots import (
    StepRoot,
    find_step_root,
    jumping_equations,
    near_windows,
    tilted,
)
from gee.mestimation.steps.secants import Windows, settled_windows
from gee.mestimation.user.grouping import Grouping

NARROW = 3e-3  # The share of a window over which a smooth equation is differenced.
REFIT_TOLERANCE = 1e-4
ONE_SIDED = 1e-4
MAX_TIED = 1.0  # The jump of tied rows at the root, in standard deviations of the sum.


class StepSolution(PsiSolution):
    """A has secants in the rows of the `stepped` equations, and derivatives in the others.

    Args:
        tangents: The derivatives, if Newton's method could find the root on them alone.
    """

    smooth = False

    def __init__(
        self,
        equations: Equations,
        grouping: Grouping,
        search: Search,
        root: StepRoot,
        windows: Windows,
        stepped: Array,
        tangents: Slope | None = None,
    ) -> None:
        self.stepped = stepped
        self._windows = windows
        self._tangents = tangents
        self._is_gradient = root.is_gradient
        self._evaluated = equations.rows(root.theta)
        moves = windows.slope.directions
        derivatives = Derivatives(grouping, len(moves))
        matrix = np.empty(moves.shape)
        for index, change in enumerate(_changes(equations, root.theta, moves, stepped)):
            derivatives.add(moves[:, index], change)
            matrix[:, index] = equations.weights @ change
        slope = replace(windows.slope, matrix=matrix)
        if slope.condition > NO_INVERSE:
            weakest = null_direction(slope.jacobian / slope.sizes[:, None], limit=1)
            assert weakest is not None
            raise singular_bread(weakest, search)
        super().__init__(equations, search, Root(root.theta, root.rows, slope), derivatives)
        self.require_unchanged()  # Random noise looks like steps.

    def facts(self) -> dict[str, str]:
        if self.jacobian:
            return {}
        count = np.count_nonzero(self.stepped)
        which = f"in {count} of {len(self.stepped)} equations"
        return {"Steps": f"{which}; their slopes are averaged around the estimate"}

    def _changes_at(self, theta: Array) -> Iterable[Array]:
        return _changes(self.equations, theta, self.moves, self.stepped)

    def _root(self, equations: Equations) -> Array:
        search = replace(self.search, tol=max(self.search.tol, REFIT_TOLERANCE))
        total = tilted(equations, self.rows)
        with np.errstate(all="ignore"):
            with suppress(ConvergenceError):
                if self._tangents:
                    return find_root(equations, self.theta, self.search, self._tangents).theta
                if self._is_gradient:
                    return by_dilation(equations, total, self.theta, search).theta
            return near_windows(self._windows, total, self.theta, search).theta

    def _unchanged(self) -> bool:
        return same_values(self.equations.rows(self.theta), self._evaluated)


def stepped_equations(equations: Equations, solution: NumericalSolution) -> Array:
    """Which equations jump near a root that was taken for a smooth one."""
    moves = probes(root_of(solution.sandwich))
    suspects = off_tangent(equations, solution, moves)
    if not suspects.any():
        return suspects
    return find_steps(equations, solution.theta, solution.basis @ moves, suspects)


def with_secants(solution: PsiSolution, stepped: Array) -> StepSolution:
    """The same root, with the slope of the steps in A."""
    equations = solution.equations
    grouping = solution.grouping
    root = StepRoot(solution.theta, solution.rows, np.zeros_like(solution.rows))
    windows = settled_windows(equations, grouping, root.theta, root.rows, is_gradient=False)
    return StepSolution(equations, grouping, solution.search, root, windows, stepped, solution.near)


def solve_with_steps(
    equations: Equations, grouping: Grouping, start: Array, search: Search, gradient_first: bool
) -> StepSolution | None:
    """The solution, if the equations have a root and jump near it."""
    try:
        root = find_step_root(equations, grouping, start, search, gradient_first)
        _refuse_ties(root, grouping, search)
        windows = settled_windows(equations, grouping, root.theta, root.rows, root.is_gradient)
    except (ConvergenceError, np.linalg.LinAlgError):
        return None
    stepped = jumping_equations(equations, windows)
    if not stepped.any() or _is_one_sided(equations, root, windows):
        return None
    solution = StepSolution(equations, grouping, search, root, windows, stepped)
    # Over a vast window a curve looks like a step, so the steps must show within its errors too.
    moves = solution.basis @ probes(root_of(solution.sandwich))
    return solution if find_steps(equations, root.theta, moves, stepped).any() else None


def _changes(equations: Equations, theta: Array, windows: Array, stepped: Array) -> Iterator[Array]:
    for window in windows.T:
        change = equations.change(theta, window)
        if not stepped.all():
            change = np.where(stepped, change, equations.change(theta, NARROW * window) / NARROW)
        yield change


def _is_one_sided(equations: Equations, root: StepRoot, windows: Windows) -> bool:
    """Whether the rows change on only one side, as on the way to an infinite estimate."""
    sizes = windows.slope.sizes
    for half in windows.slope.directions.T / 2:
        sides = [
            (equations.magnitudes(equations.rows(end) - root.rows) / sizes).max()
            for end in (root.theta - half, root.theta + half)
        ]
        if min(sides) < ONE_SIDED * max(sides):
            return True
    return False


def _refuse_ties(root: StepRoot, grouping: Grouping, search: Search) -> None:
    """An estimate that sticks to a few tied values is far from normal."""
    n_tied = np.count_nonzero(root.jumps.any(axis=1))
    if n_tied <= len(root.theta):
        return
    spread = np.sqrt(np.diag(gram(grouping.sums(root.rows).T)))
    if (root.jumps.sum(axis=0) > MAX_TIED * spread).any():
        raise DataError(
            f"{n_tied:,} rows are tied at the estimate ({search.describe(root.theta)}), as with "
            "counts or rounded values, so it can take only a few values and has no standard "
            "error. Spread each value over its rounding interval with uniform noise, or fit an "
            "ordinal model."
        )
