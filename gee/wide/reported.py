"""A fit with a wide factor among its ordinary terms."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from gee.base.arrays import Array
from gee.base.errors import SeparationError, listing
from gee.columns.labels import Labels
from gee.correlation.independence import Independence
from gee.correlation.unstructured import Unstructured
from gee.data.sample import Sample
from gee.data.selection import Selection
from gee.data.study import build_study
from gee.data.weights import settle_weight_kind
from gee.formula.adapter import Term
from gee.formula.design import Design, check_size, check_width
from gee.formula.parsing import Formula
from gee.marginal.model import Model
from gee.results.estimates import Estimates
from gee.results.gee import GEEResult, marginal_fit
from gee.results.working import WorkingCorrelation
from gee.sandwich.estimators import Request
from gee.wide.absorbed import find_perfect, nested_factor
from gee.wide.bias import Bias
from gee.wide.factors import Factor
from gee.wide.hat import MAX_DENSE_LEVELS
from gee.wide.plain import SparseSolution
from gee.wide.solution import AbsorbedSolution
from gee.wide.solving import solve_absorbing

MIN_LEVELS = MAX_DENSE_LEVELS + 1  # With fewer, a dense design is quick enough.
FIRST_LOOK = 1_000
WORTH_A_WARNING = 0.25  # A bias of so many standard errors.
_BUT_LEVELS = ", except that of the widest factor's levels"


def fit_sparsely(model: Model, selection: Selection, request: Request) -> GEEResult | None:
    """The fit, or None if the model has no factor that gains from this, or needs a dense design."""
    (sample,) = selection.samples.items
    formula = selection.recipe.formula
    found = _widest(formula, sample)
    if found is None or model.start is not None or isinstance(model.structure, Unstructured):
        return None
    term, factor = found
    if not isinstance(model.structure, Independence) and not _holds_clusters(factor, sample):
        return None
    if nested_factor(model, [factor], sample):
        return None
    others = replace(formula, hidden=((), term))
    reduced = replace(selection, recipe=replace(selection.recipe, formula=others))
    study = build_study(reduced, model.family, model.structure)
    weight_kind = settle_weight_kind(study, model.structure)
    if selection.recipe.weights and weight_kind is None:
        return None
    design = replace(study.design, formula=formula)
    check_width(design)
    check_size(design, sample.size)
    _refuse_perfect(model, formula, factor, sample)

    absorbed = AbsorbedSolution(solve_absorbing(model, study, [factor]))
    solution = SparseSolution(absorbed, _basis(absorbed, design, term))
    study = replace(
        study,
        selection=selection,
        design=design,
        blocks=solution.equation.blocks,
        basis=solution.basis,
        metric=solution.equation.metric,
    )
    record = marginal_fit(model, study, solution, request, weight_kind)
    warnings = (*record.warnings, *_bias_warning(absorbed, factor))
    working = _Working(solution, selection, absorbed)
    return GEEResult(replace(record, warnings=warnings, working=working))


@dataclass(frozen=True, eq=False)
class _Working(WorkingCorrelation):
    """A level's effect does not move α to the first order, so its interval needs none of them."""

    absorbed: AbsorbedSolution

    @cached_property
    def estimates(self) -> Estimates:
        record = WorkingCorrelation(self.absorbed, self.selection).estimates.record
        about = {name: fact + _BUT_LEVELS for name, fact in record.about.items()}
        return Estimates(replace(record, about=about))

    def corrected_facts(self) -> dict[str, str]:
        return {name: fact + _BUT_LEVELS for name, fact in super().corrected_facts().items()}


def _widest(formula: Formula, sample: Sample) -> tuple[Term, Factor] | None:
    """The factor with most levels that is in no interaction, beside an intercept and more terms."""
    if sample.size < 2 * MIN_LEVELS or formula.terms[0] != () or len(formula.terms) < 3:
        return None
    texts = [text for term in formula.terms for text in term]
    found = []
    for term in formula.terms:
        if len(term) == 1 and texts.count(term[0]) == 1 and _may_be_wide(formula, term[0], sample):
            found.append((term, Factor.read(formula, term, sample)))
    widest = max(found, key=lambda each: each[1].size, default=None)
    return widest if widest and widest[1].size >= MIN_LEVELS else None


def _may_be_wide(formula: Formula, text: str, sample: Sample) -> bool:
    """A look at a few rows, which is all that an ordinary fit pays."""
    expression = formula.factors[text]
    if len(expression.columns) != 1:
        return False
    column = sample.table[expression.columns[0]]
    is_labels = isinstance(column, Labels)
    if not (expression.labelled and text.startswith("C(") if expression.source else is_labels):
        return False
    if isinstance(column, Labels):
        return len(column.levels) >= MIN_LEVELS
    return len(pd.unique(column[:: sample.size // FIRST_LOOK | 1])) >= MIN_LEVELS // 3


def _holds_clusters(factor: Factor, sample: Sample) -> bool:
    """Whether each cluster lies in one level. Otherwise a correlation couples the levels."""
    clusters = sample.take(sample.panel.ids.codes)
    level = np.empty(clusters.max() + 1, np.intp)
    level[clusters] = factor.codes
    return np.array_equal(level[clusters], factor.codes)


def _refuse_perfect(model: Model, formula: Formula, factor: Factor, sample: Sample) -> None:
    codes = find_perfect(model, formula, [factor], sample).levels(0)
    if len(codes):
        raise SeparationError(
            f"The effect of {factor.name} is infinite (separation) at {len(codes):,} of its "
            f"levels, which have no events or only events: {listing(map(factor.level, codes))}. "
            f"Absorb it, as in 'y ~ x | {factor.name}', which leaves those out. Or merge sparse "
            "levels, or use penalty='firth'."
        )


def _basis(absorbed: AbsorbedSolution, design: Design, term: Term) -> Array:
    """From z to the coefficients."""
    root = absorbed.root
    size = len(absorbed.axes)
    effects = np.hstack([-root.means.T @ absorbed.axes, np.diag(np.sqrt(root.system.variances))])
    coding = design.codings[term[0]]
    if coding.contrasts is None:
        effects[1:] -= effects[0]
    else:
        effects = np.linalg.solve(np.vstack([np.ones(coding.size), coding.matrix(True)]).T, effects)
    own = [0, *design.term_columns[term[0]]]
    basis = np.zeros((len(design.names),) * 2)
    basis[own] = effects
    basis[np.delete(np.arange(len(basis)), own), :size] = root.basis @ absorbed.axes
    return basis


def _bias_warning(absorbed: AbsorbedSolution, factor: Factor) -> list[str]:
    with np.errstate(all="ignore"):
        bias = Bias.of(absorbed.hat, absorbed.dispersion)
        size = absorbed.in_errors(bias.value()) if bias else 0
    if size < WORTH_A_WARNING:
        return []
    return [
        f"The noise in the many effects of {factor.name} biases the other coefficients by up to "
        f"{size:.1f} standard errors. To correct that, absorb it: 'y ~ x | {factor.name}'."
    ]
