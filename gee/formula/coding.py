"""How one factor of a term becomes columns."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from gee.base.arrays import Array
from gee.base.errors import DataError, show
from gee.columns.guesses.labels import lacks_order, no_order, refuse_alphabetical_ranking
from gee.columns.guesses.numbers import refuse_numbers_as_text
from gee.columns.guesses.spellings import refuse_stray_levels
from gee.columns.labels import Kind, Labels, observed_levels
from gee.formula.adapter import Contrasts
from gee.formula.values import Numbers, Values


@dataclass(frozen=True, eq=False)
class Coding:
    """A numeric factor has no `levels`. Where it is `reduced`, its first column is left out."""

    text: str
    levels: pd.Index | None = None
    contrasts: Contrasts | None = None
    fields: tuple[Hashable, ...] = ()
    spans_intercept: bool = True
    has_chosen_order: bool = False

    @property
    def size(self) -> int:
        return max(len(self.fields), 1) if self.levels is None else len(self.levels)

    def names(self, reduced: bool) -> list[str]:
        first = int(reduced)
        if self.levels is None:
            return [f"{self.text}[{field}]" for field in self.fields[first:]] or [self.text]
        levels = self.levels.tolist()
        if self.contrasts is not None:
            return self.contrasts.names(self.text, levels, reduced)
        prefix = "T." if reduced else ""
        return [f"{self.text}[{prefix}{level}]" for level in levels[first:]]

    def matrix(self, reduced: bool) -> Array:
        """The columns' values, as (column, level)."""
        if self.levels is None or self.contrasts is None:
            return np.eye(self.size)[int(reduced) :]
        return self.contrasts.matrix(self.levels.tolist(), reduced)


def outline(values: Values) -> Values:
    """The little that `learn_coding` needs from one partition's values."""
    return values.census() if isinstance(values, Labels) else values[[]]


def learn_coding(text: str, outlines: Sequence[Values]) -> Coding:
    """The coding for all partitions' levels."""
    first = outlines[0]
    if isinstance(first, Numbers):
        return Coding(text, fields=first.fields, spans_intercept=first.spans_intercept)
    levels = observed_levels([each for each in outlines if isinstance(each, Labels)])
    if first.kind is Kind.TEXT:
        refuse_numbers_as_text(text, levels)
    if first.kind is not Kind.LISTED:
        refuse_stray_levels(text, levels)
    if first.kind is Kind.ORDERED:
        refuse_alphabetical_ranking(text, levels)
    if first.contrasts and first.contrasts.needs_order and lacks_order(first, levels):
        raise no_order(text, "its levels", levels)
    if len(levels) < 2:
        raise DataError(
            f"{text} has only the level {show(levels[0])} in the rows used, so it has no effect "
            "to estimate. Remove it from the formula."
        )
    return Coding(text, levels, first.contrasts, has_chosen_order=first.has_chosen_order)
