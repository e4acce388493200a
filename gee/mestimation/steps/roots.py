"""The root of equations with steps, from a rough start."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from gee.base.arrays import Array
from gee.base.errors import ConvergenceError
from gee.mestimation.equations.differences import Equations
from gee.mestimation.equations.newton import Point
from gee.mestimation.equations.roots import one_by_one
from gee.mestimation.equations.search import Search
from gee.mestimation.equations.solution import irregular
from gee.mestimation.steps.crossing import Crossing, Total
from gee.mestimation.steps.detection import find_steps
from gee.mestimation.steps.dilation import by_dilation
from gee.mestimation.steps.probes import probes
from gee.mestimation.steps.secants import Windows, first_windows, next_windows
from gee.mestimation.steps.simplices import by_simplices
from gee.mestimation.user.grouping import Grouping

TILT = 1e-7  # In typical rows. It picks one end of a range of roots, and moves no other root.
AT_AN_END = 1e-4  # The share of a row's jump that the tilt alone can account for.
JUMP = 1e-3  # The least jump, in typical rows.
WIDEST_TOLERANCE = 1e-6  # Under a wider one, the jumps of several rows would look like a tie.
FIRST_MESH = 0.5  # In standard errors.
NEARBY = 3.0  # In standard errors, where Newton's steps hand over to the simplices.
MAX_NEWTON_STEPS = 40
MAX_TRIALS = 30
NEARER = 0.8

Method = Callable[[Total, Array], Crossing]


@dataclass(frozen=True, eq=False)
class StepRoot:
    """A root, with the rows there.

    A row that jumps at the root takes the value between its two sides that makes the sums zero.

    Attributes:
        jumps: The size of each such jump, as (row, equation).
        is_gradient: Whether the method for gradients found it.
    """

    theta: Array
    rows: Array
    jumps: Array
    is_gradient: bool = False


def find_step_root(
    equations: Equations, grouping: Grouping, start: Array, search: Search, gradient_first: bool
) -> StepRoot:
    """Solve by the first method that works. Only a gradient is quick with many parameters."""
    search = replace(search, tol=min(search.tol, WIDEST_TOLERANCE))
    if gradient_first:
        with suppress(ConvergenceError):
            method = partial(by_dilation, equations, search=search)
            return _middle_root(equations, method, start, is_gradient=True)
    for first in _starts(equations, start):
        with suppress(ConvergenceError):
            windows = _approach(equations, grouping, first)
            if not jumping_equations(equations, windows).any():
                continue
            method = partial(near_windows, windows, search=search)
            return _middle_root(equations, method, windows.theta, is_gradient=False)
    raise ConvergenceError("The equations do not cross zero.")


def jumping_equations(equations: Equations, windows: Windows) -> Array:
    everything = np.ones(len(windows.theta), bool)
    return find_steps(equations, windows.theta, probes(windows.errors), everything)


def near_windows(windows: Windows, total: Total, start: Array, search: Search) -> Crossing:
    """The root near a start, by simplices that are shaped like the covariance."""
    slope = windows.slope
    axes = FIRST_MESH * windows.errors
    in_directions = np.linalg.solve(slope.directions, axes)
    inverse = np.linalg.solve(in_directions, slope.inverse)
    # `tol` is a share of the move that changes the rows by their own size.
    share = (slope.activity / slope.sizes[:, None] @ np.abs(in_directions)).max()
    return by_simplices(total, start, axes, inverse, search.tol / share, search)


def tilted(equations: Equations, rows: Array, sign: float = 1.0) -> Total:
    """The sums, a trifle off, so that they are nowhere exactly zero."""
    typical = np.abs(rows).mean(axis=0)
    tilt = sign * TILT * typical * irregular(len(typical))
    return lambda theta: equations.total(theta) + tilt


def _middle_root(equations: Equations, method: Method, start: Array, is_gradient: bool) -> StepRoot:
    """Where a range of values solves the equations, as for an even median, its middle."""
    at_start = equations.rows(start)
    crossing = method(tilted(equations, at_start), start)
    rows, least, greatest = crossing.rows(equations)
    jumps = greatest - least
    varies = np.ptp(rows, axis=0) > 0
    jumping = varies & (jumps > JUMP * np.abs(rows).mean(axis=0))
    jumps[~jumping] = 0
    to_a_side = np.minimum(rows - least, greatest - rows)[jumping]
    if not (to_a_side < AT_AN_END * jumps[jumping]).any():
        return StepRoot(crossing.theta, rows, jumps, is_gradient)
    other = method(tilted(equations, at_start, -1), crossing.theta)
    other_rows, _, _ = other.rows(equations)
    return StepRoot((crossing.theta + other.theta) / 2, (rows + other_rows) / 2, jumps, is_gradient)


def _starts(equations: Equations, start: Array) -> Iterator[Array]:
    yield one_by_one(equations, Point.at(equations, start))
    yield start


def _approach(equations: Equations, grouping: Grouping, start: Array) -> Windows:
    """Newton's steps on secants, until the root is within a few standard errors."""
    point = Point.at(equations, start)
    point.require_finite_start()
    windows = first_windows(equations, grouping, point.theta, point.rows)
    for count in range(MAX_NEWTON_STEPS):
        windows = next_windows(equations, grouping, point.theta, point.rows, windows)
        slope = windows.slope
        to_step = -slope.directions @ slope.inverse
        to_distance = np.linalg.solve(windows.errors, to_step)
        distance = np.linalg.norm(to_distance @ point.total)
        if distance < NEARBY and (windows.settled or count > MAX_NEWTON_STEPS / 4):
            return windows
        point = _advance(equations, point, to_step @ point.total, to_distance)
    raise ConvergenceError("Newton's steps on secants came near no root.")


def _advance(equations: Equations, point: Point, step: Array, to_distance: Array) -> Point:
    """A nearer point along the step. Beyond the data all are as near, so only the sign guides."""
    here = to_distance @ point.total
    short = 0.0
    long = np.inf
    share = 1.0
    for _ in range(MAX_TRIALS):
        trial = Point.at(equations, point.theta + share * step)
        there = to_distance @ trial.total
        if there @ there < NEARER * here @ here:
            return trial
        if there @ here > here @ here / 2:
            short = share
        else:
            long = share
        share = 2 * share if np.isinf(long) else (short + long) / 2
    if np.isinf(long):
        raise ConvergenceError("The equations never change sign.")
    return Point.at(equations, point.theta + short * step)
