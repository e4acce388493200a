"""One correlation between any two rows of a cluster."""

from dataclasses import dataclass

import numpy as np

from gee.base.arrays import Array
from gee.correlation.layout import Layout, Runs
from gee.correlation.structure import NEARLY_SINGULAR, WELL_CLEAR, Correlation

MAX_WEIGHT_RATIO = 5  # Of a row in the largest cluster to a row in one of mean size.


@dataclass(frozen=True)
class Exchangeable(Correlation):
    """The correlation α between any two rows of a cluster. A number holds it fixed."""

    alpha: float | None = None
    name = "exchangeable"
    axis = None
    takes_counts = True

    def matrix(self, alpha: Array, first: Array, second: Array) -> Array:
        return alpha[0]

    def pair_sums(self, values: Array, layout: Layout) -> Array:
        return all_pairs(values, layout)[None]

    def smallest_eigenvalue(self, alpha: Array) -> float:
        return min(1 - alpha[0], 1 + (self.outline.largest - 1) * alpha[0])

    def mend(self, alpha: Array) -> Array:
        if alpha[0] > 1 - NEARLY_SINGULAR:
            return np.array([1 - WELL_CLEAR])
        # A negative α gives a row in a cluster of m the weight 1/(1 + (m − 1)α).
        largest = 1 + (self.outline.largest - 1) * alpha[0]
        usual = 1 + (self.outline.mean_size - 1) * alpha[0]
        if largest < max(usual / MAX_WEIGHT_RATIO, 10 * NEARLY_SINGULAR):
            return np.array([-0.5 / (self.outline.largest - 1)])
        return alpha

    def lowest(self, partners: float) -> float:
        return -1 / max(partners, 1)

    def whiten(self, columns: Array, layout: Layout, alpha: Array) -> Array:
        sizes = layout.people if layout.padded or layout.counts is not None else layout.height
        shrink = (1 - np.sqrt((1 - alpha[0]) / (1 + (sizes - 1) * alpha[0]))) / sizes
        means = layout.weigh(columns).sum(axis=1, keepdims=True)
        means *= shrink
        columns -= layout.weigh(means)
        columns *= (layout.present if layout.padded else 1) / np.sqrt(1 - alpha[0])
        return columns

    def solve(self, columns: Array, layout: Layout, alpha: Array) -> Array:
        return self.whiten(self.whiten(columns, layout, alpha), layout, alpha)


def all_pairs(values: Array, layout: Layout) -> Array:
    """Σ vⱼvₖ over the pairs of people in each cluster."""
    return (layout.weigh(values).sum(axis=0) ** 2 - np.einsum("mk,mk->k", values, values)) / 2


def grouped_pairs(values: Array, layout: Layout, runs: Runs) -> Array:
    """The same over the pairs that are in one of these runs."""
    squares = runs.by_cluster(runs.sums(layout.unfold(layout.weigh(values))) ** 2)
    return (squares - np.einsum("mk,mk->k", values, values)) / 2
