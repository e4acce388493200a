"""The outcome as numbers: one reader for a scalar, and one for categories."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from gee.base.arrays import Array
from gee.base.errors import DataError, listing, show
from gee.columns.guesses.labels import refuse_alphabetical_ranking
from gee.columns.guesses.numbers import quoted, refuse_numbers_as_text
from gee.columns.guesses.spellings import refuse_stray_levels
from gee.columns.labels import Kind, Labels, as_labels, observed_levels
from gee.data.events import event_of_labels, event_of_numbers, event_value
from gee.families.multinomial import Multinomial, Ordinal
from gee.families.names import AnyFamily
from gee.families.scalar import Binomial, Family
from gee.formula.coding import outline
from gee.formula.expressions import Expression
from gee.formula.parsing import Formula
from gee.formula.values import Numbers, State, Table, Values

MAX_CATEGORIES = 50
Observed = tuple[Values, Array | None]  # The left side's values, and the trials of a cbind().


@dataclass(frozen=True, eq=False)
class Outcome:
    """How the left side becomes numbers. For labels, `levels` map to `numbers`.

    `event` says in words what a positive coefficient makes more likely, where that is in doubt.
    """

    text: str
    family: AnyFamily
    event: str = ""
    levels: pd.Index | None = None
    numbers: Array | None = None
    event_value: int | None = None

    def encode(self, values: Values) -> Array:
        if isinstance(values, Numbers):
            return values.columns[0].astype(float, copy=False)
        assert self.levels is not None and self.numbers is not None
        return self.numbers[values.recode(self.levels)]


def outcome_reader(formula: Formula, family: AnyFamily) -> "ScalarReader | CategoryReader":
    if not formula.outcome:
        raise DataError(f"The formula {formula.text!r} needs an outcome on the left of the ~.")
    if formula.has_trials and not isinstance(family, Binomial):
        raise DataError("cbind(successes, failures) needs family='binomial'.")
    if not isinstance(family, Multinomial):
        return ScalarReader(formula.outcome, family)
    ranked = isinstance(family, Ordinal)
    if ranked and () not in formula.terms:
        raise DataError("An ordinal model has thresholds for its intercept. Remove the -1 or 0.")
    return CategoryReader(formula.outcome[0], family, ranked)


@dataclass(frozen=True, eq=False)
class ScalarReader:
    """Reads numbers, two labels, or the two counts of a cbind()."""

    expressions: Sequence[Expression]
    family: Family

    def evaluate(self, table: Table, size: int, state: State) -> Observed:
        if len(self.expressions) == 1:
            return _one_column(self.expressions[0], table, size, state), None
        successes, failures = (_counts(each, table, size, state) for each in self.expressions)
        trials = successes + failures
        return Numbers((successes / trials,)), trials

    def outline(self, values: Values) -> Values:
        """What `learn` needs of a partition: its labels, or a few numbers that tell its range."""
        if isinstance(values, Labels):
            return values.census()
        (y,) = values.columns
        rows = [y.argmin(), y.argmax()]
        if isinstance(self.family, Binomial):
            between = (y > y[rows[0]]) & (y < y[rows[1]])
            rows.append(between.argmax())
        return values[np.array(rows)]

    def learn(self, outlines: Sequence[Values]) -> Outcome:
        """From each partition's outline."""
        text = self.expressions[0].text
        if isinstance(outlines[0], Numbers):
            y = np.concatenate([each.columns[0] for each in outlines if isinstance(each, Numbers)])
            _check_range(text, y.astype(float), self.family)
            event = event_of_numbers(self.expressions, y, self.family)
            return Outcome(text, self.family, event, event_value=event_value(y, self.family))
        censuses = [each for each in outlines if isinstance(each, Labels)]
        levels = observed_levels(censuses)
        is_event, event = event_of_labels(text, levels, censuses[0], self.family)
        numbers = is_event.astype(float)
        _check_range(text, numbers, self.family)
        return Outcome(text, self.family, event, levels, numbers)


@dataclass(frozen=True, eq=False)
class CategoryReader:
    """Reads the categories of a nominal outcome or, if they are `ranked`, an ordinal one."""

    expression: Expression
    family: Multinomial
    ranked: bool

    def evaluate(self, table: Table, size: int, state: State) -> Observed:
        values = _one_column(self.expression, table, size, state)
        return as_labels(values.columns[0]) if isinstance(values, Numbers) else values, None

    def outline(self, values: Values) -> Values:
        return outline(values)

    def learn(self, outlines: Sequence[Values]) -> Outcome:
        text = self.expression.text
        censuses = [each for each in outlines if isinstance(each, Labels)]
        levels = observed_levels(censuses)
        if not 2 <= len(levels) <= MAX_CATEGORIES:
            raise DataError(
                f"The {self.family.name} family takes 2 to {MAX_CATEGORIES} categories, but {text} "
                f"has {len(levels):,}: {listing(levels)}. Group them, or use another family."
            )
        levels = self._in_order(levels, censuses[0].kind)
        if self.family.categories is None and censuses[0].kind is not Kind.LISTED:
            refuse_stray_levels(text, levels)
        if self.ranked:
            event = f"higher {text}: {' < '.join(map(str, levels))}"
        else:
            event = f"each {text} against {show(levels[0])}"
        family = replace(self.family, categories=tuple(levels.tolist()))
        return Outcome(text, family, event, levels, np.arange(len(levels)))

    def _in_order(self, levels: pd.Index, kind: Kind) -> pd.Index:
        text = self.expression.text
        if self.family.categories is not None:
            stated = pd.Index(self.family.categories)
            if stated.has_duplicates or not levels.isin(stated).all():
                raise DataError(
                    f"The categories {listing(stated, 20)} must name each value of {text} once: "
                    f"{listing(levels, 20)}."
                )
            return stated[stated.isin(levels)]
        if not self.ranked:
            if kind is Kind.TEXT:
                refuse_numbers_as_text(text, levels)
            return levels
        if kind is Kind.ORDERED:
            refuse_alphabetical_ranking(text, levels)
        if kind >= Kind.LISTED:
            return levels
        if levels.dtype.kind in "biuf":
            return levels.sort_values()
        raise DataError(
            f"The categories of {text} ({listing(levels)}) have no stated order. Pass "
            "family=gee.Ordinal([lowest, ..., highest]), or make it an ordered Categorical."
        )


def _one_column(expression: Expression, table: Table, size: int, state: State) -> Values:
    values = expression.evaluate(table, size, state, learn=True)
    if isinstance(values, Numbers) and len(values.columns) > 1:
        raise DataError(f"The outcome {expression.text} must be one column.")
    return values


def _counts(expression: Expression, table: Table, size: int, state: State) -> Array:
    counts = expression.numbers(table, size, state, learn=True)
    if counts.min() < 0:
        raise DataError(
            f"{expression.text} in cbind() is a count, but has the value {show(counts.min())}. "
            "Correct it, or set it to NaN if it stands for a missing value."
        )
    return counts


def _check_range(text: str, y: Array, family: Family) -> None:
    low, high = family.bounds
    extremes = np.array([y.min(), y.max()])
    outside = (extremes < low) | (extremes > high)
    if not family.closed:
        outside |= (extremes == low) | (extremes == high)
    if not outside.any():
        return
    value = extremes[outside][0]
    advice = "If it stands for a missing value, set it to NaN."
    if isinstance(family, Binomial) and len(np.unique(y)) == 2:
        event = f"I({quoted(text)} == {show(y.max())})"
        advice = f"It is coded {listing(extremes)}: name the event, as in {event} ~ ..."
    elif isinstance(family, Binomial) and value > 1:
        advice += " For counts out of a total, write cbind(successes, failures) ~ ..."
    elif value == 0:
        advice += " For exact zeros, use family=gee.Tweedie(1.5)."
    if not family.closed:
        span = f"above {low:g}"
    elif np.isfinite(high):
        span = f"from {low:g} to {high:g}"
    else:
        span = f"of at least {low:g}"
    raise DataError(
        f"The {family.name} family takes outcomes {span}, but {text} has the value "
        f"{show(value)}. {advice}"
    )
