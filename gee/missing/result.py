"""The result of `gee.missingness`."""

from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from gee.base.arrays import Array
from gee.base.options import choose
from gee.data.attendance import Attendance
from gee.missing.report import Turnout, pattern_plot, pattern_sheet, seen_plot, visit_sheet
from gee.report.export import export_table
from gee.report.summary import Summary, display
from gee.results.labels import Labels, Wording

SHOWN_PATTERNS = 15


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Missingness:
    """The visits that subjects attended and missed."""

    _visits: Attendance
    _arm: Array
    _arms: list[Any]
    _outcome: str
    _time: str
    _by: str | None
    _unplaced: int

    @property
    def n_subjects(self) -> int:
        """The number of subjects."""
        return len(self._arm)

    @property
    def n_complete(self) -> int:
        """The subjects seen at every visit."""
        return int(self._visits.seen.all(axis=1).sum())

    @property
    def n_gaps(self) -> int:
        """The subjects who are seen after a missed visit."""
        return int(self._visits.has_gap.sum())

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
        turnout = self._turnout(Wording({}))
        arm, pattern = np.nonzero(turnout.counts.T)
        subjects = turnout.counts[pattern, arm]
        columns = {
            "pattern": np.array(turnout.texts)[pattern],
            "monotone": turnout.monotone[pattern],
            "subjects": subjects,
            "percent": 100 * subjects / turnout.sizes[arm],
        }
        return self._frame(arm, {}, columns)

    @property
    def by_visit(self) -> pd.DataFrame:
        """`seen`, `missing` and `percent_missing` by arm and visit.

        `dropped_out` counts those of the missing who are never seen again.
        """
        turnout = self._turnout(Wording({}))
        arm, visit = np.indices(turnout.seen.shape).reshape(2, -1)
        missing = turnout.sizes[arm] - turnout.seen.ravel()
        columns = {
            "seen": turnout.seen.ravel(),
            "missing": missing,
            "dropped_out": turnout.dropped_out.ravel(),
            "percent_missing": 100 * missing / turnout.sizes[arm],
        }
        return self._frame(arm, {self._time: self._visits.panel.visits[visit]}, columns)

    def export(
        self, path: str | PathLike[str], kind: str = "visits", *, labels: Labels = None
    ) -> None:
        """Write the table of `"visits"` or `"patterns"` in the format of the suffix."""
        turnout = self._turnout(Wording.of(labels))
        if choose("kind", kind, ["visits", "patterns"]) == "visits":
            export_table(self.by_visit, visit_sheet(turnout), path)
        else:
            export_table(self.patterns, pattern_sheet(turnout, len(turnout.counts)), path)

    def plot(self, kind: str = "patterns", *, ax: Any = None, labels: Labels = None) -> Any:
        """Draw the commonest `"patterns"`, or the share seen at `"visits"`, and return the axes."""
        draw = {"patterns": pattern_plot, "visits": seen_plot}
        return draw[choose("kind", kind, draw)](self._turnout(Wording.of(labels)), ax)

    def summary(self) -> Summary:
        """The counts and both tables, as text that is HTML in a notebook."""
        turnout = self._turnout(Wording({}))
        facts = {
            "Subjects": f"{self.n_subjects:,}",
            "Complete": f"{self.n_complete:,}",
            "Dropped out": f"{self.n_dropouts:,}, with no gap before",
            "With gaps": f"{self.n_gaps:,}, seen after a missed visit",
        }
        if self._unplaced:
            facts["Rows left out"] = f"{self._unplaced:,}, with no id or time"
        sheets = [visit_sheet(turnout), pattern_sheet(turnout, SHOWN_PATTERNS)]
        return display(f"Missing values of {self._outcome}", facts, sheets)

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary().html

    @cached_property
    def _tally(self) -> tuple[Array, Array, Array]:
        """The patterns, commonest first; whether each is monotone; and its subjects in each arm."""
        packed = np.packbits(~self._visits.seen, axis=1)
        keys = packed.view(f"V{packed.shape[1]}").ravel()
        _, example, pattern = np.unique(keys, return_index=True, return_inverse=True)
        counts = np.zeros((len(example), len(self._arms)), int)
        np.add.at(counts, (pattern, self._arm), 1)
        order = np.argsort(-counts.sum(axis=1), kind="stable")
        examples = self._visits.of(example[order])
        return examples.seen, ~examples.has_gap, counts[order]

    def _turnout(self, wording: Wording) -> Turnout:
        return Turnout(
            *self._tally,
            visits=[wording.level(self._time, visit) for visit in self._visits.panel.visits],
            arms=[wording.level(self._by or "", arm) for arm in self._arms],
            time=wording.name(self._time),
            by=wording.name(self._by or ""),
        )

    def _frame(self, arm: Array, keys: dict[str, Any], columns: dict[str, Any]) -> pd.DataFrame:
        keys = ({self._by: pd.Index(self._arms)[arm]} if self._by else {}) | keys
        named = {name + "_" * (name in columns): values for name, values in keys.items()}
        return pd.DataFrame(named | columns)
