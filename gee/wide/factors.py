"""The wide factors of a sample, and their levels that fit perfectly."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from gee.base.arrays import Array
from gee.base.errors import DataError
from gee.columns.guesses.spellings import refuse_stray_labels
from gee.columns.labels import Labels, as_labels, known_codes
from gee.data.sample import Sample
from gee.formula.adapter import Term
from gee.formula.expressions import Expression
from gee.formula.parsing import Formula, columns_of
from gee.formula.values import State, Table

NEVER = np.iinfo(np.intp).max


@dataclass(frozen=True, eq=False)
class Factor:
    """One factor, or the cells of several. `codes` number its levels over the sample's rows.

    Attributes:
        levels: Those of each of the `expressions`.
        keys: For each further expression, its combinations with the earlier ones that occur.
    """

    name: str
    expressions: tuple[Expression, ...]
    state: State
    levels: tuple[pd.Index, ...]
    keys: tuple[pd.Index, ...]
    codes: Array

    @classmethod
    def read(cls, formula: Formula, term: Term, sample: Sample) -> "Factor":
        expressions = tuple(formula.factors[text] for text in term)
        state: State = {}
        first, *rest = (
            _in_use(each.evaluate(sample.table, sample.size, state, learn=True))
            for each in expressions
        )
        for expression, labels in zip(expressions, (first, *rest), strict=True):
            refuse_stray_labels(_name(expression), labels)
        cells = first
        keys = []
        for labels in rest:
            cells = as_labels(cells.codes * len(labels.levels) + labels.codes)
            keys.append(cells.levels)
        name = ":".join(_name(each) for each in expressions)
        levels = tuple(each.levels for each in (first, *rest))
        return cls(name, expressions, state, levels, tuple(keys), cells.codes)

    @property
    def size(self) -> int:
        return len(self.keys[-1] if self.keys else self.levels[0])

    @property
    def columns(self) -> list[str]:
        return columns_of(self.expressions)

    def codes_of(self, table: Table, size: int) -> Array:
        """The levels of other rows."""
        codes, *rest = (
            known_codes(_name(each), _labels(each.evaluate(table, size, self.state)), levels)
            for each, levels in zip(self.expressions, self.levels, strict=True)
        )
        for own, levels, keys in zip(rest, self.levels[1:], self.keys, strict=True):
            codes = keys.get_indexer(codes * len(levels) + own)
        if (codes < 0).any():
            raise DataError(
                f"The new rows have a combination of {self.name} which the fit has not seen, so "
                "it has no effect to predict from. Leave those rows out."
            )
        return codes

    def level(self, code: int) -> object:
        """A level as the data have it, or a tuple of them."""
        parts = []
        for levels, keys in zip(self.levels[:0:-1], self.keys[::-1], strict=True):
            code, own = divmod(keys[code], len(levels))
            parts.append(levels[own])
        return (self.levels[0][code], *parts[::-1]) if parts else self.levels[0][code]

    def fixes(self, values: Array) -> bool:
        """Whether these values over the sample's rows are constant within each level."""
        return not self.unlike(values).any()

    def unlike(self, values: Array) -> Array:
        """The rows that differ from one row of their level."""
        example = np.empty(self.size, values.dtype)
        example[self.codes] = values
        return example[self.codes] != values


@dataclass(frozen=True, eq=False)
class Perfect:
    """The levels whose effect is infinite, as all of their outcomes are at one limit of the link.

    Leaving out one level's rows can make another perfect. A row's limit is that of the first.

    Attributes:
        used: The rows in none of them; None for all.
        turns: For each factor's levels, when it was found, or `NEVER`.
        limits: Their effects, +inf or −inf.
    """

    used: Array | None
    turns: Sequence[Array]
    limits: Sequence[Array]

    @classmethod
    def find(cls, factors: Sequence[Factor], y: Array, low: float, high: float) -> "Perfect":
        turns = [np.full(each.size, NEVER) for each in factors]
        limits = [np.zeros(each.size) for each in factors]
        sides = [(y > low, -np.inf), (y < high, np.inf)]
        sides = [(inside, limit) for inside, limit in sides if not inside.all()]
        used = np.ones(len(y), bool)
        turn = 0
        settled = 0  # How many factors in a row have shown nothing new.
        while sides and settled < len(factors):
            number = turn % len(factors)
            factor = factors[number]
            settled += 1
            for inside, limit in sides:
                found = np.bincount(factor.codes, inside & used, factor.size) == 0
                if found.any():
                    found &= np.bincount(factor.codes, used, factor.size) > 0
                if found.any():
                    turns[number][found] = turn
                    limits[number][found] = limit
                    used &= ~found[factor.codes]
                    settled = 1
            turn += 1
        return cls(None if used.all() else used, turns, limits)

    def levels(self, number: int) -> Array:
        """Those of one factor."""
        return np.flatnonzero(self.turns[number] < NEVER)

    def limit_of(self, codes: Sequence[Array]) -> Array:
        """For rows with these levels of each factor: their infinite effect, or zero."""
        turns = [turn[own] for turn, own in zip(self.turns, codes, strict=True)]
        limits = np.array([limit[own] for limit, own in zip(self.limits, codes, strict=True)])
        return limits[np.argmin(turns, axis=0), np.arange(limits.shape[1])]


def hide_margins(formula: Formula, factors: Sequence[Factor], sample: Sample) -> Formula:
    """The formula without columns for the absorbed margins of its interactions.

    In `arm * visit | id`, arm is one. An absorbed term that stands alone is left to be refused.
    """

    def is_absorbed(term: Term) -> bool:
        columns: list[Array] = []
        for text in term:
            values = formula.factors[text].evaluate(sample.table, sample.size, {}, learn=True)
            columns += [values.codes] if isinstance(values, Labels) else values.columns
        return any(all(map(factor.fixes, columns)) for factor in factors)

    terms = [term for term in formula.terms if term]
    margins = [term for term in terms if any(set(term) < set(other) for other in terms)]
    return replace(formula, hidden=(*formula.hidden, *filter(is_absorbed, margins)))


def _name(expression: Expression) -> str:
    text = expression.text
    return text[2:-1] if text.startswith("C(") and "," not in text else text


def _labels(values: object) -> Labels:
    if not isinstance(values, Labels):
        raise DataError("A factor has another type here than in the fit. Convert it.")
    return values


def _in_use(values: object) -> Labels:
    """Labels with only the levels that occur, and codes that are quick to index by."""
    labels = _labels(values)
    codes = labels.codes.astype(np.intp, copy=False)
    found = np.bincount(codes, minlength=len(labels.levels)) > 0
    if found.all():
        return replace(labels, codes=codes)
    return replace(labels, codes=(np.cumsum(found) - 1)[codes], levels=labels.levels[found])
