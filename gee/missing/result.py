"""The result of `gee.missingness`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from os import PathLike
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from gee.base.arrays import Array
from gee.base.options import choose
from gee.missing.patterns import Patterns
from gee.missing.report import Names, pattern_plot, pattern_sheet, seen_plot, visit_sheet
from gee.report.export import export_table
from gee.report.summary import Summarized, Summary, display
from gee.results.wording import Labels, Wording

if TYPE_CHECKING:
    from matplotlib.axes import Axes

SHOWN_PATTERNS = 15


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Missingness(Summarized):
    """The visits that subjects attended and missed."""

    _patterns: Patterns
    _visits: pd.Index
    _arms: list[object]
    _outcome: str
    _time: str
    _by: str | None
    _rows_left_out: int

    @property
    def n_subjects(self) -> int:
        """The number of subjects."""
        return int(self._patterns.counts.sum())

    @property
    def n_complete(self) -> int:
        """The subjects seen at every visit."""
        complete = self._patterns.seen.all(axis=1)
        return int(self._patterns.counts[complete].sum())

    @property
    def n_gaps(self) -> int:
        """The subjects who are seen after a missed visit."""
        return int(self._patterns.counts[~self._patterns.monotone].sum())

    @property
    def n_dropouts(self) -> int:
        """The subjects who miss a visit and every later one, with no gap before."""
        return self.n_subjects - self.n_complete - self.n_gaps

    @property
    def monotone(self) -> bool:
        """Whether no subject has a gap, as `dropout=` needs."""
        return not self.n_gaps

    @property
    def patterns(self) -> pd.DataFrame:
        """`pattern` (X seen, . missed), `monotone`, `subjects` and `percent`, within each arm."""
        patterns = self._patterns
        arm, pattern = np.nonzero(patterns.counts.T)
        subjects = patterns.counts[pattern, arm]
        columns = {
            "pattern": np.array(patterns.texts)[pattern],
            "monotone": patterns.monotone[pattern],
            "subjects": subjects,
            "percent": 100 * subjects / patterns.arm_sizes[arm],
        }
        return _frame(self._arm_column(arm), columns)

    @property
    def by_visit(self) -> pd.DataFrame:
        """`seen`, `missing` and `percent_missing` by arm and visit.

        `dropped_out` counts those of the missing who are never seen again.
        """
        patterns = self._patterns
        seen = patterns.subjects(patterns.seen)
        arm, visit = np.indices(seen.shape).reshape(2, -1)
        sizes = patterns.arm_sizes[arm]
        missing = sizes - seen.ravel()
        columns = {
            "seen": seen.ravel(),
            "missing": missing,
            "dropped_out": patterns.subjects(patterns.dropped_out).ravel(),
            "percent_missing": 100 * missing / sizes,
        }
        return _frame({**self._arm_column(arm), self._time: self._visits[visit]}, columns)

    def export(
        self,
        path: str | PathLike[str],
        kind: str = "visits",
        *,
        labels: Labels = None,
        title: str | None = None,
    ) -> None:
        """Write the table of `"visits"` or `"patterns"` in the format of the suffix."""
        names = self._names(labels)
        if choose("kind", kind, ["visits", "patterns"]) == "visits":
            data = self.by_visit
            sheet = visit_sheet(self._patterns, names)
        else:
            data = self.patterns
            sheet = pattern_sheet(self._patterns, names, limit=len(self._patterns.counts))
        export_table(data, sheet if title is None else replace(sheet, title=title), path)

    def plot(
        self, kind: str = "patterns", *, ax: Axes | None = None, labels: Labels = None
    ) -> Axes:
        """Draw the commonest `"patterns"`, or the share seen at `"visits"`, and return the axes."""
        plots = {"patterns": pattern_plot, "visits": seen_plot}
        draw = plots[choose("kind", kind, plots)]
        return draw(self._patterns, self._names(labels), ax)

    def summary(self) -> Summary:
        """The counts and both tables, as text that is HTML in a notebook."""
        facts = {
            "Subjects": f"{self.n_subjects:,}",
            "Complete": f"{self.n_complete:,}",
            "Dropped out": f"{self.n_dropouts:,}, with no gap before",
            "With gaps": f"{self.n_gaps:,}, seen after a missed visit",
        }
        if self._rows_left_out:
            facts["Rows left out"] = f"{self._rows_left_out:,}, with no id or time"
        names = self._names(labels=None)
        sheets = [
            visit_sheet(self._patterns, names),
            pattern_sheet(self._patterns, names, SHOWN_PATTERNS),
        ]
        return display(f"Missing values of {self._outcome}", facts, sheets)

    def _names(self, labels: Labels) -> Names:
        wording = Wording.of(labels)
        return Names(
            visits=[wording.level(self._time, visit) for visit in self._visits],
            arms=[wording.clear_level(self._by or "", arm) for arm in self._arms],
            time=wording.name(self._time),
            by=wording.name(self._by or ""),
            outcome=wording.name(self._outcome),
        )

    def _arm_column(self, arm: Array) -> dict[str, pd.Index]:
        return {self._by: pd.Index(self._arms)[arm]} if self._by else {}


def _frame(keys: Mapping[str, pd.Index], columns: Mapping[str, Array]) -> pd.DataFrame:
    """The user's columns and then ours. One of theirs that has a name of ours gains a `_`."""
    renamed = {f"{name}_" if name in columns else name: values for name, values in keys.items()}
    return pd.DataFrame({**renamed, **columns})
