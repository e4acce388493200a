"""What a piece of a formula gives: columns of numbers, or labels."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from gee.base.arrays import Array
from gee.columns.column import Column, is_date, read_column
from gee.columns.labels import Index, Labels
from gee.formula import adapter

Table = Mapping[str, Column]
State = dict[str, Any]  # What calls such as center(x) or x.mean() learned from the fit's rows.

SAME_RELATIVE = 1e-10
SAME_ABSOLUTE = 1e-13  # As a share of the largest value.


@dataclass(frozen=True, eq=False)
class Numbers:
    """One or more numeric columns. `fields` names them where there are several."""

    columns: tuple[Array, ...]
    fields: tuple[Hashable, ...] = ()
    spans_intercept: bool = False

    def __getitem__(self, rows: Index) -> "Numbers":
        return replace(self, columns=tuple(column[rows] for column in self.columns))


Values = Numbers | Labels


def take_rows(table: Table, rows: Index) -> Table:
    return {name: column[rows] for name, column in table.items()}


def read_result(result: Any, size: int) -> Values | Column:
    """The result of code, as several columns of numbers or as one column of any type."""
    if isinstance(result, Labels):
        return result
    if (named := adapter.several_columns(result)) is not None:
        columns = tuple(np.asarray(column, dtype=float) for column in named.values())
        return Numbers(columns, tuple(named), adapter.spans_intercept(result))
    result = adapter.unwrap(result)
    if isinstance(result, pd.Series):
        series = _in_row_order(result, size)
    else:
        series = pd.Series(result if np.ndim(result) else np.full(size, result), copy=False)
    column, missing = read_column(integers_as_floats(series))
    if missing is None or isinstance(column, Labels) or is_date(column):
        return column
    return np.where(missing, np.nan, column)


def _in_row_order(series: pd.Series, size: int) -> pd.Series:
    """Sorting and groupby.apply reorder the rows."""
    rows = series.index.get_level_values(-1)
    if rows.is_monotonic_increasing or not rows.sort_values().equals(pd.RangeIndex(size)):
        return series
    return series.iloc[rows.argsort()]


def integers_as_floats(values: Any) -> Any:
    """Python's integers, held as objects, for code that needs a numeric dtype."""
    if getattr(values, "dtype", None) != np.object_:
        return values
    numeric = ("integer", "floating", "mixed-integer-float")
    return values.astype(float) if pd.api.types.infer_dtype(values) in numeric else values


def same_values(left: Values, right: Values) -> bool:
    """Whether they are equal but for rounding."""
    if isinstance(left, Labels) and isinstance(right, Labels):
        return np.array_equal(left.codes, right.recode(left.levels))
    if isinstance(left, Labels) or isinstance(right, Labels):
        return False
    if len(left.columns) != len(right.columns):
        return False
    return all(map(_same_numbers, left.columns, right.columns))


def _same_numbers(left: Array, right: Array) -> bool:
    if np.array_equal(left, right):
        return True
    noise = SAME_ABSOLUTE * np.abs(left.astype(float)).max()
    return np.allclose(left, right, rtol=SAME_RELATIVE, atol=noise)
