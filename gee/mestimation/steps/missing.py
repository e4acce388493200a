"""Missing values that a comparison hides: `nan <= theta` is False, and not NaN."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

from gee.base.arrays import Array
from gee.base.errors import DataError, show
from gee.mestimation.user.columns import Path, column_name, columns_of, with_changes

FAR = 1e100


def refuse_compared_missing(data: object, values_on: Callable[[object], Array]) -> None:
    """Refuse a column whose missing values count as if they were above or below everything.

    A function that masks those rows, or asks whether they are missing, does not do that.
    """
    for path, column in columns_of(data).items():
        if not hasattr(column, "__array__"):
            continue
        values = np.asarray(column)
        if values.dtype.kind != "f" or not (absent := pd.isna(values)).any():
            continue
        filled = partial(_filled, data, path, values)
        as_given = values_on(data)
        as_low = np.array_equal(values_on(filled(-FAR)), as_given)
        as_high = np.array_equal(values_on(filled(FAR)), as_given)
        if as_low != as_high:
            rows = np.flatnonzero(absent.reshape(len(values), -1).any(axis=1))
            raise DataError(
                f"{show(column_name(path, column))} is missing in {len(rows):,} row(s), first at "
                f"position {rows[0]}, and a comparison counts those as "
                f"{'lower' if as_low else 'higher'} than any value. Drop those rows, or fill them "
                "in, with an infinite value if that is meant."
            )


def _filled(data: object, path: Path, values: Array, value: float) -> object:
    return with_changes(data, {path: np.where(np.isnan(values), value, values.astype(float))})
