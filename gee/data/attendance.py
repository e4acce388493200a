"""Which subjects were seen at which of the scheduled visits."""

import math
from dataclasses import dataclass

import numpy as np

from gee.base.arrays import Array
from gee.base.errors import DataError
from gee.base.parts import Parts
from gee.data.panel import ONE_SUBJECT, Panel
from gee.data.schedule import Counts, Schedule

MAX_SCHEDULED = 200_000_000
WELL_ATTENDED = 0.25  # As a share of all subjects.


@dataclass(frozen=True, eq=False)
class Attendance:
    """`row` is the user's row for each (subject, visit), or −1; `seen` says it has an outcome."""

    panel: Panel
    subjects: Array  # Codes of the panel's ids.
    row: Array
    seen: Array

    @property
    def has_gap(self) -> Array:
        """Which subjects come back after a missed visit."""
        return np.asarray((self.seen[:, 1:] & ~self.seen[:, :-1]).any(axis=1))

    @property
    def at_risk(self) -> Array:
        """The visits that could have been the first one missed. With no time, the only one is."""
        if self.panel.time_name is None:
            return np.ones_like(self.seen)
        return np.pad(self.seen[:, :-1], [(0, 0), (1, 0)])

    @property
    def is_measured(self) -> Array:
        """The visits at which anyone has an outcome. A change has none at baseline."""
        return np.asarray(self.seen.any(axis=0))

    def of(self, subjects: Array | np.bool_) -> "Attendance":
        return Attendance(
            self.panel, self.subjects[subjects], self.row[subjects], self.seen[subjects]
        )


def attendance(panel: Panel, has_outcome: Array, user: str, advice: str = "") -> Attendance:
    panel.require_order(user)
    order = panel.chronological
    panel.require_distinct(order, user, f"{ONE_SUBJECT} {advice}".strip())
    if not len(order):
        raise DataError("No rows are left: none has both an id and a time.")
    schedule = Schedule(panel.time_name, panel.visits, Parts([panel]))
    schedule.require_shared(user)
    shape = (len(panel.ids.levels), len(panel.visits))
    if math.prod(shape) > MAX_SCHEDULED:
        raise schedule.not_shared(user)
    row = np.full(shape, -1)
    row[panel.ids.codes[order], panel.visit[order]] = order
    has_row = row >= 0
    placed = has_row.any(axis=1)
    schedule.refuse_strays(user)
    if not panel.declared:
        schedule.refuse_strays(user, counts=_beside_full_visits(panel, int(placed.sum())))
    everyone = Attendance(panel, np.arange(len(row)), row, has_row & has_outcome[row])
    return everyone.of(placed)


def single_visit(panel: Panel, has_outcome: Array) -> Attendance:
    """The attendance of a study with no time, in which each row is another subject."""
    rows = np.flatnonzero(panel.ids.codes >= 0)
    return Attendance(panel, panel.ids.codes[rows], rows[:, None], has_outcome[rows, None])


def _beside_full_visits(panel: Panel, n_subjects: int) -> Counts:
    """Counts in which those at a well-attended visit are expected at the times next to it.

    No subject passes over a time before the first visit or after the last, yet all would miss it.
    """
    present = np.bincount(panel.steps.visit, minlength=len(panel.visits))
    padded = np.pad(present, 1)
    expected = np.maximum(padded[:-2], padded[2:])
    is_full = expected >= WELL_ATTENDED * n_subjects
    return Counts(present, np.where(is_full, np.maximum(expected - present, 0), 0))
