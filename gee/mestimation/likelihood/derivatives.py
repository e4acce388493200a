"""The numerical derivatives of a log-likelihood, by five-point differences."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from gee.base.arrays import Array
from gee.mestimation.equations.calibration import calibrate

STEP = 3e-3  # Long steps, extrapolated, stand the rounding inside special functions.
ROUGH = 0.05  # How far the curvature may differ between one step and two.
LARGE_LOG = 100  # A log density this large has rounding errors that call for longer steps.
_MULTIPLES = STEP * np.array([[1.0], [-1.0], [2.0], [-2.0]])


class Along(NamedTuple):
    """Each row's first and second derivative, and the correction that the second needed."""

    first: Array
    second: Array
    correction: Array


@dataclass(frozen=True, eq=False)
class Local:
    """A log-likelihood about θ. Derivatives are along the columns of `basis`.

    Along each, a typical row's log density has a curvature of about one.
    """

    theta: Array
    values: Array
    basis: Array
    scores: Array  # (row, direction)
    information: Array
    rough: Array  # The directions in which the differences disagree.


@dataclass(frozen=True, eq=False)
class Likelihood:
    """Σ wᵢℓᵢ(θ). `logpdf` maps (point, parameter) to (point, row), with NaN outside the space."""

    logpdf: Callable[[Array], Array]
    weights: Array

    def at(self, theta: Array) -> Array:
        return self.logpdf(theta[None])[0]

    def along(self, theta: Array, values: Array, direction: Array) -> Along:
        up, down, far_up, far_down = self.logpdf(theta + _MULTIPLES * direction) - values
        first = (8 * (up - down) - far_up + far_down) / (12 * STEP)
        near_second = (up + down) / STEP**2
        far_second = (far_up + far_down) / (2 * STEP) ** 2
        correction = (near_second - far_second) / 3
        return Along(first, near_second + correction, correction)

    def row_derivatives(self, theta: Array, basis: Array) -> tuple[Array, Iterator[Array]]:
        """The scores, and each column of the rows' Hessians in turn, all as (row, direction)."""
        along = partial(self.along, theta, self.at(theta))
        first, second, _ = zip(*map(along, basis.T), strict=True)

        def columns() -> Iterator[Array]:
            waiting: dict[tuple[int, int], Array] = {}  # Entries that a later column shares.
            for j in range(len(theta)):
                column = [waiting.pop((k, j)) for k in range(j)]
                column.append(second[j])
                for k in range(j + 1, len(theta)):
                    both = along(basis[:, j] + basis[:, k]).second
                    waiting[j, k] = (both - second[j] - second[k]) / 2
                    column.append(waiting[j, k])
                yield np.array(column).T

        return np.array(first).T, columns()

    def expand(self, theta: Array, values: Array, basis: Array) -> Local:
        """The derivatives at θ, with each direction of `basis` brought to a fitting length."""
        weights = self.weights
        size = len(theta)
        target = np.sqrt(1 + weights @ np.abs(values) / weights.sum() / LARGE_LOG)

        def measure(direction: Array, length: float) -> tuple[float, Along]:
            found = self.along(theta, values, length * direction)
            total = weights @ np.abs(found.second)
            if not total:
                return 0.0, found
            # Weighting rows by their own curvature leaves out those that θ does not touch.
            typical = weights @ found.second**2 / total
            return np.sqrt(typical / target), found

        basis = basis.copy()
        scores = np.zeros((size, len(values)))
        curvature = np.zeros((size, size))
        rough = np.ones(size, bool)
        for j in range(size):
            length, found, fits = calibrate(partial(measure, basis[:, j]), 1.0, slack=2)
            if found is not None and (found.first.any() or found.second.any()):
                basis[:, j] *= length
                scores[j] = found.first
                curvature[j, j] = weights @ found.second
                disagreement = weights @ np.abs(found.correction)
                rough[j] = not fits or disagreement > ROUGH * weights @ np.abs(found.second)
            for k in range(j):
                both = weights @ self.along(theta, values, basis[:, j] + basis[:, k]).second
                if np.isfinite(both):
                    cross = (both - curvature[j, j] - curvature[k, k]) / 2
                    curvature[j, k] = curvature[k, j] = cross
                else:
                    rough[j] = True
        return Local(theta, values, basis, scores.T, -curvature, rough)
