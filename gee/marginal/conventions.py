"""The estimators of φ and α. A structure says only which pairs of rows share a parameter."""

from dataclasses import dataclass

import numpy as np

from gee.base.arrays import Array
from gee.base.errors import listing
from gee.correlation.ar1 import AR1
from gee.correlation.layout import Layout
from gee.correlation.structure import Correlation
from gee.correlation.toeplitz import lag_sums
from gee.data.blocks import Block
from gee.marginal.state import Counts, Moments

NO_PAIRS = 1e-9
GRID = np.linspace(1, -1, 201)  # Falling, so that the positive root wins if all lags are even.
ROOT_TOLERANCE = 1e-15


@dataclass(frozen=True)
class Convention:
    """Liang and Zeger's moments, which give up one pair and one row for each coefficient."""

    name = "liang-zeger"
    counts_pairs = True  # Whether `Counts.pairs` are numbers of pairs, with no weights in them.
    takes_counts = True  # Whether binomial counts may be taken as the people in them.
    corrects_leverage = False
    standardizes = True  # Whether residuals are standardised by visit beside a dispersion model.
    dispersion_power = 0  # In a model for the dispersion, that of φ which weights a row's term.

    def adapt(self, corr: Correlation) -> Correlation:
        """The structure with the classes of pairs that this estimator uses."""
        return corr

    def pair_weight(self, block: Block) -> Array | None:
        """A further factor on each Pearson residual in a product, as (row, cluster)."""
        return None

    def pair_totals(self, corr: Correlation, residuals: Array, block: Block) -> Array:
        """The sum of products in each class of pairs, from residuals as (row, cluster)."""
        weight = self.pair_weight(block)
        return corr.pair_totals(residuals if weight is None else residuals * weight, block.layout)

    def dispersion(self, moments: Moments, counts: Counts, free: int) -> float:
        """φ, where `free` coefficients were estimated."""
        return moments.squares / (counts.rows - free)

    def mean_products(self, moments: Moments, counts: Counts, free: int) -> Array:
        """Each class's mean product of standardised residuals; zero if it has too few pairs."""
        divisor = self._pairs_left(counts, free)
        divisor = np.where(divisor > NO_PAIRS, divisor, np.inf)
        return moments.pairs / (divisor * self.dispersion(moments, counts, free))

    def warnings(self, corr: Correlation, counts: Counts, free: int) -> list[str]:
        pairs = counts.pairs
        # A pair of visits that never occurs together is no loss among many parameters.
        # Nor is the correlation within a period, where each has one row of totals.
        is_needed = len(pairs) < 3 and (corr.period is None or pairs[0] > 0)
        scarce = (pairs <= free) & ((pairs > 0) | is_needed)
        if corr.outline.largest == 1 or not scarce.any():
            return []
        names = np.array(corr.labels(len(pairs)))[scarce]
        return [
            f"Too few pairs of rows are available for the {corr.name} parameter {listing(names)}, "
            f"so it is set to zero. It needs more pairs than the model has coefficients ({free})."
        ]

    def _pairs_left(self, counts: Counts, free: int) -> Array:
        return counts.pairs - free


class Geepack(Convention):
    """geepack's moments, which weight a pair by wⱼwₖ and give up nothing."""

    name = "geepack"
    counts_pairs = False
    takes_counts = False
    standardizes = False  # To agree with geese is worth the risk of an invalid α.
    dispersion_power = 1  # geese takes the variance of a squared residual to be φ, and not φ².

    def adapt(self, corr: Correlation) -> Correlation:
        return _LeastSquaresAR1() if type(corr) is AR1 and corr.alpha is None else corr

    def pair_weight(self, block: Block) -> Array | None:
        return None if block.root_weight is None else block.layout.fold(block.root_weight)

    def dispersion(self, moments: Moments, counts: Counts, free: int) -> float:
        return moments.squares / counts.weight

    def warnings(self, corr: Correlation, counts: Counts, free: int) -> list[str]:
        return []

    def _pairs_left(self, counts: Counts, free: int) -> Array:
        return counts.pairs


class MatrixAdjusted(Convention):
    """Products with a residual that is corrected for leverage (Preisser, Lu and Qaqish 2008)."""

    name = "maee"
    corrects_leverage = True


class _LeastSquaresAR1(AR1):
    """Least squares of the products at every lag on α^lag."""

    def pair_sums(self, values: Array, layout: Layout) -> Array:
        return lag_sums(values, layout, max(self.reach - 1, 1))

    def estimate(self, means: Array, counts: Array) -> Array:
        from scipy.optimize import brentq  # Slow to import.

        seen = np.flatnonzero(counts > 0)
        if not len(seen):
            return np.zeros(1)
        lags = seen + 1
        means = means[seen]
        counts = counts[seen]

        def slope(alpha: float) -> float:
            return np.sum(counts * lags * alpha ** (lags - 1) * (means - alpha**lags))

        misfits = (means - GRID[:, None] ** lags) ** 2 @ counts
        best = GRID[np.argmin(misfits.round(10))]
        low, high = best - 0.01, best + 0.01
        if slope(low) * slope(high) >= 0:
            return np.array([best])
        return np.array([brentq(slope, low, high, xtol=ROOT_TOLERANCE)])


CONVENTIONS = {each.name: each for each in (Convention(), Geepack(), MatrixAdjusted())}
