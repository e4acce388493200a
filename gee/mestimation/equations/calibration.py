"""Steps that are sized by what they change, so that units do not matter."""

import math
from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from gee.base.arrays import Array

MAX_TRIES = 14
MAX_FACTOR = 1e4  # By which one try changes the step.
RETREAT = 1e3  # From a step at which nothing is finite.

T = TypeVar("T")


class Calibrated(NamedTuple, Generic[T]):
    """A step, what was measured there (None if never finite), and whether its size fits."""

    step: float
    measured: T | None
    fits: bool


def calibrate(
    measure: Callable[[float], tuple[float, T]], step: float, slack: float
) -> Calibrated[T]:
    """A step whose measured size is within a factor `slack` of one."""
    too_short = 0.0
    too_long = math.inf
    best: Calibrated[T] = Calibrated(step, None, False)
    for _ in range(MAX_TRIES):
        size, measured = measure(step)
        if 1 / slack <= size <= slack:
            return Calibrated(step, measured, True)
        if size < 1:
            too_short = step
        else:
            too_long = step
        if math.isfinite(size):
            best = Calibrated(step, measured, False)
            step /= min(max(size, 1 / MAX_FACTOR), MAX_FACTOR)
        else:
            step /= RETREAT
        if not too_short < step < too_long:
            step = math.sqrt(too_short * too_long)
    return best


def own_sizes(theta: Array) -> Array:
    """A first guess at each parameter's scale."""
    return np.where(theta == 0, 1, np.abs(theta))


def null_direction(matrix: Array, limit: float) -> Array | None:
    """Where a matrix with rows in comparable units has no usable inverse; None if it has one.

    `limit` is the least ratio of its singular values. With 1, this is its weakest direction.
    """
    largest = np.abs(matrix).max(axis=0)
    scaled = matrix / np.where(largest > 0, largest, 1)
    _, values, right = np.linalg.svd(np.nan_to_num(scaled))
    return right[-1] if values[-1] <= limit * values[0] else None
