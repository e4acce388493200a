"""What passes to and from a user's own function: named values, data of any type, and numbers."""

from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from gee.base.arrays import Array
from gee.base.errors import DataError, listing
from gee.base.options import suggestion
from gee.columns.frames import as_frame, is_dask

MAX_PARAMETERS = 300
MAX_MEMBERS = 100  # A longer list or tuple is a column of values.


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

    def __array_finalize__(self, source: object) -> None:
        self.places = getattr(source, "places", {})

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else array


Function = Callable[[Theta, Any], Any]  # Of the parameters and the data.


@dataclass(frozen=True, eq=False)
class Parameters:
    """Named values. A key that holds a vector stands for several."""

    names: tuple[str, ...]
    values: Array
    places: Mapping[str, int | slice]

    @classmethod
    def read(cls, given: object, argument: str = "start") -> "Parameters":
        if isinstance(given, xr.DataArray):
            given = given.to_series()
        if not isinstance(given, Mapping | pd.Series) or not len(given):
            raise DataError(
                f"`{argument}` must be a dict from each parameter's name to its value, such as "
                f"{{'mu': 0.0}}, not {given!r}."
            )
        names: list[str] = []
        values: list[float] = []
        places: dict[str, int | slice] = {}
        for key, value in given.items():
            numbers = np.asarray(value)
            usable = numbers.dtype.kind in "iuf" and numbers.ndim < 2 and numbers.size
            if not (usable and np.isfinite(numbers).all()):
                raise DataError(
                    f"{argument}[{key!r}] must be a finite number or a vector, not {value!r}."
                )
            first = len(names)
            if numbers.ndim:
                names += [f"{key}[{index}]" for index in range(numbers.size)]
                places[str(key)] = slice(first, len(names))
            else:
                names.append(str(key))
                places[str(key)] = first
            values += numbers.ravel().tolist()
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
        return as_frame(data)  # It refuses them.
    if isinstance(data, pd.DataFrame | pd.Series):
        return data.copy()
    if isinstance(data, np.ndarray):
        data = data.copy(order="K")
        data.flags.writeable = False
        return data
    return map_members(snapshot, data) if is_bundle(data) else deepcopy(data)


def is_bundle(data: object) -> bool:
    """Whether this is a plain dict, tuple or list of arrays and the like."""
    return type(data) is dict or (
        (type(data) is tuple or type(data) is list) and 0 < len(data) <= MAX_MEMBERS
    )


def map_members(function: Callable[[Any], Any], bundle: Any) -> Any:
    if isinstance(bundle, dict):
        return {key: function(value) for key, value in bundle.items()}
    return type(bundle)(map(function, bundle))


def as_numbers(values: object, source: str) -> Array:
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
