"""Frequency weights, which stand for copies of whole clusters."""

from dataclasses import replace

import numpy as np

from gee.base.arrays import Array
from gee.base.errors import DataError, show
from gee.base.parts import Largest, Parts
from gee.columns.labels import EXACT_INTEGERS
from gee.data.recipe import Recipe
from gee.data.sample import Sample, varies_in
from gee.data.shared_state import learn_across, learn_all
from gee.formula.expressions import Expression
from gee.formula.parsing import Formula, columns_of
from gee.formula.rowwise import require_rowwise
from gee.formula.values import State

MAX_EXPANDED = 50_000_000  # Rows of a partition, for a transform that learns from them.


def cluster_copies(sample: Sample, recipe: Recipe) -> Array | None:
    """How often each of the sample's labels counts; None without frequency weights."""
    if not recipe.frequency:
        return None
    ids = sample.panel.ids
    copies = np.zeros(len(ids.levels))
    copies[sample.take(ids.codes)] = sample.table[recipe.frequency]
    return copies


def learn_from(samples: Parts[Sample], recipe: Recipe, formula: Formula) -> State:
    """What transforms such as center(x) cannot learn from the rows of one partition as they are."""
    name = recipe.frequency
    if not name:
        return learn_across(samples, formula)
    samples.collect(lambda sample: _check(sample, name))
    code = [each for each in (*formula.outcome, *formula.right_side) if each.source]
    learners = [code[at] for at in sorted(set(samples.total(lambda s: _learners(s, code))))]
    if not learners:
        return {}
    largest = samples.total(lambda s: Largest(s.table[name].sum(dtype=float))).value
    if largest > MAX_EXPANDED:
        raise DataError(
            f"{learners[0].text} is computed from the rows repeated by their frequency weights. "
            f"That makes {largest:,.0f} rows, and the limit is {MAX_EXPANDED:,}. Write its "
            "numbers in the formula, as in I(age - 40) or knots=."
        )
    expanded = samples.lazy_map(lambda sample: _expanded(sample, name, columns_of(learners)))
    return learn_all(expanded, formula, learners)


def _check(sample: Sample, name: str) -> None:
    copies = sample.table[name].astype(float, copy=False)
    if (broken := (copies != copies.round()) | (copies >= EXACT_INTEGERS)).any():
        raise DataError(
            f"Frequency weights count copies, so they are whole numbers, but {name} has "
            f"{show(copies[broken][0])}. For sampling weights, pass weight_kind='probability'."
        )
    if varying := varies_in(sample, copies):
        raise DataError(
            f"Frequency weights copy whole clusters, but {name} changes within one, such as "
            f"{show(varying[0])}. For rows that count people within a cluster, use cbind() for a "
            "binary outcome, or repeat them: data.loc[data.index.repeat(counts)]."
        )


def _learners(sample: Sample, code: list[Expression]) -> list[int]:
    """Which pieces of code learn from the rows. One that would rank them is refused."""
    found = []
    for position, expression in enumerate(code):
        table, size = sample.with_outcome(expression.columns)
        state: State = {}
        expression.evaluate(table, size, state, learn=True)
        require_rowwise([expression], table, size, state, "with frequency weights")
        if state:
            found.append(position)
    return found


def _expanded(sample: Sample, name: str, columns: list[str]) -> Sample:
    rows = np.repeat(np.arange(sample.size), sample.table[name].astype(int))
    table = {column: sample.table[column][rows] for column in columns}
    return replace(
        sample, table=table, kept=rows, seen=None if sample.seen is None else sample.seen[rows]
    )
