"""Python objects as the dtype that they stand for."""

from decimal import Decimal
from numbers import Real

import numpy as np
import pandas as pd

from gee.columns.guesses.labels import refuse_respelt_numbers


def infer_type(name: str, objects: pd.Series) -> pd.Series:
    """Booleans, numbers, dates or durations where all are such, and otherwise text."""
    match pd.api.types.infer_dtype(objects):
        case "boolean":
            return objects.astype("boolean")
        case "integer":
            return _as_integers(objects)
        case "floating" | "mixed-integer-float" | "decimal" | "empty":
            return objects.astype(float)
        case "date" | "datetime" | "datetime64":
            return _as_dates(objects)
        case "timedelta" | "timedelta64":
            return pd.to_timedelta(objects)
        case "string":
            return objects.astype("string")
    return _mixture_as_text(name, objects)


def _as_integers(objects: pd.Series) -> pd.Series:
    """pandas' own conversions go through floats where a value is missing, and lose digits."""
    missing = objects.isna().to_numpy()
    try:
        values = np.array(np.where(missing, 0, objects).tolist(), np.int64)
    except OverflowError:  # Only ids are so long.
        return objects.astype("string")
    return pd.Series(pd.arrays.IntegerArray(values, missing.copy()))


def _as_dates(objects: pd.Series) -> pd.Series:
    zones = [getattr(each, "tzinfo", None) for each in objects.dropna()]
    if all(zone == zones[0] for zone in zones):
        return pd.to_datetime(objects)
    if None in zones:  # Dates with and without a time zone have no common order.
        return objects.astype("string")
    return pd.to_datetime(objects, utc=True)


def _mixture_as_text(name: str, objects: pd.Series) -> pd.Series:
    """Files that were read apart and then joined can hold 1, 1.0, "1" and "1.0" for one label."""
    present = objects.dropna()
    numbers = [each for each in present if _is_number(each)]
    spellings = {f"{each}.0": each for each in map(_spell, numbers)}

    def as_text(value: object) -> str:
        if _is_number(value):
            return _spell(value)
        return spellings.get(str(value), str(value))

    text = present.map(as_text)
    refuse_respelt_numbers(name, set(spellings.values()), text)
    return text.reindex(objects.index).astype("string")


def _is_number(value: object) -> bool:
    return isinstance(value, Real | Decimal) and not isinstance(value, bool)


def _spell(number: object) -> str:
    return str(number).removesuffix(".0")
