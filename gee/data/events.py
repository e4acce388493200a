"""Which of an outcome's two values is the event, and what to call it."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from gee.base.arrays import Array
from gee.base.errors import DataError, listing, show
from gee.columns.guesses.numbers import quoted, refuse_numbers_as_text
from gee.columns.labels import Kind, Labels
from gee.families.scalar import Binomial, Family
from gee.formula.expressions import Expression

_YES = {"yes", "y", "true"}
_NO = {"no", "n", "false"}
_CODINGS = [(_YES, _NO), ({"1"}, {"0"}), ({"1.0"}, {"0.0"})]  # Events, and their opposites.


def event_of_numbers(outcome: Sequence[Expression], y: Array, family: Family) -> str:
    """The event in words, or nothing if the outcome is an amount."""
    first = outcome[0]
    if len(outcome) == 2:
        return f"{first.text}, against {outcome[1].text}"
    if first.condition:
        return first.condition
    if value := event_value(y, family):
        return f"{first.text} = {value}"
    return f"the proportion {first.text}" if isinstance(family, Binomial) else ""


def event_value(y: Array, family: Family) -> int | None:
    """True or 1, if the outcome is an indicator."""
    if y.dtype == bool:
        return True
    return 1 if isinstance(family, Binomial) and np.isin(y, (0, 1)).all() else None


def event_of_labels(
    text: str, levels: pd.Index, labels: Labels, family: Family
) -> tuple[Array, str]:
    """Which of the `levels` that occur count as the event, and that in words."""
    if labels.kind is Kind.TEXT:
        refuse_numbers_as_text(text, levels, can_be_factor=False)
    words = [str(level).strip().lower() for level in levels]
    for events, opposites in _CODINGS:
        if set(words) <= events | opposites:
            is_event = np.array([word in events for word in words])
            if not is_event.any():
                return is_event, f"{text} other than {listing(levels)}"
            return is_event, f"{text} = {' or '.join(map(show, levels[is_event]))}"
    if levels.dtype.kind in "iuf" and not isinstance(family, Binomial):
        raise DataError(
            f"The outcome {text} is a Categorical of numbers, such as {listing(levels, 3)}. "
            "Convert it with .astype(float), or use family='ordinal'."
        )
    if len(levels) > 2 or not labels.has_chosen_order:
        raise _unclear(text, levels, words)
    event = levels[-1] if len(levels) == 2 else labels.levels[-1]
    return np.asarray(levels == event), f"{text} = {show(event)}"


def _unclear(text: str, levels: pd.Index, words: list[str]) -> DataError:
    example = levels[next((place for place, word in enumerate(words) if word in _YES), 0)]
    message = (
        f"The outcome {text} has the labels {listing(levels)}, and it is not clear which is "
        f"the event. Say so, as in I({quoted(text)} == {show(example)}) ~ ..."
    )
    if len(levels) > 2:
        message += (
            " First set any label that means a missing value to NaN. For several categories, use "
            "family='ordinal' or 'nominal'."
        )
    return DataError(message)
