"""Which cluster and visit each row belongs to, found before any row is dropped."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from gee.base.arrays import Array
from gee.base.errors import DataError, listing, show
from gee.columns.column import Column, in_days, is_date, level_values, read_column
from gee.columns.guesses.labels import refuse_alphabetical_ranking
from gee.columns.guesses.numbers import looks_dated, refuse_numbers_as_text
from gee.columns.guesses.spellings import refuse_stray_labels
from gee.columns.labels import Kind, Labels, as_labels, observed_levels
from gee.columns.order import are_visits_in_order, spelt_times
from gee.data.ids import is_rising
from gee.data.period_gaps import period_positions

SIGNED_BITS = 63
ONE_SUBJECT = "Check the times, and that the ids identify one subject."


def sort_rows(major: Array, minor: Array | None = None) -> Array:
    """The stable order of rows by non-negative codes."""
    key = major
    if minor is not None:
        key = major * (minor.max(initial=0) + 1)
        key += minor
    rows = np.arange(len(key))
    if is_rising(key):
        return rows
    row_bits = len(key).bit_length()
    if int(key.max()).bit_length() + row_bits > SIGNED_BITS:
        return np.argsort(key, kind="stable")
    packed = (key << row_bits) | rows  # Sorting values is several times faster than argsort.
    packed.sort()
    return packed & ((1 << row_bits) - 1)


class Steps(NamedTuple):
    """The placed rows by cluster and time, and the step from each to the next."""

    cluster: Array
    visit: Array
    within: Array  # Whether the step stays in its cluster.
    length: Array  # In visits.

    @property
    def repeating(self) -> Array:
        """The steps to another row of the cluster at the same time."""
        return self.within & (self.length == 0)

    @property
    def skipping(self) -> Array:
        """The steps within a cluster that pass over a visit."""
        return self.within & (self.length > 1)


@dataclass(frozen=True, eq=False)
class Panel:
    """Ids and times for all of a partition's rows.

    Attributes:
        shared_visits: The visits, where other rows than these have a say in them.
        declared: Whether `time` was an ordered Categorical, whose values are all visits.
        subjects: Each row's subject, where a cluster follows several.
    """

    ids: Labels
    time_name: str | None = None
    time: Column = None
    time_missing: Array | None = None
    shared_visits: pd.Index | None = None
    declared: bool = False
    subjects: Labels | None = None

    @property
    def by_subject(self) -> "Panel":
        """The same rows, with the subjects as their clusters."""
        return self if self.subjects is None else self._of_subjects

    @cached_property
    def _of_subjects(self) -> "Panel":
        assert self.subjects is not None
        return replace(self, ids=self.subjects, subjects=None)

    def among(self, visits: pd.Index) -> "Panel":
        """The same rows, numbered by these visits."""
        return self if visits is self.visits else replace(self, shared_visits=visits)

    @cached_property
    def placed(self) -> Array | None:
        """The rows that have an id and a time; None if all do."""
        placed = self.ids.codes >= 0
        if self.time_missing is not None:
            placed &= ~self.time_missing
        return None if placed.all() else np.flatnonzero(placed)

    @cached_property
    def times(self) -> Labels:
        """Each row's time as a label. Without a time column, its position in the cluster."""
        if self.time is not None:
            return as_labels(self.time, self.time_missing)
        order = self.order_by(None)
        sizes = np.bincount(self.ids.codes[order], minlength=1)
        starts = np.cumsum(sizes) - sizes
        codes = np.full(len(self.ids), -1)
        codes[order] = np.arange(len(order)) - np.repeat(starts, sizes)
        return Labels(codes, pd.RangeIndex(1, sizes.max() + 1), Kind.FACTOR)

    @cached_property
    def census(self) -> Labels:
        """One row for each time that occurs."""
        if isinstance(self.time, Labels) or self.time_missing is not None:
            return self.times.census()
        return replace(self.times, codes=np.arange(len(self.times.levels)))

    @cached_property
    def visits(self) -> pd.Index:
        """The sorted distinct times."""
        if self.shared_visits is not None:
            return self.shared_visits
        return observed_levels([self.census])

    @cached_property
    def visit(self) -> Array:
        """Each row's visit number, from 0."""
        return self.times.recode(self.visits)

    @cached_property
    def chronological(self) -> Array:
        """The placed rows, by cluster and then by time."""
        return self.order_by(None if self.time is None else self.visit)

    @cached_property
    def steps(self) -> Steps:
        in_order = self.placed is None and is_rising(self.chronological)
        order = slice(None) if in_order else self.chronological
        cluster = self.ids.codes[order]
        visit = self.visit[order]
        length = np.subtract(visit[1:], visit[:-1], dtype=np.int32)
        return Steps(cluster, visit, cluster[1:] == cluster[:-1], length)

    def order_by(self, minor: Array | None) -> Array:
        """The placed rows, by cluster and then by `minor`."""
        if self.placed is None:
            return sort_rows(self.ids.codes, minor)
        if minor is not None:
            minor = np.maximum(minor[self.placed], 0)
        return self.placed[sort_rows(self.ids.codes[self.placed], minor)]

    def elapsed(self) -> Array:
        """Each row's time as a number, with dates in days."""
        if isinstance(self.time, Labels):
            raise DataError(
                f"corr='car1' needs elapsed time, but {self.time_name!r} holds labels such as "
                f"{listing(self.time.levels, 3)}. Pass numbers or dates, or use corr='ar1'."
            )
        if self.time is None:
            return self.visit.astype(float)
        return in_days(self.time) if is_date(self.time) else self.time.astype(float)

    def periods(self) -> Array:
        """Each row's position for a decay. A category without rows is a period too."""
        periods = self.visits
        if (spelt := spelt_times(periods)) is not None:
            periods = spelt
        elif isinstance(self.time, Labels) and self.time.kind is Kind.ORDERED:
            periods = pd.Index(self.time.levels.union(periods, sort=False).get_indexer(periods))
        elif periods.dtype.kind not in "iufmM":
            periods = pd.RangeIndex(len(periods))
        return period_positions(str(self.time_name), periods)[self.visit]

    def require_order(self, user: str) -> None:
        """Refuse times whose order only the alphabet would give."""
        if not isinstance(self.time, Labels):
            return
        name = str(self.time_name)
        levels = self.time.levels
        if self.time.kind is Kind.ORDERED:
            refuse_alphabetical_ranking(name, levels)
            return
        if are_visits_in_order(self.visits):
            return
        if self.time.kind is Kind.TEXT and not looks_dated(levels):
            refuse_numbers_as_text(name, levels, can_be_factor=False)
        raise DataError(
            f"{user} needs the order of the visits, but the time column {name!r} holds "
            f"text that does not give it: {listing(levels)}. Convert it to numbers, to dates with "
            "pd.to_datetime, or to an ordered Categorical whose categories you list."
        )

    def require_distinct(self, order: Array, user: str, advice: str = ONE_SUBJECT) -> None:
        """Refuse two rows of a cluster at one time, among those in the chronological `order`."""
        if self.time is None or not self.steps.repeating.any():
            return
        repeated = (np.diff(self.ids.codes[order]) == 0) & (np.diff(self.visit[order]) == 0)
        if repeated.any():
            row = order[repeated.argmax()]
            raise DataError(
                f"Cluster {show(self.ids.levels[self.ids.codes[row]])} has duplicate rows at "
                f"{self.time_name} = {show(self.visits[self.visit[row]])}, but {user} "
                f"needs distinct times. {advice}"
            )

    def earlier(self, steps: int, by_visit: bool) -> Array:
        """For each row, its cluster's row so many visits (or rows) before; −1 if there is none."""
        if self.subjects is not None:
            return self.by_subject.earlier(steps, by_visit)
        self.require_order("lag()")
        order = self.chronological
        advice = f"{ONE_SUBJECT} For subjects within clusters, use gee.Periods(time, person=...)."
        self.require_distinct(order, "lag()", advice)
        position = self.visit[order] if by_visit else np.arange(len(order))
        stride = position.max(initial=0) + steps + 1  # No lag reaches into the cluster before.
        key = self.ids.codes[order] * stride + position
        found = np.searchsorted(key, key - steps)
        source = np.full(len(self.ids), -1)
        source[order] = np.where(key[found] == key - steps, order[found], -1)
        return source


def read_panel(ids: Labels, time_name: str | None, time: pd.Series | None) -> Panel:
    if time is None:
        return Panel(ids)
    values, missing = read_column(time)
    refuse_stray_labels(str(time_name), values)
    declared = isinstance(values, Labels) and values.kind is Kind.ORDERED
    if isinstance(values, Labels) and _stand_for_themselves(values):
        values = level_values(values)
    if isinstance(values, np.ndarray) and values.dtype.kind == "f" and np.isinf(values).any():
        raise DataError(f"The time column {time_name!r} holds inf. Correct it, or set it to NaN.")
    return Panel(ids, time_name, values, missing, declared=declared)


def _stand_for_themselves(labels: Labels) -> bool:
    """A Categorical of numbers or dates is those values, unless it ranks them otherwise."""
    if labels.levels.dtype.kind not in "iufmM" or not len(labels.levels):
        return False
    return labels.kind is not Kind.ORDERED or labels.levels.is_monotonic_increasing
