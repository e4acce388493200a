"""What rewritten code runs on: its calls, and the operands of its operators."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_scalar

from gee.formula import adapter
from gee.formula.captured import ARRAY_PACKAGES, package_of
from gee.formula.values import State, integers_as_floats


class Calls:
    """Makes the calls whose arguments depend on columns. Each has its text as its `key`."""

    def __init__(self, size: int, state: State, learn: bool) -> None:
        self.size = size
        self.state = state
        self.learn = learn

    def __call__(self, key: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        if adapter.is_stateful(function):
            learned = self.state.setdefault(key, {})
            return adapter.apply_stateful(function, learned, *map(_as_double, args), **kwargs)
        if key in self.state:
            return self.state[key]
        if isinstance(function, np.ufunc):
            args = _ufunc_arguments(function, args)
        result = _apply(function, args, kwargs)
        if self.learn and _is_summary(result, self.size):
            self.state[key] = result
        return result


def _apply(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """A function of single values, such as math.sin, is applied to each row in turn."""
    try:
        return function(*args, **kwargs)
    except (TypeError, ValueError):
        if package_of(function) not in ARRAY_PACKAGES:
            with suppress(Exception):  # Then the first error says more.
                return _by_row(function, args, kwargs)
        raise


def _by_row(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    index = next(arg.index for arg in args if isinstance(arg, pd.Series))
    columns = [arg.tolist() if isinstance(arg, pd.Series) else [arg] * len(index) for arg in args]
    results = [function(*row, **kwargs) for row in zip(*columns, strict=True)]
    if not all(map(is_scalar, results)):
        raise TypeError("It gives more than one value for a row.")
    return pd.Series(results, index)


def _is_summary(result: object, size: int) -> bool:
    """Whether it describes the rows as a whole, as a mean or a few quantiles do."""
    if isinstance(result, np.ndarray | pd.Series | list | tuple) and np.ndim(result):
        return len(result) != size
    return isinstance(result, np.ndarray) or is_scalar(result)


def _as_double(argument: Any) -> Any:
    if isinstance(argument, pd.Series | np.ndarray) and argument.dtype.kind in "iuf":
        return argument if argument.dtype == float else argument.astype(float)
    return integers_as_floats(argument)


def _ufunc_arguments(function: np.ufunc, args: tuple[Any, ...]) -> tuple[Any, ...]:
    if len(args) > function.nin:  # numpy would take the base in log(x, base) for its output.
        raise ValueError(f"{function.__name__}() takes {function.nin} argument(s)")
    if "d->d" in function.types:  # It takes exp(True) in half precision, and no log of an object.
        return tuple(integers_as_floats(as_number(arg)) for arg in args)
    if "dd->d" in function.types:
        return tuple(map(as_number, args))
    return args


def as_logical(operand: Any) -> Any:
    """A column of zeros and ones as booleans, for &, | and ~."""
    numbers = integers_as_floats(operand)
    is_numeric = isinstance(numbers, pd.Series | np.ndarray) and numbers.dtype.kind in "iuf"
    return numbers.astype(bool) if is_numeric and np.isin(numbers, (0, 1)).all() else operand


def as_number(operand: Any) -> Any:
    """True + True must be 2 and -True must be -1, where pandas would give True and False."""
    return operand.astype(float) if getattr(operand, "dtype", None) == np.bool_ else operand


OPERANDS = {"_number": as_number, "_logical": as_logical}
