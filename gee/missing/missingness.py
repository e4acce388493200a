"""`gee.missingness`."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gee.base.arrays import Array
from gee.base.errors import DataError, show
from gee.columns.column import read_column, read_labels
from gee.columns.frames import as_frame
from gee.columns.guesses.missing_codes import refuse_missing_outcomes
from gee.columns.labels import Labels
from gee.data.attendance import attendance
from gee.data.recipe import read_recipe
from gee.data.sample import panel_of
from gee.missing.patterns import Patterns
from gee.missing.result import Missingness

MAX_ARMS = 100


def missingness(
    data: object,
    outcome: str,
    *,
    groups: ArrayLike,
    time: ArrayLike,
    by: ArrayLike | None = None,
    subject: ArrayLike | None = None,
) -> Missingness:
    """Who was seen at which visit. An absent row and a missing outcome both count as missed.

    Args:
        data: Any table in memory, with a row for each subject and visit.
        outcome: The outcome's column.
        groups: The subject: a column name, a list of names, or an array.
        time: The visit. The schedule is its distinct values at which anyone has an outcome.
        by: A column that is constant in each subject, such as the arm.
        subject: What tells the subjects of a cluster apart, where `groups` is a site or the like.
    """
    if groups is None or time is None or not isinstance(outcome, str):
        raise DataError(
            "missingness() needs the outcome's column name, `groups` for the subject and `time` "
            "for the visit."
        )
    recipe, frame = read_recipe(
        f"`{outcome}` ~ 1", data, {}, groups=groups, time=time, subgroup=by, subject=subject
    )
    frame = as_frame(frame)
    has_outcome = _has_outcome(recipe.series(frame, outcome), outcome)
    panel = panel_of(frame, recipe).by_subject
    advice = "For subjects within clusters, name them in `subject`."
    visits = attendance(panel, has_outcome, "missingness()", advice)

    # A subject who never came has no time either, but belongs in every denominator.
    never_seen = np.setdiff1d(_without_outcome(panel.ids, has_outcome), visits.subjects)
    subjects = np.append(visits.subjects, never_seen)
    measured = visits.is_measured | ~visits.seen.any()
    seen = np.pad(visits.seen.compress(measured, axis=1), [(0, len(never_seen)), (0, 0)])
    rows_used = len(panel.chronological) + np.isin(panel.ids.codes, never_seen).sum()

    arm = np.zeros(len(subjects), int)
    arms: list[object] = ["All"]
    by_name = None
    if recipe.subgroups:
        if len(recipe.subgroups) > 1:
            raise DataError("`by` takes one column. Make one of their combinations.")
        (name,) = recipe.subgroups
        arm, arms = _arms(panel.ids, subjects, recipe.series(frame, name), name)
        by_name = by if isinstance(by, str) else "group"
    return Missingness(
        _patterns=Patterns.count(seen, arm),
        _visits=panel.visits[measured],
        _arms=arms,
        _outcome=outcome,
        _time=time if isinstance(time, str) else "time",
        _by=by_name,
        _rows_left_out=len(frame) - int(rows_used),
    )


def _has_outcome(column: pd.Series, name: str) -> Array:
    values, missing = read_column(column, sort=False)
    if isinstance(values, Labels):
        used = values.levels[values.census().codes]
        refuse_missing_outcomes(name, used.astype(str).str.strip())
    return np.ones(len(column), bool) if missing is None else ~missing


def _without_outcome(ids: Labels, has_outcome: Array) -> Array:
    """The codes of the subjects who have rows, but no outcome in any."""
    known = ids.codes >= 0
    rows = np.bincount(ids.codes[known])
    outcomes = np.bincount(ids.codes[known], has_outcome[known])
    return np.flatnonzero((rows > 0) & (outcomes == 0))


def _arms(ids: Labels, subjects: Array, column: pd.Series, name: str) -> tuple[Array, list[object]]:
    """Each subject's arm as a code, from whichever of their rows have one, and the arms."""
    labels = read_labels(name, column)
    known = (ids.codes >= 0) & (labels.codes >= 0)
    subject_of_row = ids.codes[known]
    level_of_row = labels.codes[known]
    levels = [*labels.levels.tolist(), "(missing)"]
    level_of_subject = np.full(len(ids.levels), len(levels) - 1)
    level_of_subject[subject_of_row] = level_of_row
    changes = level_of_subject[subject_of_row] != level_of_row
    if changes.any():
        subject = ids.levels[subject_of_row[changes.argmax()]]
        raise DataError(
            f"`by` must be constant in each subject, but {name!r} changes in subject "
            f"{show(subject)}. Pass a baseline column, such as the arm."
        )
    present, arm = np.unique(level_of_subject[subjects], return_inverse=True)
    if len(present) > MAX_ARMS:
        raise DataError(
            f"{name!r} has {len(present):,} levels, and `by` takes up to {MAX_ARMS}. "
            "Group its values first, as with pd.cut."
        )
    return arm, [levels[code] for code in present]
