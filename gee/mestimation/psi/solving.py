"""From a user's ψ to its solution, by the method that suits it."""

from contextlib import suppress

import numpy as np

from gee.base.arrays import Array
from gee.base.errors import ConvergenceError
from gee.mestimation.equations.derivatives import Derivatives
from gee.mestimation.equations.differences import Equations, Slope
from gee.mestimation.equations.psi_solution import PsiSolution
from gee.mestimation.equations.roots import find_root
from gee.mestimation.equations.search import Search
from gee.mestimation.psi.function import Psi
from gee.mestimation.steps.probes import flat_equations
from gee.mestimation.steps.solution import solve_with_steps, stepped_equations, with_secants
from gee.mestimation.user.grouping import Grouping
from gee.mestimation.user.rows import PILOT_ROWS, pilot


def solve(psi: Psi, rows: Array, grouping: Grouping, search: Search) -> PsiSolution:
    """Solve from the start, where ψ is `rows`. Steps show by being flat, or by failing Newton."""
    equations = Equations(psi, np.ones(len(rows)))
    start = psi.function.parameters.values
    near = None
    flat = np.zeros(len(start), bool)
    from_pilot = _pilot_root(psi, equations, search)
    if from_pilot:
        start, rows, near = from_pilot
    else:
        flat = flat_equations(equations, start, equations.weights @ rows)
    if flat.any():
        all_flat = bool(flat.all())
        solution = solve_with_steps(equations, grouping, start, search, gradient_first=all_flat)
        if solution:
            return solution

    derivatives = Derivatives(grouping, len(start))
    try:
        root = find_root(equations, start, search, near, rows, derivatives.add)
    except ConvergenceError:
        if flat.any():
            raise
        solution = solve_with_steps(equations, grouping, start, search, gradient_first=True)
        if solution:
            return solution
        raise
    smooth = PsiSolution(equations, search, root, derivatives)
    stepped = stepped_equations(equations, smooth)
    return with_secants(smooth, stepped) if stepped.any() else smooth


def _pilot_root(
    psi: Psi, equations: Equations, search: Search
) -> tuple[Array, Array, Slope] | None:
    """The root on a part of large data, all the rows there, and the slope. They save passes."""
    n_rows = len(equations.weights)
    part = pilot(psi.function.data, n_rows)
    if part is None:
        return None
    weights = np.full(PILOT_ROWS, n_rows / PILOT_ROWS)
    few = Equations(Psi(psi.function.on(part), PILOT_ROWS), weights)
    start = psi.function.parameters.values
    with suppress(Exception):  # psi need not work on a part, as when it reads outside `data`.
        if flat_equations(few, start, few.total(start)).any():
            return None
        root = find_root(few, start, search.for_pilot())
        rows = equations.rows(root.theta)
        if np.isfinite(equations.weights @ rows).all():
            return root.theta, rows, root.slope
    return None
