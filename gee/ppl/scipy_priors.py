"""A distribution of scipy.stats as a prior."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from gee.base.arrays import Array
from gee.base.errors import DataError, show

SCORES = np.array([-4.0, -2.0, -1.0, 0.0, 1.0, 2.0, 4.0])  # Where quantiles are taken, as z.
AS_NORMAL = 1e-8  # How far those may lie from a normal's, in standard deviations.
STEP = 1e-6  # Of the numerical derivative, as a share of the spread.


@dataclass(frozen=True, eq=False)
class ScipyPrior:
    """`spread` is half the width of the middle 68%, which for a normal is its sd."""

    logpdf: Callable[[Array], Array]
    low: float
    high: float
    median: float
    spread: float
    is_normal: bool

    def start_near(self, estimate: float) -> float:
        """Where a sampler can start."""
        return estimate if self.low < estimate < self.high else self.median

    def value_and_slope(self, at: float) -> tuple[float, float]:
        step = STEP * min(self.spread, at - self.low, self.high - at)
        below, value, above = self.logpdf(at + step * np.array([-1.0, 0.0, 1.0]))
        return value, (above - below) / (2 * step)


def read_scipy(term: str, prior: Any) -> ScipyPrior:
    """From a frozen distribution, as `stats.t(3)`, or one of the new kind, as `stats.Normal()`."""
    quantile = getattr(prior, "ppf", None) or getattr(prior, "icdf", None)
    try:
        median = quantile(0.5) if quantile else np.nan
        usable = np.shape(median) == () and np.isfinite(prior.logpdf(median))
    except (AttributeError, TypeError):  # It is discrete, or lacks its parameters.
        usable = False
    if not usable or quantile is None:
        raise DataError(
            f"The prior of {show(term)} must be for one continuous number, with valid parameters, "
            "as in scipy.stats.t(3, 0, 2.5)."
        )
    lower, upper = quantile(special.ndtr([-1.0, 1.0]))
    spread = (upper - lower) / 2
    standardized = (quantile(special.ndtr(SCORES)) - median) / spread
    low, high = prior.support()
    unbounded = np.isinf(low) and np.isinf(high)
    is_normal = unbounded and np.abs(standardized - SCORES).max() < AS_NORMAL
    return ScipyPrior(prior.logpdf, float(low), float(high), median, spread, bool(is_normal))
