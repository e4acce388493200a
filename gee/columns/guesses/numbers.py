"""Text that is probably numbers or dates."""

import keyword
import re
from collections import Counter

import pandas as pd

from gee.base.errors import DataError, listing

_NUMBER = r"[-+\u2212(]?\s*[$€£]?\s*[-\u2212]?(\d[\d.,'’\s]*|[.,]\d+)([eE][-+]?\d+)?\s*[%$€£*)]?"
_PLAIN = re.compile(rf"'?{_NUMBER}")
_CENSORED = re.compile(rf"[<>\u2264\u2265~]=?\s*{_NUMBER}")
_MEASURED = re.compile(rf"{_NUMBER}\s*(?P<unit>[^\W\d][\w/°²]{{0,7}})")
_DATED = re.compile(r"\d+[-/]\w+[-/]\d+.*")
_BAND = re.compile(r"\d[\d.]*\s*(\+|(-|–|to)\s*\d[\d.]*|(or|and) \w+)")
_NO_VALUE = re.compile(r"[-.?*–—]+|\.[a-z]|n/?a|n\.a\.|nan|null|none|missing|nd|#.*|-?inf", re.I)
MANY_LEVELS = 12  # More doses or dates than this are hardly meant as a factor.
INSPECTED = 500


def refuse_numbers_as_text(name: str, levels: pd.Index, can_be_factor: bool = True) -> None:
    """Raise if most of these labels are numbers, which would silently become a factor."""
    step = len(levels) // INSPECTED + 1
    labels = [str(level) for level in levels[::step].tolist()]
    if not labels or not _are_numbers(labels):
        return
    as_factor = ""
    if can_be_factor:
        as_factor = f" If they are labels, write C({quoted(name)}) or make it a Categorical."
    if all(map(_DATED.fullmatch, labels)):
        raise DataError(
            f"The column {name!r} holds dates as text, such as {listing(levels, 3)}. Convert it "
            f"with pd.to_datetime, and then to days or years.{as_factor}"
        )
    raise DataError(
        f"The column {name!r} holds numbers as text, such as {listing(_culprits(levels), 3)}. "
        "Convert it with pd.to_numeric, or read the file with decimal=, thousands= or "
        f"na_values=.{as_factor}"
    )


def looks_dated(levels: pd.Index) -> bool:
    return bool(levels.str.fullmatch(r"\d+[-./]\d+[-./]\d+.*").all())


def quoted(name: str) -> str:
    """A column's name as code in a formula must spell it. Code is left as it is."""
    is_code = re.fullmatch(r"[\w.]+\(.*\)", name) or "`" in name
    is_plain = name.isidentifier() and not keyword.iskeyword(name)
    return name if is_code or is_plain else f"`{name}`"


def _culprits(levels: pd.Index) -> pd.Index:
    """The labels that kept a file's reader from seeing numbers, shortest first."""
    odd = levels[~levels.astype("str").str.fullmatch(r"-?\d*\.?\d+")]
    if not len(odd):
        return levels
    return odd[odd.astype("str").str.len().argsort()]


def _are_numbers(labels: list[str]) -> bool:
    """Whether most are numbers, leaving aside codes such as "007" and bands such as "3+"."""
    if _are_padded_codes(labels):
        return False
    values = [label.strip() for label in labels if not _NO_VALUE.fullmatch(label.strip())]
    numbers = _count(_PLAIN, values)
    if numbers:
        numbers += _count(_CENSORED, values)
    if len(values) > MANY_LEVELS:
        numbers = max(numbers + _count_in_one_unit(values), _count(_DATED, values))
    elif _count(_BAND, values):
        return False
    return numbers > 0 and 2 * numbers >= len(values)


def _are_padded_codes(labels: list[str]) -> bool:
    widths = {len(label) for label in labels}
    if len(widths) > 1 or widths == {1}:
        return False
    return all(map(str.isdigit, labels)) and min(labels).startswith("0")


def _count(pattern: re.Pattern[str], values: list[str]) -> int:
    return sum(bool(pattern.fullmatch(value)) for value in values)


def _count_in_one_unit(values: list[str]) -> int:
    """How many are measurements such as "72 kg", if many are."""
    units = Counter(match["unit"] for match in map(_MEASURED.fullmatch, values) if match)
    most = max(units.values(), default=0)
    return most if most > MANY_LEVELS else 0
