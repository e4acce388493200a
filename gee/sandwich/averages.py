"""The simplest equation, Σᵢ (Sᵢ − Wᵢm) = 0: averages over the rows of all clusters."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from gee.base.arrays import Array
from gee.base.parts import Parts
from gee.sandwich.influence import Batch, Influence

ALL_OF_IT = 1 - 1e-10  # The share of an average that leaves the other clusters nothing.


@dataclass(frozen=True, eq=False)
class Totals:
    """Sums Sᵢ and weights Wᵢ as (cluster, average), for the clusters at `codes` in `labels`.

    Where a cluster stands for several `copies`, they are those of all together.
    """

    labels: pd.Index
    codes: Array
    sums: Array
    weights: Array
    copies: Array | None = None

    def of_one_copy(self, values: Array) -> Array:
        return values if self.copies is None else values / self.copies[:, None]

    def summed(self) -> Array:
        """ΣS, ΣW and ΣW²."""
        squares = np.einsum("ij,ij->j", self.weights, self.of_one_copy(self.weights))
        return np.array([self.sums.sum(axis=0), self.weights.sum(axis=0), squares])


@dataclass(frozen=True, eq=False)
class Averages:
    """`sums`, `weights` and any `squared_weights` are those of all `totals` together."""

    totals: Parts[Totals]
    sums: Array
    weights: Array
    squared_weights: Array | None = None

    @classmethod
    def of(cls, totals: Parts[Totals]) -> "Averages":
        return cls(totals, *totals.total(Totals.summed))

    @property
    def divisor(self) -> Array:
        """ΣW, or infinity where there is none, so that an average of nothing is zero."""
        return np.where(self.weights > 0, self.weights, np.inf)

    @property
    def values(self) -> Array:
        return self.sums / self.divisor

    def influence(self, power: float) -> Influence:
        """Each cluster's, corrected by that power of one less its leverage Wᵢ/ΣW."""
        values = self.values
        divisor = self.divisor

        def batch(totals: Totals) -> Batch:
            shifts = totals.of_one_copy(totals.sums - totals.weights * values)
            shifts /= divisor
            leverage = totals.of_one_copy(totals.weights) / divisor
            if power:
                shifts *= (1 - leverage) ** power
            shifts[leverage > ALL_OF_IT] = 0
            return Batch(totals.labels, totals.codes, shifts, totals.copies)

        return Influence(self.totals.lazy_map(batch))

    def effective_clusters(self) -> Array:
        """Kish's (ΣW)²/ΣW²."""
        squares = self.squared_weights
        if squares is None:
            _, _, squares = self.totals.total(Totals.summed)
        return self.weights**2 / np.where(squares > 0, squares, np.inf)
