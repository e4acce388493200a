"""The simplest equation, Σᵢ (Sᵢ − Wᵢm) = 0: averages over the rows of all clusters."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from gee.base.arrays import Array
from gee.base.parts import Parts
from gee.sandwich.covariance import Covariance
from gee.sandwich.df import ConstantDF, JointDF, welch
from gee.sandwich.influence import Batch, Influence
from gee.sandwich.stack import Stacked, StackedDF, stack

ALL_OF_IT = 1 - 1e-10  # The share of an average that leaves the other clusters nothing.


@dataclass(frozen=True, eq=False)
class Totals:
    """Sums Sᵢ and weights Wᵢ as (cluster, average), for the clusters at `codes` in `labels`."""

    labels: pd.Index
    codes: Array
    sums: Array
    weights: Array

    def summed(self) -> Array:
        """ΣS and ΣW."""
        return np.array([self.sums.sum(axis=0), self.weights.sum(axis=0)])


@dataclass(frozen=True, eq=False)
class Averages:
    """`sums` and `weights` are those of all `totals` together."""

    totals: Parts[Totals]
    sums: Array
    weights: Array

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
            shifts = totals.sums - totals.weights * values
            shifts /= divisor
            leverage = totals.weights / divisor
            if power:
                shifts *= (1 - leverage) ** power
            shifts[leverage > ALL_OF_IT] = 0
            return Batch(totals.labels, totals.codes, shifts)

        return Influence(self.totals.lazy_map(batch))

    def effective_clusters(self) -> Array:
        """Kish's (ΣW)²/ΣW²."""
        divisor = self.divisor
        squares = self.totals.total(lambda each: np.square(each.weights / divisor).sum(axis=0))
        return 1 / np.where(squares > 0, squares, np.inf)


def stack_averages(
    covariance: Covariance, averages: Averages, populations: Array, effective_clusters: Array
) -> Stacked:
    """The joint covariance of a fit's parameters and of averages with those parameters held.

    `populations` numbers the sets of rows that the averages are over.
    """
    assert covariance.influence is not None
    method = covariance.method
    influence = stack([covariance.influence, averages.influence(method.power)])
    squares = influence.squares()
    size = len(covariance.matrix)
    matrix = squares[size:, size:]
    own_df = _AverageDF(matrix, populations, effective_clusters - 1)
    parts = [covariance, Covariance(method, matrix, own_df)]
    label = "Welch df" if isinstance(covariance.dof, ConstantDF) else covariance.dof.label
    dof = covariance.dof if method.fixed_df else StackedDF(parts, welch, label)
    return Stacked.of(parts, dof, influence, squares)


@dataclass(frozen=True, eq=False)
class _AverageDF:
    """The effective number of clusters less one, combined over populations by Welch's rule."""

    matrix: Array
    populations: Array
    df: Array

    label = "df from the effective number of clusters"

    def each(self, contrasts: Array) -> Array:
        _, first, population = np.unique(self.populations, return_index=True, return_inverse=True)
        within = self.matrix * (population[:, None] == population)
        members = population[:, None] == np.arange(len(first))
        variances = (contrasts @ within * contrasts) @ members
        return welch(variances.clip(min=0), self.df[first].clip(min=1))

    def joint(self, contrasts: Array) -> JointDF:
        return JointDF(float(self.each(contrasts).min()))
