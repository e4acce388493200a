"""Tests of each estimate against a chosen value: two-sided, one-sided, or of equivalence."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from gee.base.arrays import Array
from gee.inference.multiplicity import Sides, adjusted_p_values
from gee.inference.quantities import Quantities

TWO_SIDED = "two-sided"
GREATER = "greater"
LESS = "less"
EQUIVALENCE = "equivalence"


@dataclass(frozen=True)
class Null:
    """A null hypothesis, on the scale of the estimate.

    `values` holds the null value, or for equivalence the lower and the upper margin.
    """

    alternative: str
    values: tuple[float, ...]


Nulls = Sequence[Null | None]  # One for each estimate. None is the usual test of no effect.


def tests_against(quantities: Quantities, nulls: Nulls) -> tuple[Array, Array]:
    """Each estimate's statistic and p-value, with any adjustment that the quantities have.

    Equivalence takes the weaker of its two one-sided tests (Schuirmann 1987).
    """
    if not any(nulls):
        return quantities.statistic, quantities.p_values
    alternative = np.array([null.alternative if null else "" for null in nulls])
    pairs = zip(nulls, quantities.values, strict=True)
    values = [null.values if null else (own,) for null, own in pairs]
    from_low = quantities.distance_from(np.array([each[0] for each in values]))
    from_high = quantities.distance_from(np.array([each[-1] for each in values]))

    tests_high = (alternative == LESS) | ((alternative == EQUIVALENCE) & (-from_high < from_low))
    statistic = np.where(tests_high, from_high, from_low)
    statistic = np.where(alternative == "", quantities.statistic, statistic)
    two_sided = np.isin(alternative, ["", TWO_SIDED])
    evidence = np.select([two_sided, tests_high], [np.abs(statistic), -statistic], statistic)
    sides = Sides(above=alternative != LESS, below=alternative != GREATER, tails=1 + two_sided)

    raw = sides.tails * special.stdtr(quantities.df, -evidence)
    if quantities.adjust is None:
        return statistic, raw
    return statistic, adjusted_p_values(
        quantities.adjust, raw, evidence, quantities.df, lambda: quantities.cov, sides
    )
