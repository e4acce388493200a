"""Finding a wide factor among a formula's ordinary terms."""

from dataclasses import replace

import pandas as pd

from gee.base.errors import SeparationError, listing
from gee.columns.guesses.numbers import refuse_numbers_as_text
from gee.columns.labels import Kind, Labels, observed_levels
from gee.data.sample import Sample
from gee.data.selection import Selection
from gee.data.study import Study, build_study
from gee.formula.adapter import Term
from gee.formula.parsing import Formula
from gee.marginal.model import Model
from gee.wide.absorbed import find_perfect
from gee.wide.factors import Factor

FIRST_LOOK = 1_000
MIN_ABSORBED_LEVELS = 10  # A factor with fewer is seldom a nuisance.


def widest_factor(formula: Formula, sample: Sample, least: int) -> tuple[Term, Factor] | None:
    """The factor with most levels that is in no interaction, and has other terms beside it."""
    if sample.size < 2 * least or sum(map(bool, formula.terms)) < 2:
        return None
    texts = [text for term in formula.terms for text in term]
    found = []
    for term in formula.terms:
        alone = len(term) == 1 and texts.count(term[0]) == 1
        if alone and _may_be_wide(formula, term[0], sample, least):
            found.append((term, _read_factor(formula, term, sample)))
    widest = max(found, key=lambda each: each[1].size, default=None)
    return widest if widest and widest[1].size >= least else None


def study_without(term: Term, model: Model, selection: Selection) -> Study:
    """The study of the other terms, coded as beside an intercept."""
    formula = selection.recipe.formula
    others = replace(formula, terms=((), *filter(None, formula.terms)), hidden=((), term))
    reduced = replace(selection, recipe=replace(selection.recipe, formula=others))
    return build_study(reduced, model.family, model.structure)


def refuse_perfect_levels(model: Model, selection: Selection) -> None:
    """Name the levels of a factor that is worth absorbing, if their effects are infinite."""
    (sample,) = selection.samples.items
    formula = selection.recipe.formula
    if found := widest_factor(formula, sample, MIN_ABSORBED_LEVELS):
        refuse_perfect_factor(model, formula, found[1], sample)


def refuse_perfect_factor(model: Model, formula: Formula, factor: Factor, sample: Sample) -> None:
    codes = find_perfect(model, formula, [factor], sample).levels(0)
    if len(codes):
        raise SeparationError(
            f"The effect of {factor.name} is infinite (separation) at {len(codes):,} of its "
            f"levels, which have no events or only events: {listing(map(factor.level, codes))}. "
            f"Absorb it, as in 'y ~ x | {factor.name}', which leaves those out. Or merge sparse "
            "levels, or use penalty='firth'."
        )


def _read_factor(formula: Formula, term: Term, sample: Sample) -> Factor:
    """A measurement that was read as text looks like a wide factor too."""
    column = sample.table.get(term[0])
    if isinstance(column, Labels) and column.kind is Kind.TEXT:
        refuse_numbers_as_text(term[0], observed_levels([column.census()]))
    return Factor.read(formula, term, sample)


def _may_be_wide(formula: Formula, text: str, sample: Sample, least: int) -> bool:
    """A look at a few rows, which is all that an ordinary fit pays."""
    expression = formula.factors[text]
    if len(expression.columns) != 1:
        return False
    column = sample.table[expression.columns[0]]
    is_labels = isinstance(column, Labels)
    if not (expression.labelled and text.startswith("C(") if expression.source else is_labels):
        return False
    if isinstance(column, Labels):
        return len(column.levels) >= least
    return len(pd.unique(column[:: sample.size // FIRST_LOOK | 1])) >= least // 3
