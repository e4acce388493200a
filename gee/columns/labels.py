"""A column of labels, held as codes into its levels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray

from gee.base.arrays import Array
from gee.base.errors import DataError, listing, show
from gee.columns.order import by_time, is_alphabetical

EXACT_INTEGERS = 2**53  # A float holds every whole number below this.
MAX_ROUNDED_LEVELS = 10_000
DOUBLE_DIGITS = 14
SINGLE_DIGITS = 7

Index = slice | Array | list[int]  # Picks rows.


class Kind(IntEnum):
    """How much the user has said about a column of labels."""

    TEXT = 0
    FACTOR = 1  # They are labels,
    ARRANGED = 2  # in a Categorical's order,
    LISTED = 3  # which the user has written out,
    ORDERED = 4  # and that order is a ranking.


@dataclass(frozen=True, eq=False)
class Labels:
    """Codes into `levels`; −1 is missing."""

    codes: Array
    levels: pd.Index
    kind: Kind
    contrasts: Any = None  # Set and read by the formula's layer.

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Index) -> "Labels":
        return replace(self, codes=self.codes[rows])

    @property
    def has_chosen_order(self) -> bool:
        """`astype("category")` and `read_spss` sort the labels, which says nothing of them."""
        if self.kind is Kind.ARRANGED:
            return not is_alphabetical(self.levels)
        return self.kind > Kind.ARRANGED

    def recode(self, levels: pd.Index) -> Array:
        """Codes into other levels; −1 where they lack the label."""
        if levels is self.levels:
            return self.codes
        return renumber(self.codes, levels.get_indexer(self.levels))

    def census(self) -> "Labels":
        """One row for each level that occurs: all that other partitions need to know."""
        counts = np.bincount(self.codes + 1, minlength=len(self.levels) + 1)
        return replace(self, codes=np.flatnonzero(counts[1:]))

    def sorted(self) -> "Labels":
        levels = self.levels.sort_values()
        return replace(self, codes=self.recode(levels), levels=levels)

    def without_blanks(self) -> "Labels":
        """The same, with blank text as missing."""
        if self.levels.inferred_type != "string":
            return self
        blank = self.levels.str.strip() == ""
        if not blank.any():
            return self
        numbers = np.where(blank, -1, np.cumsum(~blank) - 1)
        return replace(self, codes=renumber(self.codes, numbers), levels=self.levels[~blank])


def renumber(codes: Array, numbers: Array) -> Array:
    """Each code's new number. A missing one stays missing."""
    return np.append(numbers, -1)[codes]


def as_labels(column: Labels | Array | ExtensionArray, missing: Array | None = None) -> Labels:
    """Each distinct value as a level, in rising order. 2.0 is 2, and 0.1 + 0.2 is 0.3."""
    if isinstance(column, Labels):
        return column
    codes, distinct = _factorize(column)
    if missing is not None:
        codes[missing] = -1
    if distinct.dtype.kind == "f" and len(distinct) < MAX_ROUNDED_LEVELS:
        digits = DOUBLE_DIGITS if distinct.dtype == float else SINGLE_DIGITS
        rounded = [_round(value, digits) for value in distinct.tolist()]
        distinct, merged = np.unique(rounded, return_inverse=True)
        codes = renumber(codes, merged)
    return Labels(codes, as_levels(distinct), Kind.FACTOR)


def _round(value: float, digits: int) -> float:
    return value if value.is_integer() else float(f"{value:.{digits}g}")


def as_levels(distinct: Array | ExtensionArray) -> pd.Index:
    """Whole numbers as integers, so that a missing value does not rename the other levels."""
    if distinct.dtype.kind == "f":
        distinct = distinct.astype(float, copy=False)
        if are_whole(distinct):
            distinct = distinct.astype(np.int64)
    return pd.Index(distinct, copy=False)


def are_whole(floats: Array) -> bool:
    """Whether each stands for one integer."""
    small = np.abs(floats, dtype=float) < EXACT_INTEGERS
    return bool((small & (floats == floats.round())).all())


def _factorize(column: Array | ExtensionArray) -> tuple[Array, Array | ExtensionArray]:
    if column.dtype.kind != "i" or not len(column):
        return pd.factorize(column, sort=True)
    low = int(column.min())
    if int(column.max()) - low >= len(column):
        return pd.factorize(column, sort=True)
    codes = np.subtract(column, low, dtype=np.intp)  # Visit numbers need no hashing.
    found = np.bincount(codes) > 0
    if not found.all():
        codes = (np.cumsum(found) - 1)[codes]
    return codes, np.flatnonzero(found) + low


def observed_levels(censuses: Sequence[Labels]) -> pd.Index:
    """The levels that occur in any partition, with "Week 2" before "Week 12"."""
    filled = [census for census in censuses if len(census)]
    first, *rest = filled or censuses[:1]
    found = _joined(first, rest)
    return found if first.has_chosen_order else by_time(found)


def _joined(first: Labels, rest: Sequence[Labels]) -> pd.Index:
    found = first.levels if len(first) == len(first.levels) else first.levels[first.codes]
    if not rest:
        return found
    found = found.append([each.levels[each.codes] for each in rest]).unique()
    if first.kind >= Kind.ARRANGED and found.isin(first.levels).all():
        return first.levels[first.levels.isin(found)]
    if first.kind is Kind.ORDERED:
        raise DataError(
            f"The partitions order the levels {listing(found)} differently. "
            "Cast the column to one pandas.CategoricalDtype."
        )
    return found.sort_values()


def known_codes(name: str, labels: Labels, levels: pd.Index) -> Array:
    """Codes into the fit's levels, which must hold every label."""
    codes = labels.recode(levels)
    if len(codes) and codes.min() < 0:
        unseen = labels.levels[labels.codes[codes.argmin()]]
        raise DataError(
            f"{name} has the level {show(unseen)}, which the fit has not seen. "
            f"Use one of its levels: {listing(levels, 20)}."
        )
    return codes
