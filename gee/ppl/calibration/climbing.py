"""The maximum of a log density, by the BFGS method.

scipy's line search gives up where a step overflows or the parameters' scales differ widely, as
both do with a year as a covariate. This one only bisects (Lewis and Overton 2013), and trusts the
slope where rounding hides the gain (Hager and Zhang 2005).
"""

from typing import NamedTuple

import numpy as np

from gee.base.arrays import Array
from gee.ppl.density import ValueAndGradient

SUFFICIENT_GAIN = 1e-4  # As a share of what the slope promises.
FLATTER = 0.8  # A step must leave less than this share of the slope, in either direction.
ROUNDINGS = 10
NO_GAIN = 1e-7  # In the log density.
PATIENCE = 4  # The steps in a row without gain that end the search.
MAX_TRIALS = 40
LEAST_STEPS = 200
STEPS_PER_PARAMETER = 10


class _Point(NamedTuple):
    at: Array
    value: float
    gradient: Array


def climb(function: ValueAndGradient, start: Array, epsilon: float) -> Array:
    """`function` is −inf where it is not defined, and has the relative error `epsilon`."""
    here = _Point(start, *function(start))
    inverse = np.eye(len(start))
    idle = 0
    for count in range(LEAST_STEPS + STEPS_PER_PARAMETER * len(start)):
        direction = inverse @ here.gradient
        if not count:
            direction /= np.maximum(np.linalg.norm(direction), 1)
        there = _search(function, here, direction, ROUNDINGS * epsilon * abs(here.value))
        if there is None:
            break
        step = there.at - here.at
        change = here.gradient - there.gradient
        gain = step @ (here.gradient + there.gradient) / 2
        idle = idle + 1 if gain < NO_GAIN else 0
        here = there
        if idle >= PATIENCE:
            break
        if (curvature := step @ change) > 0:
            inverse -= np.outer(step, change @ inverse) / curvature
            inverse -= np.outer(inverse @ change - step, step) / curvature
    return here.at


def _search(
    function: ValueAndGradient, here: _Point, direction: Array, noise: float
) -> _Point | None:
    """A point along the direction that is higher and flatter; None if none is even higher."""
    slope = here.gradient @ direction
    short = 0.0
    long = np.inf
    length = 1.0
    best = None
    for _ in range(MAX_TRIALS if slope > 0 else 0):
        at = here.at + length * direction
        trial = _Point(at, *function(at))
        gain = trial.value - here.value
        left = trial.gradient @ direction / slope
        if not (gain > SUFFICIENT_GAIN * length * slope or (gain >= -noise and left > -FLATTER)):
            long = length
        elif left < FLATTER:
            return trial
        else:
            short = length
            best = trial
        if np.isinf(long):
            length *= 4
        else:
            length = (short + long) / 2 if short else long / 8
    return best
