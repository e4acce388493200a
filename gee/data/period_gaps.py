"""How far apart the periods of a trial are, for a correlation that decays."""

import numpy as np
import pandas as pd

from gee.base.arrays import Array
from gee.base.errors import DataError, listing
from gee.columns.column import in_days
from gee.correlation.spacing import TICKS

UNEVEN = 1.15  # Calendar months differ by 31/28, and count as even.
LONGEST_GAP = 1000  # In shortest steps. Nothing is left of a correlation by then.
LEAST_CODE = 19_000  # Whole numbers from here on may spell a date, as 20234 and 202312 do.


def period_positions(name: str, periods: pd.Index) -> Array:
    """In ticks, for rising numbers or dates."""
    if len(periods) < 2:
        return np.zeros(len(periods), int)
    is_date = periods.dtype.kind in "mM"
    gaps = np.diff(_calendar(periods) if is_date else periods.to_numpy(float))
    is_short = gaps <= UNEVEN * gaps.min()
    if not is_date and periods[0] >= LEAST_CODE and not is_short.all():
        raise DataError(
            f"A decay needs the distance between the periods of {name!r}, but {listing(periods)} "
            "look like codes for dates. Convert them with pd.to_datetime, or number them 1, 2, ..."
        )
    steps = gaps / gaps[is_short].mean()
    is_whole = np.abs(steps - steps.round()) <= UNEVEN - 1
    steps = np.where(is_whole, steps.round(), steps).clip(max=LONGEST_GAP)
    return np.append(0, np.cumsum(TICKS * steps)).round().astype(int)


def _calendar(periods: pd.Index) -> Array:
    """In months if the dates are whole months apart, and otherwise in days."""
    if isinstance(periods, pd.DatetimeIndex):
        months = (12 * periods.year + periods.month).to_numpy(float)
        is_same_day = periods.day.nunique() == 1 or periods.is_month_end.all()
        if is_same_day and np.diff(months).all():
            return months
    return in_days(periods)
