"""Arrays that users pass beside an outcome of any shape."""

from typing import Any

import numpy as np
import pandas as pd

from gee.base.errors import DataError, show
from gee.data.recipe import lists_columns
from gee.ppl.libraries import comes_from


def as_data(what: str, values: Any) -> Any:
    """The values that a PyMC model's `Data` holds now, or anything else as it is."""
    if not comes_from("pytensor", values):
        return values
    if not hasattr(values, "get_value"):
        raise DataError(f"{what} must be an array or a pymc.Data, not an expression.")
    return values.get_value()


def is_several(values: Any, shape: tuple[int, ...]) -> bool:
    """Whether this is a list of columns, and not one value for each row."""
    return bool(shape) and lists_columns(values, shape[0])


def by_row(what: str, values: Any, shape: tuple[int, ...], along_visits: bool = False) -> Any:
    """One value for each element of the outcome, once that is flat.

    Beside a wide outcome, a vector runs over its first axis (subjects), or else `along_visits`,
    its last. A frame beside a vector is several columns, as for a combination of ids.
    """
    if values is None:
        return None
    values = as_data(what, values)
    own = np.shape(values)
    if not own:
        given = show(values) if np.isscalar(values) else type(values).__name__
        raise DataError(f"{what} must be an array with a value for each row, not {given}.")
    if len(shape) == 1 and own[0] == shape[0] and (own == shape or type(values) is pd.DataFrame):
        return values
    axis = len(shape) - 1 if along_visits else 0
    if len(shape) > 1 and own == (shape[axis],):
        positions = np.indices(shape)[axis].ravel()
        return pd.Series(values).iloc[positions].reset_index(drop=True)
    if len(own) == len(shape) and all(a in (1, b) for a, b in zip(own, shape, strict=True)):
        if np.ma.isMaskedArray(values):
            values = np.ma.filled(values.astype(float), np.nan)
        return np.broadcast_to(np.asarray(values), shape).ravel()
    raise DataError(
        f"{what} has the shape {own}, but the outcome has {shape}. Give a value for each row, "
        "in the same order."
    )
