"""The result of `gee.tipping_point`."""

from __future__ import annotations

from dataclasses import dataclass, replace
from os import PathLike
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from gee.base.arrays import Array
from gee.base.errors import DataError
from gee.families.links import Link
from gee.imputation.tipping_plot import delta_labels, tipping_curve, tipping_map
from gee.report.estimates import Measure, Presented, Row, estimates_sheet
from gee.report.export import export_table
from gee.report.sheet import MINUS, Sheet
from gee.report.summary import Summarized, Summary, display
from gee.results.wording import Labels, Wording

if TYPE_CHECKING:
    from matplotlib.axes import Axes

DELTAS = ["delta", "reference_delta"]


class Pooled(NamedTuple):
    """Each point's estimate and standard error on `scale`, and their df."""

    centre: Array
    se: Array
    df: Array
    scale: Link


@dataclass(frozen=True)
class Words:
    """What the table is of. `notes` say how it came about, and `visit` is None if not known."""

    outcome: str
    arm: str
    compared: tuple[Any, Any]
    time: str
    visit: Any
    notes: tuple[str, ...]
    warnings: tuple[str, ...]

    def deltas(self, wording: Wording) -> list[str]:
        return [f"Delta in {wording.clear_level(self.arm, level)}" for level in self.compared]

    def effect(self, wording: Wording) -> list[str]:
        arms = f" {MINUS} ".join(wording.clear_level(self.arm, level) for level in self.compared)
        visit = wording.clear_level(self.time, self.visit)
        return [f"{wording.name(self.outcome)} at {visit},", arms]


@dataclass(frozen=True, eq=False, repr=False)
class TippingPoint(Summarized):
    """The pooled effect over a grid of deltas."""

    _table: pd.DataFrame
    _measure: Measure
    _null: float
    _level: float
    _words: Words

    @classmethod
    def of(
        cls,
        points: Array,
        pooled: Pooled,
        measure: Measure,
        null: float | None,
        level: float,
        words: Words,
    ) -> TippingPoint:
        centre, se, df, scale = pooled
        null = float(scale.inverse(np.zeros(1))[0]) if null is None else float(null)
        with np.errstate(all="ignore"):
            target = scale.link(np.array([null]))
        if not np.isfinite(target).all():
            raise DataError(f"The estimate cannot equal null={null:g}. Give a value on its scale.")
        estimate = scale.inverse(centre)
        slope = scale.derivative(centre, estimate)
        statistic = (centre - target) * np.sign(slope) / se
        reach = special.stdtrit(df, (1 + level) / 2) * se * np.sign(slope)
        columns = {
            **dict(zip(DELTAS, points.T, strict=False)),
            "estimate": estimate,
            "std_error": se * np.abs(slope),
            "statistic": statistic,
            "df": df,
            "p_value": 2 * special.stdtr(df, -np.abs(statistic)),
            "conf_low": scale.inverse(centre - reach),
            "conf_high": scale.inverse(centre + reach),
        }
        return cls(pd.DataFrame(columns), measure, null, level, words)

    @property
    def delta(self) -> float | pd.Series:
        """The delta nearest zero at which a limit of the interval crosses the null value.

        It is interpolated, and NaN if the grid has none. With deltas in both arms, there is one
        for each `reference_delta`.
        """
        if not self._two_way:
            return _crossing(self._table, self._null)
        crossings = self._table.groupby(DELTAS[1]).apply(
            _crossing, self._null, include_groups=False
        )
        return crossings.rename(DELTAS[0])

    @property
    def warnings(self) -> tuple[str, ...]:
        """Those of the imputation model and the analyses, which the table repeats."""
        return self._words.warnings

    def tidy(self) -> pd.DataFrame:
        """One row for each `delta` and any `reference_delta`, at full precision."""
        return self._table.copy()

    def export(
        self,
        path: str | PathLike[str],
        *,
        labels: Labels = None,
        digits: int | None = None,
        title: str | None = None,
    ) -> None:
        """Write the table in the format of the path's suffix, as `Estimates.export` does."""
        sheet = self._sheet(Wording.of(labels), digits)
        export_table(self.tidy(), sheet if title is None else replace(sheet, title=title), path)

    def plot(self, *, ax: Axes | None = None, labels: Labels = None) -> Axes:
        """Draw the effect along delta, or a map of p-values for two arms, and return the axes."""
        wording = Wording.of(labels)
        words = self._words
        shown = self._presented(wording)
        if self._two_way:
            return tipping_map(shown, self._null, words.deltas(wording), ax)
        effect = [self._measure.name] if words.visit is None else words.effect(wording)
        crossing = _crossing(self._table, self._null)
        return tipping_curve(shown, self._null, crossing, words.deltas(wording)[0], effect, ax)

    def summary(self) -> Summary:
        """The table, as text that is HTML in a notebook."""
        return display("", {}, [self._sheet(Wording.of(None), None)])

    @property
    def _two_way(self) -> bool:
        return DELTAS[1] in self._table

    def _presented(self, wording: Wording) -> Presented:
        # The reference arm's delta varies slowest, so it comes first.
        count = 1 + self._two_way
        points = self._table[DELTAS[:count][::-1]].to_numpy()
        rows = [Row(tuple(delta_labels(point)), at) for at, point in enumerate(points)]
        factors = tuple(self._words.deltas(wording)[:count][::-1])
        return Presented(self._table, rows, self._measure, self._level, factors, same_units=True)

    def _sheet(self, wording: Wording, digits: int | None) -> Sheet:
        words = self._words
        effect = "" if words.visit is None else f": {' '.join(words.effect(wording))}"
        notes = [
            *map(wording.say, words.notes),
            f"P-values are two-sided, against {self._null:g}.{self._conclusion()}",
            *(f"Warning: {warning}" for warning in words.warnings),
        ]
        return estimates_sheet(self._presented(wording), f"Tipping point{effect}", notes, digits)

    def _conclusion(self) -> str:
        if self._two_way:
            return ""
        crossing = _crossing(self._table, self._null)
        if np.isnan(crossing):
            return " The conclusion is the same at every delta shown."
        return f" The conclusion changes at a delta of about {crossing:.3g}."


def _crossing(table: pd.DataFrame, null: float) -> float:
    deltas = table[DELTAS[0]].to_numpy()
    crossings = []
    for limit in table[["conf_low", "conf_high"]].to_numpy().T - null:
        for at in np.flatnonzero(np.sign(limit[:-1]) * np.sign(limit[1:]) < 0):
            share = limit[at] / (limit[at] - limit[at + 1])
            crossings.append(float(deltas[at] + share * (deltas[at + 1] - deltas[at])))
    return min(crossings, key=abs, default=np.nan)
