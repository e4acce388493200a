"""Plots of estimates, from their record."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from inspect import signature
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gee.base.arrays import Array
from gee.base.errors import DataError, listing
from gee.base.options import choose
from gee.report.estimates import Measure
from gee.report.forest import Entry, forest
from gee.results.arguments import restrictions
from gee.results.labels import only_rows, shared_ratio
from gee.results.presentation import present
from gee.results.record import Record
from gee.results.wording import Wording

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Plots = dict[str, Callable[..., "Axes"]]  # Each takes a record, a `Look` and its own options.


@dataclass(frozen=True)
class Look:
    """The arguments that every kind of plot takes."""

    ax: "Axes | None"
    level: float
    exponentiate: bool
    wording: Wording


def draw(
    plots: Plots, kind: str | None, record: Record, look: Look, options: Mapping[str, Any]
) -> "Axes":
    kind = next(iter(plots)) if kind is None else choose("kind", kind, plots)
    accepted = list(signature(plots[kind]).parameters)[2:]
    if unknown := [name for name in options if name not in accepted]:
        raise DataError(
            f"plot({kind!r}) does not take {listing(unknown)}. "
            f"Its options are: {listing(accepted) or 'none'}."
        )
    return plots[kind](record, look, **options)


def plot_forest(
    record: Record,
    look: Look,
    terms: Any = None,
    intercept: bool = False,
    name: str = "",
    numbers: bool = True,
    digits: int | None = None,
) -> "Axes":
    chosen = np.arange(len(record.names))
    if terms is not None:
        matrix, _ = restrictions(terms, None, record)
        chosen = np.flatnonzero(matrix.any(axis=0))
    shown = present(record, look.level, look.exponentiate, look.wording, headed=False)
    if record.measures:
        shown = replace(shown, measure=_common_ratio(record, chosen) or shown.measure)
    if terms is not None:
        shown = replace(shown, rows=only_rows(shown.rows, set(chosen.tolist())))
    elif not intercept:
        shown = shown.without_baseline()
    return forest(Entry(shown, str(name), numbers, digits), look.ax)


def _common_ratio(record: Record, rows: Array) -> Measure | None:
    """What these rows of a combined result are, if they are ratios."""
    measures = [record.measures[row] for row in rows]
    ratio = shared_ratio(measures)
    if not ratio and any(each and each.is_ratio for each in measures):
        raise DataError(
            "Ratios and differences cannot share an axis, as no effect is 1 for one and 0 for the "
            "other. Plot each kind on its own, with `terms` to name its results."
        )
    return ratio


def axis_values(times: pd.Index, name: str, wording: Wording) -> pd.Index:
    if times.dtype.kind in "iufM":
        return times
    if times.dtype.kind == "m":
        return times / pd.Timedelta(days=1)
    return pd.Index([wording.level(name, time) for time in times])
