"""The rows of a user's data: their number, a part of them, and those that are not finite."""

from typing import Any

import numpy as np
import pandas as pd

from gee.base.arrays import Array
from gee.base.errors import DataError, listing
from gee.columns.user_data import is_bundle, map_members
from gee.mestimation.user.columns import column_name, columns_of

PILOT_ROWS = 10_000
LEAST_FOR_A_PILOT = 5 * PILOT_ROWS


def count_rows(data: object) -> int | None:
    """The number of rows, where the type of the data settles it."""
    shape = getattr(data, "shape", ())
    return shape[0] if shape else None


def pilot(data: object, n_rows: int) -> Any:
    """A random part of large data, on which to find a start cheaply; None for small data."""
    if n_rows < LEAST_FOR_A_PILOT:
        return None
    rows = np.sort(np.random.default_rng(0).choice(n_rows, PILOT_ROWS, replace=False))

    def take(values: Any) -> Any:
        if is_bundle(values):
            return map_members(take, values)
        if count_rows(values) != n_rows:
            return values
        return values.iloc[rows] if hasattr(values, "iloc") else values[rows]

    return take(data)


def require_finite(values: Array, data: object, source: str) -> None:
    """Refuse values that are not finite at the start, naming any missing data behind them."""
    finite = np.isfinite(values)
    if finite.all():
        return
    bad = np.flatnonzero(~finite.reshape(len(values), -1).all(axis=1))
    incomplete = [
        column_name(path, column)
        for path, column in columns_of(data).items()
        if count_rows(column) == len(values) and pd.isna(np.asarray(column)[bad]).any()
    ]
    if incomplete:
        advice = (
            f"Values of {listing(incomplete)} are missing there: drop those rows or fill them in."
        )
    else:
        advice = (
            "Choose a `start` inside the parameter space, and check those rows for missing, "
            "infinite or impossible values."
        )
    raise DataError(
        f"{source} is not finite at the start in {len(bad):,} row(s), first at position "
        f"{bad[0]}. {advice}"
    )
