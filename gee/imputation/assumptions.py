"""What the user assumes of outcomes after dropout: a strategy, a reference arm and a delta."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from gee.base.arrays import Array
from gee.base.errors import DataError, listing, show
from gee.base.options import choose
from gee.columns.frames import column_names
from gee.imputation.trial import Trial

STRATEGIES = {
    "mar": "missing at random",
    "jump_to_reference": "jump to reference",
    "copy_reference": "copy reference",
    "copy_increments": "copy increments in reference",
}


@dataclass(frozen=True, eq=False)
class Arms:
    """Each subject's code into the `levels` of the column `name`."""

    name: str
    codes: Array
    levels: pd.Index

    @classmethod
    def of(cls, trial: Trial, name: Any) -> "Arms":
        if not isinstance(name, str):
            raise DataError("`arm` must name the column of the arms, as in arm='treat'.")
        codes, levels = trial.per_subject(name)
        if codes.min() < 0:
            subject = show(trial.subjects[codes.argmin()])
            raise DataError(f"Subject {subject} has no value of {name}. Fill it in.")
        return cls(name, codes, levels)

    def code(self, level: Any, argument: str) -> int:
        return place_of(level, self.levels, argument, f"level of {self.name}")


def place_of(value: Any, known: pd.Index, argument: str, what: str) -> int:
    listed = known.tolist()
    if not pd.api.types.is_scalar(value) or pd.isna(value) or value not in listed:
        raise DataError(
            f"`{argument}` has {show(value)}, which is not a {what}. Choose from {listing(known)}."
        )
    return listed.index(value)


def read_strategies(trial: Trial, strategy: Any) -> Array:
    """Each subject's key in `STRATEGIES`."""
    is_column = isinstance(strategy, str) and strategy in column_names(trial.frame)
    if _is_by_id(strategy) or (is_column and strategy.lower() not in STRATEGIES):
        codes, values = _by_subject(trial, strategy, "strategy")
        names = [choose("strategy", value, STRATEGIES) for value in values]
        return np.array([*names, "mar"])[codes]
    return np.full(len(trial.subjects), choose("strategy", strategy, STRATEGIES))


def read_references(trial: Trial, arms: Arms, reference: Any, needed: Array) -> Array:
    """Each subject's reference arm, as a code. It is the subject's own where none is `needed`."""
    is_column = isinstance(reference, str) and reference in column_names(trial.frame)
    if reference is None:
        found = np.full(len(needed), -1)
    elif _is_by_id(reference) or (is_column and reference not in arms.levels.tolist()):
        codes, values = _by_subject(trial, reference, "reference")
        found = np.array([*(arms.code(value, "reference") for value in values), -1])[codes]
    else:
        found = np.full(len(needed), arms.code(reference, "reference"))
    if (lacking := needed & (found < 0)).any():
        raise DataError(
            f"The strategy of subject {show(trial.subjects[lacking][0])} needs `reference`, the "
            f"arm to follow after dropout: one of {listing(arms.levels)}."
        )
    return np.where(needed, found, arms.codes)


def read_delta(trial: Trial, arm: Any, delta: Any) -> Array:
    """What to add to each (subject, visit)."""
    if not _is_by_id(delta):
        return trial.after_last * _number(0 if delta is None else delta)
    arms = Arms.of(trial, arm)
    table = np.zeros((len(arms.levels), len(trial.visits)))
    for level, given in delta.items():
        if isinstance(level, tuple) and len(level) == 2:
            level, given = level[0], {level[1]: given}
        table[arms.code(level, "delta")] += _by_visit(trial.visits, given)
    return trial.after_last * table[arms.codes]


def _by_visit(visits: pd.Index, given: Any) -> Array:
    if _is_by_id(given):
        values = np.zeros(len(visits))
        for visit, value in given.items():
            values[place_of(visit, visits, "delta", "visit")] = _number(value)
        return values
    if not pd.api.types.is_list_like(given):
        return np.full(len(visits), _number(given))
    if len(given) != len(visits):
        raise DataError(f"A list in `delta` needs a number for each visit: {listing(visits, 20)}.")
    return np.array([_number(value) for value in given])


def _number(value: Any) -> float:
    if isinstance(value, Real) and not isinstance(value, bool) and np.isfinite(float(value)):
        return float(value)
    raise DataError(
        "`delta` takes a finite number, or a dict by arm such as {'drug': 2} or, by visit too, "
        f"{{'drug': {{4: 1, 6: 2}}}}. It has {value!r:.60}."
    )


def _is_by_id(given: Any) -> bool:
    return isinstance(given, Mapping | pd.Series)


def _by_subject(trial: Trial, given: Any, argument: str) -> tuple[Array, pd.Index]:
    """From a column's name, or a dict by id: codes into some values, or −1."""
    if isinstance(given, str):
        return trial.per_subject(given)
    rows = trial.fit.study.selection.given.index
    if isinstance(given, pd.Series) and (given.index.equals(rows) or not given.index.is_unique):
        raise DataError(
            f"`{argument}` has a value for each row. Make it a column, and pass its name."
        )
    by_id = dict(given.items())
    known = {*trial.subjects, *trial.left_out}
    if unknown := [subject for subject in by_id if subject not in known]:
        raise DataError(
            f"`{argument}` has {show(unknown[0])}, which is not a subject. The ids are such as "
            f"{listing(trial.subjects, 3)}."
        )
    return pd.factorize(pd.Series([by_id.get(subject) for subject in trial.subjects], dtype=object))
