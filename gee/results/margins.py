"""A question about means, answered for each data set of a result and labelled."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from gee.base.cores import borrow_cores
from gee.base.errors import show
from gee.base.options import choose
from gee.formula.outcome_scale import outcome_scale
from gee.inference.means.answer import Answer, answer, answer_at_draws
from gee.inference.means.population import not_in_every_imputation
from gee.inference.means.question import Plan, Question
from gee.inference.regression import Regression
from gee.inference.response import SCALES
from gee.results.estimates import label_draws
from gee.results.labels import CATEGORY, CONTRAST, outcome_label
from gee.results.means import MEASURES, Means, MeansRecord, cell_names, estimate_members
from gee.results.record import Record
from gee.results.traces import draws_as_rows

_LONE = (
    "A subgroup that lies in one cluster is described as it is: its interval has no part for the "
    "sampling of its covariates."
)


def margins(
    record: Record, question: Question, scale: str, covariates: str, draws: Any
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
    time = model.selection.recipe.time
    column = dict(zip(plan.cells.keys, keys, strict=False))
    title = f"Marginal means of {outcome}"
    if question.slope:
        title = f"Average slope of {outcome} in {question.slope}"
    return Means(
        MeansRecord(
            **estimate_members(keys, parts, record.pooling, None),
            title=title,
            model=record.model,
            about=_about(record, question, plan, model, answers[0]),
            statistics=record.counts,
            warnings=record.warnings,
            response=response,
            measure=MEASURES[kind],
            exponentiable=scale == "link" or response.link.name == "identity",
            pooling=record.pooling,
            groups=record.groups,
            kind=kind,
            factors=tuple(column[name] for name in plan.compared),
            unadjusted=plan.unadjusted,
            slope=question.slope,
            time=time,
            notes=(_LONE,) if answers[0].lone else (),
        )
    )


def _filled(answers: list[Answer], plan: Plan) -> Any:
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


def _about(
    record: Record, question: Question, plan: Plan, model: Regression, found: Answer
) -> dict[str, str]:
    response = model.response
    formula = response.design.formula
    about = {"Model": formula.text, "Averaged over": _rows(record, question, model, found)}
    if found.population and (weights := found.population.weighting.describe()):
        about["Weighted by"] = weights
    if plan.splits:
        names = " and ".join(plan.splits)
        about["Subgroups"] = f"{names}, each over its own rows, and not adjusted for each other"
    about["Scale"] = response.scale
    if outcome_scale(formula).transformed and not response.categories:
        about["Scale"] += f", which is that of {response.outcome.text}"
    if plan.fixed:
        about["At"] = ", ".join(f"{name} = {show(value)}" for name, value in plan.fixed.items())
    return about


def _rows(record: Record, question: Question, model: Regression, found: Answer) -> str:
    population = found.population
    if population is None:
        return "an equal-weight grid, on the link scale"
    if not population.sampled:
        return "the rows of another table, taken as fixed"
    rows = "the rows of each imputed data set" if record.pooling else model.rows_text
    if population.condition:
        text = question.population
        rows += f" where {text}" if isinstance(text, str) else " that were chosen"
    return rows if found.random else f"{rows}, taken as fixed"
