"""The user's own functions and tables in a formula, tried on the fit's rows."""

from functools import partial

import pandas as pd

from gee.base.parts import Parts
from gee.data.reader import Inputs
from gee.data.sample import Sample
from gee.formula.captured import TableColumn
from gee.formula.expressions import Example, Expression
from gee.formula.parsing import Formula
from gee.formula.rowwise import require_unaligned
from gee.formula.trials import examples_of, needed_columns
from gee.formula.values import State


def try_user_code(samples: Parts[Sample], formula: Formula, state: State) -> None:
    """Refuse code that would pair the wrong rows, and note on the rest what it gave and needs."""
    inside_lags = [lag.inner for lag in formula.lags.values()]
    for expression in (*formula.outcome, *formula.right_side, *inside_lags):
        captured = expression.captured
        if not captured.has_user_code and not captured.tables:
            continue
        trials = samples.collect(partial(_try, expression, expression in formula.outcome, state))
        captured.needed = {column for needed, _ in trials for column in needed}
        if captured.has_user_code and not expression.examples:
            examples = [each for _, several in trials for each in several]
            expression.examples.extend(examples[:1])


def _try(
    expression: Expression, is_outcome: bool, state: State, sample: Sample
) -> tuple[set[TableColumn], list[Example]]:
    _, table, size = _inputs(expression, is_outcome, sample)
    if not size:
        return set(), []
    if not sample.frame.index.equals(pd.RangeIndex(size)):
        require_unaligned([expression], table, size, state)
    needed = needed_columns(expression, table, size, state)
    return needed, examples_of(expression, table, size, state)


def _inputs(expression: Expression, is_outcome: bool, sample: Sample) -> Inputs:
    if is_outcome:
        return Inputs(expression, *sample.with_outcome(expression.columns))
    for inputs in sample.lagged_code:
        if inputs.expression.text == expression.text:
            return inputs
    return Inputs(expression, sample.table, sample.size)
