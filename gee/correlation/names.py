"""The structure that the user named."""

from gee.base.errors import DataError
from gee.base.options import choose
from gee.correlation.ar1 import AR1
from gee.correlation.car1 import CAR1
from gee.correlation.exchangeable import Exchangeable
from gee.correlation.independence import Independence
from gee.correlation.structure import Correlation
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
_OBJECTS = {"nested": "gee.Nested(column)", "fixed": "gee.Fixed(matrix)"}


def as_correlation(corr: str | Correlation) -> Correlation:
    """The structure for this name."""
    if isinstance(corr, str) and corr.lower() in _OBJECTS:
        raise DataError(f"corr={corr!r} needs an argument. Pass corr={_OBJECTS[corr.lower()]}.")
    return corr if isinstance(corr, Correlation) else STRUCTURES[choose("corr", corr, STRUCTURES)]
