"""Copies that later changes to the user's data cannot reach.

Copy-on-write, where it is on, guards against changes through pandas. But a frame made with
`copy=False`, or from polars or Arrow, can share its memory with a numpy array, which changes
without notice.
"""

import sys
from collections.abc import Collection
from functools import cache
from weakref import WeakValueDictionary

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray

from gee.base.arrays import Array
from gee.columns.arrow import copy_of_arrow

SMALL_FRAME = 100_000  # Up to this many cells, copying all is quicker than asking what is shared.

# A result refers to the memory too, which would make it look shared to the next fit.
_known_private: WeakValueDictionary[int, Array] = WeakValueDictionary()


def own_series(series: pd.Series, index: pd.Index) -> pd.Series:
    """A copy of the values, under `index`."""
    return pd.Series(_own_values(series), index, series.dtype, series.name, copy=False)


def with_own_columns(frame: pd.DataFrame, names: Collection[str]) -> pd.DataFrame:
    """The whole frame, in which nothing but pandas can reach these columns and the index."""
    if frame.size <= SMALL_FRAME and not _has_arrow(frame):
        copies = {}
        own = frame.copy()
    else:
        copies = _copy_shared(frame, names)
        own = frame.copy(deep=False)
    if not isinstance(own.index, pd.RangeIndex):
        own.index = own.index.copy(deep=True)
    for position, copied in copies.items():
        own.isetitem(position, copied)
    return own


def only_columns(frame: pd.DataFrame, names: Collection[str]) -> pd.DataFrame:
    """The index and these columns, with nothing else of the frame."""
    narrow = frame.iloc[:, positions_of(frame, names)]
    narrow.attrs = {}
    return narrow


def positions_of(frame: pd.DataFrame, names: Collection[str]) -> list[int]:
    wanted = set(names)
    labels = frame.columns.tolist()
    return [position for position, label in enumerate(labels) if str(label) in wanted]


def _own_values(series: pd.Series) -> ExtensionArray:
    if isinstance(series.dtype, pd.ArrowDtype):
        return copy_of_arrow(series.array)
    return series.array.copy()


def _has_arrow(frame: pd.DataFrame) -> bool:
    return any(isinstance(dtype, pd.ArrowDtype) for dtype in frame.dtypes.to_numpy())


def _copy_shared(
    frame: pd.DataFrame, names: Collection[str]
) -> dict[int, pd.Series | ExtensionArray]:
    """By position, copies of those columns whose memory may be shared."""
    copies = {}
    for position in positions_of(frame, names):
        column = frame.iloc[:, position]
        if isinstance(column.dtype, pd.ArrowDtype):
            copies[position] = copy_of_arrow(column.array)
        elif not _is_private(column):
            copies[position] = column.copy()
    return copies


def _is_private(column: pd.Series) -> bool:
    """Whether this column and its frame are all that refers to its memory.

    Any array that could write there is the owner of that memory, or has the owner as its `base`,
    and so adds to the owner's count of references. Where in doubt, this says no.
    """
    owner, references = _owner(column)
    if owner is None:
        return False
    if references <= _references_from_one_frame():
        _known_private[id(owner)] = owner
    return id(owner) in _known_private


@cache
def _references_from_one_frame() -> int:
    frame = pd.DataFrame({"x": [0.0, 1.0]}).copy()
    column = frame.iloc[:, 0]
    return _owner(column)[1]


def _owner(column: pd.Series) -> tuple[Array | None, int]:
    """The array that owns the column's memory, if pandas guards one, and the references to it."""
    if not isinstance(column.dtype, np.dtype):
        return None, 0
    if column.to_numpy().flags.writeable:  # pandas itself would write to it in place.
        return None, 0
    owner = column.to_numpy().base
    if not isinstance(owner, np.ndarray) or not owner.flags.owndata:
        return None, 0
    return owner, sys.getrefcount(owner)
