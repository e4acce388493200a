"""The ways in which a trial's sequences could have been dealt to its clusters."""

from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from gee.base.arrays import Array, Seed
from gee.base.errors import DataError

MAX_ENTRIES = 100_000_000
ROUNDING = 1e-9


class Allocations(NamedTuple):
    """Each cluster's sequence, as (allocation, cluster). The first is the trial's own."""

    sequences: Array
    exact: bool


def allocate(observed: Array, strata: Array, permutations: int, seed: Seed) -> Allocations:
    """All that keep each stratum's sequences, or that many at random if there are more."""
    members = [np.flatnonzero(strata == stratum) for stratum in np.unique(strata)]
    log_count = sum(_log_arrangements(observed[each]) for each in members)
    if log_count < ROUNDING:
        raise DataError(
            "No two clusters of a stratum differ in their treatment, so there is nothing to "
            "permute. Check `strata`."
        )
    exact = bool(log_count < np.log(permutations + 1) + ROUNDING)
    count = round(np.exp(log_count)) if exact else permutations + 1
    if count * len(observed) > MAX_ENTRIES:
        raise DataError(
            f"Permutations times clusters can be up to {MAX_ENTRIES:,}. Pass fewer `permutations`; "
            "with so many clusters, the fit's own test is as good."
        )
    sequences = np.tile(observed.astype(np.uint8), (count, 1))
    if not exact:
        rng = np.random.default_rng(seed)
        for each in members:
            sequences[1:, each] = rng.permuted(sequences[1:, each], axis=1)
        return Allocations(sequences, exact)
    choice = np.arange(count)
    for each in members:
        arranged = np.array(list(_arrangements(observed[each])))
        choice, own = np.divmod(choice, len(arranged))
        sequences[:, each] = arranged[own]
    first = (sequences == observed).all(axis=1).argmax()
    return Allocations(np.roll(sequences, -first, axis=0), exact)


def _log_arrangements(values: Array) -> float:
    return gammaln(len(values) + 1) - gammaln(np.bincount(values) + 1).sum()


def _arrangements(values: Array) -> Iterator[Array]:
    """Every distinct order of these."""
    rest = values[values != values[0]]
    if not len(rest):
        yield values
        return
    for inner in _arrangements(rest):
        for places in combinations(range(len(values)), len(rest)):
            arranged = np.full(len(values), values[0])
            arranged[list(places)] = inner
            yield arranged
