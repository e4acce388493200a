"""Any table that users bring, as pandas columns. Only this file tells a Dask frame from others."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from pandas.api.types import is_list_like

from gee.base.errors import DataError
from gee.columns.arrow import from_arrow, from_arrow_array, is_arrow
from gee.columns.copies import only_columns, own_series, with_own_columns
from gee.columns.guesses.files import unknown_column
from gee.columns.labels import EXACT_INTEGERS

Frame = Any  # A pandas or a Dask DataFrame.


def is_dask(data: object) -> bool:
    if isinstance(data, pd.DataFrame):  # It would look for a column of each name.
        return False
    return hasattr(data, "npartitions") and hasattr(data, "columns")


def as_table(data: Any) -> Frame | xr.Dataset:
    """A pandas DataFrame, which may share memory with `data`.

    Dask frames pass through, and so do xarray Datasets, whose rows depend on the columns used.
    """
    if isinstance(data, pd.DataFrame | xr.Dataset) or is_dask(data):
        return data
    if isinstance(data, Mapping):
        return _from_arrays(data)
    if isinstance(data, np.ndarray) and data.dtype.names:
        return pd.DataFrame(data, copy=True)
    if is_arrow(data):
        return from_arrow(data)
    advice = " Call .collect() on it first." if hasattr(data, "collect") else ""
    raise DataError(
        f"`data` is a {type(data).__name__}, but must be a pandas, polars or Dask DataFrame, an "
        f"Arrow table, an xarray Dataset or a dict of arrays.{advice}"
    )


def as_frame(table: Frame | xr.Dataset, used: Collection[str] = ()) -> pd.DataFrame:
    """The table in memory, with one row an observation."""
    if isinstance(table, xr.Dataset):
        return _from_dataset(table, used)
    if not isinstance(table, pd.DataFrame):
        raise DataError("This takes a table in memory. Call .compute() on the Dask frame first.")
    return table


def frame_to_fit(
    table: Frame | xr.Dataset, used: Collection[str], arrays: Collection[str]
) -> Frame:
    """The rows, with the `used` columns out of reach of later changes. `arrays` come beside."""
    if isinstance(table, xr.Dataset):
        return _from_dataset(table, used).copy()
    if not is_dask(table):
        return with_own_columns(table, used)
    if arrays:
        raise DataError(f"With a Dask frame, {next(iter(arrays))} must be one of its columns.")
    return table


def frame_to_pickle(frame: Frame, used: Collection[str]) -> pd.DataFrame | None:
    """Only the `used` columns. A Dask frame is left out, as its graph can hold all the data."""
    return only_columns(frame, used) if isinstance(frame, pd.DataFrame) else None


def require_row_order(frame: Frame) -> None:
    if is_dask(frame):
        raise DataError("A Dask frame has no order of rows to stand for the visits. Pass `time`.")


def require_own_rows(frame: Frame) -> None:
    """Refuse to predict on the fit's own rows where they are not in memory."""
    if not isinstance(frame, pd.DataFrame):
        raise DataError("For a Dask fit, use `fitted`, or pass `newdata` as a pandas frame.")


def column_names(table: Frame | xr.Dataset) -> list[str]:
    """The names that a formula can use: the columns, then any named index levels."""
    if isinstance(table, xr.Dataset):
        return [str(name) for name in {**table.data_vars, **table.coords, **table.sizes}]
    names = [str(name) for name in table.columns.tolist()]
    return names + [name for name in index_names(table) if name not in names]


def index_names(table: Frame | xr.Dataset) -> list[str]:
    if isinstance(table, xr.Dataset):
        return []
    levels = [table.index.name] if is_dask(table) else table.index.names
    return [str(name) for name in levels if name is not None]


def get_column(frame: pd.DataFrame, name: str) -> pd.Series:
    """The column or index level whose label reads as `name`."""
    if name in frame.columns:
        column = frame[name]
    elif labels := [label for label in frame.columns.tolist() if str(label) == name]:
        column = frame[labels[0]]
    else:
        return _index_level(frame, name)
    if column.ndim > 1:
        raise DataError(f"The data have {column.shape[1]} columns named {name!r}. Keep one.")
    return column


def _index_level(frame: pd.DataFrame, name: str) -> pd.Series:
    for level in frame.index.names:
        if level is not None and str(level) == name:
            return pd.Series(frame.index.get_level_values(level), frame.index)
    raise unknown_column(name, column_names(frame))


def as_series(name: str, values: Any, index: pd.Index) -> pd.Series:
    """A copy of an array that the user passed beside the data, matched to its rows by position."""
    values = _plain(values)
    if np.ndim(values) == 2 and np.shape(values)[1] == 1:
        values = values.iloc[:, 0] if isinstance(values, pd.DataFrame) else np.asarray(values)[:, 0]
    if np.shape(values) != (len(index),):
        raise DataError(
            f"{name} has the shape {np.shape(values)}, but the data have {len(index):,} rows. "
            "Pass a column name, or an array whose length is the number of rows."
        )
    if not isinstance(values, pd.Series):
        values = pd.Series(values, index, copy=False)
    elif is_reordered(values.index, index):
        raise DataError(
            f"{name} has the data's index in another order, so it could be matched by label or by "
            "position. Make it a column of the data, or pass its .to_numpy()."
        )
    series = own_series(values, index)
    series.name = name
    return series


def is_reordered(own: pd.Index, index: pd.Index) -> bool:
    return not own.equals(index) and index.isin(own).all() and own.isin(index).all()


def _plain(values: Any) -> Any:
    """Any kind of array as one of pandas' or numpy's."""
    if isinstance(values, list | tuple):
        return _from_list(values).array
    if isinstance(values, Mapping):
        return _from_list(values)
    if isinstance(values, pd.MultiIndex):
        return values.to_flat_index()
    if isinstance(values, np.ma.MaskedArray) or hasattr(values, "isna"):
        return values
    if hasattr(values, "to_frame"):  # A polars Series, whose Enum order numpy would lose.
        return from_arrow(values.to_frame()).iloc[:, 0].array
    if hasattr(values, "type") and hasattr(values, "to_pylist"):  # Arrow's, for the same reason.
        return from_arrow_array(values)
    return np.asarray(values)


def _from_list(values: list[Any] | tuple[Any, ...] | Mapping[Any, Any]) -> pd.Series:
    series = pd.Series(values)  # numpy would turn ["a", nan] into the text "nan".
    if series.dtype.kind == "f" and series.abs().max() >= EXACT_INTEGERS:
        return pd.Series(values, dtype=object)  # A None has made floats of long ids.
    return series


def _from_arrays(arrays: Mapping[Any, Any]) -> pd.DataFrame:
    columns = {name: _plain(each) if is_list_like(each) else each for name, each in arrays.items()}
    lengths = {name: len(values) for name, values in columns.items() if np.ndim(values)}
    if len(set(lengths.values())) > 1:
        found = ", ".join(f"{name!r} has {length:,}" for name, length in lengths.items())
        raise DataError(f"The arrays in `data` must have the same length, but {found}.")
    indexes = [values.index for values in columns.values() if isinstance(values, pd.Series)]
    index = indexes[0] if indexes else pd.RangeIndex(max(lengths.values(), default=1))
    for name in lengths:
        columns[name] = as_series(repr(name), columns[name], index).array
    return pd.DataFrame(columns, index, copy=False)


def _from_dataset(dataset: xr.Dataset, used: Collection[str]) -> pd.DataFrame:
    # A variable that is not used must not repeat the rows along a dimension of its own.
    dims = {dim for name in used if name in dataset for dim in dataset[name].dims}
    if dims:
        dataset = dataset.drop_dims(set(dataset.dims) - dims)
    if not dataset.dims:
        dataset = dataset.expand_dims("row")
    return dataset.to_dataframe()
