"""Labels that probably mean the same or nothing, and orders that only the alphabet gave."""

import re
import unicodedata
from collections.abc import Collection, Iterable

import pandas as pd

from gee.base.errors import DataError, listing, show
from gee.columns.labels import Labels, observed_levels
from gee.columns.order import by_time, is_alphabetical, misplaced, spelt_order

_PLACEHOLDERS = [".", "?", "nan", "null", "n/a", "#n/a", "<na>"]  # Never a real label.
_RESPELT = re.compile(r"\s*0*(\d+?)(\.0*)?\s*")
FEW_LABELS = 100  # Below this, pandas costs more than the check.


def near_duplicates(name: str, levels: pd.Index) -> list[str]:
    """A warning if labels differ only in case or surrounding spaces, or stand for no value."""
    if levels.inferred_type != "string":
        return []
    if len(levels) < FEW_LABELS:
        distinct = set(map(_fold, levels.tolist())).difference(_PLACEHOLDERS)
        if len(distinct) == len(levels):
            return []
    folded = _fold_all(levels)
    unknown = folded.isin(_PLACEHOLDERS)
    if unknown.any():
        return [
            f"{name} has the label {listing(levels[unknown])}, which is kept as a value of its "
            "own. If it stands for a missing value, set it to NaN, or read it with na_values=."
        ]
    if len(folded.array.unique()) == len(levels):  # An Index would box each label first.
        return []
    repeated = folded[folded.duplicated()][0]
    return [
        f"{name} has labels that differ only in case or surrounding spaces, such as "
        f"{listing(levels[folded == repeated])}. They are kept apart. If they mean the same, "
        "clean the column with .str.strip().str.lower()."
    ]


def near_miss(name: str, levels: pd.Index, wanted: object) -> list[str]:
    """A warning if a formula tests for a label that only occurs in another case or spacing."""
    if not isinstance(wanted, str) or levels.inferred_type != "string" or wanted in levels:
        return []
    near = levels[_fold_all(levels) == _fold(wanted)]
    return [f"{name} is never {wanted!r}. Did you mean {listing(near)}?"] if len(near) else []


def refuse_respelt_labels(name: str, labels: Labels, known: pd.Index) -> None:
    """Refuse new data with "B" where the fit had "b", which code would take for another label."""
    found = observed_levels([labels.census()])
    if found.inferred_type != "string" or known.inferred_type != "string":
        return
    new = found[~found.isin(known)]
    if len(new) and (is_near := _fold_all(new).isin(_fold_all(known))).any():
        label = new[is_near][0]
        meant = known[_fold_all(known) == _fold(label)]
        raise DataError(
            f"{name} holds {label!r}, where the fit had {listing(meant)}. Spell it as in the fit."
        )


def _fold(label: str) -> str:
    """Without case, surrounding spaces, or the difference between two ways to store an accent."""
    return unicodedata.normalize("NFKC", label).strip().lower()


def _fold_all(levels: pd.Index) -> pd.Index:
    if "".join(levels.tolist()).isascii():
        return levels.str.strip().str.lower()
    return levels.map(_fold)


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
