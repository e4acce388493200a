"""The right side of a non-linear formula: code in parameters and in the design's columns."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from gee.base.arrays import Array
from gee.base.errors import DataError
from gee.formula.captured import Captured
from gee.formula.duals import Dual, as_dual
from gee.formula.expressions import compiled

TINY = 1e-100
BOUNDED = 1e25  # A value past this is a pole, and a change below its reciprocal is no jump.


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
        names = {
            **self.functions.variables,
            "_x": [Dual(column) for column in x],
            "_beta": [
                Dual(values[:, None] if several else values, {number: 1})
                for number, values in enumerate(beta.T)
            ],
        }
        try:
            with np.errstate(all="ignore"):
                result = as_dual(eval(compiled(self.source), names))
        except Exception as error:
            raise DataError(
                f"Cannot evaluate {self.text}: {error}. Where there are parameters, use arithmetic "
                "and functions that take each row alone, such as exp, np.maximum and np.where."
            ) from error
        values = np.empty((*beta.shape[:-1], x.shape[1]))
        values[...] = result.value
        gradient = np.empty((*beta.shape, x.shape[1]))
        for number in range(beta.shape[-1]):
            gradient[..., number, :] = result.slopes.get(number, 0)
        return values, gradient

    def positive(self, n_columns: int, beta: Array) -> Array:
        """Which of these parameters are above zero, and cannot pass through it.

        Below zero the curve is undefined, as under a logarithm, or at zero it jumps, as an Emax
        curve does at the smallest doses where its ED50 changes sign.
        """
        own = np.eye(len(beta), dtype=bool)
        points = np.vstack([beta, np.where(own, 2 * TINY, beta), np.where(own, -2 * TINY, beta)])
        values, _ = self.evaluate(np.tile([1, TINY], (n_columns, 1)), points)
        (at_one, near_zero), above, below = values[0], *np.split(values[1:], 2)
        undefined = np.isfinite(at_one) & ~np.isnan(above[:, 0]) & np.isnan(below[:, 0])
        with np.errstate(invalid="ignore"):
            step = np.abs(above[:, 1] - below[:, 1])
        jumps = (abs(near_zero) < BOUNDED) & (step > 1 / BOUNDED) & (step < BOUNDED)
        return (beta > 0) & (undefined | jumps)
