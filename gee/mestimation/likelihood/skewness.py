"""Degrees of freedom for a scale or a shape, whose influence is skewed.

A sample that lacks the long tail gives a small estimate and a small sandwich together. In the
Edgeworth expansion of a t statistic (Hall 1992), a skewness γ among K clusters costs a two-sided
interval a term in γ²/K. Adding γ²/K to 1/df restores about as much at the 95% level.
"""

from dataclasses import dataclass

import numpy as np

from gee.base.arrays import Array, spans
from gee.sandwich.df import DegreesOfFreedom, JointDF
from gee.sandwich.influence import Batch, Influence

HELD_VALUES = 1_000_000
LEAST_DF = 2  # One outlier would leave 1, for an interval of no use that covers no more often.


@dataclass(frozen=True, eq=False)
class SkewedDF:
    """The df that `symmetric` scores would have, lowered for skewness beyond chance.

    A contrast times `on_spreads` is its part in the scales and shapes. Only that part counts, so a
    mean or a coefficient keeps the df that `gee.fit` would give it.
    """

    symmetric: DegreesOfFreedom
    influence: Influence
    on_spreads: Array

    label = "Satterthwaite df, lowered for skewness"

    def each(self, contrasts: Array) -> Array:
        df = self.symmetric.each(contrasts)
        return _lowered(df, self._cost(contrasts, df), LEAST_DF)

    def joint(self, contrasts: Array) -> JointDF:
        symmetric = self.symmetric.joint(contrasts)
        cost = self._cost(contrasts, self.symmetric.each(contrasts)).mean()
        spent = len(contrasts) - 1 if symmetric.hotelling else 0  # What the F test subtracts.
        df = _lowered(np.asarray(symmetric.df), cost, LEAST_DF + spent)
        return symmetric._replace(df=float(df))

    def _cost(self, contrasts: Array, df: Array) -> Array:
        """γ²/K, less its mean in a normal sample with those df."""
        in_spreads = contrasts @ self.on_spreads

        def powers(batch: Batch) -> Array:
            sums = np.zeros((3, len(contrasts)))
            for some in spans(len(batch.values), max(HELD_VALUES // len(contrasts), 1)):
                whole = batch.values[some] @ contrasts.T
                part = batch.values[some] @ in_spreads.T
                sums += np.sum([whole**2, part**2, part**3], axis=1)
            return sums

        of_whole, of_part, third = self.influence.batches.total(powers)
        second = np.maximum(of_whole, of_part)
        observed = (third / np.where(second > 0, second, np.inf) ** 1.5) ** 2
        by_chance = 6 * (df - 1) / ((df + 1) * (df + 2) * (df + 4))
        return (observed - by_chance).clip(min=0)


def _lowered(df: Array, cost: Array, least: float) -> Array:
    return np.maximum(1 / (1 / df + cost), np.minimum(df, least))
