"""Checks on the arguments that users type."""

from collections.abc import Collection
from difflib import get_close_matches
from importlib import import_module
from numbers import Integral, Real
from typing import Any

from gee.base.errors import DataError, MissingExtraError, listing
from gee.base.habits import value_hint


def choose(argument: str, value: object, choices: Collection[str]) -> str:
    """The choice that `value` names, in any letter case."""
    if isinstance(value, str) and value.lower() in choices:
        return value.lower()
    if hint := value_hint(argument, value, choices):
        raise DataError(f"That {argument} is another tool's. Write {hint}.")
    raise DataError(f"{argument}={value!r} is not known. Choose from {listing(choices, 20)}.")


def positive(argument: str, value: Any) -> float:
    """A finite number above zero."""
    if isinstance(value, Real) and not isinstance(value, bool) and 0 < float(value) < float("inf"):
        return float(value)
    raise DataError(f"{argument} must be a positive number, not {value!r}.")


def whole_number(argument: str, value: Any, least: int = 1) -> int:
    """An integer of at least `least`."""
    if isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= least:
        return int(value)
    raise DataError(f"{argument} must be a whole number of at least {least}, not {value!r}.")


def confidence_level(value: Any) -> float:
    """The coverage of an interval."""
    if isinstance(value, Real) and 0.1 < float(value) < 1:  # Below, it is surely an α.
        return float(value)
    raise DataError(f"level must lie between 0.1 and 1, as in level=0.95, not {value!r}.")


def suggestion(name: object, known: Collection[Any]) -> str:
    """ " Did you mean …?" where `known` has near matches, or nothing."""
    folded = {str(each).strip().casefold(): each for each in known}
    near = get_close_matches(str(name).strip().casefold(), folded, n=3)
    return f" Did you mean {listing(folded[each] for each in near)}?" if near else ""


def import_extra(module: str, extra: str) -> Any:
    """Import an optional dependency, or name the extra that installs it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"This needs {module.partition('.')[0]}, from the '{extra}' extra: "
            f"pip install 'gee-stats[{extra}]'"
        ) from error
