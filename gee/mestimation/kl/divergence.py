"""`gee.kl_divergence`."""

import numpy as np

from gee.base.arrays import EPSILON, Array
from gee.base.errors import DataError
from gee.mestimation.kl.expectation import Expectation, as_frozen
from gee.mestimation.likelihood.families import Frozen, is_discrete, log_density

LEAST_LOG = -745  # The log of the smallest float.


def kl_divergence(g: Frozen, f: Frozen) -> float:
    """E log(g/f) under g, in nats, for two frozen scipy.stats distributions.

    It is infinite where `f` misses part of the support of `g`, or has tails too light for it.

    Raises:
        DataError: One is not a frozen distribution, only one is discrete, or scipy's density of
            `f` underflows where `g` has mass.
    """
    g = as_frozen("g", g)
    f = as_frozen("f", f)
    if is_discrete(g) != is_discrete(f):
        raise DataError(
            "One distribution is discrete and the other continuous, so their densities have no "
            "ratio. Pass two of one kind."
        )
    return divergence(Expectation.under(g), f)


def divergence(under: Expectation, f: Frozen) -> float:
    if _misses_support(under, f):
        return np.inf
    with np.errstate(all="ignore"):
        under = under.where_finite(_log_density(f, under.points))
        logs = _log_density(f, under.points)
        _refuse_underflow(f, under.points, logs)
        ratios = under.logs - logs
    return np.inf if under.diverges(ratios) else max(float(under.weights @ ratios), 0.0)


def _misses_support(under: Expectation, f: Frozen) -> bool:
    low, high = under.g.support()
    if is_discrete(f):  # A stated support may end in values that have no mass.
        if np.isfinite(low):
            low = under.points[0]
        if np.isfinite(high) and not under.g.pmf(high) > 0:
            high = under.points[-1]
    largest_end = np.abs(np.nan_to_num([low, high], posinf=0, neginf=0)).max()
    rounding = 4 * EPSILON * largest_end  # An end is a sum, as 0.1 + 0.2.
    f_low, f_high = f.support()
    return bool(f_low > low + rounding or f_high < high - rounding)


def _log_density(f: Frozen, points: Array) -> Array:
    if f.dist.name == "laplace":  # scipy takes the log of the density, which underflows.
        scale = f.std() / np.sqrt(2)
        return -np.abs(points - f.mean()) / scale - np.log(2 * scale)
    return log_density(f)(points)


def _refuse_underflow(f: Frozen, points: Array, logs: Array) -> None:
    """A density that rounds to zero in an endless tail says nothing of the divergence."""
    lost = np.isneginf(logs)
    if is_discrete(f) or not lost.any() or (logs[~lost] < 2 * LEAST_LOG).any():
        return
    low, high = f.support()
    nearer_end = np.where(points[lost] < f.median(), low, high)
    if np.isinf(nearer_end).all():
        raise DataError(
            f"scipy's density of {f.dist.name} rounds to zero where `g` still has mass, so the "
            "divergence cannot be computed. Choose distributions that overlap more."
        )
