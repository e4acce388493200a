"""The root of a gradient with steps, such as quantile regression's, by Shor's r-algorithm.

Each step runs along the gradient until that turns back. Space then shrinks across the jump that
was crossed, so that later steps follow the ridge.
"""

import math
from collections import deque

import numpy as np

from gee.base.arrays import EPSILON, Array
from gee.base.errors import ConvergenceError
from gee.base.progress import track
from gee.mestimation.equations.differences import Equations
from gee.mestimation.equations.search import Search
from gee.mestimation.steps.crossing import Crossing, Total
from gee.mestimation.steps.secants import uncorrelated_axes, window_length

DILATION = 3.0
SHRINK = 0.8  # Of the stride, after a step that needed only one.
MAX_STRIDES = 80
MAX_RESTARTS = 3
FAR_AWAY = 30
FIRST_SHARE = 0.2  # By which the first stride changes the rows.
BALANCED = 1e-11  # What may be left of the sums, in their standard deviations.
MEMORY = 6  # Points for each parameter, among which a crossing is looked for.


def by_dilation(equations: Equations, total: Total, start: Array, search: Search) -> Crossing:
    """Where `total` crosses zero, if it is the gradient of a convex or a concave function."""
    rows = equations.rows(start)
    axes = uncorrelated_axes(equations, rows)
    wanted = FIRST_SHARE * equations.magnitudes(rows)
    stride = window_length(equations, start, axes[:, 0], wanted)
    toward = _orientation(total, start, axes, stride)
    for _ in range(MAX_RESTARTS):
        crossing = _descend(total, toward, start, axes, stride, search)
        # From far away, the stride was the distance to the data, and the tolerance too wide.
        start = crossing.theta
        last = stride
        stride = window_length(equations, start, axes[:, 0], wanted, guess=last)
        if stride > last / FAR_AWAY:
            break
    return crossing


def _orientation(total: Total, theta: Array, axes: Array, stride: float) -> float:
    """1 if the equations fall as the parameters rise, and so point to the root; otherwise −1."""
    move = stride * axes[:, 0]
    for _ in range(MAX_STRIDES):
        fall = move @ (total(theta - move) - total(theta + move))
        if fall:
            return math.copysign(1, fall)
        move = 2 * move
    raise ConvergenceError("The equations do not change with the parameters.")


def _descend(
    total: Total, toward: float, theta: Array, axes: Array, stride: float, search: Search
) -> Crossing:
    size = len(theta)
    tolerance = search.tol * stride
    to_axes = np.linalg.inv(axes)
    space = axes
    gradient = toward * total(theta)
    seen = deque([(theta, gradient)], maxlen=MEMORY * (size + 1))
    for _ in track(range(search.max_iter * size), "Solving", search.progress):
        along = gradient @ space
        length = math.sqrt(along @ along)
        if not length > 0:
            break
        direction = space @ along / length
        before = theta
        theta, following, stride = _until_it_turns(total, toward, theta, direction, stride)
        seen.append((theta, following))

        limit = tolerance + 4 * EPSILON * (np.abs(to_axes) @ np.abs(theta))
        if (np.abs(to_axes @ (theta - before)) <= limit).all():
            crossing = _balance(seen, axes, to_axes, 10 * limit)
            if crossing:
                return crossing
        across = (following - gradient) @ space
        across /= math.sqrt(across @ across)
        space = space - (1 - 1 / DILATION) * np.outer(space @ across, across)
        gradient = following
    raise ConvergenceError("The equations are not the gradient of a convex function.")


def _until_it_turns(
    total: Total, toward: float, theta: Array, direction: Array, stride: float
) -> tuple[Array, Array, float]:
    """The first point at which the gradient points back, that gradient, and the next stride."""
    for count in range(MAX_STRIDES):
        ahead = theta + stride * direction
        gradient = toward * total(ahead)
        onward = direction @ gradient
        if onward <= 0:
            return ahead, gradient, stride if count else stride * SHRINK
        if onward > 0:
            theta = ahead
            stride *= 1.5 if count else 1
        else:  # ψ is not finite there.
            stride /= 4
    raise ConvergenceError("The equations never change sign.")


def _balance(
    seen: deque[tuple[Array, Array]], axes: Array, to_axes: Array, limit: Array
) -> Crossing | None:
    """Shares of the points near the last one at which the gradients cancel, if there are any."""
    from scipy.optimize import lsq_linear  # Slow to import.

    points, gradients = map(np.array, zip(*seen, strict=True))
    near = (np.abs((points - points[-1]) @ to_axes.T) <= limit).all(axis=1)
    matrix = np.vstack([(gradients[near] @ axes).T, np.ones(near.sum())])
    # scipy's nnls loses half of the digits in some versions.
    best = lsq_linear(matrix, np.eye(len(matrix))[-1], (0, np.inf), "bvls", tol=BALANCED**2)
    shares = best.x
    if np.linalg.norm(best.fun) > BALANCED:
        return None
    return Crossing(points[near][shares > 0], shares[shares > 0])
