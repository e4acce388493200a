"""What the fit learns about the user's code by trying it, for use after the fit."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from gee.base.errors import DataError
from gee.formula.captured import TableColumn
from gee.formula.expressions import Example, Expression
from gee.formula.rowwise import probed_rows
from gee.formula.values import State, Table, same_values, take_rows


def examples_of(expression: Expression, table: Table, size: int, state: State) -> list[Example]:
    """Its values on some of the rows, or on all if it will not run on fewer."""
    table = {name: table[name] for name in expression.columns}
    some = probed_rows(size)
    try:
        values = expression.evaluate(take_rows(table, some), len(some), state)
    except DataError:
        return [Example(table, size, state, expression.evaluate(table, size, state))]
    return [Example(take_rows(table, some), len(some), state, values)]


def needed_columns(
    expression: Expression, table: Table, size: int, state: State
) -> set[TableColumn]:
    """The columns of the tables that it reaches, without which its values would differ."""
    columns = expression.captured.table_columns
    if not columns:
        return set()
    usual = expression.evaluate(table, size, state)

    def suffice(kept: set[TableColumn]) -> bool:
        narrow = replace(expression, captured=expression.captured.keeping(kept), examples=[])
        try:
            return same_values(usual, narrow.evaluate(table, size, state))
        except DataError:
            return False

    return _without_needless(set(columns), columns, suffice)


def _without_needless(
    kept: set[TableColumn],
    candidates: Sequence[TableColumn],
    suffice: Callable[[set[TableColumn]], bool],
) -> set[TableColumn]:
    """Remove all the candidates if that can be done, and otherwise try each half."""
    fewer = kept.difference(candidates)
    if suffice(fewer):
        return fewer
    if len(candidates) == 1:
        return kept
    middle = len(candidates) // 2
    kept = _without_needless(kept, candidates[:middle], suffice)
    return _without_needless(kept, candidates[middle:], suffice)
