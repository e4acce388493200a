"""What a planned study expects: its intervals, power and sample size."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gee.base.errors import DataError, listing
from gee.base.options import whole_number
from gee.base.search import check_probability
from gee.inference.nulls import TWO_SIDED
from gee.report.power_curve import draw_power_curve
from gee.results.arguments import restrictions
from gee.results.estimates import Estimates
from gee.results.nulls import NullValue, read_nulls
from gee.results.plots import Look, Plots
from gee.results.record import Record
from gee.trials.planned import Plan
from gee.trials.power import PlannedTest

if TYPE_CHECKING:
    from matplotlib.axes import Axes

CURVE_POINTS = 16
CURVE_REACHES = 0.95  # The power up to which the curve is drawn.


@dataclass(frozen=True, eq=False, kw_only=True)
class DesignRecord(Record):
    plan: Plan


class Design(Estimates):
    """The estimates, standard errors and df that a planned study expects."""

    record: DesignRecord

    @property
    def n_groups(self) -> int:
        """The number of clusters in the layout."""
        return self.record.plan.clusters

    def power(
        self,
        term: str,
        level: float = 0.95,
        *,
        null: NullValue = None,
        alternative: str = TWO_SIDED,
        clusters: int | None = None,
    ) -> float:
        """The chance that the term's p-value is below 1 − `level`.

        Args:
            term: A coefficient's name, or one equation such as `"treat + 4 * treat:week = 0"`.
            level: For a one-sided test all of 1 − `level` is in one tail, so 0.975 matches a 95%
                interval.
            null: As for `test`: a margin, or a pair for equivalence. `test` may also set it first.
            alternative: `"two-sided"`, `"greater"` or `"less"`.
            clusters: Another number of clusters, in the same mix as the layout's.
        """
        count = self.n_groups if clusters is None else whole_number("clusters", clusters, least=2)
        found = _read_test(self.record, term, level, null, alternative).power(count)
        if np.isnan(found):
            raise DataError(
                f"With {count} clusters, one alone determines {term!r}, so the analysis would have "
                "no standard error. Plan at least two in each arm."
            )
        return found

    def clusters_for(
        self,
        term: str,
        power: float = 0.8,
        level: float = 0.95,
        *,
        null: NullValue = None,
        alternative: str = TWO_SIDED,
        multiple: int | None = None,
    ) -> int:
        """The fewest clusters in all, in the same mix as the layout's, that reach this power.

        It is a `multiple` of a number that by default keeps the ratio of the arms or sequences,
        if that is a simple one.
        The other arguments are those of `power`.
        """
        check_probability("power", power)
        test = _read_test(self.record, term, level, null, alternative)
        step = test.step() if multiple is None else whole_number("multiple", multiple)
        return test.fewest(power, step)

    def _plots(self) -> Plots:
        return {"power": _plot_power} | super()._plots()

    def _summary_table(self, level: float, exponentiate: bool) -> pd.DataFrame:
        table = super()._summary_table(level, exponentiate)
        record = self.record
        tests = [_read_test(record, name, level, None, TWO_SIDED) for name in record.names]
        powers = [test.power_of(record.quantities) for test in tests]
        return table.drop(columns=["t", "z", "p"], errors="ignore").assign(
            power=np.round(powers, 4)
        )


def _read_test(
    record: DesignRecord, term: str, level: float, null: NullValue, alternative: str
) -> PlannedTest:
    contrast, target = restrictions(term, None, record)
    if len(contrast) > 1:
        raise DataError(
            f"Power is for one coefficient or one equation, and {term!r} makes {len(contrast)}. "
            f"Choose from {listing(record.names, 20)}."
        )
    is_chosen = null is not None or alternative != TWO_SIDED
    if target is not None and null is not None:
        raise DataError("An equation holds its own null value. Leave out `null`.")
    if target is not None:
        null = float(target[0])
    nulls = record.nulls if target is None and not is_chosen else ()
    row = int(np.flatnonzero(contrast[0])[0])
    chosen = (nulls and nulls[row]) or read_nulls(record, null, alternative, False)[row]
    assert chosen is not None
    return PlannedTest(record.plan, record.quantities, contrast, chosen, level)


def _plot_power(
    record: DesignRecord,
    look: Look,
    term: str | None = None,
    clusters: Any = None,
    null: NullValue = None,
    alternative: str = TWO_SIDED,
) -> "Axes":
    if term is None:
        raise DataError("Name the term whose power to draw, as in plot(term='treat').")
    test = _read_test(record, term, look.level, null, alternative)
    if clusters is None:
        step = test.step()
        most = max(test.fewest(CURVE_REACHES, step), record.plan.clusters)
        least = max(len(record.names) + 1 if record.plan.request.df == "clusters" else 4, step)
        multiples = np.linspace(least, max(most, least), CURVE_POINTS) / step
        clusters = step * np.unique(np.ceil(multiples).astype(int))
    counts = sorted(whole_number("clusters", each, least=2) for each in np.ravel(clusters).tolist())
    powers = [test.power(count) for count in counts]
    return draw_power_curve(look.ax, counts, powers, look.wording.name(term))
