"""What was randomised: each cluster's arm, or its sequence of treatments over the periods."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gee.base.arrays import Array
from gee.base.errors import DataError, listing, show
from gee.columns.frames import as_series
from gee.columns.labels import as_labels
from gee.data.ids import read_ids
from gee.data.sample import Sample, varies_in
from gee.data.selection import Selection

MAX_SEQUENCES = 200
UNKNOWN = -1


class Sequences(NamedTuple):
    """Treatments are codes, and clusters are in the order of their sorted labels.

    Attributes:
        treatments: As (sequence, period). `UNKNOWN` marks a period that the sequence skips.
        observed: Each cluster's sequence.
        treatment: Each row's.
        period: Each row's.
        cluster: Each row's.
    """

    treatments: Array
    observed: Array
    treatment: Array
    period: Array
    cluster: Array

    @property
    def skips_periods(self) -> bool:
        return bool((self.treatments == UNKNOWN).any())

    def doses(self, by_code: Array) -> Array:
        """The treatment's column, as (sequence, period).

        In a period that a sequence skips it is the other clusters' mean, and so favours no arm.
        """
        doses = np.where(self.treatments == UNKNOWN, np.nan, by_code[self.treatments])
        return np.where(np.isnan(doses), np.nanmean(doses[self.observed], axis=0), doses)


def find_sequences(selection: Selection, variable: str, time: Any, sequence: Any) -> Sequences:
    (sample,) = selection.samples.items
    treatment = as_labels(sample.table[variable]).codes
    ids = sample.panel.ids
    used, codes = np.unique(sample.take(ids.codes), return_inverse=True)
    order = ids.levels[used].to_flat_index().argsort()  # So that no row order changes a draw.
    cluster = np.argsort(order)[codes]
    labels = ids.levels[used[order]]

    period = np.zeros(sample.size, int)
    if changing := varies_in(sample, treatment):
        if time is None and not selection.recipe.time:
            raise DataError(
                f"{variable} changes within cluster {show(changing[0])}, so whole sequences are "
                "permuted. Name the column of periods in `time`."
            )
        period = _codes(selection, "time", selection.recipe.time if time is None else time)
    grid = np.full((len(used), period.max() + 1), UNKNOWN)
    grid[cluster, period] = treatment
    if (mixed := grid[cluster, period] != treatment).any():
        raise DataError(
            f"{variable} differs within one period of cluster {show(labels[cluster[mixed][0]])}. "
            "The test is for trials that randomise whole clusters."
        )
    if sequence is None:
        grid = _completed(grid, labels)
    else:
        grid = _pooled(grid, by_cluster(selection, "sequence", sequence, cluster), labels)
    treatments, observed = np.unique(grid, axis=0, return_inverse=True)
    if len(treatments) > MAX_SEQUENCES:
        raise DataError(
            f"The test takes up to {MAX_SEQUENCES} arms or sequences, and {variable} makes "
            f"{len(treatments):,}."
        )
    return Sequences(treatments, observed.ravel(), treatment, period, cluster)


def by_cluster(selection: Selection, role: str, given: Any, cluster: Array) -> Array:
    """The codes of an argument that is constant in each cluster."""
    codes = _codes(selection, role, given)
    sample: Sample = selection.samples.items[0]
    if changing := varies_in(sample, codes):
        raise DataError(f"`{role}` must be constant in each cluster, unlike {show(changing[0])}.")
    values = np.empty(cluster.max() + 1, int)
    values[cluster] = codes
    return values


def _codes(selection: Selection, role: str, given: Any) -> Array:
    """Over the rows used, from a name, a list of names or an array, in order of their labels."""
    (sample,) = selection.samples.items
    names = [given] if isinstance(given, str) else given
    if isinstance(names, list | tuple) and 0 < len(names) < len(sample.frame):
        columns = [selection.column(name) for name in names]
    else:
        columns = [as_series(role, given, sample.frame.index)]
    labels = read_ids(columns, are_strata=role == "strata")
    codes = sample.take(labels.codes)
    if (codes < 0).any():
        raise DataError(f"`{role}` is missing in {(codes < 0).sum():,} row(s). Fill them in.")
    ranks = np.argsort(labels.levels.to_flat_index().argsort())
    return np.unique(ranks[codes], return_inverse=True)[1]


def _completed(grid: Array, labels: pd.Index) -> Array:
    """A cluster that lacks a period has the one fullest sequence that agrees with its others.

    The fullest may all skip as many periods, as they do in a wedge with a transition.
    """
    skipped = (grid == UNKNOWN).sum(axis=1)
    is_full = skipped == skipped.min()
    full = np.unique(grid[is_full], axis=0)
    for at in np.flatnonzero(~is_full):
        agreeing = full[((full == grid[at]) | (grid[at] == UNKNOWN)).all(axis=1)]
        if len(agreeing) != 1:
            raise DataError(
                f"Cluster {show(labels[at])} has no rows in some period, so its sequence is in "
                "doubt. Name the column of the randomised sequences in `sequence`."
            )
        grid[at] = agreeing[0]
    return grid


def _pooled(grid: Array, sequence: Array, labels: pd.Index) -> Array:
    """Each cluster takes the treatments that any cluster of its sequence shows."""
    pooled = np.full((sequence.max() + 1, grid.shape[1]), UNKNOWN)
    np.maximum.at(pooled, sequence, grid)
    pooled = pooled[sequence]
    if (differs := ((grid != pooled) & (grid != UNKNOWN)).any(axis=1)).any():
        peers = labels[sequence == sequence[differs][0]]
        raise DataError(
            f"The clusters {listing(peers)} share a `sequence`, but not their treatments. Analyse "
            "the treatment as it was randomised."
        )
    return pooled
