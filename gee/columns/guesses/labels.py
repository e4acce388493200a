"""Numbers that are written in two ways as labels, and orders that only the alphabet gave."""

import re
from collections.abc import Collection, Iterable

import pandas as pd

from gee.base.errors import DataError, listing, show
from gee.columns.labels import Labels, observed_levels
from gee.columns.order import by_time, is_alphabetical, misplaced, spelt_order

_RESPELT = re.compile(r"\s*0*(\d+?)(\.0*)?\s*")


def refuse_respelt_numbers(name: str, numbers: Collection[str], labels: Iterable[str]) -> None:
    """Refuse "007" beside the number 7, as when one of two files was read as text."""
    for label in labels:
        match = _RESPELT.fullmatch(label)
        if match and match[1] != label and match[1] in numbers:
            raise DataError(
                f"{name} holds both the number {match[1]} and the text {label!r}, which may or "
                "may not be the same. Convert it with pd.to_numeric, or read all of its files "
                "with dtype=str."
            )


def refuse_ids_with_decimals(name: str, ids: Labels) -> None:
    """Refuse "7.0" beside "7", as when a missing id made floats of one file's ids."""
    if ids.levels.inferred_type != "string" or not ids.levels.str.endswith(".0").any():
        return
    found = observed_levels([ids.census()])
    twins = found.intersection(found[found.str.endswith(".0")].str.removesuffix(".0"))
    if len(twins):
        raise DataError(
            f"{name} has both {twins[0]!r} and {twins[0] + '.0'!r}, which would split a cluster. "
            "Convert it with pd.to_numeric, or clean it with .str.removesuffix('.0')."
        )


def refuse_alphabetical_ranking(name: str, levels: pd.Index) -> None:
    """Refuse an order such as "week 10" < "week 8", which comes from sorting text."""
    if is_alphabetical(levels) and (pair := misplaced(levels.tolist())):
        raise DataError(
            f"{name} is ordered by the alphabet, with {show(pair[0])} before {show(pair[1])}. "
            "List its categories in their true order, or use numbers."
        )


def lacks_order(column: object, levels: pd.Index) -> bool:
    """Whether nothing but the alphabet put these levels of a column in their order."""
    if not isinstance(column, Labels) or levels.inferred_type != "string":
        return False
    if column.has_chosen_order or not levels.equals(by_time(levels.sort_values())):
        return False
    return spelt_order(levels.tolist()) != levels.tolist()


def no_order(user: str, name: str, levels: pd.Index) -> DataError:
    return DataError(
        f"{user} needs the order of {name}, which its labels do not give: {listing(levels)}. Make "
        "it pd.Categorical(..., categories=[first, ..., last], ordered=True)."
    )
