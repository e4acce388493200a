"""How far each cluster moves an estimate."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any, Self

import numpy as np
import pandas as pd

from gee.base.arrays import Array, gram
from gee.base.errors import DataError, show
from gee.base.parts import Parts


def times_root(values: Array, copies: Array | None) -> Array:
    """(cluster, ...) scaled so that a sum of squares or products counts every copy."""
    return values if copies is None else (values.T * np.sqrt(copies)).T


@dataclass(frozen=True, eq=False)
class Batch:
    """Values as (cluster, estimate), for the clusters at `codes` in a partition's `labels`.

    Where a cluster stands for several independent `copies`, its values are those of each one.
    """

    labels: pd.Index
    codes: Array
    values: Array
    copies: Array | None = None

    def index(self) -> pd.Index:
        return self.labels[self.codes].to_flat_index()

    def frame(self, columns: Sequence[str] | None = None) -> pd.DataFrame:
        return pd.DataFrame(self.values, self.index(), columns)


@dataclass(frozen=True, eq=False)
class Influence:
    """Each cluster's part in the error of some estimates, worked out only when it is used.

    The squares of these parts sum to a sandwich. A subclass sums them in another way, for clusters
    that were not drawn independently.
    """

    batches: Parts[Batch]

    def through(self, jacobian: Array) -> Self:
        """The influence on functions of the estimates."""
        transposed = jacobian.T

        def carry(batch: Batch) -> Batch:
            return replace(batch, values=batch.values @ transposed)

        return replace(self, batches=self.batches.lazy_map(carry))

    def kept(self) -> Self:
        """The same, worked out once however often it is used."""
        return replace(self, batches=self.batches.keep())

    def squares(self) -> Array:
        return self.batches.total(lambda batch: gram(times_root(batch.values, batch.copies).T))

    @property
    def remote(self) -> bool:
        """Whether it comes from data on other machines, which may go away."""
        return self.batches.distributed

    @property
    def n_groups(self) -> int:
        def count(batch: Batch) -> int:
            return len(batch.codes) if batch.copies is None else int(batch.copies.sum())

        return self.batches.total(count)

    def frame(self, columns: Sequence[str] | None = None) -> Any:
        """A row for each cluster: sorted by label, or a lazy frame if the data are one."""
        return self.batches.concat(lambda batch: batch.frame(columns), sort=True)

    def after(self, earlier: "Influence") -> Self:
        """The columns of `earlier` and then these, over the clusters that this has."""

        def join(pair: tuple[Batch, Array]) -> Batch:
            batch, table = pair
            return replace(batch, values=np.hstack([table[batch.codes], batch.values]))

        return replace(self, batches=self.batches.beside(earlier.by_code).lazy_map(join))

    def gathered(self) -> Self:
        """The same as one batch in memory, whose labels are its own clusters."""
        batches = self.batches.collect(lambda batch: (batch.frame(), batch.copies))
        frame = pd.concat([frame for frame, _ in batches])
        counts = [copies for _, copies in batches if copies is not None]
        copies = np.concatenate(counts) if counts else None
        whole = Batch(frame.index, np.arange(len(frame)), frame.to_numpy(), copies)
        return replace(self, batches=Parts([whole]))

    @property
    def whole(self) -> Batch:
        """The one batch of an influence that was `gathered`."""
        (batch,) = self.batches.items
        return batch

    def matched(self, others: Sequence["Influence"]) -> Self:
        """These columns and those of `others`, all `gathered`, joined by the clusters' labels."""
        if any(type(other) is not type(self) for other in others):
            raise DataError("they differ in their `strata`, or only some have gee.Crossed")
        batches = [self.whole, *(other.whole for other in others)]
        labels = reduce(lambda a, b: a.union(b, sort=False), (each.labels for each in batches))
        values = np.hstack([each.frame().reindex(labels, fill_value=0) for each in batches])
        whole = Batch(labels, np.arange(len(labels)), values, _common_copies(batches, labels))
        return replace(self, batches=Parts([whole]))

    @cached_property
    def by_code(self) -> Parts[Array]:
        """For each partition, a row for each of its labels."""
        return self.batches.merged(_by_code)

    @classmethod
    def of(cls, labels: pd.Index, values: Array) -> "Influence":
        """From a row of values for each label."""
        return cls(Parts([Batch(labels, np.arange(len(labels)), values)]))


def _common_copies(batches: Sequence[Batch], labels: pd.Index) -> Array | None:
    if all(batch.copies is None for batch in batches):
        return None
    each = [pd.Series(1.0 if b.copies is None else b.copies, b.labels) for b in batches]
    copies = np.array([series.reindex(labels) for series in each])
    most = np.nanmax(copies, axis=0)
    if (differs := np.nanmin(copies, axis=0) < most).any():
        raise DataError(f"they give {show(labels[differs][0])} different frequency weights")
    return most


def _by_code(batches: Iterable[Batch]) -> Array:
    table = np.empty(0)
    for batch in batches:
        if not table.size:
            table = np.zeros((len(batch.labels), batch.values.shape[1]))
        table[batch.codes] = batch.values
    return table
