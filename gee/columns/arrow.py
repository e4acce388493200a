"""Arrow and polars tables, as pandas frames."""

from typing import Any

import pandas as pd
from pandas.api.extensions import ExtensionArray

from gee.base.options import import_extra

INT64_RANGE = range(-(2**63), 2**63)


def is_arrow(data: object) -> bool:
    """Whether it is a table, and not one column, that Arrow can read."""
    return hasattr(data, "__arrow_c_stream__") and not hasattr(data, "dtype")


def from_arrow(data: Any) -> pd.DataFrame:
    """A frame over the same memory."""
    arrow = import_extra("pyarrow", "tables")

    def dtype(kind: Any) -> pd.ArrowDtype | None:
        if arrow.types.is_dictionary(kind):
            return None  # A Categorical.
        if kind == arrow.string_view():  # polars exports these, and pandas cannot work on them.
            return pd.ArrowDtype(arrow.large_string())
        return pd.ArrowDtype(kind)

    table = arrow.table(_without_int128(data))
    frame = _with_signed_codes(table).to_pandas(types_mapper=dtype)
    if any(map(arrow.types.is_dictionary, table.schema.types)):
        _sort_dictionaries(frame, table.schema.pandas_metadata or {})
    return frame


def from_arrow_array(values: Any) -> ExtensionArray:
    arrow = import_extra("pyarrow", "tables")
    return from_arrow(arrow.table({"values": values}))["values"].array


def _with_signed_codes(table: Any) -> Any:
    """polars numbers its categories with unsigned integers, and pandas with signed ones."""
    arrow = import_extra("pyarrow", "tables")
    for position, field in enumerate(table.schema):
        kind = field.type
        if arrow.types.is_dictionary(kind) and arrow.types.is_unsigned_integer(kind.index_type):
            is_view = kind.value_type == arrow.string_view()
            values = arrow.large_string() if is_view else kind.value_type
            signed = arrow.dictionary(arrow.int32(), values, kind.ordered)
            table = table.set_column(position, field.name, table[position].cast(signed))
    return table


def _sort_dictionaries(frame: pd.DataFrame, metadata: dict[str, Any]) -> None:
    """A dictionary is in order of appearance, unless it is ordered or pandas saved it."""
    columns = metadata.get("columns", [])
    saved = {str(each["name"]) for each in columns if each["pandas_type"] == "categorical"}
    for position, (name, dtype) in enumerate(frame.dtypes.items()):
        if isinstance(dtype, pd.CategoricalDtype) and not dtype.ordered and str(name) not in saved:
            values = frame.iloc[:, position].array
            frame.isetitem(position, values.reorder_categories(dtype.categories.sort_values()))


def _without_int128(data: Any) -> Any:
    """Arrow lacks polars' widest integers. Those that need the width are ids, so text will do."""
    if not hasattr(data, "collect_schema"):
        return data
    for name, dtype in data.collect_schema().items():
        if str(dtype) in ("Int128", "UInt128"):
            extremes = (data[name].min() or 0, data[name].max() or 0)
            fits = all(each in INT64_RANGE for each in extremes)
            data = data.cast({name: int if fits else str})
    return data


def copy_of_arrow(values: pd.arrays.ArrowExtensionArray) -> pd.arrays.ArrowExtensionArray:
    """pandas takes Arrow's memory never to change, but it may be that of a numpy array."""
    if values.dtype.kind not in "iufmM" or not len(values):
        return values.copy()
    arrow = import_extra("pyarrow", "tables")
    return pd.arrays.ArrowExtensionArray(arrow.concat_arrays(values.__arrow_array__().chunks))
