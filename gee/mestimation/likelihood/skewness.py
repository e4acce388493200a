"""Degrees of freedom for estimates whose influence is skewed, as that of a spread or a shape is.

A sample that lacks the long tail gives a small estimate and a small sandwich together. By the
Edgeworth expansion of a t statistic (Hall 1992), a skewness γ among K clusters then costs a
two-sided 95% interval about as much as adding γ²/K to 1/df would restore.
"""

from dataclasses import dataclass

import numpy as np

from gee.base.arrays import Array, spans
from gee.sandwich.df import DegreesOfFreedom, JointDF
from gee.sandwich.influence import Batch, Influence

HELD_VALUES = 1_000_000


@dataclass(frozen=True, eq=False)
class SkewedDF:
    """The df that `symmetric` scores would have, lowered for skewness beyond chance."""

    symmetric: DegreesOfFreedom
    influence: Influence

    label = "Satterthwaite df, lowered for skewness"

    def each(self, contrasts: Array) -> Array:
        df = self.symmetric.each(contrasts)
        return np.maximum(1 / (1 / df + self._cost(contrasts, df)), 1)

    def joint(self, contrasts: Array) -> JointDF:
        symmetric = self.symmetric.joint(contrasts)
        cost = self._cost(contrasts, self.symmetric.each(contrasts)).mean()
        return symmetric._replace(df=max(1 / (1 / symmetric.df + cost), 1))

    def _cost(self, contrasts: Array, df: Array) -> Array:
        def powers(batch: Batch) -> Array:
            sums = np.zeros((2, len(contrasts)))
            for part in spans(len(batch.values), max(HELD_VALUES // len(contrasts), 1)):
                shifts = batch.values[part] @ contrasts.T
                sums += np.sum(shifts**2, axis=0), np.sum(shifts**3, axis=0)
            return sums

        second, third = self.influence.batches.total(powers)
        observed = (third / np.where(second > 0, second, np.inf) ** 1.5) ** 2
        by_chance = 6 * (df - 1) / ((df + 1) * (df + 2) * (df + 4))  # In df + 1 normal values.
        return (observed - by_chance).clip(min=0)
