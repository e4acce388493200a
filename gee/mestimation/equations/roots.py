"""The root of smooth equations: Newton's method, from other starts if the first one fails."""

from contextlib import suppress
from functools import partial

import numpy as np

from gee.base.arrays import Array
from gee.base.errors import ConvergenceError
from gee.mestimation.equations.differences import Equations, Observer, Slope
from gee.mestimation.equations.newton import NEAR_ROOT, Point, Root, newton
from gee.mestimation.equations.search import Search

ROUGHLY = Search(["theta"], tol=NEAR_ROOT, max_iter=60, progress=False)
DISTANCES = 8.0 ** np.arange(-1, 14)  # In sizes of the start, at which to look for another sign.
NOT_FINITE = 1e10  # What the least-squares search sees there.


def find_root(
    equations: Equations,
    start: Array,
    search: Search,
    near: Slope | None = None,
    rows: Array | None = None,
    observe: Observer | None = None,
) -> Root:
    """Solve from `start`, where the equations are `rows` and their slope is about `near`.

    The last differences that `observe` sees are those at the root.
    """
    with np.errstate(all="ignore"):
        point = Point.at(equations, start, rows)
        try:
            return newton(equations, point, search, near, observe)
        except ConvergenceError as error:
            for restart in (one_by_one, _least_squares):
                with suppress(ConvergenceError):
                    other = Point.at(equations, restart(equations, point))
                    return newton(equations, other, search, None, observe)
            raise error from None


def one_by_one(equations: Equations, point: Point) -> Array:
    """Another start: each equation solved for its own parameter, as stacked ones are written."""
    theta = point.theta.copy()

    def column(index: int, value: Array) -> Array:
        moved = theta.copy()
        moved[index] = value[0]
        return equations.rows(moved)[:, [index]]

    for index in range(len(theta)):
        single = Equations(partial(column, index), equations.weights)
        first = Point.at(single, theta[[index]])
        try:
            theta[index] = newton(single, first, ROUGHLY).theta[0]
        except ConvergenceError:
            theta[index] = _crossing(single, first)
    return theta


def _crossing(single: Equations, first: Point) -> float:
    """Where one equation changes sign, for a start at which it is flat, as a clipped ψ can be."""
    from scipy.optimize import brentq  # Slow to import.

    def total(value: float) -> float:
        return single.total(np.array([value]))[0]

    start = first.theta[0]
    for distance in (abs(start) or 1) * DISTANCES:
        for end in (start + distance, start - distance):
            if total(end) * first.total[0] < 0:
                with suppress(ValueError):  # ψ is not finite somewhere between.
                    return brentq(total, start, end, disp=False)
    return start


def _least_squares(equations: Equations, point: Point) -> Array:
    """Another start, from a method that can leave places where Newton's direction is poor."""
    from scipy.optimize import root  # Slow to import.

    slope = equations.differentiate(point.theta, point.rows, None)

    def theta_at(position: Array) -> Array:
        # The method sizes its first step by the start, so that is one and not zero.
        return point.theta + slope.directions @ (position - 1)

    def scaled(position: Array) -> Array:
        total = equations.total(theta_at(position))
        return np.where(np.isfinite(total), total / slope.sizes, NOT_FINITE)

    found = root(scaled, np.ones(len(point.theta)), method="lm", options={"factor": 0.1})
    if np.abs(found.fun).max() > NEAR_ROOT:
        raise ConvergenceError("Least squares found no root.")
    return theta_at(found.x)
