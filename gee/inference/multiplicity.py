"""Holm, Bonferroni and max-t adjustment of p-values and intervals."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy import special

from gee.base.arrays import Array

ADJUSTMENTS = ("holm", "bonferroni", "max-t")


def adjusted_p_values(
    adjust: str, raw: Array, statistic: Array, df: Array, cov: Callable[[], Array]
) -> Array:
    """P-values that hold the familywise error rate. NaN ones are not in the family."""
    tested = np.flatnonzero(~np.isnan(raw))
    adjusted = np.minimum(raw * len(tested), 1)
    if adjust == "holm":
        order = tested[np.argsort(raw[tested])]
        stepped = raw[order] * np.arange(len(order), 0, -1)
        adjusted[order] = np.minimum(np.maximum.accumulate(stepped), 1)
    elif adjust == "max-t" and len(tested):
        adjusted = _max_t_tail(cov())(statistic, df).clip(raw, adjusted)
    return adjusted


def critical_values(adjust: str | None, tail: float, df: Array, cov: Callable[[], Array]) -> Array:
    """The multiples of the standard error. Holm has no intervals, and takes Bonferroni's."""
    position, distinct = pd.factorize(df, use_na_sentinel=False)
    low = -special.stdtrit(distinct, tail / 2)
    tested = np.count_nonzero(~np.isnan(df))
    if adjust is None or not tested:
        return low[position]
    high = -special.stdtrit(distinct, tail / (2 * tested))
    if adjust == "max-t":
        exceeds = _max_t_tail(cov())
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


def _max_t_tail(cov: Array) -> Callable[[Array, Array], Array]:
    """P(max |T| > t) for a multivariate t.

    Along one direction the radius has an F distribution, so only directions are simulated and
    small p-values stay accurate.
    """
    from scipy.stats import qmc  # Slow to import.

    root = correlation_root(cov)
    rank = root.shape[1]
    points = qmc.MultivariateNormalQMC(np.zeros(rank), rng=0).random(2**15)
    reach = np.square(points @ root.T).max(axis=1) / np.square(points).sum(axis=1)
    reach = np.sort(reach).reshape(512, -1).mean(axis=1)

    def tail(t: Array, df: Array) -> Array:
        return f_tail(t[:, None] ** 2 / (rank * reach), rank, df[:, None]).mean(axis=1)

    return tail


def f_tail(statistic: Array | float, df_num: float, df_den: Array | float) -> Array:
    """The upper tail of F, where an infinite denominator df means χ²/q."""
    finite = special.fdtrc(df_num, np.where(np.isinf(df_den), 1, df_den), statistic)
    return np.where(np.isinf(df_den), special.chdtrc(df_num, statistic * df_num), finite)
