"""Text that is probably not what it seems."""

import re

import pandas as pd

from gee.base.errors import DataError, listing

_NUMBER = r"[-+−(]?\s*[$€£]?\s*[-−]?(\d[\d.,'’\s]*|[.,]\d+)([eE][-+]?\d+)?\s*[%$€£*)]?"
_PLAIN = re.compile(rf"'?{_NUMBER}")
_CENSORED = re.compile(rf"[<>≤≥~]=?\s*{_NUMBER}")
_MEASURED = re.compile(rf"{_NUMBER}\s*[^\W\d][\w/°²]{{0,7}}|\d+[-/]\w+[-/]\d+.*")
_NO_VALUE = re.compile(r"[-.?*–—]+|\.[a-z]|n/?a|n\.a\.|nan|null|none|missing|nd|#.*|-?inf", re.I)
MANY_LEVELS = 12
INSPECTED = 500


def refuse_numbers_as_text(name: str, levels: pd.Index, can_be_factor: bool = True) -> None:
    """Raise if most of these labels are numbers, which would silently become a factor."""
    labels = levels[:: len(levels) // INSPECTED + 1].tolist() + levels[[0, -1]].tolist()
    labels = list(dict.fromkeys(map(str, labels)))
    values = [label.strip() for label in labels if not _NO_VALUE.fullmatch(label.strip())]
    numbers = sum(bool(_PLAIN.fullmatch(value)) for value in values)
    if numbers:
        numbers += sum(bool(_CENSORED.fullmatch(value)) for value in values)
    if len(values) > MANY_LEVELS:
        numbers = max(numbers, sum(bool(_MEASURED.fullmatch(value)) for value in values))
    if not numbers or 2 * numbers < len(values):
        return
    odd = levels[~levels.astype("str").str.fullmatch(r"-?\d*\.?\d+")]
    odd = odd[odd.astype("str").str.len().argsort()]
    as_factor = f" If they are labels, write C({name}) or make it a Categorical."
    raise DataError(
        f"The column {name!r} holds numbers as text, such as "
        f"{listing(odd if len(odd) else levels, 3)}. Convert it with pd.to_numeric, or read the "
        f"file with decimal=, thousands= or na_values=.{as_factor if can_be_factor else ''}"
    )


def near_duplicates(name: str, levels: pd.Index) -> list[str]:
    """A warning if labels differ only in case or surrounding spaces."""
    if levels.inferred_type != "string":
        return []
    if len(levels) < 100 and len({s.strip().lower() for s in levels.tolist()}) == len(levels):
        return []
    folded = levels.str.strip().str.lower()
    repeated = folded.duplicated()
    if not repeated.any():
        return []
    return [
        f"{name} has labels that differ only in case or surrounding spaces, such as "
        f"{listing(levels[folded == folded[repeated][0]])}. They are kept apart. If they mean the "
        "same, clean the column with .str.strip().str.lower()."
    ]
