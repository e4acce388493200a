"""The visits that all partitions share, and whether a structure can count in them."""

from dataclasses import replace

import numpy as np
import pandas as pd

from gee.base.arrays import Array
from gee.base.errors import DataError, listing
from gee.base.parts import Parts
from gee.columns.column import as_labels, in_days, observed_levels
from gee.columns.guesses import near_duplicates
from gee.correlation.structure import Correlation
from gee.data.panel import Panel, shares_schedule
from gee.data.sample import Sample

Placed = tuple[pd.DataFrame, Panel]
UNEVEN = 1.15  # Calendar months differ by 31/28, and count as even.


def find_visits(placed: Parts[Placed]) -> tuple[Parts[Placed], pd.Index, bool]:
    """Panels that number visits alike, those visits, and whether they form a shared schedule."""
    if placed.distributed:
        visits = observed_levels(placed.collect(lambda each: each[1].times.census()))
        placed = placed.map(lambda each: (each[0], replace(each[1], shared_visits=visits)))
    else:
        visits = placed.items[0][1].visits
    counts = placed.collect(
        lambda each: (0, 0, 0) if each[1].time is None else each[1].neighbours()
    )
    return placed, visits, shares_schedule(counts, len(visits))


def check_schedule(
    corr: Correlation, time: str | None, visits: pd.Index, shared: bool
) -> list[str]:
    """Refuse times that are no schedule, and warn of an uneven one."""
    if not shared:
        raise DataError(
            f"corr={corr.name!r} counts in visits, but the subjects share no schedule: {time!r} "
            f"has {len(visits):,} distinct values, and most neighbouring rows are not at "
            "neighbouring ones. Use corr='car1' for elapsed time, or pass a visit column as `time`."
        )
    if not corr.stationary or len(visits) < 3 or visits.dtype.kind not in "iufmM":
        return near_duplicates(str(time), visits)
    gaps = np.abs(np.diff(in_days(visits) if visits.dtype.kind in "mM" else visits.to_numpy(float)))
    if gaps.max() <= UNEVEN * gaps.min():
        return []
    return [
        f"The visits of {time!r} are unevenly spaced ({listing(visits)}), but corr={corr.name!r} "
        "counts each step as one. For correlation that decays in elapsed time, use corr='car1'."
    ]


def arrange(sample: Sample, corr: Correlation, only: Array | None) -> tuple[Array, Array | None]:
    """The order of the sample's rows (or of `only` those) in blocks, and their positions."""
    panel, user = sample.panel, f"corr={corr.name!r}"
    positions = None
    if corr.axis in ("visit", "time"):
        order = panel.chronological
        positions = sample.take(panel.visit if corr.axis == "visit" else panel.elapsed())
    elif corr.axis == "subgroup":
        positions = as_labels(sample.table[corr.subgroup]).codes
        order = panel.order_by(positions[sample.position])
    else:
        order = panel.order_by(None)
    if sample.kept is not None:
        order = order[sample.position[order] >= 0]
    if corr.axis in ("visit", "time") and corr.distinct:
        panel.require_distinct(order, user)
    if sample.kept is not None:
        order = sample.position[order]
    return order if only is None else order[only[order]], positions
