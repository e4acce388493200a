"""The errors and the warning that the library raises."""

import inspect
import warnings
from collections.abc import Iterable
from itertools import islice


class GEEError(Exception):
    """The base of every error that `gee` raises."""


class DataError(GEEError, ValueError):
    """The data, formula or an argument cannot be used. The message says what to change."""


class UntestableError(DataError):
    """These data cannot support a joint test, which a table of tests shows as NaN."""


class SeparationError(GEEError):
    """A term predicts the outcome perfectly, so its estimate is infinite."""


class ConvergenceError(GEEError):
    """The estimating equation was not solved."""


class MissingExtraError(GEEError, ImportError):
    """An optional dependency is not installed. The message names the extra."""


class GEEWarning(UserWarning):
    """The result stands, but something about it needs attention."""


def exact_fit(check: str = "varies, and that no covariate is computed from it") -> DataError:
    """`check` follows "Check that the outcome"."""
    return DataError(
        "The model fits the outcome exactly, so there is no variance to estimate. Check that the "
        f"outcome {check}."
    )


def warn(*messages: str) -> None:
    """Issue warnings that point at the caller's own line, however deep they arise."""
    level, frame = 1, inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").startswith("gee."):
        level, frame = level + 1, frame.f_back
    for message in messages:
        warnings.warn(message, GEEWarning, stacklevel=level)


def show(value: object) -> str:
    """A value as the user would type it."""
    if isinstance(value, str):
        return repr(str(value))
    if isinstance(value, tuple) and len(value) > 1:
        return f"({', '.join(map(show, value))})"
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def listing(values: Iterable[object], limit: int = 8) -> str:
    """The first few values, for a message."""
    first = [show(value) for value in islice(values, limit + 1)]
    return ", ".join(first[:limit]) + (", …" if len(first) > limit else "")


def outside_domain(error: Exception) -> bool:
    """Whether a user's function raised where numpy would give NaN, as the math module does."""
    return isinstance(error, ArithmeticError | ValueError) and not isinstance(error, DataError)
