"""The parameters, data and clusters that go with a user's own function."""

from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from gee.base.arrays import Array
from gee.base.errors import DataError, listing, show
from gee.base.options import suggestion
from gee.columns.frames import as_frame, as_series, as_table, get_column, is_dask
from gee.data.ids import read_ids

MAX_PARAMETERS = 300
PILOT_ROWS = 10_000


class Theta(np.ndarray):
    """The parameters as a vector, which also takes a key of `start` in brackets."""

    places: Mapping[str, int | slice]

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):
            if key not in self.places:
                raise DataError(
                    f"There is no parameter {key!r}.{suggestion(key, self.places)} "
                    f"The parameters are {listing(self.places, 20)}."
                )
            key = self.places[key]
        return self.view(np.ndarray)[key]

    def __array_finalize__(self, source: Any) -> None:
        self.places = getattr(source, "places", {})

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else array


@dataclass(frozen=True, eq=False)
class Parameters:
    """Named values. A key that holds a vector stands for several."""

    names: tuple[str, ...]
    values: Array
    places: Mapping[str, int | slice]

    @classmethod
    def read(cls, given: Any, argument: str = "start") -> "Parameters":
        given = given.to_series() if isinstance(given, xr.DataArray) else given
        if not isinstance(given, Mapping | pd.Series) or not len(given):
            raise DataError(
                f"`{argument}` must be a dict from each parameter's name to its value, such as "
                f"{{'mu': 0.0}}, not {given!r}."
            )
        names: list[str] = []
        values: list[float] = []
        places: dict[str, int | slice] = {}
        for key, value in given.items():
            numbers, first = np.asarray(value), len(names)
            usable = numbers.dtype.kind in "iuf" and numbers.ndim < 2 and numbers.size
            if not (usable and np.isfinite(numbers).all()):
                raise DataError(
                    f"{argument}[{key!r}] must be a finite number or a vector, not {value!r}."
                )
            names += [f"{key}[{i}]" for i in range(numbers.size)] if numbers.ndim else [str(key)]
            values += numbers.ravel().tolist()
            places[str(key)] = slice(first, len(names)) if numbers.ndim else first
        if len(names) > MAX_PARAMETERS:
            raise DataError(
                f"`{argument}` has {len(names):,} parameters, and the limit for numerical "
                f"derivatives is {MAX_PARAMETERS}. Use fewer, or gee.fit for a regression."
            )
        return cls(tuple(names), np.array(values, float), places)

    def labelled(self, values: Array) -> Theta:
        theta = values.copy().view(Theta)
        theta.places = self.places
        return theta


def snapshot(data: Any) -> Any:
    """The data in their own type, out of reach of later changes on either side."""
    if is_dask(data):
        return as_frame(data)
    if isinstance(data, pd.DataFrame | pd.Series):
        return data.copy(deep=False)
    if isinstance(data, np.ndarray):
        data = data.copy(order="K")
        data.flags.writeable = False
        return data
    return _map_members(snapshot, data) if _is_bundle(data) else deepcopy(data)


def pilot(data: Any, size: int) -> Any:
    """A random part of large data, on which to find a start cheaply; None for small data."""
    if size < 5 * PILOT_ROWS:
        return None
    rows = np.sort(np.random.default_rng(0).choice(size, PILOT_ROWS, replace=False))

    def take(values: Any) -> Any:
        if _is_bundle(values):
            return _map_members(take, values)
        if getattr(values, "shape", ())[:1] != (size,):
            return values
        return values.iloc[rows] if hasattr(values, "iloc") else values[rows]

    return take(data)


def _is_bundle(data: Any) -> bool:
    return type(data) is dict or (type(data) in (tuple, list) and 0 < len(data) <= 100)


def _map_members(function: Callable[[Any], Any], bundle: Any) -> Any:
    if isinstance(bundle, dict):
        return {key: function(value) for key, value in bundle.items()}
    return type(bundle)(map(function, bundle))


def count_rows(data: Any) -> int | None:
    """The number of rows, where the type of the data settles it."""
    shape = getattr(data, "shape", ())
    return shape[0] if shape else None


def as_numbers(values: Any, source: str) -> Array:
    """What a user's function returned, as floats with NaN for what is missing."""
    try:
        if isinstance(values, pd.DataFrame | pd.Series):
            return values.to_numpy(float, na_value=np.nan)
        if isinstance(values, np.ma.MaskedArray):
            return np.ma.filled(values.astype(float), np.nan)
        return np.asarray(values, float)
    except (TypeError, ValueError) as error:
        raise DataError(
            f"{source} must be one array of numbers, with no text or missing values: {error}"
        ) from error


def require_finite(values: Array, data: Any, source: str) -> None:
    """Refuse values that are not finite at the start, naming any missing data behind them."""
    if np.isfinite(values).all():
        return
    bad: Any = ~np.isfinite(values).reshape(len(values), -1).all(axis=1)
    columns = data.items() if isinstance(data, pd.DataFrame | Mapping) else [("data", data)]
    gaps = [
        name
        for name, column in columns
        if count_rows(column) == len(bad) and np.asarray(pd.isna(np.asarray(column)))[bad].any()
    ]
    advice = (
        f"Values of {listing(gaps)} are missing there: drop those rows or fill them in."
        if gaps
        else "Choose a `start` inside the parameter space, and check those rows for missing, "
        "infinite or impossible values."
    )
    raise DataError(
        f"{source} is not finite at the start in {bad.sum():,} row(s), first at position "
        f"{bad.argmax()}. {advice}"
    )


@dataclass(frozen=True, eq=False)
class Grouping:
    """Each row's cluster, numbered in the order of the sorted labels. No codes: a row each."""

    labels: pd.Index
    codes: Array | None = None

    @classmethod
    def read(cls, groups: Any, data: Any, size: int) -> "Grouping":
        if size < 2:
            raise DataError(f"A sandwich needs at least two rows, but the data have {size}.")
        if groups is None:
            return cls(pd.RangeIndex(size))
        ids = read_ids(_group_columns(groups, data, size))
        if (absent := ids.codes < 0).any():
            raise DataError(
                f"`groups` is missing in {absent.sum():,} row(s), first at position "
                f"{absent.argmax()}. Drop those rows or fill them in."
            )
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
    def _members(self) -> Any:
        from scipy.sparse import csc_array

        assert self.codes is not None
        size = len(self.codes)
        return csc_array((np.ones(size), self.codes, np.arange(size + 1)))


def group_names(groups: Any, size: int) -> list[str]:
    """The column names in `groups`; none if it holds the labels themselves."""
    if isinstance(groups, str):
        return [groups]
    short = isinstance(groups, list | tuple) and len(groups) < min(size, 10)
    return list(groups) if short and all(isinstance(each, str) for each in groups) else []


def _group_columns(groups: Any, data: Any, size: int) -> list[pd.Series]:
    index = data.index if isinstance(data, pd.DataFrame | pd.Series) else pd.RangeIndex(size)
    if not (names := group_names(groups, size)):
        columns = [c for _, c in groups.items()] if isinstance(groups, pd.DataFrame) else [groups]
        if not isinstance(data, pd.DataFrame | pd.Series):
            columns = [c.array if isinstance(c, pd.Series) else c for c in columns]
    elif isinstance(data, Mapping) and set(names) <= set(data):
        columns = [pd.Series(data[name]).array for name in names]
    elif isinstance(data, list | tuple) or (isinstance(data, np.ndarray) and not data.dtype.names):
        raise DataError(f"groups={groups!r} names a column, but the data have none. Pass an array.")
    else:
        table = dict.fromkeys(data, 0) if isinstance(data, Mapping) else data
        frame = as_frame(as_table(table.to_frame() if isinstance(table, pd.Series) else table))
        columns = [get_column(frame, name).array for name in names]
    return [as_series("groups", column, index) for column in columns]
