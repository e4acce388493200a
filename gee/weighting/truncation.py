"""The cap on estimated weights."""

import numpy as np

from gee.base.arrays import Array


def cap_of(truncate: float | None, weights: Array, copies: Array | None = None) -> float:
    """`truncate` itself or, if below 1, that quantile of the weights, each with its `copies`."""
    if truncate is None or truncate >= 1:
        return truncate or np.inf
    if copies is None:
        return float(np.quantile(weights, truncate))
    order = np.argsort(weights)
    ends = np.cumsum(copies[order])
    rank = truncate * (ends[-1] - 1)
    below, above = weights[order][np.searchsorted(ends, [np.floor(rank), np.ceil(rank)], "right")]
    return float(below + (above - below) * (rank % 1))
