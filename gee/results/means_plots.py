"""Means over time, and contrasts against a reference as a curve."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import pandas as pd

from gee.base.errors import DataError, listing
from gee.base.options import choose
from gee.columns.guesses.labels import no_order
from gee.inference.means.contrasts import Contrast
from gee.report.axes import MAX_TICKS
from gee.report.courses import Course, NumbersSeen, draw_course
from gee.report.estimates import Presented
from gee.results.labels import CATEGORY, CONTRAST, label_for
from gee.results.means_record import MeansRecord
from gee.results.plots import Look, axis_values
from gee.results.presentation import compared_numbers, present
from gee.results.wording import Wording

if TYPE_CHECKING:
    from matplotlib.axes import Axes

LEAST_CURVE = 3  # Fewer values of a number make no curve unless it is asked for.


def is_course(record: MeansRecord) -> bool:
    """Whether a line says more than a forest plot: for means over time, or a dose's contrasts."""
    x = _default_x(record)
    compared = compared_numbers(record)
    if x in compared:
        is_dose = not _is_factor(record, x) and len(set(compared[x])) >= LEAST_CURVE
        return is_dose and len(_references(record, x)) == 1
    return x is not None and not record.has_no_effect_value and not record.lacks_order(x)


def plot_course(
    record: MeansRecord,
    look: Look,
    x: str | None = None,
    intervals: str | None = None,
    counts: bool = True,
) -> "Axes":
    x = x or _default_x(record)
    variables = {**record.keys, **compared_numbers(record)}
    if x is None or x not in variables:
        raise DataError(
            f"Trajectories need `x`, the variable to draw along: one of {listing(variables)}."
            if variables
            else "Trajectories need means at several times, as from means(by='visit')."
        )
    if x == record.time and record.lacks_order(x):
        raise no_order("A trajectory", x, record.levels[x])
    wording = look.wording
    shown = present(record, look.level, look.exponentiate, wording)
    values = axis_values(pd.Index(list(variables[x])), x, wording)
    others = [name for name in record.keys if name != x]
    course = Course(
        x=values,
        series=_series(record, shown, others),
        x_label=wording.name(x),
        y_label=_quantity(record, shown, wording),
        series_label=_series_label(record, shown, others),
        bars=_has_bars(record, x, values, intervals),
    )
    if x not in record.keys:
        course = _against_reference(course, record, shown, x, wording)
    elif counts and x == record.time and values.nunique() <= MAX_TICKS:
        course = replace(course, seen=_numbers_seen(record, shown, others, wording))
    return draw_course(shown, course, look.ax)


def _default_x(record: MeansRecord) -> str | None:
    """A dose that is compared; the fit's `time`; or else the number with the most values."""
    compared = compared_numbers(record)
    variables = {**record.keys, **compared}
    sizes = {name: len(set(values)) for name, values in variables.items()}
    numeric = [
        name
        for name, values in variables.items()
        if sizes[name] >= LEAST_CURVE and values.dtype.kind in "iufmM" and name != CATEGORY
    ]
    doses = [name for name in numeric if name in compared and not _is_factor(record, name)]
    if not doses and sizes.get(record.time or "", 0) > 1:
        return record.time
    return max(doses or numeric, key=sizes.__getitem__, default=None)


def _is_factor(record: MeansRecord, name: str) -> bool:
    return any(name in each.labelled for each in record.response.design.formula.factors.values())


def _has_bars(record: MeansRecord, x: str, values: pd.Index, intervals: str | None) -> bool:
    if intervals is not None:
        return choose("intervals", intervals, ["bars", "band"]) == "bars"
    is_discrete = x == record.time or _is_factor(record, x) or values.dtype.kind not in "iufM"
    return is_discrete and values.nunique() <= MAX_TICKS


def _series(record: MeansRecord, shown: Presented, names: Sequence[str]) -> list[str]:
    positions = [list(record.keys).index(name) for name in names]
    return [", ".join(row.trail[at] for at in positions) for row in shown.rows]


def _series_label(record: MeansRecord, shown: Presented, names: Sequence[str]) -> str:
    return ", ".join(shown.factors[list(record.keys).index(name)] for name in names)


def _quantity(record: MeansRecord, shown: Presented, wording: Wording) -> str:
    outcome = wording.say(label_for(shown.measure, record.response))
    if record.slope:
        outcome = f"{outcome} in {wording.name(record.slope)}"
    is_difference = record.compared and not shown.measure.is_ratio
    return f"{shown.measure.name} {'in' if is_difference else 'of'} {outcome}"


def _numbers_seen(
    record: MeansRecord, shown: Presented, others: list[str], wording: Wording
) -> NumbersSeen | None:
    if record.seen is None or record.numbers_seen is None:
        return None
    counted = [name for name in others if name in record.seen.variables]
    counts = record.seen_text(wording)
    heading = counts[:1].upper() + counts[1:]
    return NumbersSeen(heading, record.numbers_seen, _series(record, shown, counted))


def _references(record: MeansRecord, x: str) -> set[Any]:
    steps = (step for contrast in record.keys[CONTRAST] for step in contrast.steps)
    return {step.second[0] for step in steps if step.over == (x,)}


def _against_reference(
    course: Course, record: MeansRecord, shown: Presented, x: str, wording: Wording
) -> Course:
    """The comparison in `x` becomes the axis, and the series are what is left of the contrast."""
    reference, *more = _references(record, x)
    if more:
        raise DataError(f"A curve in {x} needs one reference. Use contrast(reference=...).")
    others = [name for name in record.keys if name != CONTRAST]
    rests = [tuple(s for s in each.steps if s.over != (x,)) for each in record.keys[CONTRAST]]
    contrasts = [wording.level(CONTRAST, Contrast(rest)) if rest else "" for rest in rests]
    pairs = zip(contrasts, _series(record, shown, others), strict=True)
    return replace(
        course,
        series=[", ".join(filter(None, pair)) for pair in pairs],
        series_label=_series_label(record, shown, [CONTRAST, *others] if any(rests) else others),
        x_label=f"{course.x_label}, against {wording.level(x, reference)}",
        origin=reference,
    )
