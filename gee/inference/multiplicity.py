"""P-values and intervals that hold the familywise error rate, or the false discovery rate."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from gee.base.arrays import Array

ADJUSTMENTS = ("holm", "bonferroni", "max-t", "fdr")


class Sides(NamedTuple):
    """For each test, the errors that can make it reject, and how many of them at one true value.

    A test of equivalence can err either way, but only in one at each of its margins.
    """

    above: Array
    below: Array
    tails: Array

    @classmethod
    def both(cls, count: int) -> "Sides":
        return cls(np.ones(count, bool), np.ones(count, bool), np.full(count, 2))


def adjusted_p_values(
    adjust: str,
    raw: Array,
    statistic: Array,
    df: Array,
    cov: Callable[[], Array],
    sides: Sides | None = None,
) -> Array:
    """P-values that hold the error rate over a family. NaN ones are not in the family.

    A larger `statistic` is stronger evidence. Tests are two-sided unless `sides` says otherwise.
    """
    tested = np.flatnonzero(~np.isnan(raw))
    adjusted = np.minimum(raw * len(tested), 1)
    if adjust == "holm":
        order = tested[np.argsort(raw[tested])]
        stepped = raw[order] * np.arange(len(order), 0, -1)
        adjusted[order] = np.minimum(np.maximum.accumulate(stepped), 1)
    elif adjust == "fdr":
        adjusted = _benjamini_hochberg(raw)
    elif adjust == "max-t" and len(tested):
        sides = sides or Sides.both(len(raw))
        union = np.minimum(sides.tails[tested].sum() * raw / sides.tails, 1)
        adjusted = _max_t_tail(cov(), sides)(statistic, df).clip(raw, union)
    return adjusted


def critical_values(
    adjust: str | None, tail: float, df: Array, cov: Callable[[], Array], raw: Callable[[], Array]
) -> Array:
    """The multiples of the standard error. Holm has no intervals, and takes Bonferroni's.

    Those of "fdr" hold the false coverage rate among the discoveries that the `raw` p-values give
    (Benjamini and Yekutieli 2005). With no discovery they are Bonferroni's.
    """
    position, distinct = pd.factorize(df, use_na_sentinel=False)
    if adjust == "fdr" and (family := np.count_nonzero(~np.isnan(raw()))):
        discoveries = max(int(np.count_nonzero(_benjamini_hochberg(raw()) <= tail)), 1)
        return -special.stdtrit(distinct, tail * discoveries / (2 * family))[position]
    low = -special.stdtrit(distinct, tail / 2)
    tested = np.count_nonzero(~np.isnan(df))
    if adjust is None or not tested:
        return low[position]
    high = -special.stdtrit(distinct, tail / (2 * tested))
    if adjust == "max-t":
        exceeds = _max_t_tail(cov(), Sides.both(len(df)))
        for _ in range(30):
            middle = (low + high) / 2
            short = exceeds(middle, distinct) > tail
            low, high = np.where(short, middle, low), np.where(short, high, middle)
    return high[position]


def correlation_root(cov: Array) -> Array:
    """A matrix B of full column rank with B Bᵀ the correlation; zero rows for NaN variances."""
    se = np.sqrt(np.diag(cov))
    se = np.where(se > 0, se, np.nan)
    values, vectors = np.linalg.eigh(np.nan_to_num(cov / np.outer(se, se)))
    kept = values > 1e-14 * values[-1]
    return vectors[:, kept] * np.sqrt(values[kept])


def _benjamini_hochberg(raw: Array) -> Array:
    tested = np.flatnonzero(~np.isnan(raw))
    falling = tested[np.argsort(-raw[tested])]
    ranks = np.arange(len(tested), 0, -1)
    adjusted = np.full(len(raw), np.nan)
    adjusted[falling] = np.minimum.accumulate(raw[falling] * len(tested) / ranks)
    return adjusted


def _max_t_tail(cov: Array, sides: Sides) -> Callable[[Array, Array], Array]:
    """The chance that some element of a multivariate t passes t, on one of its `sides`.

    Along one direction the radius has an F distribution, so only directions are simulated and
    small p-values stay accurate.
    """
    from scipy.stats import qmc  # Slow to import.

    root = correlation_root(cov)
    rank = root.shape[1]
    points = qmc.MultivariateNormalQMC(np.zeros(rank), seed=0).random(2**15)
    errors = points @ root.T
    counted = root.any(axis=1)
    highest = errors.max(axis=1, where=sides.above & counted, initial=-np.inf)
    lowest = errors.min(axis=1, where=sides.below & counted, initial=np.inf)
    furthest = np.maximum(highest, -lowest)
    reach = furthest * np.abs(furthest) / np.square(points).sum(axis=1)  # A square with its sign.
    reach = np.sort(reach).reshape(512, -1).mean(axis=1)

    def tail(t: Array, df: Array) -> Array:
        t = t[:, None]
        beyond = f_tail(t**2 / (rank * np.abs(reach)), rank, df[:, None])
        if_positive = np.where(reach > 0, beyond, 0)
        if_negative = np.where(reach > 0, 1, 1 - beyond)
        return np.where(t < 0, if_negative, if_positive).mean(axis=1)

    return tail


def f_tail(statistic: Array | float, df_num: float, df_den: Array | float) -> Array:
    """The upper tail of F, where an infinite denominator df means χ²/q."""
    finite = special.fdtrc(df_num, np.where(np.isinf(df_den), 1, df_den), statistic)
    return np.where(np.isinf(df_den), special.chdtrc(df_num, statistic * df_num), finite)
