"""Damped Newton steps, with Broyden's updates between them.

Steps are measured in a slope's directions, so their lengths have no units.
"""

import math
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from gee.base.arrays import Array
from gee.base.errors import ConvergenceError
from gee.base.progress import track
from gee.mestimation.equations.calibration import null_direction
from gee.mestimation.equations.differences import Equations, Observer, Slope
from gee.mestimation.equations.search import Search

ILL_CONDITIONED = 1e4
NO_INVERSE = 1e10  # A condition that the principal directions did not improve.
SINGULAR = 1e-13  # The least ratio of A's singular values, once units are taken out.
NEAR_ROOT = 1e-4  # A step, or an equation's sum beside its size.
LAST_STEP = 30  # In tolerances, the step that is still taken with no further differences.
LEAST_GAIN = 1e-4
FAR_TOO_LONG = 1e4  # A ratio of squared steps.
MAX_SHORTENINGS = 40


@dataclass(frozen=True, eq=False)
class Root:
    theta: Array
    rows: Array
    slope: Slope


@dataclass(frozen=True, eq=False)
class Point:
    theta: Array
    rows: Array
    total: Array

    @classmethod
    def at(cls, equations: Equations, theta: Array, rows: Array | None = None) -> "Point":
        if rows is None:
            rows = equations.rows(theta)
        return cls(theta, rows, equations.weights @ rows)

    def require_finite_start(self) -> None:
        if not np.isfinite(self.total).all():
            raise ConvergenceError("psi is not finite where the search starts.")


class _Move(NamedTuple):
    """Where a `share` of a step ended, and the step that follows it under the same slope."""

    point: Point
    following: Array
    share: float


def newton(
    equations: Equations,
    point: Point,
    search: Search,
    near: Slope | None = None,
    observe: Observer | None = None,
) -> Root:
    """Solve from a point where the slope is about `near`. `observe` sees central differences."""
    point.require_finite_start()
    fresh = near is None  # Whether the slope was taken at this point,
    exact = False  # and by central differences.
    slope = near or _differentiate(equations, point, search, None)
    inverse = slope.inverse
    tolerance = _tolerance(search, slope, point)
    step = -inverse @ point.total
    for _ in track(range(search.max_iter), "Solving", search.progress):
        length = math.sqrt(step @ step)
        if exact and length <= LAST_STEP * tolerance:
            return _finish(equations, point, slope, step, search)
        move = None
        if length > tolerance:
            move = _damped(equations, point, slope, inverse, step, fresh)
            if move is None and fresh and (exact or length > NEAR_ROOT):
                break
        if move is not None:
            point = move.point
            fresh = False
            exact = False
            if move.share == 1 and move.following @ move.following < length**2 / 2:
                update = move.following / (length**2 - step @ move.following)
                inverse = inverse + update[:, None] * (step @ inverse)
                step = update * length**2
                continue
        exact = length <= (tolerance if move else max(tolerance, NEAR_ROOT))
        slope = _differentiate(equations, point, search, slope, exact, observe if exact else None)
        fresh = True
        inverse = slope.inverse
        tolerance = _tolerance(search, slope, point)
        step = -inverse @ point.total
    raise _no_root(point, slope, search)


def singular_bread(direction: Array, search: Search) -> ConvergenceError:
    return ConvergenceError(
        f"The derivative A is singular: the equations do not determine {search.involved(direction)}"
        ". Remove a redundant parameter or equation, centre covariates, and check for an "
        "infinite estimate (separation)."
    )


def _tolerance(search: Search, slope: Slope, point: Point) -> float:
    return max(search.tol, 4 * slope.rounding(point.theta))


def _differentiate(
    equations: Equations,
    point: Point,
    search: Search,
    near: Slope | None,
    central: bool = False,
    observe: Observer | None = None,
) -> Slope:
    guided_by = partial(
        equations.differentiate, point.theta, point.rows, central=central, observe=observe
    )
    try:
        slope = guided_by(near)
        if slope.condition > ILL_CONDITIONED and slope.activity.any(axis=0).all():
            slope = guided_by(slope, rotate=True)
        if np.isfinite(slope.to_directions).all():
            return slope
    except np.linalg.LinAlgError:  # The directions have collapsed, as they do at infinity.
        pass
    raise _no_root(point, None, search)


def _damped(
    equations: Equations, point: Point, slope: Slope, inverse: Array, step: Array, fresh: bool
) -> _Move | None:
    """The longest share of the step after which the next step is shorter; None if there is none.

    Comparing steps, and not equations, makes the test the same in any units.
    """
    share = 1.0
    move = slope.directions @ step
    squared = step @ step
    for _ in range(MAX_SHORTENINGS if fresh else 1):
        trial = Point.at(equations, point.theta + share * move)
        following = -inverse @ trial.total
        ratio = following @ following / squared
        if ratio < 1 - LEAST_GAIN * share:
            return _Move(trial, following, share)
        share *= 0.5 if ratio < FAR_TOO_LONG else 0.1
    return None


def _finish(equations: Equations, point: Point, slope: Slope, step: Array, search: Search) -> Root:
    allowed = max(NEAR_ROOT, 100 * search.tol) * slope.sizes
    if (np.abs(point.total) > allowed).any() or not slope.smooth:
        raise _no_root(point, slope, search)
    null = _null(slope)
    if null is not None:
        raise singular_bread(null, search)
    last = Point.at(equations, point.theta + slope.directions @ step)
    if np.isfinite(last.total).all():
        point = last
    return Root(point.theta, point.rows, slope)


def _null(slope: Slope) -> Array | None:
    """The direction in which A is singular, if there is one."""
    along_axes = np.count_nonzero(slope.directions) == len(slope.sizes)
    if along_axes and slope.condition < ILL_CONDITIONED:
        return None
    limit = 1.0 if slope.condition > NO_INVERSE else SINGULAR
    return null_direction(slope.jacobian / slope.sizes[:, None], limit)


def _no_root(point: Point, slope: Slope | None, search: Search) -> ConvergenceError:
    worst = int(np.argmax(np.abs(point.total) / (slope.sizes if slope else 1)))
    regular = slope is not None and _null(slope) is None
    singular = "" if regular else " The derivative A is singular there."
    return ConvergenceError(
        f"No root was found: the search did not converge, and ended at "
        f"{search.describe(point.theta)}, where column {worst} of psi sums to "
        f"{point.total[worst]:.3g}.{singular} Try another `start`, and check that a finite "
        "solution exists."
    )
