"""The derivative of a prediction in one of its variables."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gee.base.arrays import Array
from gee.base.errors import DataError
from gee.columns.column import is_date
from gee.formula.values import Table
from gee.inference.means.variables import is_factor, numeric_range
from gee.inference.regression import Regression

LEAST_STEP = 1e-3  # As a share of the usual one.
SECOND_SHARE = 3e-5
AGREEMENT = 1e-3
ROUNDING = 1e-9


@dataclass(frozen=True)
class Derivative:
    """A three-point rule that never steps outside the range in which a variable was seen."""

    name: str
    low: float
    high: float
    spread: float
    share: float = 1e-4

    @classmethod
    def of(cls, model: Regression, name: str) -> "Derivative":
        template = model.response.design.templates[name]
        if is_factor(model, name) or is_date(template) or template.dtype == bool:
            raise DataError(
                f"{name} is not a numeric covariate, so it has no slope. "
                f"Use means({name!r}).contrast() for its effect."
            )
        low, high, _, spread = numeric_range(model, name)
        return cls(name, low, high, spread or 1.0)

    def nodes(self, table: Table) -> Iterator[tuple[Table, Array]]:
        """Values of the variable at which to evaluate, each with its weights."""
        values = table[self.name]
        # Near zero the step shrinks, for terms such as log(x), but not into rounding error.
        near_zero = np.clip(np.abs(values), LEAST_STEP * self.spread, self.spread)
        step = self.share * (near_zero if self.low >= 0 else self.spread)
        # The rule is one-sided at the ends of the range, beyond which splines are not defined.
        at_low = (np.abs(values - self.low) < step) | ((self.low >= 0) & (np.abs(values) < step))
        side = 1.0 * at_low - (np.abs(values - self.high) < step)
        for shift, weight in ((-1, -side - 0.5), (0, 2 * side), (1, 0.5 - side)):
            if weight.any():
                yield {self.name: values + (side + shift) * step}, weight / step

    def require_agreement(self, first: Array, second: Array) -> None:
        """Refuse slopes that came out otherwise with a step of `SECOND_SHARE`."""
        gap = np.abs(second - first).max()
        if not gap <= AGREEMENT * np.abs(first).max() + ROUNDING / self.spread:
            raise DataError(
                f"The model jumps, or is infinitely steep, at some observed values of {self.name}, "
                f"so it has no average slope. Compare means instead: means({self.name!r}, at=...)."
            )
