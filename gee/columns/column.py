"""One column of any dtype, as numbers, dates or labels."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray, ExtensionDtype

from gee.base.arrays import Array
from gee.base.errors import DataError, show
from gee.columns.guesses.spellings import refuse_stray_labels
from gee.columns.labels import Kind, Labels, are_whole, as_labels, as_levels, known_codes
from gee.columns.objects import infer_type

Column = Any  # A numpy array of numbers, a pandas array of dates or durations, or Labels.


def read_column(series: pd.Series, sort: bool = True) -> tuple[Column, Array | None]:
    """The values, and which are missing (None if none are). Blank text is missing."""
    dtype = series.dtype
    if dtype.kind in "biuf" and (values := _without_mask(series)) is not None:
        has_nan = dtype.kind == "f" and np.isnan(values.min(initial=0))
        return values, np.isnan(values) if has_nan else None
    column = _convert(series, sort)
    if isinstance(column, Labels):
        missing = column.codes < 0
    else:
        missing = series.isna().to_numpy() | pd.isna(column)
    return column, missing if missing.any() else None


def read_labels(name: str, series: pd.Series) -> Labels:
    """A column whose values divide the rows into groups."""
    labels = as_labels(*read_column(series))
    refuse_stray_labels(name, labels)
    return labels


def _without_mask(numbers: pd.Series) -> Array | None:
    """The plain array, if nothing but NaN marks a missing value."""
    if isinstance(numbers.dtype, np.dtype):
        return numbers.to_numpy()
    if isinstance(numbers.dtype, pd.ArrowDtype):
        array = numbers.array.__arrow_array__()
        return None if array.null_count else array.to_numpy()
    return None


def _convert(series: pd.Series, sort: bool) -> Column:
    dtype = series.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        return _from_categorical(series.array)
    if isinstance(dtype, pd.IntervalDtype):
        return _from_categorical(pd.Categorical(series))
    if isinstance(dtype, pd.PeriodDtype):
        return series.dt.to_timestamp().array
    if dtype.kind in "biuf":
        plain = _numpy_dtype(dtype)
        return series.to_numpy(plain, na_value=plain.type(0).item())
    if isinstance(dtype, pd.ArrowDtype):
        return _convert(_without_arrow(series), sort)
    if dtype.kind in "mM":
        return series.array
    if dtype.kind == "c":
        raise DataError(f"{series.name or 'A term'} holds complex numbers. Use its real part.")
    return _from_objects(series, sort)


def _numpy_dtype(dtype: np.dtype | ExtensionDtype) -> np.dtype:
    """The plain type behind nullable, Arrow or sparse numbers."""
    if isinstance(dtype, np.dtype):
        return dtype
    return dtype.subtype if isinstance(dtype, pd.SparseDtype) else dtype.numpy_dtype


def _from_categorical(values: pd.Categorical) -> Labels:
    kind = Kind.ORDERED if values.ordered else Kind.ARRANGED
    levels = values.categories
    if levels.dtype.kind in "iuf":
        levels = as_levels(levels.to_numpy())
    return Labels(values.codes.astype(np.intp), levels, kind).without_blanks()


def _without_arrow(series: pd.Series) -> pd.Series:
    array = series.array.__arrow_array__()
    if array.type.num_fields:  # Lists or records.
        return pd.Series(array.to_pylist(), name=series.name)
    return array.to_pandas(date_as_object=False).rename(series.name)


def _from_objects(series: pd.Series, sort: bool) -> Column:
    name = str(series.name or "A term")
    try:
        codes, distinct = pd.factorize(series)
    except TypeError as error:
        raise DataError(
            f"{name} holds lists or the like, such as {series.dropna().iloc[0]}. "
            "Give each value a row or a column of its own."
        ) from error
    if isinstance(series.dtype, pd.StringDtype):
        labels = Labels(codes, distinct.astype("str"), Kind.TEXT).without_blanks()
        return labels.sorted() if sort else labels
    objects = pd.Series([*distinct, None], dtype=object)  # The code −1 picks the last.
    return _convert(infer_type(name, objects), sort)[codes]


def is_date(column: Column) -> bool:
    return not isinstance(column, Labels) and column.dtype.kind in "mM"


def is_integer(column: Column) -> bool:
    return isinstance(column, np.ndarray) and column.dtype.kind in "iu"


def in_days(dates: ExtensionArray | pd.Index) -> Array:
    """Dates or durations as a number of days."""
    if dates.dtype.kind == "M":
        dates = dates - pd.Timestamp("2000-01-01", tz=dates.tz)
    return np.asarray(dates / pd.Timedelta(days=1))


def elapsed(times: pd.Index) -> Array:
    """Numbers as they are, and dates or durations as days."""
    return in_days(times) if times.dtype.kind in "mM" else times.to_numpy(float)


def as_pandas(column: Column, index: pd.Index | None = None) -> pd.Series:
    """A copy, which the user's code may change."""
    if not isinstance(column, Labels):
        return pd.Series(column, index, copy=True)
    if column.kind is Kind.TEXT:
        return pd.Series(column.levels.take(column.codes), index)
    ordered = column.kind is Kind.ORDERED
    return pd.Series(pd.Categorical.from_codes(column.codes, column.levels, ordered), index)


def value_at(column: Column, row: int = 0) -> str:
    """One value, for a message."""
    return show(as_pandas(column[[row]])[0])


def describe(column: Column) -> str:
    """What the column holds, in words."""
    if isinstance(column, Labels):
        return "text labels"
    if column.dtype.kind == "M":
        return "dates" if column.tz is None else "dates with a time zone"
    return "durations" if column.dtype.kind == "m" else "numbers"


def conform(name: str, column: Column, template: Column) -> Column:
    """A column of new data, as the type that it had in the fit."""
    if isinstance(template, Labels):
        if isinstance(column, Labels) or template.levels.inferred_type != "string":
            return _conform_labels(name, as_labels(column), template)
    elif isinstance(column, Labels):
        if column.levels.dtype.kind in "biufmM":
            return conform(name, level_values(column), template)
    elif describe(column) == describe(template):
        if is_date(column):
            return _conform_dates(column, template)
        return _conform_numbers(column, template.dtype)
    raise DataError(
        f"The column {name!r} held {describe(template)} in the fit, but holds "
        f"{describe(column)} here, such as {value_at(column)}. Convert it to the type that it had."
    )


def level_values(labels: Labels) -> Column:
    """A Categorical of numbers or dates as those values."""
    levels, _ = read_column(pd.Series(labels.levels))
    return levels[labels.codes]


def _conform_labels(name: str, labels: Labels, template: Labels) -> Labels:
    if template.kind is Kind.TEXT:
        return replace(labels, kind=Kind.TEXT)
    return replace(template, codes=known_codes(name, labels, template.levels))


def _conform_dates(dates: ExtensionArray, template: ExtensionArray) -> ExtensionArray:
    """The fit's zone and unit, on which code such as `.dt.hour` or `.astype(int)` depends."""
    if dates.dtype.kind == "M" and dates.tz is not None:
        dates = dates.tz_convert(template.tz)
    try:
        return dates.as_unit(template.unit, round_ok=False)
    except ValueError:  # They are finer than that unit, or beyond its range.
        return dates


def _conform_numbers(numbers: Array, dtype: np.dtype) -> Array:
    """The fit's type wherever it holds these values, so that code treats them as it did there."""
    if dtype.kind == "b":
        return numbers.astype(bool) if np.isin(numbers, (0, 1)).all() else numbers
    if dtype.kind in "iu":
        if numbers.dtype.kind == "b" or (numbers.dtype.kind == "f" and are_whole(numbers)):
            return numbers.astype(np.int64)
        return numbers
    if numbers.dtype.kind == "f" and numbers.itemsize <= dtype.itemsize:
        return numbers  # Widened, the 5.7 of single precision would be less than 5.7.
    with np.errstate(over="ignore"):
        return numbers.astype(dtype)
