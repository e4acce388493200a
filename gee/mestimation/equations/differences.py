"""Numerical derivatives of a user's equations, with steps that do not depend on units."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from gee.base.arrays import EPSILON, Array, spans
from gee.mestimation.equations.calibration import calibrate, own_sizes

CHUNK_VALUES = 50_000
CENTRAL_POWER = 1 / 3  # Of the rounding error, for the share by which a step changes the rows.
FORWARD_POWER = 0.42
MAX_SHARE = 0.02
CENTRAL_SLACK = 10
FORWARD_SLACK = 1e3
MAX_ASYMMETRY = 0.5  # Between the two halves of a central difference.
SAME_IN_EVERY_ROW = 1e-12
VANISHING = 1e-11  # An equation's rows beside the terms in them, or one singular value beside all.

Observer = Callable[[Array, Array], None]


class Difference(NamedTuple):
    """The change in the rows for one move, Σ w|change|, and the equations at the move's end."""

    change: Array
    activity: Array
    total_ahead: Array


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
    def _svd(self) -> tuple[Array, Array, Array]:
        return np.linalg.svd(self.matrix / self.sizes[:, None])

    @property
    def condition(self) -> float:
        _, values, _ = self._svd
        return values[0] / values[-1] if values[-1] else np.inf

    @property
    def principal_directions(self) -> Array:
        _, _, right = self._svd
        return self.directions @ right.T

    @cached_property
    def inverse(self) -> Array:
        """From equations to directions, leaving out those that change nothing."""
        left, values, right = self._svd
        divisors = np.where(values > VANISHING * values[0], values, np.inf)
        return right.T / divisors @ left.T / self.sizes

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
    """Σ wᵢψᵢ(θ), where `rows` gives ψ as (row, equation).

    `blur` is a move over which any jump is spread, if ψ is itself a difference.
    """

    rows: Callable[[Array], Array]
    weights: Array
    blur: Array | None = None

    def total(self, theta: Array) -> Array:
        return self.weights @ self.rows(theta)

    def magnitudes(self, rows: Array) -> Array:
        """Σ wᵢ|rowᵢ|, with no second array of the full size."""
        if rows.size <= CHUNK_VALUES:
            return self.weights @ np.abs(rows)
        parts = spans(len(rows), CHUNK_VALUES // rows.shape[1])
        return np.sum([self.weights[part] @ np.abs(rows[part]) for part in parts], axis=0)

    def change(self, theta: Array, move: Array) -> Array:
        """The change in the rows over a move that has θ in its middle."""
        return self.rows(theta + move / 2) - self.rows(theta - move / 2)

    def changes(self, theta: Array, moves: Array) -> Iterator[Array]:
        return (self.change(theta, move) for move in moves.T)

    def differentiate(
        self,
        theta: Array,
        rows: Array,
        near: Slope | None,
        *,
        central: bool = False,
        rotate: bool = False,
        observe: Observer | None = None,
    ) -> Slope:
        """The slope at θ, where the equations are `rows`, with steps guided by one `near` it.

        Args:
            rotate: Whether to take the principal directions of `near`, which keeps digits where
                parameters are nearly collinear.
            observe: It sees each move, and the change in the rows that it makes.
        """
        own = self.magnitudes(rows)
        total = self.weights @ rows
        constant = self._constant(rows, own)
        if near is None:
            directions = np.diag(own_sizes(theta))
            rounding = EPSILON
            sizes = np.where(constant | (own == 0), np.inf, own)
        else:
            directions = near.principal_directions if rotate else near.directions
            rounding = near.rounding(theta)
            sizes = _sizes(own, constant, near.activity, near.to_directions @ theta)
        # The share by which a step changes the rows.
        target = min(rounding ** (CENTRAL_POWER if central else FORWARD_POWER), MAX_SHARE)

        def measure(direction: Array, step: float) -> tuple[float, Difference]:
            move = step * direction
            if central:
                ahead = self.rows(theta + move / 2)
                change = ahead - self.rows(theta - move / 2)
                total_ahead = self.weights @ ahead
            else:
                change = self.rows(theta + move) - rows
                total_ahead = total
            activity = self.magnitudes(change)
            size = (activity / sizes).max() / target
            if size == 0 and activity.any():  # It moves only equations that have no size yet.
                size = 1.0
            return size, Difference(change, activity, total_ahead)

        matrix, activity, asymmetry = np.zeros((3, len(theta), len(theta)))
        steps = np.ones(len(theta))
        all_fit = True
        slack = CENTRAL_SLACK if central else FORWARD_SLACK
        for index, direction in enumerate(directions.T):
            step, difference, fits = calibrate(partial(measure, direction), target, slack)
            if difference is None or not difference.activity.any():
                continue
            steps[index] = step
            all_fit = all_fit and fits
            matrix[:, index] = self.weights @ difference.change
            activity[:, index] = difference.activity
            asymmetry[:, index] = 2 * (difference.total_ahead - total) - matrix[:, index]
            if observe:
                observe(step * direction, difference.change)

        moves = directions * steps
        sizes = _sizes(own, constant, activity, np.linalg.solve(moves, theta))
        reach = (activity / sizes[:, None]).max(axis=0)
        reach[reach == 0] = 1
        slope = Slope(moves / reach, matrix / reach, sizes, activity / reach)
        if not central:
            return slope
        # The halves of a central difference disagree at a jump, or where rounding has flattened ψ.
        smooth = all_fit and np.abs(slope.inverse @ (asymmetry / reach)).max() < MAX_ASYMMETRY
        return slope if smooth else replace(slope, smooth=False)

    def _constant(self, rows: Array, magnitudes: Array) -> Array:
        """The equations that only define a parameter: the same in every row, and zero at a root."""
        if_constant = np.abs(rows[0] + rows[-1]) / 2 * self._total_weight
        same_size = np.abs(if_constant - magnitudes) <= SAME_IN_EVERY_ROW * magnitudes
        return same_size & (rows[0] == rows[len(rows) // 2])

    @cached_property
    def _total_weight(self) -> float:
        return self.weights.sum()


def _sizes(own: Array, constant: Array, activity: Array, position: Array) -> Array:
    """Each equation's size. One whose rows vanish borrows it from the parameters in it."""
    terms = activity @ np.abs(position)
    vanishing = constant | (own <= VANISHING * terms)
    if not vanishing.any():
        return own
    reach = (activity[~vanishing] / own[~vanishing, None]).max(axis=0, initial=0)
    whole_moves = 1 / np.where(reach > 0, reach, np.inf)
    borrowed = own + terms + activity @ whole_moves
    borrowed = np.where(borrowed > 0, borrowed, 1)
    return np.where(vanishing, borrowed, own)
