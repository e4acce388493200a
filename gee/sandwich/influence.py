"""How far each cluster moves an estimate."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from gee.base.arrays import Array, gram
from gee.base.parts import Parts


@dataclass(frozen=True, eq=False)
class Batch:
    """Values as (cluster, estimate), for the clusters at `codes` in a partition's `labels`."""

    labels: pd.Index
    codes: Array
    values: Array

    def index(self) -> pd.Index:
        return self.labels[self.codes].to_flat_index()

    def frame(self, columns: Sequence[str] | None = None) -> pd.DataFrame:
        return pd.DataFrame(self.values, self.index(), columns)


@dataclass(frozen=True, eq=False)
class Influence:
    """Each cluster's part in the error of some estimates, worked out only when it is used.

    The squares of these parts sum to a sandwich.
    """

    batches: Parts[Batch]

    def through(self, jacobian: Array) -> "Influence":
        """The influence on functions of the estimates."""
        transposed = jacobian.T

        def carry(batch: Batch) -> Batch:
            return replace(batch, values=batch.values @ transposed)

        return Influence(self.batches.lazy_map(carry))

    def squares(self) -> Array:
        return self.batches.total(lambda batch: gram(batch.values.T))

    def frame(self, columns: Sequence[str] | None = None) -> Any:
        """A row for each cluster: sorted by label, or a lazy frame if the data are one."""
        return self.batches.concat(lambda batch: batch.frame(columns), sort=True)

    def after(self, earlier: "Influence") -> "Influence":
        """The columns of `earlier` and then these, over the clusters that this has."""

        def join(pair: tuple[Batch, Array]) -> Batch:
            batch, table = pair
            return replace(batch, values=np.hstack([table[batch.codes], batch.values]))

        return Influence(self.batches.beside(earlier.by_code).lazy_map(join))

    @cached_property
    def by_code(self) -> Parts[Array]:
        """For each partition, a row for each of its labels."""
        return self.batches.merged(_by_code)

    @classmethod
    def of(cls, labels: pd.Index, values: Array) -> "Influence":
        """From a row of values for each label."""
        return cls(Parts([Batch(labels, np.arange(len(labels)), values)]))


def _by_code(batches: Iterable[Batch]) -> Array:
    table = np.empty(0)
    for batch in batches:
        if not table.size:
            table = np.zeros((len(batch.labels), batch.values.shape[1]))
        table[batch.codes] = batch.values
    return table
