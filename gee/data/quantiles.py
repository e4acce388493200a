"""Exact quantiles of values in parts, which are never all fetched at once."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import pairwise

import numpy as np

from gee.base.arrays import Array
from gee.base.parts import Parts

SKETCH = 1_000  # The quantiles that each part reports of itself.
MAX_FETCHED = 10_000_000  # About so many distinct values are held at a time.


def quantiles(parts: Parts[Array], shares: Array) -> list[float]:
    """Sketches bracket each one, and only the values inside are fetched."""
    rough, sizes = _sketch(parts)
    margin = 4 / SKETCH + 2 * len(sizes) / sum(sizes)  # Above the sketches' error in rank.
    found = []
    for share in shares:
        low, high = rough(np.clip([share - margin, share + margin], 0, 1))
        n_below, pieces = parts.total(partial(_tally, low, high))
        values = np.concatenate([values for values, _ in pieces])
        counts = np.concatenate([counts for _, counts in pieces])
        order = np.argsort(values)
        ends = n_below + np.cumsum(counts[order])
        rank = share * (sum(sizes) - 1)
        places = np.searchsorted(ends, [math.floor(rank), math.ceil(rank)], side="right")
        below, above = values[order][places]
        found.append(_between(below, above, rank))
    return found


def distinct_quantiles(parts: Parts[Array], shares: Array) -> list[float]:
    """Those of the distinct values, which are counted one range at a time."""
    parts = parts.map(np.unique)
    rough, sizes = _sketch(parts)
    n_ranges = math.ceil(sum(sizes) / MAX_FETCHED)
    cuts = rough(np.linspace(0, 1, n_ranges + 1)[1:-1])
    ranges = list(pairwise([-np.inf, *cuts, np.inf]))

    @lru_cache(maxsize=1)
    def fetch(number: int) -> Array:
        low, high = ranges[number]
        return parts.total(lambda x: _Distinct(x[(x >= low) & (x < high)])).values

    counts = [len(fetch(number)) for number in range(len(ranges))]
    ends = np.cumsum(counts)

    def ranked(rank: int) -> float:
        number = int(np.searchsorted(ends, rank, side="right"))
        start = ends[number] - counts[number]
        return fetch(number)[rank - start]

    ranks = shares * (ends[-1] - 1)
    return [_between(ranked(math.floor(rank)), ranked(math.ceil(rank)), rank) for rank in ranks]


@dataclass(frozen=True)
class _Distinct:
    """A summand whose sum is the sorted union."""

    values: Array

    def __add__(self, other: "_Distinct") -> "_Distinct":
        return _Distinct(np.union1d(self.values, other.values))


def _sketch(parts: Parts[Array]) -> tuple[Callable[[Array], Array], list[int]]:
    """A rough quantile function, and the size of each part. None may be empty."""

    def describe(x: Array) -> tuple[Array, int]:
        return np.quantile(x, np.linspace(0, 1, SKETCH), method="lower"), len(x)

    described = parts.collect(describe)
    marks = np.concatenate([marks for marks, _ in described])
    sizes = [size for _, size in described]
    weights = np.repeat(sizes, SKETCH)
    return partial(np.quantile, marks, weights=weights, method="inverted_cdf"), sizes


def _tally(low: float, high: float, x: Array) -> tuple[int, list[tuple[Array, Array]]]:
    """The number of values below `low`, and the count of each from there to `high`."""
    inside = x[(x >= low) & (x <= high)]
    return int(np.count_nonzero(x < low)), [np.unique(inside, return_counts=True)]


def _between(below: float, above: float, rank: float) -> float:
    return float(below + (rank % 1) * (above - below))
