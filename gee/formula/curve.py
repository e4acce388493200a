"""The right side of a non-linear formula: code in parameters and in the design's columns."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from gee.base.arrays import Array
from gee.base.errors import DataError
from gee.formula.captured import Captured
from gee.formula.duals import Dual, as_dual
from gee.formula.expressions import compiled
from gee.formula.poles import BOUNDED, TINY, Path


@dataclass(frozen=True, eq=False)
class Curve:
    """`source` reads the parameters from `_beta`, the columns from `_x`, and its `functions`."""

    text: str
    source: str
    functions: Captured
    start: Mapping[str, float]

    def evaluate(self, x: Array, beta: Array) -> tuple[Array, Array]:
        """The values as (..., row), and their gradient as (..., parameter, row).

        `x` is (column, row), and `beta` is (..., parameter).
        """
        several = beta.ndim > 1
        parameters = [
            Dual(values[:, None] if several else values, {number: 1})
            for number, values in enumerate(beta.T)
        ]
        result = self._run(x, parameters)
        values = np.empty((*beta.shape[:-1], x.shape[1]))
        values[...] = result.value
        gradient = np.empty((*beta.shape, x.shape[1]))
        for number in range(beta.shape[-1]):
            gradient[..., number, :] = result.slopes.get(number, 0)
        return values, gradient

    def has_bound(self, x: Array, beta: Array) -> Array:
        """Which parameters are bounded at zero or beyond it, judged from these rows.

        Beyond zero the curve is undefined, as under a logarithm, or at zero it jumps, as an Emax
        curve does near a dose of zero where its ED50 changes sign.
        """
        own = np.eye(len(beta), dtype=bool)
        near = 2 * TINY * np.sign(beta)
        points = np.vstack([beta, np.where(own, near, beta), np.where(own, -near, beta)])
        one_tiny = [np.where(column[:, None], TINY, x) for column in np.eye(len(x), dtype=bool)]
        values, _ = self.evaluate(np.hstack([x, *one_tiny]), points)
        before, beyond = np.split(values[1:], 2)
        undefined = (np.isnan(beyond) & ~np.isnan(before))[:, : x.shape[1]]
        with np.errstate(invalid="ignore"):
            step = np.abs(before - beyond)
        jumps = (np.abs(values[0]) < BOUNDED) & (step > 1 / BOUNDED) & (step < BOUNDED)
        return undefined.any(axis=1) | jumps.any(axis=1)

    def range_of(self, x: Array, beta: Array, number: int) -> tuple[float, float]:
        """How far a parameter that `has_bound` can go on these rows.

        An ED50 can pass zero, up to a pole at minus the least dose. Its estimate does so by chance
        when it is small, and on the log scale its interval would then miss every positive value.
        """
        is_moved = np.arange(len(beta)) == number

        def values(rows: Array, at: float) -> Array:
            constants = [Dual(value) for value in np.where(is_moved, at, beta)]
            return np.broadcast_to(self._run(rows, constants).value, rows.shape[1])

        return Path(values, float(beta[number])).range_on(x)

    def _run(self, x: Array, parameters: list[Dual]) -> Dual:
        columns = [Dual(column) for column in x]
        names = {**self.functions.variables, "_x": columns, "_beta": parameters}
        try:
            with np.errstate(all="ignore"):
                return as_dual(eval(compiled(self.source), names))
        except Exception as error:
            raise DataError(
                f"Cannot evaluate {self.text}: {error}. Where there are parameters, use arithmetic "
                "and functions that take each row alone, such as exp, np.maximum and np.where."
            ) from error
