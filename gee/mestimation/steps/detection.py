"""Which equations jump near a root, and which only curve. Single rows tell them apart."""

from functools import lru_cache

import numpy as np

from gee.base.arrays import Array
from gee.mestimation.equations.differences import Equations

MAX_RETREATS = 4
BESIDE_ROOT = 1e-3  # The share of a probe at which the rows' tangents are taken,
TANGENT_STEP = 1e-5  # and their step.
ON_TANGENT = 1e-4  # A row's departure from its tangent, beside the largest change.
IMPLAUSIBLE = 10  # The same, where both differences of that row have met a jump.
MAX_HALVINGS = 30
CURVED_HALVINGS = 2  # After these, a smooth row's own slope explains its change,
UNEXPLAINED = 0.1  # all but this share.
LEAST_SPAN = 100 * TANGENT_STEP
STEADY_HALVINGS = 10  # A change that survives so many is a jump,
STEADY = 0.05  # if none alters it by this share.
ALIKE = 0.01
FADED = 1e-4
REMEMBERED = 8  # Points, which the equations mostly share.


def find_steps(equations: Equations, theta: Array, moves: Array, suspects: Array) -> Array:
    """Which equations jump over the columns of `moves`, by following the `suspects`' rows."""
    stepped = np.zeros(len(suspects), bool)
    for move in moves.T:
        if (stepped | ~suspects).all():
            break
        line = _line(equations, theta, move)
        if line is None:
            continue
        stepped |= line.only_steps()
        for equation in np.flatnonzero(suspects & ~stepped).tolist():
            stepped[equation] = line.jumps(equation)
    return stepped


class _Line:
    """The rows at θ + t · move for t from −1 to 1, beside their tangents."""

    def __init__(
        self, equations: Equations, theta: Array, move: Array, behind: Array, ahead: Array
    ) -> None:
        self._rows = lru_cache(REMEMBERED)(lambda share: equations.rows(theta + share * move))
        self._behind = behind
        self._ahead = ahead
        # Of two differences side by side, the smaller has met no jump.
        first, middle, last = (self._rows(BESIDE_ROOT + k * TANGENT_STEP) for k in range(3))
        before = middle - first
        after = last - middle
        self._tangent = np.where(np.abs(before) < np.abs(after), before, after) / TANGENT_STEP

    def only_steps(self) -> Array:
        """The equations that change, although no row has a slope."""
        return (self._ahead != self._behind).any(axis=0) & ~self._tangent.any(axis=0)

    def jumps(self, equation: int) -> bool:
        """Whether the row that leaves its tangent most does so within ever shorter spans."""
        changes = self._ahead[:, equation] - self._behind[:, equation]
        largest = np.abs(changes).max()
        departures = np.abs(changes - 2 * self._tangent[:, equation])
        departures[departures > IMPLAUSIBLE * largest] = 0
        row = departures.argmax()
        if not departures[row] > ON_TANGENT * largest:
            return False
        slope = self._tangent[row, equation]

        def departure(share: float) -> float:
            return self._rows(share)[row, equation] - share * slope

        low, at_low = -1.0, self._behind[row, equation] + slope
        high, at_high = 1.0, self._ahead[row, equation] - slope
        steady = 0
        for halvings in range(MAX_HALVINGS):
            before = at_high - at_low
            middle = (low + high) / 2
            at_middle = departure(middle)
            if halvings >= CURVED_HALVINGS and not steady and high - low > LEAST_SPAN:
                own_slope = (departure(middle + TANGENT_STEP) - at_middle) / TANGENT_STEP
                if abs(own_slope * (high - low) - before) < UNEXPLAINED * abs(before):
                    return False
            if abs(at_middle - at_low) > abs(at_high - at_middle):
                high, at_high = middle, at_middle
            else:
                low, at_low = middle, at_middle
            after = at_high - at_low
            if not abs(after) > FADED * departures[row]:
                return False
            steady = steady + 1 if abs(after - before) < STEADY * abs(before) else 0
            if steady == STEADY_HALVINGS:
                return not self._is_singularity(equation, low, high, after)
        return False

    def _is_singularity(self, equation: int, low: float, high: float, jump: float) -> bool:
        """A pole just past an end, or a point where all rows jump, as when a scale changes sign."""
        if low == -1 or high == 1:
            return True
        changes = self._rows(high)[:, equation] - self._rows(low)[:, equation]
        return bool((np.abs(changes) > ALIKE * abs(jump)).all())


def _line(equations: Equations, theta: Array, move: Array) -> _Line | None:
    """The line, shortened until it stays where the equations are finite."""
    for _ in range(MAX_RETREATS):
        behind = equations.rows(theta - move)
        ahead = equations.rows(theta + move)
        if np.isfinite(behind).all() and np.isfinite(ahead).all():
            return _Line(equations, theta, move, behind, ahead)
        move = move / 2
    return None
