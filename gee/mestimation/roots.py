"""The root of a user's equations: damped Newton steps, with Broyden's updates between them."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np

from gee.base.arrays import Array
from gee.base.errors import ConvergenceError, listing
from gee.base.progress import track
from gee.mestimation.differences import Equations, Slope, null_direction

ILL_CONDITIONED = 1e4
SINGULAR = 1e-13  # The least ratio of A's singular values, once units are taken out.
Observer = Callable[[Array, Array], None]


@dataclass(frozen=True)
class Search:
    """How long to look, and the names for the errors."""

    names: Sequence[str]
    tol: float = 1e-8
    max_iter: int = 200
    progress: bool | None = None

    def involved(self, direction: Array) -> str:
        """The parameters with a part in a direction that has no units."""
        parts = np.abs(direction)
        return listing(np.array(self.names)[parts >= 0.05 * parts.max()])


@dataclass(frozen=True, eq=False)
class Root:
    theta: Array
    rows: Array
    slope: Slope


@dataclass(frozen=True, eq=False)
class _Point:
    theta: Array
    rows: Array
    total: Array

    @classmethod
    def at(cls, equations: Equations, theta: Array, rows: Array | None = None) -> "_Point":
        rows = equations.rows(theta) if rows is None else rows
        return cls(theta, rows, equations.weights @ rows)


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
        point = _Point.at(equations, start, rows)
        try:
            return _newton(equations, point, search, near, observe)
        except ConvergenceError as error:
            for restart in (_one_by_one, _least_squares):
                with suppress(ConvergenceError):
                    other = _Point.at(equations, restart(equations, point))
                    return _newton(equations, other, search, None, observe)
            raise error from None


def _newton(
    equations: Equations,
    point: _Point,
    search: Search,
    near: Slope | None,
    observe: Observer | None,
) -> Root:
    def differentiate(near: Slope | None, central: bool) -> Slope:
        watch = observe if central else None
        along = partial(
            equations.differentiate, point.theta, point.rows, central=central, observe=watch
        )
        try:
            slope = along(near)
            if slope.condition > ILL_CONDITIONED and slope.activity.any(axis=0).all():
                slope = along(slope, rotate=True)
            if np.isfinite(slope.to_directions).all():
                return slope
        except np.linalg.LinAlgError:  # The directions have collapsed, as they do at infinity.
            pass
        raise _no_root(point, None, search)

    if not np.isfinite(point.total).all():
        raise ConvergenceError("psi is not finite where the search starts.")
    slope, fresh = near or differentiate(None, False), near is None
    inverse, exact = slope.inverse, False
    tolerance = max(search.tol, 4 * slope.rounding(point.theta))
    step = -inverse @ point.total
    for _ in track(range(search.max_iter), "Solving", search.progress):
        length = float(step @ step) ** 0.5
        if exact and length <= 30 * tolerance:
            return _finish(equations, point, slope, step, search)
        moved = (
            None if length <= tolerance else _damped(equations, point, slope, inverse, step, fresh)
        )
        if moved is None and fresh and length > tolerance and (exact or length > 1e-4):
            break
        if moved is not None:
            point, following, share = moved
            fresh = exact = False
            if share == 1 and following @ following < 0.5 * length**2:
                update = following / (length**2 - step @ following)
                inverse = inverse + update[:, None] * (step @ inverse)
                step = update * length**2
                continue
        exact = length <= (tolerance if moved else max(tolerance, 1e-4))
        slope, fresh = differentiate(slope, exact), True
        inverse, tolerance = slope.inverse, max(search.tol, 4 * slope.rounding(point.theta))
        step = -inverse @ point.total
    raise _no_root(point, slope, search)


def _damped(
    equations: Equations, point: _Point, slope: Slope, inverse: Array, step: Array, fresh: bool
) -> tuple[_Point, Array, float] | None:
    """The longest share of the step after which the next step is shorter; None if there is none.

    Comparing steps, and not equations, makes the test the same in any units.
    """
    share, move, squared = 1.0, slope.directions @ step, step @ step
    for _ in range(40 if fresh else 1):
        trial = _Point.at(equations, point.theta + share * move)
        following = -inverse @ trial.total
        ratio = following @ following / squared
        if ratio < 1 - 1e-4 * share:
            return trial, following, share
        share *= 0.5 if ratio < 1e4 else 0.1
    return None


def _finish(equations: Equations, point: _Point, slope: Slope, step: Array, search: Search) -> Root:
    if (np.abs(point.total) > max(1e-4, 100 * search.tol) * slope.sizes).any() or not slope.smooth:
        raise _no_root(point, slope, search)
    if (null := _null(slope)) is not None:
        raise ConvergenceError(
            f"The derivative A is singular: the equations do not determine {search.involved(null)}."
            " Remove a redundant parameter or equation, centre covariates, and check for an "
            "infinite estimate (separation). A psi made of steps, as for a quantile, has no A."
        )
    last = _Point.at(equations, point.theta + slope.directions @ step)
    point = last if np.isfinite(last.total).all() else point
    return Root(point.theta, point.rows, slope)


def _null(slope: Slope) -> Array | None:
    """The direction in which A is singular, if there is one."""
    if slope.condition < ILL_CONDITIONED and np.count_nonzero(slope.directions) == len(slope.sizes):
        return None
    limit = 1.0 if slope.condition > 1e10 else SINGULAR
    return null_direction(slope.jacobian / slope.sizes[:, None], limit)


def _one_by_one(equations: Equations, point: _Point) -> Array:
    """Another start: each equation solved for its own parameter, as stacked ones are written."""
    theta, search = point.theta.copy(), Search(["θ"], 1e-4, 60, False)

    def column(index: int, value: Array) -> Array:
        return equations.rows(np.where(np.arange(len(theta)) == index, value, theta))[:, [index]]

    for index in range(len(theta)):
        single = Equations(partial(column, index), equations.weights)
        first = _Point.at(single, theta[[index]])
        try:
            theta[index] = _newton(single, first, search, None, None).theta[0]
        except ConvergenceError:
            theta[index] = _crossing(single, first)
    return theta


def _crossing(single: Equations, first: _Point) -> float:
    """Where one equation changes sign, for a start at which it is flat, as a clipped ψ can be."""
    from scipy.optimize import brentq  # Slow to import.

    def total(value: float) -> float:
        return _Point.at(single, np.array([value])).total[0]

    start = first.theta[0]
    for distance in (abs(start) or 1) * 8.0 ** np.arange(-1, 14):
        for end in (start + distance, start - distance):
            if total(end) * first.total[0] < 0:
                with suppress(ValueError):  # ψ is not finite somewhere between.
                    return brentq(total, start, end, disp=False)
    return start


def _least_squares(equations: Equations, point: _Point) -> Array:
    """Another start, from a method that can leave places where Newton's direction is poor."""
    from scipy.optimize import root  # Slow to import.

    slope = equations.differentiate(point.theta, point.rows, None)

    def scaled(move: Array) -> Array:
        total = _Point.at(equations, point.theta + slope.directions @ (move - 1)).total
        return np.where(np.isfinite(total), total / slope.sizes, 1e10)

    found = root(scaled, np.ones(len(point.theta)), method="lm", options={"factor": 0.1})
    if np.abs(found.fun).max() > 1e-4:
        raise ConvergenceError("Least squares found no root.")
    return point.theta + slope.directions @ (found.x - 1)


def _no_root(point: _Point, slope: Slope | None, search: Search) -> ConvergenceError:
    worst = int(np.argmax(np.abs(point.total) / (slope.sizes if slope else 1)))
    values = ", ".join(
        f"{n} = {v:.4g}" for n, v in zip(search.names[:8], point.theta, strict=False)
    )
    regular = slope is not None and _null(slope) is None
    singular = "" if regular else " The derivative A is singular there."
    return ConvergenceError(
        f"No root was found: the search did not converge, and ended at {values}, where column "
        f"{worst} of psi sums to {point.total[worst]:.3g}.{singular} Try another `start`, and "
        "check that a finite solution exists and that psi is continuous in the parameters."
    )
