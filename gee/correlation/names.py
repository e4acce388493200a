"""The structure that the user named."""

from typing import Any

from gee.base.errors import DataError
from gee.base.options import choose
from gee.correlation.ar1 import AR1
from gee.correlation.car1 import CAR1
from gee.correlation.exchangeable import Exchangeable
from gee.correlation.independence import Independence
from gee.correlation.structure import Association, Correlation
from gee.correlation.toeplitz import Toeplitz
from gee.correlation.unstructured import Unstructured

STRUCTURES = {
    "independence": Independence(),
    "independent": Independence(),
    "exchangeable": Exchangeable(),
    "ar1": AR1(),
    "car1": CAR1(),
    "toeplitz": Toeplitz(),
    "unstructured": Unstructured(),
}
_OBJECTS = {
    "nested": "gee.Nested(column)",
    "periods": "gee.Periods(column)",
    "fixed": "gee.Fixed(matrix)",
}


def as_correlation(corr: str | Correlation) -> Correlation:
    """The structure for this name."""
    if isinstance(corr, str) and corr.lower() in _OBJECTS:
        raise DataError(f"corr={corr!r} needs an argument. Pass corr={_OBJECTS[corr.lower()]}.")
    return corr if isinstance(corr, Correlation) else STRUCTURES[choose("corr", corr, STRUCTURES)]


def read_time(corr: Association, time: Any) -> Any:
    """The user's `time`, or the structure's periods."""
    if corr.period is None:
        return time
    if time is None or time is corr.period or (isinstance(time, str) and time == str(corr.period)):
        return corr.period
    raise DataError("The periods of gee.Periods are the fit's `time`. Leave out `time`.")
