"""A question about means, answered for each data set of a result and labelled."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from gee.base.arrays import Array
from gee.base.cores import borrow_cores
from gee.base.options import choose
from gee.inference.means.answer import Answer, answer, answer_at_draws
from gee.inference.means.population import not_in_every_imputation
from gee.inference.means.question import Plan, Question
from gee.inference.means.seen import seen_in_cells
from gee.inference.means.times import is_time
from gee.inference.regression import Regression
from gee.inference.response import SCALES
from gee.results.estimand import Estimand
from gee.results.labels import CATEGORY, CONTRAST, by_text, outcome_label
from gee.results.means import Means
from gee.results.means_record import MEASURES, MeansRecord, cell_names, estimate_members
from gee.results.record import Record
from gee.results.traces import Draws, draws_as_rows, label_draws
from gee.results.wording import name_of, phrase

_LONE = (
    "For a subgroup that lies in one cluster, the interval treats its covariates as fixed, as one "
    "cluster cannot show how they vary between samples."
)


def margins(
    record: Record, question: Question, scale: str, covariates: str, draws: Draws
) -> Means | xr.Dataset:
    scale = choose("scale", scale, SCALES)
    random = choose("covariates", covariates, ["random", "fixed"]) == "random"
    models = [model.on(scale) for model in record.regressions()]
    model = models[0]
    with borrow_cores(), np.errstate(all="ignore"):
        plan = question.plan(model)
        answers = [answer(question, plan, each, random) for each in models]
        filled = _filled(answers, plan)
        keys = _keys(plan, model.response.categories)[filled].reset_index(drop=True)
        if draws is not None:
            shape, betas = draws_as_rows(draws, record.names)
            values = np.mean(
                [
                    answer_at_draws(question, plan, each, found, betas)
                    for each, found in zip(models, answers, strict=True)
                ],
                axis=0,
            )
            return label_draws(values.reshape(*shape, -1), cell_names(keys))
    response = model.response
    parts = [each.quantities.take(np.flatnonzero(filled)) for each in answers]
    kind = _kind(question, model)
    outcome = outcome_label(response)
    times = (name for name in plan.cells.settings if is_time(model, name))
    time = next(times, model.selection.recipe.time)
    column = dict(zip(plan.cells.keys, keys, strict=False))
    title = phrase("Marginal means of ", outcome, by_text(keys))
    if question.slope:
        title = phrase("Average slope of ", outcome, " in ", name_of(question.slope), by_text(keys))
    members = estimate_members(keys, parts, record.pooling, None)
    seen = seen_in_cells(question, plan, time, models, [each.population for each in answers])
    cell_of_mean = np.flatnonzero(filled) // (len(response.categories) or 1)
    return Means(
        MeansRecord(
            **members,
            title=title,
            model=record.model,
            about=record.about,
            estimand=Estimand.of(question, plan, model, answers[0], bool(record.pooling)),
            statistics=record.counts,
            warnings=record.all_warnings,
            response=response,
            measure=MEASURES[kind],
            exponentiable=scale == "link" or response.link.name == "identity",
            pooling=record.pooling,
            groups=record.groups,
            kind=kind,
            factors=tuple(column[name] for name in plan.compared),
            levels={column.get(name, name): each for name, each in plan.cells.levels.items()},
            listed=tuple(question.given(model)),
            unadjusted=plan.unadjusted,
            slope=question.slope,
            time=time,
            notes=(_LONE,) if answers[0].lone else (),
            source=np.array([members["quantities"].values, members["quantities"].se]),
            seen=seen and seen.take(cell_of_mean),
        )
    )


def _filled(answers: list[Answer], plan: Plan) -> Array:
    filled = answers[0].filled
    if any((each.filled != filled).any() for each in answers):
        raise not_in_every_imputation(plan.splits)
    return filled


def _kind(question: Question, model: Regression) -> str:
    if question.slope:
        return "slope"
    if model.response.is_probability:
        return "probability"
    return "mean" if model.response.scale == "response" else "link"


def _keys(plan: Plan, categories: list[Any]) -> pd.DataFrame:
    taken = [CONTRAST, CATEGORY] if categories else [CONTRAST]
    keys = plan.cells.keys.rename(columns={name: f"{name}_" for name in taken})
    if not categories:
        return keys
    repeated = keys.loc[keys.index.repeat(len(categories))].reset_index(drop=True)
    return repeated.assign(**{CATEGORY: categories * len(keys)})
