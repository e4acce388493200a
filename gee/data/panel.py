"""Which cluster and visit each row belongs to, found before any row is dropped."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from gee.base.arrays import Array
from gee.base.errors import DataError, listing, show
from gee.columns.column import (
    Column,
    Kind,
    Labels,
    as_labels,
    as_levels,
    in_days,
    is_date,
    read_column,
)
from gee.columns.guesses import refuse_numbers_as_text

_TOTALS = {"total", "totals", "grand total", "sum", "mean", "average"}


def read_ids(columns: Sequence[pd.Series]) -> Labels:
    """Each row's cluster, from one column or the combination of several."""
    parts = [_read_id(column) for column in columns]
    if len(parts) == 1:
        return parts[0]
    complete = np.all([part.codes >= 0 for part in parts], axis=0)
    combined = np.zeros(np.count_nonzero(complete), np.intp)
    for part in parts:
        combined, _ = pd.factorize(combined * len(part.levels) + part.codes[complete])
    codes, example = np.full(len(complete), -1), np.empty(combined.max(initial=-1) + 1, np.intp)
    codes[complete], example[combined] = combined, np.flatnonzero(complete)
    levels = pd.MultiIndex([part.levels for part in parts], [part.codes[example] for part in parts])
    return Labels(codes, levels, Kind.FACTOR)


def _read_id(series: pd.Series) -> Labels:
    values, missing = read_column(series, sort=False)
    if isinstance(values, Labels):
        _refuse_total_row(series.name, values)
        return values
    known = values if missing is None else values[~missing]
    if len(known) and not is_date(known) and _rising(known):  # Sorted ids need no hashing.
        starts = np.flatnonzero(np.append(True, known[1:] != known[:-1]))
        codes = np.repeat(np.arange(len(starts)), np.diff(starts, append=len(known)))
        levels = known[starts]
    else:
        codes, levels = pd.factorize(known)
    if levels.dtype.kind == "f" and not (np.spacing(np.abs(levels)) <= 1).all():
        raise DataError(
            f"The ids in {series.name or 'groups'!r}, such as {np.abs(levels).max()}, are too "
            f"large for {levels.dtype} to keep their last digits, so clusters may have merged. "
            "Read that column as text, with dtype=str."
        )
    if missing is not None:
        codes, present = np.full(len(values), -1), codes
        codes[~missing] = present
    return Labels(codes, as_levels(levels), Kind.FACTOR)


def _refuse_total_row(name: Any, ids: Labels) -> None:
    """Refuse a spreadsheet's last line, which would be fitted as a cluster with huge values."""
    for code in set(ids.codes[-5:].tolist()) - {-1}:
        label = ids.levels[code]
        if str(label).strip(" :").lower() in _TOTALS and np.count_nonzero(ids.codes == code) == 1:
            raise DataError(
                f"A row at the end has {name} = {show(label)}, so it seems to sum up the others. "
                "Drop it, or rename it if it is a real cluster."
            )


def _rising(values: Array) -> bool:
    return bool((values[1:] >= values[:-1]).all())


def sort_rows(major: Array, minor: Array | None = None) -> Array:
    """The stable order of rows by non-negative codes."""
    key = major if minor is None else major * (minor.max(initial=0) + 1) + minor
    rows, bits = np.arange(len(key)), len(key).bit_length()
    if _rising(key):
        return rows
    if int(key.max()) >= 1 << (63 - bits):
        return np.argsort(key, kind="stable")
    packed = key << bits | rows  # Sorting values is several times faster than argsort.
    packed.sort()
    return packed & ((1 << bits) - 1)


@dataclass(frozen=True, eq=False)
class Panel:
    """Ids and times for all of a partition's rows. `shared_visits` come from all partitions."""

    ids: Labels
    time_name: str | None = None
    time: Column = None
    time_missing: Array | None = None
    shared_visits: pd.Index | None = None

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
        counts = np.bincount(self.ids.codes[order], minlength=1)
        codes = np.full(len(self.ids), -1)
        codes[order] = np.arange(len(order)) - np.repeat(np.cumsum(counts) - counts, counts)
        return Labels(codes, pd.RangeIndex(1, counts.max() + 1), Kind.FACTOR)

    @cached_property
    def visits(self) -> pd.Index:
        """The sorted distinct times."""
        if self.shared_visits is not None:
            return self.shared_visits
        if not isinstance(self.time, Labels) and self.time_missing is None:
            return self.times.levels
        census = self.times.census()
        return census.levels if len(census) == len(census.levels) else census.levels[census.codes]

    @cached_property
    def visit(self) -> Array:
        """Each row's visit number, from 0."""
        return self.times.recode(self.visits)

    @cached_property
    def chronological(self) -> Array:
        """The placed rows, by cluster and then by time."""
        return self.order_by(None if self.time is None else self.times.codes)

    def order_by(self, minor: Array | None) -> Array:
        """The placed rows, by cluster and then by `minor`."""
        if self.placed is None:
            return sort_rows(self.ids.codes, minor)
        minor = None if minor is None else np.maximum(minor[self.placed], 0)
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

    def neighbours(self) -> tuple[int, int, int]:
        """Pairs of neighbouring rows, those one visit apart, and a bound on a cluster's rows."""
        same, steps = self._steps
        pairs, adjacent = int(np.count_nonzero(same)), int(np.count_nonzero(same & (steps <= 1)))
        if pairs == adjacent:
            return pairs, adjacent, len(self.visits)
        sizes = np.diff(np.flatnonzero(~same), prepend=-1, append=len(same))
        return pairs, adjacent, int(sizes.max())

    @cached_property
    def _steps(self) -> tuple[Array, Array]:
        """For rows that neighbour in time: whether they share a cluster, and the visits between."""
        in_order = self.placed is None and _rising(self.chronological)
        order = slice(None) if in_order else self.chronological
        ids, visit = self.ids.codes[order], self.visit[order]
        return ids[1:] == ids[:-1], visit[1:] - visit[:-1]

    def require_order(self, user: str) -> None:
        """Refuse times whose order only the alphabet would give."""
        if not isinstance(self.time, Labels) or self.time.kind is Kind.ORDERED:
            return
        assert self.time_name is not None
        if len(self.time.levels) and self.time.kind is Kind.TEXT and not self._looks_dated():
            refuse_numbers_as_text(self.time_name, self.time.levels, can_be_factor=False)
        raise DataError(
            f"{user} needs the order of the visits, but the time column {self.time_name!r} holds "
            f"text such as {listing(self.time.levels, 3)}. Convert it to numbers, to dates with "
            "pd.to_datetime, or to an ordered Categorical."
        )

    def require_distinct(self, order: Array, user: str) -> None:
        """Refuse two rows of a cluster at one time."""
        if self.time is None or not (self._steps[0] & (self._steps[1] == 0)).any():
            return
        repeated = (np.diff(self.ids.codes[order]) == 0) & (np.diff(self.times.codes[order]) == 0)
        if repeated.any():
            row = order[repeated.argmax()]
            raise DataError(
                f"Cluster {show(self.ids.levels[self.ids.codes[row]])} has duplicate rows at "
                f"{self.time_name} = {show(self.times.levels[self.times.codes[row]])}, but {user} "
                "needs distinct times. Remove the duplicates, or check that `groups` identifies a "
                "subject." + " corr='exchangeable' allows them." * user.startswith("corr")
            )

    def earlier(self, steps: int, by_visit: bool) -> Array:
        """For each row, its cluster's row so many visits (or rows) before; −1 if there is none."""
        self.require_order("lag()")
        order = self.chronological
        self.require_distinct(order, "lag()")
        position = self.visit[order] if by_visit else np.arange(len(order))
        key = self.ids.codes[order] * (position.max(initial=0) + steps + 1) + position
        found = np.searchsorted(key, key - steps)
        source = np.full(len(self.ids), -1)
        source[order] = np.where(key[found] == key - steps, order[found], -1)
        return source

    def _looks_dated(self) -> bool:
        return self.time.levels.str.fullmatch(r"\d+[-./]\d+[-./]\d+.*").all()


def read_panel(ids: Labels, time_name: str | None, time: pd.Series | None) -> Panel:
    if time is None:
        return Panel(ids)
    values, missing = read_column(time)
    if isinstance(values, Labels) and values.levels.dtype.kind in "iufmM":
        rising = values.kind is not Kind.ORDERED or values.levels.is_monotonic_increasing
        if rising and len(values.levels):  # A Categorical of numbers or dates is those values.
            values = read_column(pd.Series(values.levels))[0][values.codes]
    if isinstance(values, np.ndarray) and values.dtype.kind == "f" and np.isinf(values).any():
        raise DataError(f"The time column {time_name!r} holds inf. Correct it, or set it to NaN.")
    return Panel(ids, time_name, values, missing)


def shares_schedule(counts: Sequence[Any], visits: int) -> bool:
    """Whether most neighbouring rows are neighbouring visits, from each partition's counts."""
    pairs, adjacent, _ = np.sum(counts, axis=0)
    # Heavy but random skipping of a short schedule still leaves one schedule.
    short = visits <= 1.5 * max(largest for *_, largest in counts) and adjacent >= pairs / 4
    return bool(adjacent >= pairs / 2 or short)
