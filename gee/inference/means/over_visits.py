"""One mean over all visits, in which each counts alike however many subjects have left."""

from dataclasses import dataclass, replace

import numpy as np

from gee.base.arrays import Array
from gee.base.errors import DataError
from gee.inference.means.overlap import require_overlap
from gee.inference.means.question import Plan, Question
from gee.inference.means.times import is_time
from gee.inference.regression import Regression


@dataclass(frozen=True, eq=False)
class ByVisit:
    """A question asked at each visit, with the `weights` that average its cells over them."""

    question: Question
    plan: Plan
    weights: Array


def by_visit(question: Question, plan: Plan, model: Regression) -> ByVisit | None:
    """None where the mean is over the rows as they are."""
    if not model.covers_missed_visits or question.weights is not None:
        return None
    times = [name for name in model.response.design.formula.covariates if is_time(model, name)]
    named = [*plan.cells.settings, *plan.splits]
    if len(times) != 1 or any(is_time(model, name) for name in named):
        return None
    (time,) = times
    population = question.rows(model, plan.cells.settings, times)
    if not population.sampled:
        return None
    visits = population.find_subgroups(times, times).levels[time]
    if len(visits) < 2:
        return None
    try:
        require_overlap(model, times, list(plan.splits))
    except DataError:  # Another variable follows the visit, such as the day, so it cannot be set.
        return None

    at_each = replace(question, at={**(question.at or {}), time: visits})
    finer = at_each.plan(model)
    # The visit is the last variable that is set, so it varies fastest among the settings.
    same_setting = plan.cells.setting[:, None] == finer.cells.setting // len(visits)
    same_subgroup = plan.cells.subgroup[:, None] == finer.cells.subgroup
    return ByVisit(at_each, finer, np.where(same_setting & same_subgroup, 1 / len(visits), 0))
