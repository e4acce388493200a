"""A user's own derivative, checked against the numerical one."""

from functools import partial

import numpy as np

from gee.base.arrays import Array, quadratic_forms
from gee.base.errors import DataError
from gee.columns.user_data import as_numbers
from gee.mestimation.equations.psi_solution import Jacobian, PsiSolution
from gee.mestimation.user.function import UserFunction

# An expected derivative differs from the observed one by chance. These bound the log of the ratio.
LEAST_ALLOWED = 0.1
MOST_ALLOWED = np.log(4)
CHANCE = 3.0  # Standard deviations.
NO_VARIANCE = 1e-12


def checked_jacobian(function: UserFunction, solution: PsiSolution) -> Jacobian:
    """∂Σψ/∂θ, from a function that may give either sign."""
    ratio = solution.inverse_slope @ _summed(function, 1, solution.theta) @ solution.directions
    sign = float(np.sign(np.trace(ratio)))
    allowed = min(LEAST_ALLOWED + CHANCE * np.sqrt(solution.leverage.bias), MOST_ALLOWED)
    with np.errstate(all="ignore"):
        multiples = np.linalg.eigvals(sign * ratio).astype(complex)
        if not (np.abs(np.log(multiples)) <= allowed).all():
            raise _mismatch("is", np.abs(multiples), "numerical derivative", solution)
        multiples = _standard_error_ratios(solution, np.linalg.inv(ratio))
        if (np.abs(np.log(multiples)) > allowed).any():
            raise _mismatch("gives standard errors", multiples, "numerical ones", solution)
    return partial(_summed, function, sign)


def _standard_error_ratios(solution: PsiSolution, change: Array) -> Array:
    """They show a missing term between stacked equations, which changes no eigenvalue."""
    basis = solution.basis
    numerical = quadratic_forms(basis, solution.sandwich)
    given = quadratic_forms(basis @ change, solution.sandwich)
    floor = NO_VARIANCE * np.square(basis).sum(axis=1) * np.trace(solution.sandwich)
    return np.sqrt((given + floor) / (numerical + floor))


def _mismatch(verb: str, multiples: Array, other: str, solution: PsiSolution) -> DataError:
    steps = "" if solution.smooth else " It must include the average slope of psi's steps."
    return DataError(
        f"`jacobian` {verb} {multiples.min():.3g} to {multiples.max():.3g} times the {other}. It "
        "must give the derivative of psi, summed over the rows and not averaged, with a row for "
        f"each equation.{steps} Correct it, or leave it out."
    )


def _summed(function: UserFunction, sign: float, theta: Array) -> Array:
    given = as_numbers(function(theta), "What jacobian returns")
    size = len(theta)
    if size == 1 or (given.ndim in (2, 3) and given.shape[-2:] == (size, size)):
        return sign * given.reshape(-1, size, size).sum(axis=0)
    raise DataError(
        f"jacobian returned the shape {given.shape}, but must return ({size}, {size}) for the "
        f"sum of psi, or (n, {size}, {size}) for its rows."
    )
