"""One column of any dtype, as numbers, dates or labels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any

import numpy as np
import pandas as pd

from gee.base.arrays import Array
from gee.base.errors import DataError, listing, show


class Kind(IntEnum):
    """How much the user has said about a column of labels."""

    TEXT = 0
    FACTOR = 1  # They are labels,
    ARRANGED = 2  # in an order of the user's,
    ORDERED = 3  # and that order is a ranking.


@dataclass(frozen=True, eq=False)
class Labels:
    """Codes into `levels`; −1 is missing."""

    codes: Array
    levels: pd.Index
    kind: Kind
    contrasts: Any = None

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Any) -> "Labels":
        return replace(self, codes=self.codes[rows])

    def recode(self, levels: pd.Index) -> Array:
        """Codes into other levels; −1 where they lack the label."""
        if levels is self.levels:
            return self.codes
        return np.append(levels.get_indexer(self.levels), -1)[self.codes]

    def census(self) -> "Labels":
        """One row for each level that occurs: all that other partitions need to know."""
        counts = np.bincount(self.codes + 1, minlength=len(self.levels) + 1)
        return replace(self, codes=np.flatnonzero(counts[1:]))


Column = Any  # A numpy array of numbers, a pandas array of dates or durations, or Labels.


def read_column(series: pd.Series, sort: bool = True) -> tuple[Column, Array | None]:
    """The values, and which are missing (None if none are). Blank text is missing."""
    dtype = series.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "biuf":
        values = series.to_numpy()
        complete = dtype.kind != "f" or not np.isnan(values.min(initial=0))
        return values, None if complete else np.isnan(values)
    values = _convert(series, sort)
    if isinstance(values, Labels):
        missing = values.codes < 0
    else:
        missing = series.isna().to_numpy() | pd.isna(values)
    return values, missing if missing.any() else None


def _convert(series: pd.Series, sort: bool) -> Column:
    dtype = series.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        kind = Kind.ORDERED if dtype.ordered else Kind.ARRANGED
        levels = dtype.categories
        if levels.dtype.kind in "iuf":
            levels = as_levels(levels.to_numpy())
        return _without_blanks(Labels(series.array.codes.astype(np.intp), levels, kind))
    if isinstance(dtype, pd.IntervalDtype):
        return _convert(series.astype("category"), sort)
    if isinstance(dtype, pd.PeriodDtype):
        return series.dt.to_timestamp().array
    if dtype.kind in "biuf":
        plain = np.dtype(getattr(dtype, "numpy_dtype", getattr(dtype, "subtype", dtype)))
        return series.to_numpy(plain, na_value=plain.type(0).item())
    if isinstance(dtype, pd.ArrowDtype):
        array = series.array.__arrow_array__()
        nested = array.type.num_fields > 0
        values = pd.Series(array.to_pylist()) if nested else array.to_pandas(date_as_object=False)
        labels = _convert(values.rename(series.name), sort)
        if isinstance(labels, Labels) and labels.kind is Kind.ARRANGED:
            # An Arrow dictionary is in order of appearance unless it is marked as ordered.
            return _sorted(replace(labels, kind=Kind.FACTOR))
        return labels
    if dtype.kind in "mM":
        return series.array
    if dtype.kind == "c":
        raise DataError(f"{series.name or 'A term'} holds complex numbers. Use its real part.")
    try:
        codes, levels = pd.factorize(series)
    except TypeError as error:
        raise DataError(
            f"{series.name or 'A term'} holds lists or the like, such as {series.dropna().iloc[0]}."
            " Give each value a row or a column of its own."
        ) from error
    if isinstance(dtype, pd.StringDtype):
        labels = _without_blanks(Labels(codes, levels.astype("str"), Kind.TEXT))
        return _sorted(labels) if sort else labels
    distinct = _convert(_infer(pd.Series([*levels, None], dtype=object)), sort)
    return distinct[codes]


def _infer(series: pd.Series) -> pd.Series:
    """Python objects as the dtype that they stand for. A mix of numbers and text is text."""
    match pd.api.types.infer_dtype(series):
        case "boolean":
            return series.astype("boolean")
        case "integer":
            numbers = series.convert_dtypes()
            return numbers if numbers.dtype.kind in "iu" else series.astype("str")
        case "floating" | "mixed-integer-float" | "decimal" | "empty":
            return series.astype(float)
        case "date" | "datetime" | "datetime64":
            zones = {getattr(each, "tzinfo", None) is not None for each in series.dropna()}
            if len(zones) == 1:  # Dates with and without a time zone have no common order.
                return pd.to_datetime(series, utc=zones.pop())
        case "timedelta" | "timedelta64":
            return pd.to_timedelta(series)
    return series.astype("str")


def _without_blanks(labels: Labels) -> Labels:
    if labels.levels.inferred_type != "string":
        return labels
    blank = labels.levels.str.strip() == ""
    if not blank.any():
        return labels
    codes = np.append(np.where(blank, -1, np.cumsum(~blank) - 1), -1)[labels.codes]
    return replace(labels, codes=codes, levels=labels.levels[~blank])


def _sorted(labels: Labels) -> Labels:
    levels = labels.levels.sort_values()
    return replace(labels, codes=labels.recode(levels), levels=levels)


def as_labels(column: Column, missing: Array | None = None) -> Labels:
    """Each distinct value as a level, in rising order. 2.0 is 2, and 0.1 + 0.2 is 0.3."""
    if isinstance(column, Labels):
        return column
    codes, distinct = _factorize(column)
    if missing is not None:
        codes[missing] = -1
    if distinct.dtype.kind == "f" and len(distinct) < 10_000:
        digits = 14 if distinct.itemsize == 8 else 7
        rounded = [v if v.is_integer() else float(f"{v:.{digits}g}") for v in distinct.tolist()]
        distinct, merged = np.unique(rounded, return_inverse=True)
        codes = np.append(merged, -1)[codes]
    return Labels(codes, as_levels(distinct), Kind.FACTOR)


def as_levels(distinct: Any) -> pd.Index:
    """Whole numbers as integers, so that a missing value does not rename the other levels."""
    if distinct.dtype.kind == "f":
        distinct = distinct.astype(float, copy=False)
        if ((np.abs(distinct) < 2**53) & (distinct == distinct.round())).all():
            distinct = distinct.astype(np.int64)
    return pd.Index(distinct, copy=False)


def _factorize(column: Column) -> tuple[Array, Any]:
    if column.dtype.kind == "i" and len(column):
        low, high = int(column.min()), int(column.max())
        if high - low < len(column):  # Visit numbers need no hashing.
            codes = np.subtract(column, low, dtype=np.intp)
            found = np.bincount(codes) > 0
            codes = codes if found.all() else (np.cumsum(found) - 1)[codes]
            return codes, np.flatnonzero(found) + low
    return pd.factorize(column, sort=True)


def observed_levels(censuses: Sequence[Labels]) -> pd.Index:
    """The levels that occur in any partition."""
    first, *rest = [census for census in censuses if len(census)] or censuses[:1]
    if not rest:
        return first.levels if len(first) == len(first.levels) else first.levels[first.codes]
    found = first.levels[first.codes].append([each.levels[each.codes] for each in rest]).unique()
    if first.kind >= Kind.ARRANGED and found.isin(first.levels).all():
        return first.levels[first.levels.isin(found)]
    if first.kind is Kind.ORDERED:
        raise DataError(
            f"The partitions order the levels {listing(found)} differently. "
            "Cast the column to one pandas.CategoricalDtype."
        )
    return found.sort_values()


def is_date(column: Column) -> bool:
    return not isinstance(column, Labels) and column.dtype.kind in "mM"


def in_days(dates: Any) -> Array:
    """Dates or durations as a number of days."""
    if dates.dtype.kind == "M":
        dates = dates - pd.Timestamp("2000-01-01", tz=dates.tz)
    return np.asarray(dates / pd.Timedelta(days=1))


def as_pandas(column: Column) -> pd.Series:
    """A copy for a formula's code. Integers become floats, which cannot wrap around."""
    if not isinstance(column, Labels):
        own = column.astype(float) if column.dtype.kind in "iuf" else column.copy()
        return pd.Series(own, copy=False)
    if column.kind is Kind.TEXT:
        return pd.Series(column.levels.take(column.codes))
    ordered = column.kind is Kind.ORDERED
    return pd.Series(pd.Categorical.from_codes(column.codes, column.levels, ordered))


def conform(name: str, column: Column, template: Column) -> Column:
    """A column of new data, as the type that it had in the fit."""
    if isinstance(template, Labels):
        labels = as_labels(column)
        if isinstance(column, Labels) or template.levels.inferred_type != "string":
            if template.kind is Kind.TEXT:
                return replace(labels, kind=Kind.TEXT)
            return replace(template, codes=known_codes(name, labels, template.levels))
    elif isinstance(column, Labels) and column.levels.dtype.kind in "biuf":
        return conform(name, column.levels.to_numpy()[column.codes], template)
    elif describe(column) == describe(template):
        two_valued = template.dtype.kind == "b" and np.isin(column, (0, 1)).all()
        return column.astype(bool) if two_valued else column
    raise DataError(
        f"The column {name!r} held {describe(template)} in the fit, but holds "
        f"{describe(column)} here, such as {show(as_pandas(column[:1])[0])}. "
        "Convert it to the type that it had."
    )


def known_codes(name: str, labels: Labels, levels: pd.Index) -> Array:
    """Codes into the fit's levels, which must hold every label."""
    codes = labels.recode(levels)
    if len(codes) and codes.min() < 0:
        raise DataError(
            f"{name} has the level {show(labels.levels[labels.codes[codes.argmin()]])}, which the "
            f"fit has not seen. Use one of its levels: {listing(levels, 20)}."
        )
    return codes


def describe(column: Column) -> str:
    if isinstance(column, Labels):
        return "text labels"
    return {"M": "dates", "m": "durations"}.get(column.dtype.kind, "numbers")
