"""Labels that are spelt in two ways or stand for no value, and so would split or merge groups."""

import re
import unicodedata
from collections.abc import Collection, Set
from dataclasses import replace
from string import ascii_letters
from typing import Any

import numpy as np
import pandas as pd

from gee.base.arrays import Array
from gee.base.errors import DataError, listing
from gee.columns.guesses.missing_codes import CODES, missing_codes
from gee.columns.labels import Kind, Labels, renumber

FEW_LABELS = 100  # Below this, pandas costs more than the check.
SAMPLED_IDS = 10_000  # Enough to show their alphabet.
MOST_LETTERS = 40  # Of the 52 in both cases. Hexadecimal ids have 12.
_GENOTYPE = re.compile(r"(?:([a-z])/?\1)+", re.IGNORECASE)


def refuse_stray_labels(name: str, column: object, words: Collection[str] = ()) -> None:
    """Refuse "n/a", or "Active " beside "active", in the rows. `words` mean no value too."""
    if not isinstance(column, Labels) or column.kind is Kind.LISTED:
        return
    if _has_strays(column.levels, words):
        refuse_stray_levels(name, _in_use(column), words)


def refuse_stray_levels(name: str, levels: pd.Index, words: Collection[str] = ()) -> None:
    """The same, for levels that all occur."""
    if not _has_strays(levels, words):
        return
    _refuse_codes(name, missing_codes(levels, fold_all(levels), words), are_ids=bool(words))
    if twins := _twins(levels):
        raise spelt_twice(name, twins[0])


def labels_in(variable: object) -> list[str]:
    """The text that a variable holds, alone or in a list."""
    is_list = isinstance(variable, list | tuple | Set) or getattr(variable, "ndim", 0) == 1
    members: Any = variable if is_list else [variable]
    return list(dict.fromkeys(str(each) for each in members if isinstance(each, str)))


def refuse_strays_in_code(name: str, column: Labels, code: str, wanted: Collection[str]) -> None:
    """Refuse labels that would silently fail the code's tests for the `wanted` ones."""
    if column.levels.inferred_type != "string":
        return
    if not _has_strays(column.levels.union(list(wanted), sort=False)):
        return
    levels = _in_use(column)
    codes = missing_codes(levels, fold_all(levels))
    _refuse_codes(
        name, [label for label in codes if label not in wanted and repr(label) not in code]
    )
    for spellings in _twins(levels.union(list(wanted), sort=False)):
        tested = [label for label in spellings if label in wanted]
        missed = [label for label in spellings if label not in wanted]
        if tested and missed:
            raise DataError(
                f"{name} is tested for {tested[0]!r}, but it holds {listing(missed)}, "
                "which would not match. Spell them alike, as with .str.strip().str.lower(). If "
                "they do differ, rename one."
            )


def merged_spellings(column: Labels) -> list[tuple[list[str], Labels]]:
    """For each label with several spellings: those, and the column with only the first."""
    if not _has_strays(column.levels):
        return []

    def merged(spellings: list[str]) -> Labels:
        places = column.levels.get_indexer(spellings)
        numbers = np.arange(len(column.levels))
        numbers[places] = places[0]
        return replace(column, codes=renumber(column.codes, numbers))

    return [(each, merged(each)) for each in _twins(_in_use(column))[:FEW_LABELS]]


def spelt_twice(name: str, spellings: list[str]) -> DataError:
    return DataError(
        f"{name} has labels that differ only in case, spaces or how an accent is stored, such as "
        f"{listing(spellings)}, which would count as different. If they mean the same, clean the "
        "column with .astype('string').str.strip().str.lower().str.normalize('NFKC'). If not, "
        "rename them. Ids can be numbered instead, with data.groupby(column).ngroup()."
    )


def refuse_respelt_labels(name: str, labels: Labels, known: pd.Index) -> None:
    """Refuse new data with "B" where the fit had "b", which code would take for another label."""
    found = _in_use(labels)
    if found.inferred_type != "string" or known.inferred_type != "string":
        return
    new = found[~found.isin(known)]
    if not len(new):
        return
    if (is_near := fold_all(new).isin(fold_all(known))).any():
        label = new[is_near][0]
        meant = known[fold_all(known) == _fold(label)]
        raise DataError(
            f"{name} holds {label!r}, where the fit had {listing(meant)}. Spell it as in the fit."
        )
    both = known.append(new)
    _refuse_codes(name, [each for each in missing_codes(both, fold_all(both)) if each in new])


def _refuse_codes(name: str, codes: list[str], are_ids: bool = False) -> None:
    if not codes:
        return
    message = (
        f"{name} has the label {listing(codes)}, whose rows would count as sharing one real "
        "value. If it stands for a missing value, set it to NaN, or read the file with "
        "na_values=. If it is real, rename it."
    )
    if are_ids:
        message += " If it marks people who are in no cluster, give each an id of their own."
    raise DataError(message)


def _in_use(column: Labels) -> pd.Index:
    return column.levels[column.census().codes]


def _has_strays(levels: pd.Index, words: Collection[str] = ()) -> bool:
    """A quick test, which clean labels fail."""
    if not len(levels) or levels.inferred_type != "string":
        return False
    if len(levels) < FEW_LABELS:
        return len(set(map(_fold, levels.tolist())).difference(CODES, words)) < len(levels)
    folded = fold_all(levels)
    distinct = folded.array.unique()  # An Index would box each label first.
    return len(distinct) < len(levels) or bool(folded.isin([*CODES, *words]).any())


def _twins(levels: pd.Index) -> list[list[str]]:
    """The spellings of each label that has several."""
    folded = fold_all(levels)
    repeated = folded.duplicated(keep=False)
    if _are_case_sensitive_ids(levels, repeated):
        return []
    spellings: dict[str, list[str]] = {}
    for key, label in zip(folded[repeated], levels[repeated], strict=True):
        spellings.setdefault(key, []).append(label)
    return [each for each in spellings.values() if not _are_genotypes(each)]


def _are_case_sensitive_ids(levels: pd.Index, repeated: Array) -> bool:
    """As Salesforce's are: of one length, and from the whole alphabet in both cases."""
    text = "".join(levels[:SAMPLED_IDS].tolist())
    if " " in text or len(set(text).intersection(ascii_letters)) < MOST_LETTERS:
        return False
    lengths = levels.str.len()
    if lengths.min() < lengths.max():
        return False
    twins = levels[repeated]
    may_be_copy = (twins == twins.str.lower()) | (twins == twins.str.upper())
    if not may_be_copy.any():
        return True
    # Serial ids share their start, and a few have one case by chance.
    return twins.str[: lengths[0] // 2].nunique() == 1 and 2 * may_be_copy.sum() < len(twins)


def _are_genotypes(spellings: list[str]) -> bool:
    """As AA, Aa and aa are, in which case carries the meaning."""
    has_hybrid = any(label not in (label.lower(), label.upper()) for label in spellings)
    return has_hybrid and all(map(_GENOTYPE.fullmatch, spellings))


def _fold(label: str) -> str:
    """Without case, surrounding spaces, or the difference between two ways to store an accent."""
    return unicodedata.normalize("NFKC", label).strip().lower()


def fold_all(levels: pd.Index) -> pd.Index:
    if "".join(levels.tolist()).isascii():
        return levels.str.strip().str.lower()
    return levels.map(_fold)
