"""Text that probably stands for a missing value."""

import re
from collections.abc import Collection
from string import ascii_lowercase

import pandas as pd

from gee.base.errors import DataError, listing

# As SAS, Stata, R, databases, spreadsheets and people write it, in lower case.
CODES = frozenset(
    [mark * count for mark in ".?-" for count in (1, 2, 3)]
    + [f".{letter}" for letter in ascii_lowercase]
    + ["na", "n/a", "n.a.", "#na", "#n/a", "<na>", "nan", "null"]
)
NO_ID = ("missing", "unknown", "unk", "none")  # These can be a covariate's levels, but no cluster.
_ABBREVIATION = re.compile("[A-Z]{2}")
_REGION = re.compile("eu|emea|apac|latam|row", re.IGNORECASE)  # Short, as "NA" is.
_POSITIVE = re.compile(r"\s*[1-4]?[-+/]*\+[-+/]*\s*")  # Such as "++" or "2+", but not "65+".
_ALLELE = re.compile(r"present|non.?null|wt|wild(.?type)?|het(erozygous)?", re.IGNORECASE)


def missing_codes(levels: pd.Index, folded: pd.Index, words: Collection[str] = ()) -> list[str]:
    """The labels that mean no value. `folded` has them in lower case, with no spaces around."""
    is_code = folded.isin([*CODES, *words])
    others = levels[~is_code]
    return [label for label in levels[is_code].tolist() if not _is_real(label, others)]


def _is_real(label: str, others: pd.Index) -> bool:
    """A negative result beside "+", a deleted gene, North America, Namibia or sodium."""
    if set(label) == {"-"}:
        return any(map(_POSITIVE.fullmatch, others))
    if label.lower() == "null":
        return label != "NULL" and any(map(_ALLELE.fullmatch, others))  # A database writes NULL.
    if label.lower() == "na" and any(map(_REGION.fullmatch, others)):
        return True
    if label == "NA":
        return len(others) > 0 and all(map(_ABBREVIATION.fullmatch, others))
    return label == "Na"


def refuse_missing_outcomes(name: str, labels: pd.Index) -> None:
    if codes := missing_codes(labels, labels.str.lower(), ["missing"]):
        raise DataError(
            f"The outcome {name!r} holds the text {listing(codes)}, which would count as seen. "
            "If it stands for a missing value, set it to NaN or read the file with na_values=. "
            "If it is a real outcome, rename it."
        )
