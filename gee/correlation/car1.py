"""First-order autoregression in continuous time."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from gee.base.arrays import Array
from gee.base.parts import Extremes
from gee.correlation.ar1 import AR1
from gee.correlation.layout import Layout, Outline

BINS_PER_DOUBLING = 2048  # Pooling gaps this finely moves α by less than 1e-8.
RATE_TOLERANCE = 1e-14
MAX_STEPS = 200


@dataclass(frozen=True)
class CAR1(AR1):
    """The correlation α^|t − s| in elapsed time, with dates in days. A number holds α fixed.

    It is estimated by matching the mean product of neighbouring residuals.
    """

    name = "car1"
    axis = "time"
    stationary = False

    # Inside, the parameter is the correlation across a typical gap, which has no unit.
    typical_gap = 1.0
    _gaps = _shares = np.ones(1)

    def prepare(self, outline: Outline) -> Self:
        def summarize(layout: Layout, frequency: Array) -> tuple:
            gaps, weights = _real_gaps(layout, frequency)
            logs = np.log2(gaps)
            return weights.sum(), weights @ logs, Extremes.of(logs)

        pairs, log_sum, extremes = outline.total(summarize)
        if not pairs:
            return self.replace(outline=outline)
        low = extremes.low
        high = extremes.high
        bins = int((high - low) * BINS_PER_DOUBLING) + 1

        def histogram(layout: Layout, frequency: Array) -> tuple[Array, Array]:
            gaps, weights = _real_gaps(layout, frequency)
            index = ((np.log2(gaps) - low) * BINS_PER_DOUBLING).astype(int).clip(0, bins - 1)
            return np.bincount(index, weights, bins), np.bincount(index, weights * gaps, bins)

        counts, sums = outline.total(histogram)
        typical = 2 ** (log_sum / pairs)
        filled = counts > 0
        gaps = sums[filled] / counts[filled] / typical
        return self.replace(
            outline=outline, typical_gap=typical, _gaps=gaps, _shares=counts[filled] / pairs
        )

    def matrix(self, alpha: Array, first: Array, second: Array) -> Array:
        return alpha[0] ** (np.abs(first - second) / self.typical_gap)

    def pair_sums(self, values: Array, layout: Layout) -> Array:
        return np.einsum("mk,mk->k", values[1:], values[:-1])[None]

    def estimate(self, means: Array, counts: Array) -> Array:
        if not 0 < means[0] < 1:
            return means
        # Newton's method for the decay rate rises monotonically, as the function is convex.
        rate = -np.log(means[0]) / (self._shares @ self._gaps)
        for _ in range(MAX_STEPS):
            terms = self._shares * np.exp(-rate * self._gaps)
            step = np.log(terms.sum() / means[0]) * terms.sum() / (terms @ self._gaps)
            rate += step
            if step < RATE_TOLERANCE * rate:
                break
        return np.exp([-rate])

    def mend(self, alpha: Array) -> Array:
        return super().mend(alpha) if alpha[0] >= 0 else np.zeros(1)

    def to_user(self, alpha: Array) -> Array:
        return np.sign(alpha) * np.abs(alpha) ** (1 / self.typical_gap)

    def from_user(self, alpha: Array) -> Array:
        return np.sign(alpha) * np.abs(alpha) ** self.typical_gap

    def smallest_eigenvalue(self, alpha: Array) -> float:
        return super().smallest_eigenvalue(alpha) if alpha[0] >= 0 else -1.0

    def _neighbours(self, layout: Layout, alpha: Array) -> Array:
        if alpha[0] <= 0:
            return np.zeros(layout.gaps.shape)
        return np.exp(np.log(alpha[0]) / self.typical_gap * layout.gaps)


def _real_gaps(layout: Layout, frequency: Array) -> tuple[Array, Array]:
    real = layout.present[1:] & (frequency > 0)
    return layout.gaps[real], np.broadcast_to(frequency, real.shape)[real]
