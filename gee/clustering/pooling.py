"""Sums over the clusters that share a group, such as a stratum."""

import numpy as np
from scipy import sparse

from gee.base.arrays import Array
from gee.base.errors import DataError
from gee.sandwich.averages import Averages, Totals
from gee.sandwich.leverage import Clusters, Leverage

WIDE = 100
MAX_WORK = 3e10
CHUNK_WIDTH = 100  # Chunks stay long, as each makes sums for all the groups.


def sums_by(groups: Array, values: Array, count: int) -> Array:
    """From (cluster, ...) to (group, ...)."""
    size = len(groups)
    members = sparse.csc_array((np.ones(size), groups, np.arange(size + 1)), (count, size))
    columns = values.reshape(size, np.prod(values.shape[1:], dtype=int))
    return (members @ columns).reshape(count, *values.shape[1:])


def pooled_totals(averages: Averages, group: Array, count: int) -> tuple[Array, Array]:
    """Each group's sums and weights. `group` is each cluster's, by its code."""

    def sums(totals: Totals) -> tuple[Array, Array]:
        groups = group[totals.codes]
        return sums_by(groups, totals.sums, count), sums_by(groups, totals.weights, count)

    return averages.totals.total(sums)


def pooled_matrices(leverage: Leverage, group: Array, chosen: Array) -> tuple[Array, Array]:
    """The leverage and the working variance of each of the `chosen` groups, which are sorted."""
    size = len(leverage.axes)
    if size > WIDE and leverage.n_groups * size**3 > MAX_WORK:
        raise DataError(
            f"With `strata` or gee.Crossed, each of the {leverage.n_groups:,} units or cells needs "
            f"a matrix over the {size:,} coefficients, which is past the limit of {MAX_WORK:.0e} "
            "for units times coefficients cubed. Merge levels; or with `strata`, pass cov='robust'."
        )
    is_chosen = np.isin(group, chosen)
    place = np.searchsorted(chosen, group)

    def sums(clusters: Clusters) -> Array:
        pair = clusters.leverages_and_variances()
        return np.array([sums_by(place[clusters.codes], each, len(chosen)) for each in pair])

    def of_block(clusters: Clusters) -> Array:
        chunks = clusters[is_chosen[clusters.codes]].chunks(min(size**2, CHUNK_WIDTH))
        return sum(map(sums, chunks), np.zeros((2, len(chosen), size, size)))

    leverages, variances = leverage.clusters.total(of_block)
    return leverages, variances
