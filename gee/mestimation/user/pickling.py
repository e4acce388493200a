"""A function and its data without the columns that it does not use, found by trying."""

import warnings
from collections.abc import Callable, Collection, Sequence
from typing import Any, TypeVar

import cloudpickle
import numpy as np
import pandas as pd

from gee.base.arrays import Array
from gee.columns.user_data import Function, Theta, as_numbers
from gee.formula.captured import Captured, TableColumn
from gee.mestimation.user.columns import Path, column_name, columns_of, with_changes

# A column is unused if none of these in its place changes anything. The first stays there.
FILLERS = (0.0, 1e100, -1e100)

T = TypeVar("T")
Test = Callable[[Function, Any], bool]


def without_unused(
    function: Function, data: object, thetas: Sequence[Theta], groups: Collection[str]
) -> tuple[Function, Any] | None:
    """Copies that give the same at each of `thetas`; None if there are none that pickle."""
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        expected = [outcome(function, theta, data) for theta in thetas]

        def gives_the_same(function: Function, data: object) -> bool:
            for theta, values in zip(thetas, expected, strict=True):
                found = outcome(function, theta, data)
                if values is None or found is None:
                    if values is not found:
                        return False
                elif not np.array_equal(found, values, equal_nan=True):
                    return False
            return True

        if expected[0] is None or not gives_the_same(function, data):
            return None
        data = _narrow_data(function, data, groups, gives_the_same)
        function = _narrow_closure(function, data, gives_the_same)
    try:
        cloudpickle.dumps((function, data))
    except Exception:  # It holds a lock, a connection or the like.
        return None
    return function, data


def outcome(function: Function, theta: Theta, data: object) -> Array | None:
    """What the function gives on data that were tampered with; None if it fails on them."""
    try:
        return as_numbers(function(theta.copy(), data), "It").copy()
    except Exception:
        return None


def _narrow_data(function: Function, data: Any, groups: Collection[str], passes: Test) -> Any:
    """Columns are removed or, where others are read by their position, filled with zeros."""

    def optional() -> dict[Path, Any]:
        columns = columns_of(data).items()
        return {path: each for path, each in columns if column_name(path, each) not in groups}

    def removed(paths: Sequence[Path]) -> Any:
        return with_changes(data, dict.fromkeys(paths))

    def filled(paths: Sequence[Path], value: float) -> Any:
        return with_changes(data, {path: np.full(shapes[path], value) for path in paths})

    def can_fill(paths: Sequence[Path]) -> bool:
        return all(passes(function, filled(paths, value)) for value in FILLERS)

    data = removed(_spare(list(optional()), lambda paths: passes(function, removed(paths))))
    shapes = {path: np.shape(each) for path, each in optional().items() if _is_array(each)}
    data = filled(_spare(list(shapes), can_fill), FILLERS[0])
    if isinstance(data, pd.DataFrame | pd.Series):
        bare = data.reset_index(drop=True)
        bare.attrs = {}
        if passes(function, bare):
            return bare
    return data


def _is_array(column: object) -> bool:
    return hasattr(column, "__array__") and np.ndim(column) > 0


def _narrow_closure(function: Function, data: object, passes: Test) -> Function:
    """The same for tables that the function reads from outside `data`."""
    captured = Captured({"function": function})
    columns = captured.table_columns

    def without(spare: Sequence[TableColumn]) -> Function:
        return captured.keeping(set(columns) - set(spare)).variables["function"]

    spare = _spare(columns, lambda some: passes(without(some), data))
    return without(spare) if spare else function


def _spare(candidates: list[T], can_spare: Callable[[Sequence[T]], bool]) -> list[T]:
    """As many as can go together. Halving keeps the trials few for a wide table."""
    spare: list[T] = []
    waiting = [candidates] if candidates else []
    while waiting:
        some = waiting.pop()
        if can_spare(spare + some):
            spare += some
        elif len(some) > 1:
            middle = len(some) // 2
            waiting += [some[:middle], some[middle:]]
    return spare
