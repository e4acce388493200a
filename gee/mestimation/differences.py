"""Numerical derivatives of a user's equations, with steps that do not depend on units."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from gee.base.arrays import EPSILON, Array, spans

CHUNK_VALUES = 50_000
MAX_TRIES = 14


def calibrate(
    measure: Callable[[float], tuple[float, Any]], step: float, slack: float
) -> tuple[float, Any, bool]:
    """A step whose measured size is within a factor `slack` of one.

    Returns the step, what `measure` made there (None if never finite), and whether it fits.
    """
    low, high, best = 0.0, np.inf, (step, None, False)
    for _ in range(MAX_TRIES):
        size, made = measure(step)
        if 1 / slack <= size <= slack:
            return step, made, True
        if size < np.inf:
            best = step, made, False
        low, high = (step, high) if size < 1 else (low, step)
        step /= min(max(size, 1e-4), 1e4) if size < np.inf else 1e3
        if not low < step < high:
            step = (low * high) ** 0.5
    return best


def null_direction(matrix: Array, limit: float) -> Array | None:
    """Where a matrix with rows in comparable units has no usable inverse; None if it has one."""
    largest = np.abs(matrix).max(axis=0)
    _, values, right = np.linalg.svd(np.nan_to_num(matrix / np.where(largest > 0, largest, 1)))
    return right[-1] if values[-1] <= limit * values[0] else None


@dataclass(frozen=True, eq=False)
class Slope:
    """The derivative of the summed equations along each column of `directions`.

    A whole direction changes some equation's rows by as much as their own size, so moves that
    are measured in directions, and equations divided by `sizes`, have no units.
    """

    directions: Array
    matrix: Array
    sizes: Array
    activity: Array  # As `matrix`, but summing each row's absolute change.
    smooth: bool = True

    @cached_property
    def svd(self) -> Any:
        return np.linalg.svd(self.matrix / self.sizes[:, None])

    @property
    def condition(self) -> float:
        return self.svd.S[0] / self.svd.S[-1] if self.svd.S[-1] else np.inf

    @cached_property
    def inverse(self) -> Array:
        """From equations to directions, leaving out those that change nothing."""
        left, values, right = self.svd
        return right.T / np.where(values > 1e-11 * values[0], values, np.inf) @ left.T / self.sizes

    @cached_property
    def to_directions(self) -> Array:
        return np.linalg.inv(self.directions)

    @property
    def jacobian(self) -> Array:
        return self.matrix @ self.to_directions

    def rounding(self, theta: Array) -> float:
        """The share of a direction that is lost in the last digit of θ."""
        return EPSILON * (1 + float((np.abs(self.to_directions) @ np.abs(theta)).sum()))


@dataclass(frozen=True, eq=False)
class Equations:
    """Σ wᵢψᵢ(θ), where `rows` gives ψ as (row, equation)."""

    rows: Callable[[Array], Array]
    weights: Array

    def differentiate(
        self,
        theta: Array,
        rows: Array,
        near: Slope | None,
        *,
        central: bool = False,
        rotate: bool = False,
        observe: Callable[[Array, Array], None] | None = None,
    ) -> Slope:
        """The slope at θ, where the equations are `rows`, with steps guided by one `near` it.

        `rotate` takes the principal directions of `near`, which keeps digits where parameters
        are nearly collinear. `observe` sees each move and the change in the rows that it makes.
        """
        own, total = self.magnitudes(rows), self.weights @ rows
        # An equation that only defines a parameter is the same in every row, and zero at the root.
        flat = np.abs(np.abs(rows[0] + rows[-1]) * self._half_weight - own) <= 1e-12 * own
        flat &= rows[0] == rows[len(rows) // 2]
        if near is None:
            directions, rounding = np.diag(np.where(theta == 0, 1, np.abs(theta))), EPSILON
            sizes = np.where(flat | (own == 0), np.inf, own)
        else:
            directions = near.directions @ near.svd.Vh.T if rotate else near.directions
            rounding = near.rounding(theta)
            sizes = _sizes(own, flat, near.activity, near.to_directions @ theta)
        target = min(rounding ** (1 / 3 if central else 0.42), 0.02)

        def measure(move: Array) -> tuple[float, Any]:
            ahead = self.rows(theta + (move / 2 if central else move))
            change = ahead - (self.rows(theta - move / 2) if central else rows)
            activity = self.magnitudes(change)
            size = (activity / sizes).max() / target
            return 1.0 if size == 0 and activity.any() else size, (
                change,
                activity,
                self.weights @ ahead if central else total,
            )

        matrix, activity, uneven = np.zeros((3, len(theta), len(theta)))
        steps, smooth = np.ones(len(theta)), True
        for index, direction in enumerate(directions.T):
            step, made, fits = calibrate(
                lambda step, along=direction: measure(step * along),  # type: ignore[misc]
                target,
                10 if central else 1e3,
            )
            if made is not None and made[1].any():
                steps[index], smooth = step, smooth and fits
                matrix[:, index], activity[:, index] = self.weights @ made[0], made[1]
                uneven[:, index] = 2 * (made[2] - total) - matrix[:, index]
                if observe:
                    observe(step * direction, made[0])
        directions = directions * steps
        sizes = _sizes(own, flat, activity, np.linalg.solve(directions, theta))
        reach = (activity / sizes[:, None]).max(axis=0)
        reach[reach == 0] = 1
        slope = Slope(directions / reach, matrix / reach, sizes, activity / reach)
        # The halves of a central difference disagree at a jump, or where rounding has flattened ψ.
        if central and not (smooth and np.abs(slope.inverse @ (uneven / reach)).max() < 0.5):
            return replace(slope, smooth=False)
        return slope

    def magnitudes(self, rows: Array) -> Array:
        """Σ wᵢ|rowᵢ|, with no second array of the full size."""
        if rows.size <= CHUNK_VALUES:
            return self.weights @ np.abs(rows)
        parts = spans(len(rows), CHUNK_VALUES // rows.shape[1])
        return np.sum([self.weights[part] @ np.abs(rows[part]) for part in parts], axis=0)

    def changes(self, theta: Array, moves: Array) -> Iterator[Array]:
        """The change in the rows for each column of `moves`, by central differences."""
        return (self.rows(theta + half) - self.rows(theta - half) for half in moves.T / 2)

    @cached_property
    def _half_weight(self) -> float:
        return self.weights.sum() / 2


def _sizes(own: Array, flat: Array, activity: Array, position: Array) -> Array:
    """Each equation's size. One whose rows vanish borrows it from the parameters in it."""
    terms = activity @ np.abs(position)
    vanishing = flat | (own <= 1e-11 * terms)
    if not vanishing.any():
        return own
    reach = (activity[~vanishing] / own[~vanishing, None]).max(axis=0, initial=0)
    borrowed = own + terms + activity @ (1 / np.where(reach > 0, reach, np.inf))
    return np.where(vanishing, np.where(borrowed > 0, borrowed, 1), own)
