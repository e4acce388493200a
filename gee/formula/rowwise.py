"""Whether a piece of a formula can be applied to other rows than it was fitted on."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from gee.base.arrays import Array
from gee.base.errors import DataError
from gee.columns.labels import Labels
from gee.formula.expressions import Expression
from gee.formula.values import State, Table, Values, same_values

PROBED_ROWS = 2_000


def probed_rows(size: int) -> Array:
    """Enough rows to try code on, evenly spread."""
    return np.unique(np.linspace(0, size - 1, min(size, PROBED_ROWS)).astype(int))


def require_rowwise(
    expressions: Iterable[Expression], table: Table, size: int, state: State, purpose: str
) -> None:
    """Refuse code such as a rank or a group mean, whose value for a row depends on other rows."""
    rows = probed_rows(size)
    for expression in expressions:
        if not expression.source:
            continue
        expression.require_unchanged()
        if not _is_rowwise(expression, table, rows, state):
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
        if not expression.captured.has_user_code:
            continue
        usual = expression.evaluate(table, size, state)
        relabelled = replace(expression, first_label=-size, examples=[])
        with suppress(DataError):
            if same_values(usual, relabelled.evaluate(table, size, state)):
                continue
        raise DataError(
            f"{expression.text} matches its argument to another Series by index, which would pair "
            "the wrong rows here. Pass that column as an argument too, or make the result a column."
        )


def _is_rowwise(expression: Expression, table: Table, rows: Array, state: State) -> bool:
    def values(chosen: Array) -> Values:
        part = {name: table[name][chosen] for name in expression.columns}
        return expression.evaluate(part, len(chosen), state)

    try:
        together = values(rows)
        subsets = _telling_subsets(together, len(rows))
        return all(same_values(together[subset], values(rows[subset])) for subset in subsets)
    except DataError:
        return False


def _telling_subsets(values: Values, size: int) -> list[Array]:
    """A third of the rows backwards, and a few rows each alone."""
    first = values.codes if isinstance(values, Labels) else values.columns[0]
    alone = {0, size // 2, size - 1, int(first.argmin()), int(first.argmax())}
    return [np.arange(size)[::-3], *(np.array([row]) for row in alone)]
