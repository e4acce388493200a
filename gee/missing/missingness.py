"""`gee.missingness`."""

from typing import Any

import numpy as np
import pandas as pd

from gee.base.arrays import Array
from gee.base.errors import DataError, show
from gee.columns.column import as_labels, read_column
from gee.columns.frames import as_frame
from gee.data.attendance import Attendance, attendance
from gee.data.recipe import read_recipe
from gee.data.sample import panel_of
from gee.missing.result import Missingness

MAX_ARMS = 100


def missingness(data: Any, outcome: str, *, groups: Any, time: Any, by: Any = None) -> Missingness:
    """Who was seen at which visit. An absent row and a missing outcome both count as missed.

    Args:
        data: Any table in memory, with a row for each subject and visit.
        outcome: The outcome's column.
        groups: The subject: a column name, a list of names, or an array.
        time: The visit. The schedule is its distinct values over the whole data.
        by: A column that is constant in each subject, such as the arm.
    """
    if groups is None or time is None or not isinstance(outcome, str):
        raise DataError(
            "missingness() needs the outcome's column name, `groups` for the subject and `time` "
            "for the visit."
        )
    recipe, frame = read_recipe(f"`{outcome}` ~ 1", data, {}, groups=groups, time=time, subgroup=by)
    frame = as_frame(frame)
    _, missing = read_column(recipe.series(frame, outcome), sort=False)
    panel = panel_of(frame, recipe)
    has_outcome = np.ones(len(frame), bool) if missing is None else ~missing
    visits = attendance(panel, has_outcome, "missingness()")
    arm, arms = np.zeros(len(visits.seen), int), ["All"]
    if recipe.subgroup:
        arm, arms = _arms(visits, recipe.series(frame, recipe.subgroup), recipe.subgroup)
    return Missingness(
        _visits=visits,
        _arm=arm,
        _arms=arms,
        _outcome=outcome,
        _time=time if isinstance(time, str) else "time",
        _by=recipe.subgroup and (recipe.subgroup if isinstance(by, str) else "group"),
        _unplaced=len(frame) - len(panel.chronological),
    )


def _arms(visits: Attendance, column: pd.Series, name: str) -> tuple[Array, list[Any]]:
    """Each subject's level, from whichever of their rows have one."""
    labels = as_labels(*read_column(column))
    codes = np.where(visits.row >= 0, labels.codes[visits.row], -1)
    arm = codes.max(axis=1)
    if (changes := ((codes >= 0) & (codes != arm[:, None])).any(axis=1)).any():
        subject = visits.panel.ids.levels[visits.subjects[changes.argmax()]]
        raise DataError(
            f"`by` must be constant in each subject, but {name!r} changes in subject "
            f"{show(subject)}. Pass a baseline column, such as the arm."
        )
    levels = [*labels.levels.tolist(), "(missing)"]
    present, arm = np.unique(arm % len(levels), return_inverse=True)
    if len(present) > MAX_ARMS:
        raise DataError(
            f"{name!r} has {len(present):,} levels, and `by` takes up to {MAX_ARMS}. "
            "Group its values first, as with pd.cut."
        )
    return arm, [levels[code] for code in present]
