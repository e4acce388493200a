"""A logistic model for the treatment that each decision gave."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import special

from gee.base.arrays import Array
from gee.base.errors import ConvergenceError, DataError, SeparationError
from gee.base.parts import Parts
from gee.columns.frames import as_series
from gee.columns.labels import Kind, Labels
from gee.correlation.independence import Independence
from gee.data.blocks import Block
from gee.data.recipe import Recipe
from gee.data.selection import Selection
from gee.data.study import Study, build_study
from gee.families.links import LOGIT
from gee.families.multinomial import Nominal
from gee.families.scalar import Binomial
from gee.formula.expressions import Expression
from gee.formula.parsing import Formula
from gee.marginal.model import Model
from gee.marginal.solution import MarginalSolution
from gee.results.gee import GEEResult
from gee.results.marginal_fit import marginal_fit
from gee.sandwich.clustering import Clustering
from gee.sandwich.estimators import Request
from gee.weighting.arms import Arms
from gee.weighting.decisions import Decisions
from gee.weighting.given import solve_given

ARM = "(treatment)"
UNSURE = 1e-7  # How far a treatment that was certain is moved from it, to keep estimates finite.
SPANNED = 1e-9


@dataclass(frozen=True, eq=False)
class Assignment:
    """`in_the_limit` says that some treatments were certain, so some coefficients are huge."""

    model: Model
    study: Study
    solution: MarginalSolution
    in_the_limit: bool = False

    def chances(self, gamma: Array) -> Array:
        """(arm, decision)."""
        return self._fitted if gamma is self.solution.estimate else self._chances(gamma)

    def slopes(self, in_predictors: Array, decisions: Array) -> Array:
        """From derivatives in the log odds, as (arm but the first, decision), to those in γ."""
        x = self._x.take(decisions, axis=1)
        return (in_predictors.take(decisions, axis=1)[:, None] * x).reshape(-1, x.shape[1])

    @cached_property
    def result(self) -> GEEResult:
        kind = self.study.selection.recipe.weight_kind
        record = marginal_fit(self.model, self.study, self.solution, Request(), kind)
        if self.in_the_limit:
            limit = "some treatments were certain, so a huge coefficient stands for an infinite one"
            record = replace(record, about={"Limit": limit})
        return GEEResult(record)

    @cached_property
    def _fitted(self) -> Array:
        return self._chances(self.solution.estimate)

    def _chances(self, gamma: Array) -> Array:
        mean = self.solution.equation.mean

        def of_block(block: Block) -> tuple[Array, Array]:
            eta = np.atleast_2d(mean.predictor(block.x, block.offset, gamma))
            return block.rows, special.softmax(np.vstack([np.zeros(len(block.y)), eta]), axis=0)

        return self._in_row_order(of_block)

    @cached_property
    def _x(self) -> Array:
        return self._in_row_order(lambda block: (block.rows, block.x))

    def _in_row_order(self, function: Callable[[Block], tuple[Array, Array]]) -> Array:
        pieces = self.study.blocks.collect(function)
        values = np.empty((len(pieces[0][1]), self.study.selection.samples.items[0].size))
        for rows, own in pieces:
            values[:, rows] = own
        return values


def fit_assignment(
    formula: Formula,
    decisions: Decisions,
    arms: Arms,
    outcome: Selection,
    clustering: Clustering,
    may_be_sure: Callable[[], Array],
) -> Assignment:
    """`may_be_sure` marks the decisions that the estimand allows to have had no alternative."""
    family = Binomial() if len(arms.levels) == 2 else Nominal()
    model = Model(family, LOGIT, Independence(), dispersion=1.0, remedies=())
    try:
        study = _study(model, formula, decisions, arms, outcome)
    except DataError as error:
        raise DataError(f"In the treatment model {formula.text!r}: {error}") from error
    kind = study.selection.recipe.weight_kind
    try:
        return Assignment(model, study, solve_given(model, study, kind).under(clustering))
    except SeparationError as error:
        separation = error
    failure = SeparationError(
        f"The arms of {arms.name} do not overlap: some rows had no chance of another treatment, so "
        "nobody can stand for them. Leave those rows out, or leave out a term that only decides "
        f"the treatment. In {formula.text!r}: {separation}"
    )
    if len(arms.levels) > 2 or not (sure := may_be_sure()).any():
        raise failure from separation

    def softened(block: Block) -> Block:
        return replace(block, y=block.y + sure[block.rows] * UNSURE * (1 - 2 * block.y))

    try:
        solution = solve_given(model, replace(study, blocks=study.blocks.map(softened)), kind)
    except (SeparationError, ConvergenceError):
        raise failure from separation
    limit = Assignment(model, study, solution.under(clustering), in_the_limit=True)
    chance = limit.chances(solution.estimate)[1]
    if chance[arms.codes == 0].max() < chance[arms.codes == 1].min():
        raise failure from separation
    return limit


def _study(
    model: Model, formula: Formula, decisions: Decisions, arms: Arms, outcome: Selection
) -> Study:
    """Rows whose lags reach before the first visit get an intercept, unless the terms give one."""
    own = outcome.recipe
    treatment = Expression(arms.name, (ARM,))
    recipe = replace(
        own,
        formula=replace(formula, outcome=(treatment,)),
        offset=None,
        exposure=None,
        subgroups=(),
        dispersion=None,
    )
    coded = arms.codes if len(arms.levels) == 2 else Labels(arms.codes, arms.levels, Kind.LISTED)
    sample = replace(decisions.sample, table={**decisions.sample.table, ARM: coded})

    def build() -> Study:
        selection = replace(
            outcome,
            recipe=recipe,
            samples=Parts([sample]),
            n_rows=len(sample.frame),
            dropped=sample.dropped,
            warnings=(),
        )
        return build_study(selection, model.family, model.structure)

    study = build()
    lengths = {formula.lags[name].steps for name in formula.covariates if name in formula.lags}
    for steps in sorted(lengths):
        early = 1.0 * decisions.first_visits[steps]
        if _spanned(study, early):
            continue
        name = "(first visit)" if steps == 1 else f"(first {steps} visits)"
        column = as_series(name, sample.spread(early), sample.frame.index)
        sample = replace(sample, table={**sample.table, name: early})
        recipe = _with_term(recipe, name, column)
        study = build()
    if len(arms.levels) == 2:
        study = replace(study, outcome=replace(study.outcome, event=arms.label(1)))
    return study


def _with_term(recipe: Recipe, name: str, column: pd.Series) -> Recipe:
    formula = recipe.formula
    factors = {**formula.factors, name: Expression.column(name)}
    formula = replace(formula, terms=(*formula.terms, (name,)), factors=factors)
    return replace(recipe, formula=formula, arrays={**recipe.arrays, name: column})


def _spanned(study: Study, indicator: Array) -> bool:
    sums = study.blocks.total(lambda block: block.x @ (indicator[block.rows] * block.observed()))
    explained = sums @ np.linalg.solve(study.metric * len(indicator), sums)
    return bool(explained >= (1 - SPANNED) * indicator.sum())
