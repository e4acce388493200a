"""The slope of equations with steps: secants over a few standard errors on each side."""

from dataclasses import dataclass

import numpy as np

from gee.base.arrays import Array, gram, inverse_root
from gee.base.errors import ConvergenceError
from gee.inference.sampling import triangular
from gee.mestimation.equations.calibration import RETREAT, calibrate, own_sizes
from gee.mestimation.equations.differences import Equations, Slope
from gee.mestimation.steps.probes import root_of
from gee.mestimation.user.grouping import Grouping

REACH = 3.0  # Standard errors on each side, with up to `FEW` parameters.
FEW = 3
MAX_ROUNDS = 12
SETTLED = 1.4  # The factor by which another round may still want to change a window.
MAX_GROWTH = 30.0  # Of a window in one round.
NO_VARIANCE = 1e-5  # In windows, as of a parameter that is only defined.
LEAST_GAIN = 1e-13
ROUGHLY = 2.5
EXACTLY = 1.002
PAST_THE_JUMP = 1.07  # An exact length ends at some row's jump, which could fall on either side.
SATURATED = 4.0
LEAST_NARROWING = 1.2
MAX_RESIZES = 12
WIDEST = 1.0  # The share of their own size by which a window may change an equation's rows.
WIDEST_AT_FIRST = 0.243  # Seldom a whole number of rows, which a range of lengths would give.


def reach(n_parameters: int) -> float:
    """More parameters need more rows within the windows, for the whole matrix to be steady."""
    return REACH * np.sqrt(max(n_parameters / FEW, 1))


@dataclass(frozen=True, eq=False)
class Windows:
    """Secants at θ. Each direction of `slope` is a whole window, with θ in its middle.

    Attributes:
        errors: A root of the covariance that they give, in the user's parameters.
        settled: Whether that covariance asks for about the same windows.
    """

    theta: Array
    slope: Slope
    errors: Array
    settled: bool


def first_windows(
    equations: Equations, grouping: Grouping, theta: Array, rows: Array, axes: Array | None = None
) -> Windows:
    """About as wide as a median's, along the parameters or along `axes` that are whitened."""
    directions = np.diag(own_sizes(theta)) if axes is None else axes.copy()
    share = min(4 * REACH / np.sqrt(len(rows)), WIDEST_AT_FIRST)
    own = _own_sizes(equations, rows)
    matrix, activity = np.zeros((2, len(theta), len(theta)))
    length = None
    for index, direction in enumerate(directions.T):
        if length is None or axes is None:
            length = _exact_length(equations, theta, direction, own * share)
        part, change, activity[:, index] = _within_data(
            equations, theta, length * direction, WIDEST * own
        )
        direction *= part * length
        matrix[:, index] = equations.weights @ change
    borrowed = activity.sum(axis=1) / share
    sizes = np.where(np.isfinite(own), own, np.where(borrowed > 0, borrowed, 1))
    slope = Slope(directions, matrix, sizes, activity)
    return Windows(theta, slope, _errors(slope, grouping, rows), settled=False)


def window_length(
    equations: Equations,
    theta: Array,
    direction: Array,
    wanted: Array,
    guess: float = 1.0,
    slack: float = ROUGHLY,
) -> float:
    """The length over which some equation's rows change by about `wanted`."""

    def measure(length: float) -> tuple[float, None]:
        activity = equations.magnitudes(equations.change(theta, length * direction))
        size = (activity / wanted).max()
        if size == 0 and activity.any():  # It moves only equations that define a parameter.
            size = 1.0
        # If all rows have jumped, the change does not tell how much too long the window is.
        return (size * RETREAT if size > SATURATED else size), None

    return calibrate(measure, guess, slack).step


def uncorrelated_axes(equations: Equations, rows: Array) -> Array:
    """Axes that whiten the rows. For a gradient, they roughly whiten the parameters too."""
    weighted = rows * np.sqrt(equations.weights)[:, None]
    try:
        return inverse_root(gram(weighted.T)).T
    except np.linalg.LinAlgError as error:
        raise ConvergenceError("The equations are not independent.") from error


def next_windows(
    equations: Equations, grouping: Grouping, theta: Array, rows: Array, last: Windows
) -> Windows:
    """Along the axes of the last covariance, so that each window shows one thing well.

    A triangular root makes them the same however the covariates are centred.
    """
    width = 2 * reach(len(theta))
    directions = width * triangular(last.errors[::-1])[::-1, ::-1]
    own = _own_sizes(equations, rows)
    matrix, activity = np.zeros((2, len(theta), len(theta)))
    for index, direction in enumerate(directions.T):
        share, change, activity[:, index] = _within_data(equations, theta, direction, WIDEST * own)
        direction *= share
        matrix[:, index] = equations.weights @ change
    sizes = np.where(np.isfinite(own), own, last.slope.sizes)
    slope = Slope(directions, matrix, sizes, activity)
    errors = _errors(slope, grouping, rows)
    factors = np.linalg.svd(np.linalg.solve(last.errors, errors), compute_uv=False)
    settled = factors.max() < SETTLED and factors.min() > 1 / SETTLED
    return Windows(theta, slope, errors, bool(settled))


def settled_windows(
    equations: Equations, grouping: Grouping, theta: Array, rows: Array, is_gradient: bool
) -> Windows:
    """They start afresh from θ, so they do not depend on how it was found."""
    axes = uncorrelated_axes(equations, rows) if is_gradient else None
    windows = first_windows(equations, grouping, theta, rows, axes)
    for _ in range(MAX_ROUNDS):
        windows = next_windows(equations, grouping, theta, rows, windows)
        if windows.settled:
            break
    return windows


def _exact_length(equations: Equations, theta: Array, direction: Array, wanted: Array) -> float:
    """A length that does not depend on the first guess, and so not on units or origins."""
    rough = window_length(equations, theta, direction, wanted)
    return PAST_THE_JUMP * window_length(equations, theta, direction, wanted, rough, EXACTLY)


def _own_sizes(equations: Equations, rows: Array) -> Array:
    """Infinite for an equation that only defines a parameter, so that it limits no window."""
    varies = (rows != rows[0]).any(axis=0)
    return np.where(varies, equations.magnitudes(rows), np.inf)


def _within_data(
    equations: Equations, theta: Array, window: Array, limits: Array
) -> tuple[float, Array, Array]:
    """The share of a window that stays inside the data, the change there, and its magnitude."""
    share = 1.0
    for tries_left in reversed(range(MAX_RESIZES)):
        change = equations.change(theta, share * window)
        activity = equations.magnitudes(change)
        excess = (activity / limits).max()
        if not np.isfinite(activity).all():
            share /= 2
        elif excess > 1 and tries_left:
            share /= max(excess, LEAST_NARROWING)
        else:
            return share, change, activity
    raise ConvergenceError("psi is not finite around the estimate.")


def _errors(slope: Slope, grouping: Grouping, rows: Array) -> Array:
    """Half of the meat is that of independent rows, which keeps its rank with few clusters."""
    centred = (rows - rows.mean(axis=0)) / slope.sizes
    meat = (gram(centred.T) + gram(grouping.sums(centred).T)) / 2

    left, gains, right = np.linalg.svd(slope.matrix / slope.sizes[:, None])
    if not gains[0] > 0:
        raise ConvergenceError("The equations do not change around the estimate.")
    inverse = right.T / np.maximum(gains, gains[0] * LEAST_GAIN) @ left.T
    width = 2 * reach(len(gains))
    axes, factors, _ = np.linalg.svd(width * inverse @ root_of(meat))
    factors = factors.clip(max=MAX_GROWTH)
    factors[factors <= NO_VARIANCE] = 1  # Any window will do there.
    return slope.directions @ axes * factors / width
