"""The outcome: its range, its event, or its categories."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from gee.base.arrays import Array
from gee.base.errors import DataError, listing, show
from gee.columns.column import Kind, Labels, as_labels, observed_levels
from gee.columns.guesses import near_duplicates, quoted, refuse_numbers_as_text
from gee.families.multinomial import Multinomial, Ordinal
from gee.families.names import AnyFamily
from gee.families.scalar import Binomial, Family
from gee.formula.expressions import Expression, Numbers, State, Table, Values

MAX_CATEGORIES = 50
_YES, _NO = {"yes", "y", "true"}, {"no", "n", "false"}


@dataclass(frozen=True, eq=False)
class Outcome:
    """How the left side becomes numbers. For labels, `levels` map to `numbers`."""

    text: str
    family: AnyFamily
    event: str = ""
    levels: pd.Index | None = None
    numbers: Array | None = None
    warnings: tuple[str, ...] = ()

    def encode(self, values: Values) -> Array:
        if isinstance(values, Labels):
            assert self.levels is not None and self.numbers is not None
            return self.numbers[values.recode(self.levels)]
        assert isinstance(self.family, Family)
        y = values.columns[0].astype(float, copy=False)
        _check_range(self.text, y, self.family)
        return y


def evaluate_outcome(
    outcome: Sequence[Expression], family: AnyFamily, table: Table, size: int, state: State
) -> tuple[Values, Array | None]:
    """The left side's values, and the trials of a cbind()."""
    if len(outcome) == 2:
        if not isinstance(family, Binomial):
            raise DataError("cbind(successes, failures) needs family='binomial'.")
        successes, failures = (each.numbers(table, size, state, True) for each in outcome)
        for each, counts in zip(outcome, (successes, failures), strict=True):
            if counts.min() < 0:
                raise DataError(
                    f"{each.text} in cbind() is a count, but has the value {show(counts.min())}. "
                    "Correct it, or set it to NaN if it stands for a missing value."
                )
        return Numbers((successes / (successes + failures),)), successes + failures
    values = outcome[0].evaluate(table, size, state, True)
    if isinstance(values, Numbers) and len(values.columns) > 1:
        raise DataError(f"The outcome {outcome[0].text} must be one column.")
    if isinstance(values, Numbers) and isinstance(family, Multinomial):
        return replace(as_labels(values.columns[0]), kind=Kind.ORDERED), None
    return values, None


def learn_outcome(
    outcome: Sequence[Expression], family: AnyFamily, outlines: Sequence[Any]
) -> Outcome:
    text, first = outcome[0].text, outlines[0]
    if isinstance(first, Numbers):
        event = f"{text} = {'True' if first.columns[0].dtype == bool else 1}"
        if len(outcome) == 2:
            event = f"{text}, against {outcome[1].text}"
        named = isinstance(family, Binomial) or first.columns[0].dtype == bool
        return Outcome(text, family, event if named else "")
    numeric = first.levels.dtype.kind in "biuf" and isinstance(family, Multinomial)
    if numeric and not all(each.levels.equals(first.levels) for each in outlines):
        outlines = [replace(each, kind=Kind.FACTOR) for each in outlines]
    levels = observed_levels(outlines)
    if isinstance(family, Multinomial):
        return _categories(text, family, levels, first.kind)
    if first.kind is Kind.TEXT:
        refuse_numbers_as_text(text, levels, can_be_factor=False)
    return _two_levels(text, family, levels, first)


def _two_levels(text: str, family: Family, levels: pd.Index, labels: Labels) -> Outcome:
    words = [str(level).strip().lower() for level in levels]
    if set(words) <= _YES | _NO or set(words) <= {"0", "1"} or set(words) <= {"0.0", "1.0"}:
        is_event = np.array([word in {*_YES, "1", "1.0"} for word in words])
    elif levels.dtype.kind in "iuf" and not isinstance(family, Binomial):
        raise DataError(
            f"The outcome {text} is a Categorical of numbers, such as {listing(levels, 3)}. "
            "Convert it with .astype(float), or use family='ordinal'."
        )
    elif len(levels) <= 2 and labels.kind >= Kind.ARRANGED:
        is_event = np.asarray(levels == (levels if len(levels) == 2 else labels.levels)[-1])
    else:
        example = next(
            (v for v, word in zip(levels, words, strict=True) if word in _YES), levels[0]
        )
        more = (
            " First set any label that means a missing value to NaN. For several categories, use "
            "family='ordinal' or 'nominal'."
        )
        raise DataError(
            f"The outcome {text} has the labels {listing(levels)}, and it is not clear which is "
            f"the event. Say so, as in I({quoted(text)} == {show(example)}) ~ ..."
            + more
            * (len(levels) > 2)
        )
    _check_range(text, is_event.astype(float), family)
    event = f"{text} = {listing(levels[is_event]) or 'yes'}"
    return Outcome(text, family, event, levels, is_event.astype(float))


def _categories(text: str, family: Multinomial, levels: pd.Index, kind: Kind) -> Outcome:
    if not 2 <= len(levels) <= MAX_CATEGORIES:
        raise DataError(
            f"The {family.name} family takes 2 to {MAX_CATEGORIES} categories, but {text} has "
            f"{len(levels):,}: {listing(levels)}. Group them, or use another family."
        )
    if family.categories is not None:
        stated = pd.Index(family.categories)
        if stated.has_duplicates or not levels.isin(stated).all():
            raise DataError(
                f"The categories {listing(stated, 20)} must name each value of {text} once: "
                f"{listing(levels, 20)}."
            )
        levels = stated[stated.isin(levels)]
    elif isinstance(family, Ordinal) and levels.dtype.kind in "biuf":
        levels = levels if kind is Kind.ORDERED else levels.sort_values()
    elif isinstance(family, Ordinal) and kind is not Kind.ORDERED:
        raise DataError(
            f"The categories of {text} ({listing(levels)}) have no stated order. Pass "
            "family=gee.Ordinal([lowest, ..., highest]), or make it an ordered Categorical."
        )
    elif kind is Kind.TEXT:
        refuse_numbers_as_text(text, levels)
    family = replace(family, categories=tuple(levels.tolist()))
    if isinstance(family, Ordinal):
        event = f"higher {text}: {' < '.join(map(str, levels))}"
    else:
        event = f"each {text} against {show(levels[0])}"
    warnings = tuple(near_duplicates(text, levels))
    return Outcome(text, family, event, levels, np.arange(len(levels)), warnings)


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
    span = f"from {low:g} to {high:g}" if np.isfinite(high) else f"of at least {low:g}"
    span = span if family.closed else f"above {low:g}"
    raise DataError(
        f"The {family.name} family takes outcomes {span}, but {text} has the value "
        f"{show(value)}. {advice}"
    )
