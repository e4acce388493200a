"""Any table that users bring, as pandas columns."""

import re
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from pandas.api.types import is_list_like

from gee.base.errors import DataError, listing
from gee.base.options import import_extra, suggestion


def is_dask(data: Any) -> bool:
    return hasattr(data, "npartitions") and hasattr(data, "columns")


def as_table(data: Any) -> Any:
    """A pandas DataFrame that later changes to `data` cannot reach.

    Dask frames pass through, and so do xarray Datasets, whose rows depend on the columns used.
    """
    if isinstance(data, pd.DataFrame):
        return data.copy(deep=False)
    if isinstance(data, xr.Dataset) or is_dask(data):
        return data
    if isinstance(data, Mapping):
        return _from_arrays(data)
    if isinstance(data, np.ndarray) and data.dtype.names:
        return pd.DataFrame(data, copy=True)
    if hasattr(data, "__arrow_c_stream__") and not hasattr(data, "dtype"):
        return _from_arrow(data)
    advice = "Call .collect() on it first." if hasattr(data, "collect") else ""
    raise DataError(
        f"`data` is a {type(data).__name__}, but must be a pandas, polars or Dask DataFrame, an "
        f"Arrow table, an xarray Dataset or a dict of arrays. {advice}".strip()
    )


def as_frame(table: Any, used: Collection[str] = ()) -> pd.DataFrame:
    """The table with one row an observation."""
    if isinstance(table, xr.Dataset):
        # A variable that is not used must not repeat the rows along a dimension of its own.
        dims = {dim for name in used if name in table for dim in table[name].dims}
        table = table.drop_dims(set(table.dims) - dims if dims else ())
        return (table if table.dims else table.expand_dims("row")).to_dataframe().copy()
    if is_dask(table):
        raise DataError("This takes a table in memory. Call .compute() on the Dask frame first.")
    return table


def column_names(table: Any) -> list[str]:
    """The names that a formula can use: the columns, then any named index levels."""
    if isinstance(table, xr.Dataset):
        return [str(name) for name in {**table.data_vars, **table.coords, **table.sizes}]
    names = [str(name) for name in table.columns.tolist()]
    levels = [table.index.name] if is_dask(table) else table.index.names
    return names + [str(name) for name in levels if name is not None and str(name) not in names]


def get_column(frame: pd.DataFrame, name: str) -> pd.Series:
    if name in frame.columns:
        column = frame[name]
    elif name in frame.index.names:
        column = pd.Series(frame.index.get_level_values(name), frame.index)
    else:
        matches = [label for label in frame.columns if str(label) == name]
        if not matches:
            raise unknown_column(name, column_names(frame))
        column = frame[matches[0]]
    if column.ndim > 1:
        raise DataError(f"The data have {column.shape[1]} columns named {name!r}. Keep one.")
    return column


def unknown_column(name: str, names: Collection[str]) -> DataError:
    """The error, with what a wrong separator or header row would look like."""
    advice = ""
    fields = [(s, part) for s in ";,\t|" for each in names if s in each for part in each.split(s)]
    separators = [s for s, part in fields if part.strip(' "') == name]
    if separators:
        advice = f" The file seems to be separated by {separators[0]!r}: read it with that `sep=`."
    elif any(each.strip() == name for each in names):
        advice = " Remove the spaces around the names with data.columns = data.columns.str.strip()."
    elif any(re.fullmatch(r"Unnamed: [1-9]\d*", each) for each in names) or (
        2 * sum(bool(re.fullmatch(r"-?[\d.,]+", each)) for each in names) > len(names)
    ):
        advice = " The names may be in another row of the file: read it with that `header=`."
    elif len(names) == 1:
        advice = " With one column only, check the `sep=` and `header=` used to read the file."
    elif any(not each.isidentifier() and name in each for each in names):
        advice = " In a formula, put a name with spaces or signs in `backticks`."
    return DataError(
        f"There is no column {name!r}.{suggestion(name, names)} "
        f"The columns are {listing(names, 30) or 'none'}.{advice}"
    )


def as_series(name: str, values: Any, index: pd.Index) -> pd.Series:
    """An array that the user passed beside the data, matched to its rows by position."""
    values = _plain(values)
    if np.ndim(values) == 2 and np.shape(values)[1] == 1:
        values = values.iloc[:, 0] if isinstance(values, pd.DataFrame) else np.asarray(values)[:, 0]
    if np.shape(values) != (len(index),):
        raise DataError(
            f"{name} has the shape {np.shape(values)}, but the data have {len(index):,} rows. "
            "Pass a column name, or an array whose length is the number of rows."
        )
    if not isinstance(values, pd.Series):
        return pd.Series(values, index, name=name, copy=True)
    own = values.index
    if not own.equals(index) and index.isin(own).all() and own.isin(index).all():
        raise DataError(
            f"{name} has the data's index in another order, so it could be matched by label or by "
            "position. Make it a column of the data, or pass its .to_numpy()."
        )
    return values.set_axis(index).rename(name)


def _plain(values: Any) -> Any:
    if isinstance(values, list | tuple):
        return pd.Series(values).array  # numpy would turn ["a", nan] into the text "nan".
    if isinstance(values, Mapping):
        return pd.Series(values)
    if isinstance(values, np.ma.MaskedArray) or hasattr(values, "isna"):
        return values.to_flat_index() if isinstance(values, pd.MultiIndex) else values
    if hasattr(values, "to_frame"):  # A polars Series, whose Enum order numpy would lose.
        return _from_arrow(values.to_frame()).iloc[:, 0].array
    return np.asarray(values)


def _from_arrow(data: Any) -> pd.DataFrame:
    arrow = import_extra("pyarrow", "tables")

    def dtype(kind: Any) -> Any:
        # pandas cannot work on the string views that polars exports.
        return pd.ArrowDtype(arrow.large_string() if kind == arrow.string_view() else kind)

    return arrow.table(data).to_pandas(types_mapper=dtype)


def _from_arrays(arrays: Mapping[Any, Any]) -> pd.DataFrame:
    arrays = {name: _plain(v) if is_list_like(v) else v for name, v in arrays.items()}
    lengths = {name: len(values) for name, values in arrays.items() if np.ndim(values)}
    if len(set(lengths.values())) > 1:
        found = ", ".join(f"{name!r} has {length:,}" for name, length in lengths.items())
        raise DataError(f"The arrays in `data` must have the same length, but {found}.")
    indexes = [values.index for values in arrays.values() if isinstance(values, pd.Series)]
    index = indexes[0] if indexes else pd.RangeIndex(max(lengths.values(), default=1))
    columns = {
        name: as_series(repr(name), values, index).array if name in lengths else values
        for name, values in arrays.items()
    }
    return pd.DataFrame(columns, index)
