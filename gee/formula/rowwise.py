"""Whether a piece of a formula can be applied to other rows than it was fitted on."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from gee.base.errors import DataError
from gee.columns.column import Labels
from gee.formula.expressions import Expression, State, Table, Values

PROBED_ROWS = 2_000


def require_rowwise(
    expressions: Iterable[Expression], table: Table, size: int, state: State, purpose: str
) -> None:
    """Refuse code such as a rank or a group mean, whose value for a row depends on other rows."""
    probed = np.unique(np.linspace(0, size - 1, min(size, PROBED_ROWS)).astype(int))
    for expression in expressions:
        if expression.source and not _is_rowwise(expression, table, probed, state):
            raise DataError(
                f"{expression.text} depends on other rows than its own, so it cannot be used "
                f"{purpose}. Make it a column of the data, and name that column in the formula."
            )


def require_unaligned(
    expressions: Iterable[Expression], table: Table, size: int, state: State
) -> None:
    """Refuse a user's function that joins its argument to some other Series by label.

    The code sees rows numbered from zero, so under any other index it would pair the wrong ones.
    """
    for expression in expressions:
        if not any(map(_is_users_own, expression.scope.values())):
            continue
        usual = expression.evaluate(table, size, state)
        with suppress(DataError):
            if _same(usual, replace(expression, first_label=-size).evaluate(table, size, state)):
                continue
        raise DataError(
            f"{expression.text} matches its argument to another Series by index, which would pair "
            "the wrong rows here. Pass that column as an argument too, or make the result a column."
        )


def _is_users_own(value: Any) -> bool:
    origin = str(getattr(value, "__module__", None) or getattr(value, "__name__", "numpy"))
    return origin.partition(".")[0] not in ("gee", "formulaic", "numpy", "pandas", "builtins")


def _is_rowwise(expression: Expression, table: Table, rows: np.ndarray, state: State) -> bool:
    def values(chosen: np.ndarray) -> Values:
        part = {name: table[name][chosen] for name in expression.columns}
        return expression.evaluate(part, len(chosen), state)

    try:
        together = values(rows)
        first = together.codes if isinstance(together, Labels) else together.columns[0]
        alone = {0, len(rows) // 2, len(rows) - 1, int(first.argmin()), int(first.argmax())}
        subsets: list[Any] = [np.arange(len(rows))[::-3], *([row] for row in alone)]
        return all(_same(together[subset], values(rows[subset])) for subset in subsets)
    except DataError:
        return False


def _same(left: Values, right: Values) -> bool:
    if isinstance(left, Labels) and isinstance(right, Labels):
        return np.array_equal(left.codes, right.recode(left.levels))
    if isinstance(left, Labels) or isinstance(right, Labels):
        return False
    return len(left.columns) == len(right.columns) and all(
        np.allclose(a, b, rtol=1e-10, atol=1e-13 * np.abs(a.astype(float)).max())
        for a, b in zip(left.columns, right.columns, strict=True)
    )
