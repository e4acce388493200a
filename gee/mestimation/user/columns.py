"""The columns inside data of any type, and the same data with some of them changed."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from gee.base.arrays import Array
from gee.columns.arrow import is_arrow
from gee.columns.user_data import is_bundle

Path = tuple[Hashable, ...]  # The keys that lead to a column. An array by itself has none.
Changes = Mapping[Path, Array | None]  # New values, or None to remove the column.


def columns_of(data: Any) -> dict[Path, Any]:
    """Each column of a table, and each member of a dict or a tuple, at any depth."""
    members = _members(data)
    if members is None:
        return {(): data}
    if not is_bundle(data):
        return {(key,): column for key, column in members.items()}
    return {
        (key, *path): column
        for key, member in members.items()
        for path, column in columns_of(member).items()
    }


def column_name(path: Path, column: object) -> object:
    if isinstance(column, pd.Series) and column.name is not None:
        return column.name
    return path[-1] if path else "data"


def with_changes(data: Any, changes: Changes) -> Any:
    """Data of the same type, which may share memory with these."""
    if () in changes:
        return _like(data, changes[()])
    if not changes:
        return data
    if is_bundle(data):
        return _change_bundle(data, changes)
    new = {key: values for (key,), values in changes.items() if values is not None}
    removed = {key for (key,), values in changes.items() if values is None}
    kept = [key for key in _members(data) or () if key not in removed]
    return _change_table(data, new, kept)


def _members(data: Any) -> dict[Any, Any] | None:
    """A DataFrame's columns go by position, as their labels may repeat."""
    if is_bundle(data):
        return data if isinstance(data, dict) else dict(enumerate(data))
    if isinstance(data, pd.DataFrame):
        return {position: column for position, (_, column) in enumerate(data.items())}
    if isinstance(data, xr.Dataset):
        return dict(data.data_vars)
    if isinstance(data, np.ndarray) and data.dtype.names:
        return {name: data[name] for name in data.dtype.names}
    if is_arrow(data) and hasattr(data, "select"):
        names = data.column_names if hasattr(data, "column_names") else data.columns
        return {name: data[name] for name in names}
    return None


def _like(column: object, values: Array | None) -> object:
    if isinstance(column, pd.Series) and values is not None:
        return pd.Series(values, column.index, name=column.name)
    return values


def _change_bundle(bundle: Any, changes: Changes) -> Any:
    members = dict(_members(bundle) or {})
    for key in dict.fromkeys(path[0] for path in changes):
        inside = {path[1:]: values for path, values in changes.items() if path[0] == key}
        members[key] = with_changes(members[key], inside)
        if members[key] is None and isinstance(bundle, dict):
            del members[key]
    return members if isinstance(bundle, dict) else type(bundle)(members.values())


def _change_table(table: Any, new: Mapping[Any, Array], kept: list[Any]) -> Any:
    if isinstance(table, pd.DataFrame):
        table = table.copy(deep=False)
        for position, values in new.items():
            table.isetitem(position, values)
        return table.iloc[:, kept]
    if isinstance(table, xr.Dataset):
        return table.assign({name: (table[name].dims, new[name]) for name in new})[kept]
    if isinstance(table, np.ndarray):
        fields = {name: new.get(name, table[name]) for name in kept}
        layout = [(name, each.dtype, each.shape[table.ndim :]) for name, each in fields.items()]
        records = np.empty(table.shape, layout)
        for name, values in fields.items():
            records[name] = values
        return records.view(type(table))
    if hasattr(table, "with_columns"):  # polars
        return table.with_columns(**new).select(kept)
    for name, values in new.items():
        table = table.set_column(table.column_names.index(name), name, [values])
    return table.select(kept)
