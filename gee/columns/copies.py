"""Copies that later changes to the user's data cannot reach.

pandas 2 writes in place, and any frame can share its memory with a numpy array.
"""

from collections.abc import Collection

import pandas as pd
from pandas.api.extensions import ExtensionArray

from gee.columns.arrow import copy_of_arrow

SMALL_FRAME = 100_000  # Up to this many cells, copying all is quicker than choosing.


def own_series(series: pd.Series, index: pd.Index) -> pd.Series:
    """A copy of the values, under `index`."""
    return pd.Series(_own_values(series), index, series.dtype, series.name, copy=False)


def with_own_columns(frame: pd.DataFrame, names: Collection[str]) -> pd.DataFrame:
    """The whole frame, with copies of these columns and of the index."""
    used = positions_of(frame, names)
    nearly_all = 2 * len(used) > frame.shape[1]
    if (nearly_all or frame.size <= SMALL_FRAME) and not _has_arrow(frame):
        own = frame.copy()
    else:
        own = frame.copy(deep=False)
        for position in used:
            own.isetitem(position, _own_values(frame.iloc[:, position]))
    if not isinstance(own.index, pd.RangeIndex):
        own.index = own.index.copy(deep=True)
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
