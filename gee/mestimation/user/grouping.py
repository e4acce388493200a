"""The clusters of the rows that a user's function returns."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gee.base.arrays import Array
from gee.base.errors import DataError, show
from gee.columns.frames import as_frame, as_series, as_table, get_column
from gee.data.ids import count_repeats, read_ids, refuse_lone_rows
from gee.results.groups import Groups

if TYPE_CHECKING:
    from scipy.sparse import csc_array

MAX_NAMES = 9  # A longer list of text holds the labels themselves.


@dataclass(frozen=True, eq=False)
class Grouping:
    """Each row's cluster, numbered in the order of the sorted labels. No codes: a row each."""

    labels: pd.Index
    codes: Array | None = None

    @classmethod
    def read(cls, groups: object, data: object, n_rows: int) -> "Grouping":
        if n_rows < 2:
            raise DataError(f"A sandwich needs at least two rows, but the data have {n_rows}.")
        if groups is None:
            return cls(pd.RangeIndex(n_rows))
        ids = read_ids(_group_columns(groups, data, n_rows))
        absent = ids.codes < 0
        if absent.any():
            raise DataError(
                f"`groups` is missing in {absent.sum():,} row(s), first at position "
                f"{absent.argmax()}. Drop those rows or fill them in."
            )
        refuse_lone_rows(group_names(groups, n_rows), count_repeats(ids))
        labels = ids.levels[ids.census().codes].sort_values()
        if len(labels) < 2:
            raise DataError(
                f"A sandwich needs at least two clusters, but `groups` is {show(labels[0])} in "
                "every row. Check that it names the subject or site."
            )
        return cls(labels.to_flat_index(), ids.recode(labels))

    def sums(self, rows: Array) -> Array:
        """(row, column) as (cluster, column)."""
        return rows if self.codes is None else self._members @ rows

    def spread(self, values: Array) -> Array:
        """A value for each cluster, as one for each row."""
        return values if self.codes is None else values[self.codes]

    @cached_property
    def _members(self) -> "csc_array":
        from scipy.sparse import csc_array  # Slow to import.

        assert self.codes is not None
        n_rows = len(self.codes)
        return csc_array((np.ones(n_rows), self.codes, np.arange(n_rows + 1)))


def group_names(groups: object, n_rows: int) -> list[str]:
    """The column names in `groups`; none if it holds the labels themselves."""
    if isinstance(groups, str):
        return [groups]
    if not isinstance(groups, list | tuple) or len(groups) > min(n_rows - 1, MAX_NAMES):
        return []
    return list(groups) if all(isinstance(each, str) for each in groups) else []


def describe_groups(groups: object, data: object, n_rows: int) -> Groups:
    if groups is not None:
        return Groups(tuple(group_names(groups, n_rows)))
    return Groups(rows=_index(data, n_rows))


def _index(data: object, n_rows: int) -> pd.Index:
    return data.index if isinstance(data, pd.DataFrame | pd.Series) else pd.RangeIndex(n_rows)


def _group_columns(groups: object, data: object, n_rows: int) -> list[pd.Series]:
    names = group_names(groups, n_rows)
    columns = _named_columns(groups, names, data) if names else _given_columns(groups, data)
    return [as_series("groups", column, _index(data, n_rows)) for column in columns]


def _given_columns(groups: object, data: object) -> list[Any]:
    columns = [each for _, each in groups.items()] if isinstance(groups, pd.DataFrame) else [groups]
    if isinstance(data, pd.DataFrame | pd.Series):
        return columns
    # These data have no index for a Series to agree with.
    return [each.array if isinstance(each, pd.Series) else each for each in columns]


def _named_columns(groups: object, names: list[str], data: object) -> list[Any]:
    if isinstance(data, Mapping):
        if set(names) <= set(data):
            return [pd.Series(data[name]).array for name in names]
        data = dict.fromkeys(data, 0)  # Only for the error below: the members may be of any shape.
    if isinstance(data, list | tuple) or (isinstance(data, np.ndarray) and not data.dtype.names):
        raise DataError(f"groups={groups!r} names a column, but the data have none. Pass an array.")
    if isinstance(data, pd.Series):
        data = data.to_frame()
    frame = as_frame(as_table(data))
    return [get_column(frame, name).array for name in names]
