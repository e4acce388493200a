"""Whether equations follow their tangents over a few standard errors, in a few calls."""

from collections.abc import Callable
from functools import cache

import numpy as np

from gee.base.arrays import Array
from gee.mestimation.equations.calibration import own_sizes
from gee.mestimation.equations.differences import Equations
from gee.mestimation.equations.solution import NumericalSolution, irregular

PROBE = 2.0  # Standard errors along each axis, on average.
GOLDEN_ANGLE = 2.4
AGREEMENT = 0.05  # Between a sum and its tangent, in standard deviations of that sum.
NO_VARIANCE = 1e-7  # The standard deviation of an equation that only defines a parameter.
TINY = 1e-9

# Shares of a probe, with the weights on the changes there that give the slope at its middle.
# Each allows for more curvature than the one before.
SECANTS = (
    {1.0: 1.0},
    {1.0: 1 / 2, -1.0: -1 / 2},
    {1.0: -1 / 6, -1.0: 1 / 6, 0.5: 4 / 3, -0.5: -4 / 3},
)


def flat_equations(equations: Equations, theta: Array, total: Array) -> Array:
    """Which equations stay exactly as they are when all parameters move a little."""
    moved = theta + TINY * own_sizes(theta) * irregular(len(theta))
    return equations.total(moved) == total


def root_of(covariance: Array) -> Array:
    values, vectors = np.linalg.eigh(covariance)
    return vectors * np.sqrt(np.abs(values))


def probes(root_of_covariance: Array) -> Array:
    """One or two moves, as columns, that shift nearly any combination by a standard error."""
    return root_of_covariance @ _pattern(root_of_covariance.shape[1])


def off_tangent(equations: Equations, solution: NumericalSolution, moves: Array) -> Array:
    """Which summed equations leave their tangents, over moves in the solver's coordinates."""
    slope = -solution.bread
    allowed = AGREEMENT * _standard_deviations(slope, solution.sandwich)
    found = np.zeros(len(slope), bool)
    for move, tangent in zip((solution.basis @ moves).T, (slope @ moves).T, strict=True):

        def departure(share: float, move: Array = move, tangent: Array = tangent) -> Array:
            return equations.total(solution.theta + share * move) - share * tangent

        found |= has_slope(departure, allowed)
    return found


def has_slope(departure: Callable[[float], Array], allowed: Array | float) -> Array:
    """Where a function that is zero at zero has a slope that no curvature explains."""
    values: dict[float, Array] = {}
    for secant in SECANTS:
        values |= {share: departure(share) for share in secant if share not in values}
        slope = sum(weight * values[share] for share, weight in secant.items())
        level = np.abs(slope) <= allowed
        if level.all():
            break
    return ~level


def _standard_deviations(slope: Array, sandwich: Array) -> Array:
    """Each sum's or, where it has none, that of the terms in it."""
    own = np.sqrt(np.abs((slope @ sandwich * slope).sum(axis=1)))
    terms = np.abs(slope) @ np.sqrt(sandwich.diagonal())
    return np.where(own > NO_VARIANCE * terms, own, terms)


@cache
def _pattern(size: int) -> Array:
    if size == 1:
        return np.array([[PROBE]])
    angles = GOLDEN_ANGLE * np.arange(1, size + 1)
    return PROBE * np.sqrt(2) * np.column_stack([np.cos(angles), np.sin(angles)])
