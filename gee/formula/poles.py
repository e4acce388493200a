"""Where a curve breaks as one of its parameters moves, as an Emax curve does at minus a dose."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gee.base.arrays import Array

TINY = 1e-100
BOUNDED = 1e25  # A value past this is a pole, and a change below its reciprocal is no jump.
ROUNDING = 1e-10
REACH = 1e9  # How far to look, as a multiple of the estimate.
BESIDE = 1e-9  # A step from a pole, as a share of its size.
SMOOTH = 1e-5  # No continuous curve changes by this share over such a step.
MAX_STEPS = 500


@dataclass(frozen=True, eq=False)
class Path:
    """`values(x, at)` is the curve on some rows with the parameter `at` a value. `own` is fitted.

    The slope of a row's chord from zero changes its sign at a pole. That holds inside any
    monotone function too, such as an inverse link, which may keep the values finite.
    """

    values: Callable[[Array, float], Array]
    own: float

    def range_on(self, x: Array) -> tuple[float, float]:
        """Between the nearest poles, or on its side of zero if it breaks there or turns back."""
        side = (0.0, np.inf) if self.own > 0 else (-np.inf, 0.0)
        with np.errstate(all="ignore"):
            at_zero = self._at_zero(x)
            beyond = self.values(x, -TINY * np.sign(self.own))
            if not (np.abs(at_zero - beyond) < 1 / BOUNDED).all():
                return side
            moved = ~np.isclose(self.values(x, self.own), at_zero, rtol=ROUNDING, atol=0)
            low, high = (self._nearest_pole(x[:, moved], direction) for direction in (-1, 1))
        return side if np.isnan([low, high]).any() else (low, high)

    def _nearest_pole(self, x: Array, direction: int) -> float:
        """One row's pole rules out the rows whose poles are no nearer, so few are searched."""
        pole = direction * np.inf
        end = direction * REACH * abs(self.own)
        while (nearer := self._chords(x)(end) < 0).any():
            x = x[:, nearer]
            pole = self._pole_of(x[:, [x.shape[1] // 2]], end)
            if np.isnan(pole):
                break
            end = pole - direction * BESIDE * abs(pole)
        return pole

    def _pole_of(self, row: Array, end: float) -> float:
        """NaN if the chord changes its sign where the curve is continuous."""
        from scipy.optimize import brentq  # Slow to import.

        chord = self._chords(row)
        found = brentq(lambda at: chord(at).item(), self.own, end, xtol=TINY, maxiter=MAX_STEPS)
        before, after = (self.values(row, found * (1 + step)) for step in (-BESIDE, BESIDE))
        rise = self.values(row, self.own) - self._at_zero(row)
        return np.nan if np.abs(after - before) < SMOOTH * np.abs(rise) else found

    def _chords(self, x: Array) -> Callable[[float], Array]:
        """The chords' slopes at the estimate over those elsewhere, which is linear for an ED50."""
        at_zero = self._at_zero(x)
        fitted = (self.values(x, self.own) - at_zero) / self.own

        def ratios(at: float) -> Array:
            rise = (self.values(x, at) - at_zero).clip(-BOUNDED, BOUNDED)
            found = np.where(rise == 0, BOUNDED, fitted * at / rise)
            return np.nan_to_num(found, nan=-1)  # Where the curve is undefined, it has broken.

        return ratios

    def _at_zero(self, x: Array) -> Array:
        return self.values(x, TINY * np.sign(self.own))
