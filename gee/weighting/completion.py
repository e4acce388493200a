"""A row for every subject at every scheduled visit."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gee.base.arrays import Array
from gee.base.errors import DataError, listing, show
from gee.columns.column import read_column
from gee.columns.labels import Labels
from gee.data.attendance import Attendance
from gee.data.filling import source_rows, take_or_missing, visit_rows


def monotone(visits: Attendance, cut: bool) -> tuple[Attendance, list[str]]:
    """The subjects seen at the first visit, each until the first one missed, and any warning."""
    gaps = visits.has_gap
    if not gaps.any():
        return visits.of(visits.seen[:, 0]), []
    measured = visits.is_measured
    if not measured[: np.flatnonzero(measured)[-1]].all():
        panel = visits.panel
        raise DataError(
            f"Nobody has an outcome at {panel.time_name} = {show(panel.visits[measured.argmin()])}"
            ", as with a change at baseline, so every subject would seem to miss that visit. Drop "
            "its rows. To model dropout on a baseline value, make that a column of its own."
        )
    found = f"{gaps.sum():,} of {len(gaps):,} subjects come back after a missed visit"
    if not cut:
        examples = listing(visits.panel.ids.levels[visits.subjects[gaps]], 3)
        raise DataError(
            f"{found} (such as {examples}), but weights for dropout need them to stay away. "
            "Cut each at the first gap with gee.Dropout(formula, gaps='cut'), or impute the "
            "gaps and use gee.pool."
        )
    seen = np.logical_and.accumulate(visits.seen, axis=1)
    warning = (
        f"{found}. They are cut at their first gap, which leaves out "
        f"{(visits.seen & ~seen).sum():,} observed rows."
    )
    return replace(visits, seen=seen).of(seen[:, 0]), [warning]


class Completion:
    """Builds columns over the user's rows, followed by the scheduled rows that were absent.

    `clusters` has that of each of the user's rows, where a cluster has several subjects.
    """

    def __init__(self, visits: Attendance, given: int, clusters: Array | None = None) -> None:
        self.clusters = None if clusters is None else clusters[visits.row[:, 0]]
        self.visits = visits
        self.given = given
        absent = visits.row < 0
        self.place = visits.row.copy()  # Each (subject, visit)'s row in the completed frame.
        self.place[absent] = given + np.arange(np.count_nonzero(absent))
        self.size = given + np.count_nonzero(absent)
        self._as_given = self.size == given == absent.size  # No row is added or left out.

    def spread(self, grid: Array, fill: Any) -> Array:
        """(subject, visit) as a column."""
        column = np.full(self.size, fill, dtype=np.result_type(grid, fill))
        column[self.place] = grid
        return column

    @property
    def first_visits(self) -> Array:
        """Marks one row of each subject."""
        return self.spread(np.arange(self.place.shape[1]) == 0, False)

    def observed(self, series: pd.Series) -> Any:
        """The column, missing wherever the subject was not seen."""
        return self._take(series, np.where(self.visits.seen, self.visits.row, -1))

    def per_subject(self, series: pd.Series) -> Any:
        return series.array if self._as_given else self._take(series, self.visits.row[:, :1])

    def per_visit(self, series: pd.Series) -> Any:
        return series.array if self._as_given else self._take(series, visit_rows(self.visits))

    def covariate(self, name: str, series: pd.Series, required: bool) -> Any:
        """The column, filled in at missed visits if it is constant in the subject or the visit."""
        values, missing = read_column(series, sort=False)
        if missing is None and self._as_given:
            return series.array
        values = values.codes if isinstance(values, Labels) else np.asarray(values)
        source = source_rows(self.visits, values, missing, self.clusters)
        if required and source.min() < 0:
            subject, visit = np.unravel_index(source.argmin(), source.shape)
            panel = self.visits.panel
            raise DataError(
                f"Weights for dropout need the column {name!r} at every scheduled visit, but it "
                f"is unknown for subject {show(panel.ids.levels[self.visits.subjects[subject]])} "
                f"at {panel.time_name} = {show(panel.visits[visit])}. Only a column that is "
                "constant in the subject or fixed by the visit can be completed. Add its values, "
                "in rows with a NaN outcome for missed visits, or impute and use gee.pool."
            )
        return self._take(series, source)

    def _take(self, series: pd.Series, source: Array) -> Any:
        return take_or_missing(series, self.spread(source, -1))


def without_unknown(visits: Attendance, unknown: Collection[Array]) -> Attendance:
    """Leave out the subjects for whom some covariate is never known."""
    for missing in unknown:
        visits = visits.of(((visits.row >= 0) & ~missing[visits.row]).any(axis=1))
    return visits
