"""The model for staying in a study."""

from collections import Counter
from dataclasses import replace

import pandas as pd

from gee.base.errors import DataError, SeparationError
from gee.correlation.independence import Independence
from gee.data.reader import any_missing
from gee.data.recipe import Recipe
from gee.data.sample import panel_of, read_columns
from gee.data.selection import Selection, select_rows
from gee.data.study import Study, build_study
from gee.families.links import LOGIT
from gee.families.scalar import Binomial
from gee.marginal.model import Model
from gee.marginal.solution import MarginalSolution
from gee.results.fitted import announced
from gee.results.formula_fit import MarginalFit
from gee.results.gee import GEEResult
from gee.results.marginal_fit import marginal_fit
from gee.sandwich.estimators import Request
from gee.weighting.completion import Completion

MODEL = Model(Binomial(), LOGIT, Independence(), dispersion=1.0, remedies=())
NEARLY_SURE = 1 - 1e-7
NO_CHANCE = 1e-4


def fit_staying(frame: pd.DataFrame, recipe: Recipe, completion: Completion) -> GEEResult:
    study = build_study(_at_risk(frame, recipe, completion), MODEL.family, MODEL.structure)
    try:
        solution = MODEL.solve(study)
    except SeparationError as error:
        return _with_sure_rows(study, error)
    return announced(GEEResult(_record(study, solution)))


def _with_sure_rows(study: Study, separation: SeparationError) -> GEEResult:
    """The limiting fit, in which a group that nobody leaves has the weight 1."""
    blocks = study.blocks.map(lambda block: replace(block, y=block.y * NEARLY_SURE))
    try:
        solution = MODEL.solve(replace(study, blocks=blocks))
        mean = solution.equation.mean
        least = min(blocks.collect(lambda block: mean.in_block(block, solution.estimate).mu.min()))
    except SeparationError:
        least = 0
    if least < NO_CHANCE:
        raise SeparationError(
            f"In the dropout model, some subjects have no chance of staying, so nobody can stand "
            f"for them. {separation}"
        ) from separation
    about = {"Limit": "nobody left in some group, so a huge coefficient stands for an infinite one"}
    return announced(GEEResult(replace(_record(study, solution), about=about)))


def _record(study: Study, solution: MarginalSolution) -> MarginalFit:
    kind = study.selection.recipe.weight_kind
    return marginal_fit(MODEL, study, solution, Request("naive"), kind)


def _at_risk(frame: pd.DataFrame, recipe: Recipe, completion: Completion) -> Selection:
    at_risk = completion.place[completion.visits.at_risk]
    try:
        selection: Selection | None = select_rows(frame, recipe, MODEL.structure)
    except DataError:
        selection = None
    if selection is not None and selection.samples.items[0].size == len(at_risk):
        return replace(selection, dropped=Counter({"not at risk": len(frame) - len(at_risk)}))
    _, gaps = read_columns(frame, recipe, recipe.variables, panel_of(frame, recipe), True)
    counts = {
        name: any_missing({name: gap}, len(frame))[at_risk].sum() for name, gap in gaps.items()
    }
    name = max(counts, key=lambda each: counts[each])
    raise DataError(
        f"The dropout model needs {name} on every row at risk, but it is missing in "
        f"{counts[name]:,}. Use what was known before each visit, as in lag({name})."
    )
