"""Which subjects were seen at which of the scheduled visits."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gee.base.arrays import Array
from gee.base.errors import DataError
from gee.data.panel import Panel, shares_schedule

MAX_SCHEDULED = 200_000_000


@dataclass(frozen=True, eq=False)
class Attendance:
    """`row` is the user's row for each (subject, visit), or −1; `seen` says it has an outcome."""

    panel: Panel
    subjects: Array  # Codes of the panel's ids.
    row: Array
    seen: Array

    @property
    def has_gap(self) -> Any:
        """Which subjects come back after a missed visit."""
        return (self.seen[:, 1:] & ~self.seen[:, :-1]).any(axis=1)

    def of(self, subjects: Any) -> "Attendance":
        return Attendance(
            self.panel, self.subjects[subjects], self.row[subjects], self.seen[subjects]
        )


def attendance(panel: Panel, has_outcome: Array, user: str) -> Attendance:
    panel.require_order(user)
    order, visits = panel.chronological, len(panel.visits)
    panel.require_distinct(order, user)
    if not len(order):
        raise DataError("No rows are left: none has both an id and a time.")
    if (
        not shares_schedule([panel.neighbours()], visits)
        or visits * len(panel.ids.levels) > MAX_SCHEDULED
    ):
        raise DataError(
            f"{user} needs visits that all subjects share, but {panel.time_name!r} has "
            f"{visits:,} distinct values. Pass a visit column as `time`."
        )
    row = np.full((len(panel.ids.levels), visits), -1)
    row[panel.ids.codes[order], panel.visit[order]] = order
    everyone = Attendance(panel, np.arange(len(row)), row, (row >= 0) & has_outcome[row])
    return everyone.of((row >= 0).any(axis=1))
