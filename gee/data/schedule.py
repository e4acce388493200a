"""Whether the distinct times are a schedule of visits, or each subject's own.

The measure is the *overlap*: of the other subjects who are being followed at the time of a row,
the share that have a row then too. It is averaged within subjects and then over them, so one
subject can move it only a little, and a gap lies between the values that decide either way.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from gee.base.arrays import Array
from gee.base.errors import DataError, listing, show
from gee.base.parts import Parts
from gee.columns.column import elapsed
from gee.correlation.structure import Association
from gee.data.panel import Panel
from gee.data.period_gaps import UNEVEN

OWN_TIMES = 0.25  # Up to this overlap, subjects have their own times,
SHARED_TIMES = 0.4  # and from this one they share a schedule.
STRAY_OVERLAP = 0.1  # A time with less overlap is off the schedule,
STRAY_MISSED = 5  # if at least so many subjects miss it.
LEAST_CONSECUTIVE = 0.25  # Counting in visits needs this share of steps to skip none.
_DECLARE = "If every value is a planned visit, make it an ordered Categorical."
_BY_ROW = "For the previous row, pass each subject's row number as `time`."


class Counts(NamedTuple):
    """At each distinct time, the subjects who have a row, and those who pass over it."""

    present: Array
    missed: Array

    @property
    def overlap(self) -> Array:
        """NaN where no other subject is being followed."""
        others = self.present - 1
        with np.errstate(invalid="ignore", divide="ignore"):
            return others / (others + self.missed)


@dataclass(frozen=True, eq=False)
class Schedule:
    """The distinct times of all partitions. `panels` number their rows by these `visits`."""

    time: str | None
    visits: pd.Index
    panels: Parts[Panel]

    def lags_by_visit(self) -> bool:
        """Whether lag() counts visits, and not a subject's own rows."""
        if self._has_own_times:
            return False
        if self._overlap >= SHARED_TIMES:
            self.refuse_strays("lag()", _BY_ROW)
            if self._consecutive >= LEAST_CONSECUTIVE:
                return True
        raise DataError(
            f"lag() could mean the previous visit or the subject's previous row: {self.time!r} "
            f"has {len(self.visits):,} distinct values, and subjects miss many of them. "
            f"{_DECLARE} {_BY_ROW}"
        )

    def check_for(self, corr: Association) -> list[str]:
        """Refuse times that the structure cannot count in, and warn of odd ones."""
        user = f"corr={corr.name!r}"
        is_shared = not self._has_own_times
        if is_shared and corr.stationary:  # Any other has parameters for an extra visit.
            self.refuse_strays(user, "For elapsed time, use corr='car1'.")
            is_shared = self._consecutive >= LEAST_CONSECUTIVE
        if not is_shared:
            raise DataError(
                f"{user} counts in visits, but the subjects share no schedule: {self.time!r} has "
                f"{len(self.visits):,} distinct values, and most neighbouring rows are not at "
                "neighbouring ones. Use corr='car1' for elapsed time, or pass a visit column as "
                f"`time`. {_DECLARE}"
            )
        if corr.stationary and self._is_uneven:
            return [
                f"The visits of {self.time!r} are unevenly spaced ({listing(self.visits)}), but "
                f"{user} counts each step as one. For correlation that decays in elapsed time, "
                "use corr='car1'."
            ]
        return []

    def require_shared(self, user: str) -> None:
        if self._has_own_times:
            raise self.not_shared(user)

    def not_shared(self, user: str) -> DataError:
        return DataError(
            f"{user} needs visits that all subjects share, but {self.time!r} has "
            f"{len(self.visits):,} distinct values. Pass a visit column as `time`."
        )

    def refuse_strays(self, user: str, advice: str = "", counts: Counts | None = None) -> None:
        """Refuse a time that few have, and that would be a missed visit for all the others."""
        if counts is None:
            if self._consecutive == 1:
                return
            counts = self._counts
        is_stray = (counts.overlap < STRAY_OVERLAP) & (counts.missed >= STRAY_MISSED)
        if not is_stray.any():
            return
        first = is_stray.argmax()
        others = f" So would {listing(self.visits[is_stray][1:], 4)}." if is_stray.sum() > 1 else ""
        raise DataError(
            f"Only {counts.present[first]:,} subject(s) have a row at {self.time} = "
            f"{show(self.visits[first])}, but {user} would count it as a visit that "
            f"{counts.missed[first]:,} others missed.{others} Drop those rows, or give them the "
            f"time of their planned visit. {_DECLARE} {advice}".strip()
        )

    @property
    def _has_own_times(self) -> bool:
        return self._overlap <= OWN_TIMES

    @cached_property
    def _consecutive(self) -> float:
        """The share of steps from a subject's row to the next that pass over no time."""
        steps, skipping = self.panels.total(_count_steps)
        return 1 - skipping / steps if skipping else 1.0

    @cached_property
    def _counts(self) -> Counts:
        return Counts(*self.panels.total(_count_subjects))

    @cached_property
    def _overlap(self) -> float:
        """The mean overlap, or a lower bound where that is enough to show a schedule."""
        if self._consecutive == 1:
            return 1.0
        by_time = self._counts.overlap
        least = np.min(by_time, where=self._counts.present > 0, initial=1.0)
        if least >= SHARED_TIMES:
            return least
        total, subjects = self.panels.total(lambda panel: _sum_overlap(panel, by_time))
        return total / subjects if subjects else 1.0

    @property
    def _is_uneven(self) -> bool:
        visits = self.visits
        if len(visits) < 3 or visits.dtype.kind not in "iufmM":
            return False
        times = elapsed(visits)
        gaps = np.abs(np.diff(times))
        return gaps.max() > UNEVEN * gaps.min()


def _count_steps(panel: Panel) -> tuple[int, int]:
    """All steps, and those that skip a time. Visits that are beyond doubt count for nothing."""
    if panel.time is None or panel.declared:
        return 0, 0
    steps = panel.steps
    return int(np.count_nonzero(steps.within)), int(np.count_nonzero(steps.skipping))


def _count_subjects(panel: Panel) -> tuple[Array, Array]:
    steps = panel.steps
    n_visits = len(panel.visits)
    skipping = np.flatnonzero(steps.skipping)
    leave = np.bincount(steps.visit[skipping] + 1, minlength=n_visits)
    come_back = np.bincount(steps.visit[skipping + 1], minlength=n_visits)
    return np.bincount(steps.visit, minlength=n_visits), np.cumsum(leave - come_back)


def _sum_overlap(panel: Panel, by_time: Array) -> tuple[float, int]:
    """The sum of the subjects' mean overlaps, and their number.

    A first row is left out, as subjects with their own days since entry all share day 0.
    """
    steps = panel.steps
    overlap = by_time[steps.visit[1:]]
    telling = steps.within & ~np.isnan(overlap)
    subject = steps.cluster[1:][telling]
    rows = np.bincount(subject)
    sums = np.bincount(subject, overlap[telling])
    has_rows = rows > 0
    return float(np.sum(sums[has_rows] / rows[has_rows])), int(np.count_nonzero(has_rows))
