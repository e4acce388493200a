"""The clusters' own derivatives, kept within a limit on memory."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from gee.base.arrays import Array, gram
from gee.mestimation.user.grouping import Grouping

KEPT_VALUES = 2_000_000  # Up to here, each cluster's derivative is kept as it goes by.
MAX_VALUES = 20_000_000  # Past this, only the clusters of most leverage get a matrix.

Columns = Callable[[], Iterable[Array]]  # For each move, the change as (cluster, equation).


class Gathered(NamedTuple):
    """The clusters that have a leverage matrix, and those matrices."""

    kept: Array
    matrices: Array


class Derivatives:
    """What is remembered of the last `size` moves, and of the changes that they made.

    Attributes:
        whole: Whether `columns` holds each cluster's change, or only their Gram matrix.
        most_kept: How many clusters can have a leverage matrix.
    """

    def __init__(self, grouping: Grouping, size: int) -> None:
        self.grouping = grouping
        self.whole = len(grouping.labels) * size**2 <= KEPT_VALUES
        self.most_kept = MAX_VALUES // size**2
        self.moves: deque[Array] = deque(maxlen=size)
        self.columns: deque[Array] = deque(maxlen=size)

    def add(self, move: Array, change: Array) -> None:
        sums = self.grouping.sums(change)
        self.moves.append(move)
        self.columns.append(sums if self.whole else gram(sums.T))

    def bias_bound(self, inverse_slope: Array, lengths: Array) -> float:
        """Σ‖Hᵢ‖², where the clusters' own derivatives were too many to keep."""
        if self.whole:
            return np.inf
        products = np.tensordot(lengths**-2, np.array(self.columns), 1)
        bound = float(np.vdot(inverse_slope @ products, inverse_slope))
        return bound if bound >= 0 else np.inf

    def gather(self, columns: Columns, inverse_slope: Array, lengths: Array) -> Gathered:
        """The leverages, from changes over moves that were `lengths` times the directions."""

        def leverage_columns() -> Iterator[Array]:
            for column, length in zip(columns(), lengths, strict=True):
                yield inverse_slope / length @ column.T

        n_groups = len(self.grouping.labels)
        kept = np.arange(n_groups)
        if n_groups > self.most_kept:
            norms = sum(np.einsum("pk,pk->k", each, each) for each in leverage_columns())
            kept = np.sort(np.argsort(norms)[-self.most_kept :])
        matrices = np.empty((*inverse_slope.shape, len(kept)))
        for index, column in enumerate(leverage_columns()):
            matrices[index] = column if len(kept) == n_groups else column[:, kept]
        return Gathered(kept, matrices.T)
