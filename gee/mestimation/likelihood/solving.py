"""From a log-likelihood to its solution, whether it is smooth or has kinks.

At a kink, as of a Laplace location or a broken stick, the score has a step.
"""

from functools import partial

import numpy as np

from gee.base.arrays import Array
from gee.base.errors import ConvergenceError
from gee.mestimation.equations.calibration import calibrate, own_sizes
from gee.mestimation.equations.differences import Equations
from gee.mestimation.equations.search import Search
from gee.mestimation.equations.solution import NumericalSolution, irregular
from gee.mestimation.likelihood.derivatives import Likelihood, Local
from gee.mestimation.likelihood.maximum import climb, no_maximum
from gee.mestimation.likelihood.solution import LikelihoodSolution
from gee.mestimation.steps.detection import find_steps
from gee.mestimation.steps.probes import AGREEMENT, has_slope, probes, root_of
from gee.mestimation.steps.solution import solve_with_steps, stepped_equations
from gee.mestimation.user.grouping import Grouping

SCORE_STEP = 1e-6  # The change in a typical row's log density, over which its score is taken.
BLUR = 4.0  # In such steps, a move that is clear of a kink.


def solve(
    likelihood: Likelihood,
    start: Array,
    basis: Array | None,
    grouping: Grouping,
    search: Search,
    spreads: Array,
) -> NumericalSolution:
    local, converged = climb(likelihood, start, search, basis)
    solution: NumericalSolution | None = None
    if converged:
        smooth = LikelihoodSolution(likelihood, local, grouping, search, spreads)
        if _is_quadratic(smooth):
            return smooth
        scores = _score_equations(likelihood, SCORE_STEP * local.basis)
        if not stepped_equations(scores, smooth).any():
            solution = smooth
    solution = solution or _with_kinks(likelihood, local, grouping, search)
    if _density_jumps(likelihood, solution):
        raise ConvergenceError(
            f"The log density jumps as the parameters move about {search.describe(solution.theta)}"
            ", as it does at an estimated threshold. Such an estimate is not normal, and has no "
            "sandwich. Hold the threshold with `fixed`, or make the density continuous in it."
        )
    return solution


def _with_kinks(
    likelihood: Likelihood, local: Local, grouping: Grouping, search: Search
) -> NumericalSolution:
    scores = _score_equations(likelihood, _short_moves(likelihood, local))
    solution = solve_with_steps(scores, grouping, local.theta, search, gradient_first=True)
    if solution is None:
        raise no_maximum(local, search)
    information = solution.basis.T @ solution.bread
    information = (information + information.T) / 2
    if np.linalg.eigvalsh(information)[0] <= 0:
        raise no_maximum(local, search)
    solution.model_based = np.linalg.inv(information)
    return solution


def _score_equations(likelihood: Likelihood, moves: Array) -> Equations:
    """The scores in the user's own parameters, from differences along `moves`."""
    rows = partial(_scores, likelihood, moves, np.linalg.inv(moves))
    return Equations(rows, likelihood.weights, blur=BLUR * moves @ irregular(len(moves)))


def _scores(likelihood: Likelihood, moves: Array, inverse: Array, theta: Array) -> Array:
    halves = moves.T / 2
    ahead, behind = np.split(likelihood.logpdf(theta + np.vstack([halves, -halves])), 2)
    return (ahead - behind).T @ inverse


def _short_moves(likelihood: Likelihood, local: Local) -> Array:
    """Along the axes. They go by the first derivative, as a kink has no second."""

    def measure(direction: Array, length: float) -> tuple[float, None]:
        change = np.abs(likelihood.at(local.theta + length * direction) - local.values)
        return (change @ change / change.sum() / SCORE_STEP if change.any() else 0.0), None

    axes = np.diag(own_sizes(local.theta))
    return axes * [calibrate(partial(measure, axis), SCORE_STEP, slack=2).step for axis in axes]


def _is_quadratic(solution: LikelihoodSolution) -> bool:
    """Whether the log-likelihood falls as its curvature says. A kink or a jump would show."""
    likelihood = solution.likelihood
    top = likelihood.weights @ solution.local.values
    information = -solution.slope
    fall_per_se = np.trace(information @ solution.sandwich) / len(information)

    def departures(move: Array, share: float) -> Array:
        """The first has a slope if the gradient is off, and the second if the curvature is."""
        total = likelihood.weights @ likelihood.at(solution.theta + solution.basis @ move * share)
        departure = total - top + share**2 * (move @ information @ move) / 2
        return np.array([departure, departure / share])

    moves = probes(root_of(solution.sandwich))
    allowed = AGREEMENT * fall_per_se
    return not any(has_slope(partial(departures, move), allowed).any() for move in moves.T)


def _density_jumps(likelihood: Likelihood, solution: NumericalSolution) -> bool:
    values = Equations(lambda theta: likelihood.at(theta)[:, None], likelihood.weights)
    moves = solution.basis @ probes(root_of(solution.sandwich))
    return bool(find_steps(values, solution.theta, moves, np.ones(1, bool)).any())
