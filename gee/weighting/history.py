"""Each subject's rows in the order of time."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from gee.base.arrays import Array
from gee.data.ids import is_rising
from gee.data.panel import Panel
from gee.data.sample import Sample


@dataclass(frozen=True, eq=False)
class History:
    """`order` lists some of `size` rows by subject and time, and `subject` is that of each there.

    Results run over all the rows, with zero for those that are not listed.
    """

    order: Array
    subject: Array
    size: int

    @classmethod
    def of(cls, panel: Panel, marked: Array) -> "History":
        order = panel.chronological[marked[panel.chronological]]
        return cls(order, panel.ids.codes[order], len(marked))

    @classmethod
    def within(cls, sample: Sample) -> "History":
        """Over a sample's kept rows."""
        whole = cls.of(sample.panel, sample.position >= 0)
        return cls(sample.position[whole.order], whole.subject, sample.size)

    @cached_property
    def rank(self) -> Array:
        """How many of its subject's rows come before each."""
        starts = np.repeat(self._firsts, np.diff(self._firsts, append=len(self.order)))
        return self._in_row_order(np.arange(len(self.order)) - starts)

    def so_far(self, values: Array) -> Array:
        """Along the last axis, the sum over each row and its subject's earlier ones."""
        sums = values.copy() if self._is_as_given else values.take(self.order, axis=-1)
        if len(firsts := self._firsts) > 1:
            # Each subject's first row takes back the total before it, so one running sum will do.
            sums[..., firsts[1:]] -= np.add.reduceat(sums, firsts, axis=-1)[..., :-1]
        return self._in_row_order(sums.cumsum(axis=-1, out=sums))

    def around(self, rows: Array) -> tuple[Array, "History", Array]:
        """These rows with their subjects' earlier ones, the history of those, and places in it."""
        at = self._places[rows]
        subject, firsts = pd.factorize(at - self.rank[rows])
        lengths = np.zeros(len(firsts), np.intp)
        np.maximum.at(lengths, subject, self.rank[rows] + 1)
        starts = np.cumsum(lengths) - lengths
        order = np.arange(lengths.sum())
        wanted = self.order[order + np.repeat(firsts - starts, lengths)]
        own = History(order, np.repeat(starts, lengths), len(order))
        return wanted, own, starts[subject] + self.rank[rows]

    def since(self, marked: Array) -> Array:
        """Whether each row, or an earlier one of its subject, is marked."""
        return self.so_far(1 * marked) > 0

    def until(self, marked: Array) -> Array:
        """Whether each row, or a later one of its subject, is marked."""
        return History(self.order[::-1], self.subject[::-1], self.size).since(marked)

    def previous(self, codes: Array) -> Array:
        """The code of each row's predecessor, with −1 for the first."""
        return np.where(self.rank > 0, self._in_row_order(np.roll(codes[self.order], 1)), -1)

    def patterns(self, codes: Array) -> Array:
        """A number that rows share if the same codes came before them."""
        hashed = pd.util.hash_array(self.rank * (codes.max() + 1) + codes + 1)
        return pd.factorize(self.so_far(hashed) - hashed)[0]

    @cached_property
    def _firsts(self) -> Array:
        """Along `order`, where each subject begins."""
        return np.flatnonzero(np.append(True, self.subject[1:] != self.subject[:-1]))

    @cached_property
    def _places(self) -> Array:
        """Each row's along `order`."""
        return self._in_row_order(np.arange(len(self.order)))

    @cached_property
    def _is_as_given(self) -> bool:
        return len(self.order) == self.size and is_rising(self.order)

    def _in_row_order(self, ordered: Array) -> Array:
        if self._is_as_given:
            return ordered
        values = np.zeros((*ordered.shape[:-1], self.size), ordered.dtype)
        values[..., self.order] = ordered
        return values
