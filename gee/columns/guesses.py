"""Text that is probably not what it seems."""

import keyword
import re
import unicodedata
from collections import Counter

import pandas as pd

from gee.base.errors import DataError, listing

_NUMBER = r"[-+−(]?\s*[$€£]?\s*[-−]?(\d[\d.,'’\s]*|[.,]\d+)([eE][-+]?\d+)?\s*[%$€£*)]?"
_PLAIN = re.compile(rf"'?{_NUMBER}")
_CENSORED = re.compile(rf"[<>≤≥~]=?\s*{_NUMBER}")
_MEASURED = re.compile(rf"{_NUMBER}\s*(?P<unit>[^\W\d][\w/°²]{{0,7}})")
_DATED = re.compile(r"\d+[-/]\w+[-/]\d+.*")
_BAND = re.compile(r"\d[\d.]*\s*(\+|(-|–|to)\s*\d[\d.]*|(or|and) \w+)")
_NO_VALUE = re.compile(r"[-.?*–—]+|\.[a-z]|n/?a|n\.a\.|nan|null|none|missing|nd|#.*|-?inf", re.I)
_PLACEHOLDERS = [".", "?", "nan", "null", "n/a", "#n/a", "<na>"]  # Never a real label.
MANY_LEVELS = 12
INSPECTED = 500


def _are_numbers(labels: list[str]) -> bool:
    """Whether most are numbers, leaving aside codes such as "007" and bands such as "3+"."""
    padded = all(map(str.isdigit, labels)) and len(set(map(len, labels))) == 1
    if padded and len(labels[0]) > 1 and min(labels).startswith("0"):
        return False
    values = [label.strip() for label in labels if not _NO_VALUE.fullmatch(label.strip())]

    def count(pattern: re.Pattern[str]) -> int:
        return sum(bool(pattern.fullmatch(value)) for value in values)

    numbers = count(_PLAIN) and count(_PLAIN) + count(_CENSORED)
    if len(values) > MANY_LEVELS:
        units = Counter(match["unit"] for match in map(_MEASURED.fullmatch, values) if match)
        in_one_unit = max(units.values(), default=0)
        numbers = max(numbers + in_one_unit * (in_one_unit > MANY_LEVELS), count(_DATED))
    elif count(_BAND):
        return False
    return numbers > 0 and 2 * numbers >= len(values)


def refuse_numbers_as_text(name: str, levels: pd.Index, can_be_factor: bool = True) -> None:
    """Raise if most of these labels are numbers, which would silently become a factor."""
    labels = list(map(str, levels[:: len(levels) // INSPECTED + 1].tolist()))
    if not labels or not _are_numbers(labels):
        return
    as_factor = f" If they are labels, write C({quoted(name)}) or make it a Categorical."
    as_factor *= can_be_factor
    if all(map(_DATED.fullmatch, labels)):
        raise DataError(
            f"The column {name!r} holds dates as text, such as {listing(levels, 3)}. Convert it "
            f"with pd.to_datetime, and then to days or years.{as_factor}"
        )
    odd = levels[~levels.astype("str").str.fullmatch(r"-?\d*\.?\d+")]
    odd = odd[odd.astype("str").str.len().argsort()]
    raise DataError(
        f"The column {name!r} holds numbers as text, such as "
        f"{listing(odd if len(odd) else levels, 3)}. Convert it with pd.to_numeric, or read the "
        f"file with decimal=, thousands= or na_values=.{as_factor}"
    )


def near_duplicates(name: str, levels: pd.Index) -> list[str]:
    """A warning if labels differ only in case or surrounding spaces, or stand for no value."""
    if levels.inferred_type != "string":
        return []
    if len(levels) < 100:  # For a few labels, pandas costs more than the check.
        few = set(map(_fold, levels.tolist()))
        if len(few.difference(_PLACEHOLDERS)) == len(levels):
            return []
    folded = _fold_all(levels)
    if (unknown := folded.isin(_PLACEHOLDERS)).any():
        return [
            f"{name} has the label {listing(levels[unknown])}, which is kept as a value of its "
            "own. If it stands for a missing value, set it to NaN, or read it with na_values=."
        ]
    if len(folded.array.unique()) == len(levels):  # An Index would box each label first.
        return []
    twins = levels[folded == folded[folded.duplicated()][0]]
    return [
        f"{name} has labels that differ only in case or surrounding spaces, such as "
        f"{listing(twins)}. They are kept apart. If they mean the same, clean the column with "
        ".str.strip().str.lower()."
    ]


def near_miss(name: str, levels: pd.Index, wanted: object) -> list[str]:
    """A warning if a formula tests for a label that only occurs in another case or spacing."""
    if not isinstance(wanted, str) or levels.inferred_type != "string" or wanted in levels:
        return []
    near = levels[_fold_all(levels) == _fold(wanted)]
    return [f"{name} is never {wanted!r}. Did you mean {listing(near)}?"] if len(near) else []


def _fold(label: str) -> str:
    """Without case, surrounding spaces, or the difference between two ways to store an accent."""
    return unicodedata.normalize("NFKC", label).strip().lower()


def _fold_all(levels: pd.Index) -> pd.Index:
    return levels.str.strip().str.lower() if levels.str.isascii().all() else levels.map(_fold)


def quoted(name: str) -> str:
    """A column's name as code in a formula must spell it. Code is left as it is."""
    is_code = re.fullmatch(r"[\w.]+\(.*\)", name) or "`" in name
    return name if is_code or (name.isidentifier() and not keyword.iskeyword(name)) else f"`{name}`"
