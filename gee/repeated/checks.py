"""What an MMRM needs of its arguments and its data."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gee.base.arrays import Array
from gee.base.errors import ConvergenceError, DataError, show
from gee.correlation.unstructured import MAX_VISITS
from gee.data.blocks import Block
from gee.data.sample import Sample
from gee.data.schedule import Schedule
from gee.data.selection import Selection
from gee.data.study import Study
from gee.repeated.matrices import Matrices
from gee.repeated.structures import VisitStructure
from gee.repeated.subjects import arms_of
from gee.sandwich.estimators import Request

MAX_PARAMETERS = 2_500
MAX_WIDTH = 6_000  # Visits times coefficients, whose square is held in memory for each arm.
LEAST_ALIKE = 5  # Fewer equal outcomes at a visit may be chance.
_USER = "an MMRM"


def require_arguments(
    groups: Any,
    time: Any,
    by: Any,
    weights: Any,
    weight_kind: str | None,
    request: Request,
    flags: Mapping[str, Any],
) -> str | None:
    """The kind of the weights, or an error."""
    if groups is None or time is None:
        raise DataError("An MMRM needs `groups` for the subject and `time` for the visit.")
    for name, value in flags.items():
        if not isinstance(value, bool | np.bool_):
            raise DataError(f"{name} must be True or False, not {value!r}.")
    if not isinstance(by, str | None):
        raise DataError("`by` must be the name of one column, such as the arm.")
    if request.cov == "kr" and not flags["reml"]:
        raise DataError(
            "Kenward and Roger's covariance needs REML. With reml=False, pass cov='naive'."
        )
    if weight_kind != (None if weights is None else "precision"):
        raise DataError(
            "An MMRM takes only inverse variances as `weights`, with weight_kind='precision'. For "
            "weights of another kind, use gee.fit."
        )
    return weight_kind


def checked_schedule(selection: Selection, structure: VisitStructure) -> Selection:
    """The selection with any warnings about its visits, which the subjects must share."""

    def require_distinct(sample: Sample) -> None:
        order = sample.panel.chronological
        sample.panel.require_distinct(order[sample.position[order] >= 0], _USER)

    panels = selection.samples.map(lambda sample: sample.panel)
    schedule = Schedule(selection.recipe.time, selection.visits, panels)
    schedule.require_shared("An MMRM")
    warnings = schedule.check_for(structure)
    selection.samples.collect(require_distinct)
    return replace(selection, warnings=(*selection.warnings, *warnings))


def matrices_for(
    study: Study, structure: VisitStructure, by: str | None, equal_variances: bool
) -> Matrices:
    """The matrices over the visits that have an outcome, or an error if they are too large."""
    schedule = study.selection.visits

    def count(block: Block) -> Array:
        return np.bincount(block.layout.positions.ravel(), minlength=len(schedule))

    used = np.flatnonzero(study.blocks.tally(count))
    if len(used) > MAX_VISITS:
        raise DataError(
            f"An MMRM takes up to {MAX_VISITS} visits, and {study.selection.recipe.time!r} has "
            f"{len(used):,}. Pass a visit column as `time`, or use gee.fit."
        )
    _refuse_constant_visit(study, used[0])
    matrices = Matrices(structure, schedule, used, equal_variances, by, _arms(study, by))
    n_arms, each = matrices.shape
    if n_arms * each > MAX_PARAMETERS:
        raise DataError(
            f"The {n_arms:,} levels of {by} would have {n_arms * each:,} parameters of their "
            f"covariances; the limit is {MAX_PARAMETERS:,}. Leave out `by`, or simplify `corr`."
        )
    width = len(study.design.names)
    if len(used) * width * np.sqrt(n_arms) > MAX_WIDTH:
        raise DataError(
            f"{width:,} coefficients at {len(used)} visits are past the limit of "
            f"{MAX_WIDTH / np.sqrt(n_arms):,.0f} for their product. Use fewer terms, or gee.fit."
        )
    return matrices


def _refuse_constant_visit(study: Study, visit: int) -> None:
    """Even with one variance for all visits, such rows would shrink every standard error."""

    def outcomes(block: Block) -> Counter[float]:
        layout = block.layout
        y = layout.fold(block.y)[(layout.positions == visit) & layout.fold(block.observed())]
        return Counter(y[:LEAST_ALIKE].tolist() if (y == y[:1]).all() else [y.min(), y.max()])

    found = study.blocks.total(outcomes)
    if len(found) == 1 and found.total() >= LEAST_ALIKE:
        raise ConvergenceError(
            "The data cannot determine the variance at the visit "
            f"{show(study.selection.visits[visit])}: every outcome is {show(next(iter(found)))}, "
            "as with a change that is always zero at baseline. Drop those rows."
        )


def _arms(study: Study, by: str | None) -> pd.Index:
    if study.dispersion is None:
        return pd.RangeIndex(1)

    def changing(block: Block) -> list[object]:
        arms = block.layout.fold(arms_of(block))
        return list(block.labels[block.clusters[(arms != arms[0]).any(axis=0)][:1]])

    if subjects := study.blocks.total(changing):
        raise DataError(
            f"by={by!r} changes within subjects, such as {show(subjects[0])}, but a subject can "
            "have only one matrix. Name a column such as the arm."
        )
    (coding,) = study.dispersion.design.codings.values()
    assert coding.levels is not None
    return coding.levels
