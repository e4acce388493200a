"""Missing values that a comparison hides: `nan <= 140` is False, and not NaN."""

from collections.abc import Collection

import numpy as np

from gee.base.arrays import Array
from gee.base.errors import DataError, show
from gee.mestimation.user.columns import Path, column_name, columns_of, with_changes
from gee.mestimation.user.function import UserFunction
from gee.mestimation.user.pickling import outcome

FAR = 1e100


def refuse_compared_missing(user: UserFunction, values: Array) -> None:
    """Refuse a column whose missing values count as if they were above or below everything.

    A function that masks those rows, or asks whether they are missing, does not do that.
    """
    columns = columns_of(user.data)
    arrays = {path: np.asarray(each) for path, each in columns.items() if _has_nan(each)}
    if not arrays:
        return
    theta = user.parameters.labelled(values)
    as_given = outcome(user.function, theta, user.data)

    def count_as(value: float, paths: Collection[Path]) -> bool:
        filled = {p: np.where(np.isnan(arrays[p]), np.float64(value), arrays[p]) for p in paths}
        found = outcome(user.function, theta, with_changes(user.data, filled))
        return found is not None and as_given is not None and np.array_equal(found, as_given)

    if count_as(-FAR, arrays) and count_as(FAR, arrays):
        return
    for path, array in arrays.items():
        as_low = count_as(-FAR, [path])
        if as_low != count_as(FAR, [path]):
            rows = np.flatnonzero(np.isnan(array).reshape(len(array), -1).any(axis=1))
            raise DataError(
                f"{show(column_name(path, columns[path]))} is missing in {len(rows):,} row(s), "
                f"first at position {rows[0]}, and a comparison counts those as "
                f"{'lower' if as_low else 'higher'} than any value. Drop those rows, or fill them "
                "in, with an infinite value if that is meant."
            )


def _has_nan(column: object) -> bool:
    if not hasattr(column, "__array__"):
        return False
    if getattr(getattr(column, "dtype", None), "kind", "f") == "O":  # Text is slow to convert.
        return False
    values = np.asarray(column)
    return values.dtype.kind == "f" and values.ndim > 0 and bool(np.isnan(values).any())
