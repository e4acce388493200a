"""A fit with a wide factor among its ordinary terms."""

from dataclasses import replace

import numpy as np
import pandas as pd

from gee.base.arrays import Array
from gee.base.errors import GEEError, SeparationError, listing
from gee.columns.guesses.numbers import refuse_numbers_as_text
from gee.columns.labels import Kind, Labels, observed_levels
from gee.correlation.independence import Independence
from gee.correlation.unstructured import Unstructured
from gee.data.sample import Sample
from gee.data.selection import Selection
from gee.data.study import Study, build_study
from gee.data.weights import settle_weight_kind
from gee.formula.adapter import Term
from gee.formula.design import Design, check_size, check_width
from gee.formula.parsing import Formula
from gee.marginal.model import Model
from gee.results.gee import GEEResult
from gee.results.marginal_fit import marginal_fit
from gee.sandwich.estimators import Request
from gee.wide.absorbed import find_perfect, nested_factor
from gee.wide.bias import UNBIASED_LINKS, Bias
from gee.wide.factors import Factor
from gee.wide.hat import MAX_DENSE_LEVELS
from gee.wide.plain import SparseSolution
from gee.wide.small_levels import MIN_NOISY_LEVELS, verdict
from gee.wide.solution import AbsorbedSolution
from gee.wide.solving import solve_absorbing

MIN_LEVELS = MAX_DENSE_LEVELS + 1  # With fewer, a dense design is quick enough.
FIRST_LOOK = 1_000
MIN_ABSORBED_LEVELS = 10  # A factor with fewer is seldom a nuisance.
FEW_LEVELS = 0.1  # Times the root of the rows. Their bias is not worth a look.
FEW_CLUSTERS = 100
QUICK_WORK = 2e10  # Multiplications, in one pass and in the clusters' leverages.


def fit_sparsely(model: Model, selection: Selection, request: Request) -> GEEResult | None:
    """The fit, or None if the model has no factor that gains from this, or needs a dense design."""
    (sample,) = selection.samples.items
    formula = selection.recipe.formula
    found = _widest(formula, sample, MIN_LEVELS) if formula.terms[0] == () else None
    if found is None or model.start is not None or isinstance(model.structure, Unstructured):
        return None
    term, factor = found
    if not isinstance(model.structure, Independence) and not _holds_clusters(factor, sample):
        return None
    if nested_factor(model, [factor], sample):
        return None
    study = _without(term, model, selection)
    design = replace(study.design, formula=formula)
    if not _takes_weights(study, model) or _is_better_dense(sample, len(design.names)):
        return None
    if not _has_free_levels(design, term):
        return None
    weight_kind = settle_weight_kind(study, model.structure)
    check_width(design)
    check_size(design, sample.size)
    _refuse_perfect(model, formula, factor, sample)

    absorbed = AbsorbedSolution(solve_absorbing(model, study, [factor]))
    solution = SparseSolution(absorbed, _basis(absorbed, design, term, factor))
    quiet = replace(model, progress=False)
    solution.control = quiet.control(solution.basis, solution.equation.metric, list(design.names))
    study = replace(
        study,
        selection=selection,
        design=design,
        blocks=solution.equation.blocks,
        basis=solution.basis,
        metric=solution.equation.metric,
    )
    record = marginal_fit(model, study, solution, request, weight_kind)
    warnings = (*record.warnings, *judge_small_levels(model, selection, absorbed))
    return GEEResult(replace(record, warnings=warnings))


def judge_small_levels(
    model: Model,
    selection: Selection,
    solved: AbsorbedSolution | None = None,
    weights: Array | None = None,
    may_absorb: bool = True,
    insists: bool = False,
) -> list[str]:
    """Refuse, or warn of, the bias from a term with many small levels.

    It is measured under independence, as `solved` may be, so every kind of fit has one verdict.
    Probability `weights` over the rows add to the levels' noise, by Kish's design effect.
    """
    found = noisy_factor(model, selection)
    if found is None:
        return []
    term, factor = found
    if solved is None or not isinstance(model.structure, Independence):
        model = replace(model, structure=Independence(), start=None, progress=False)
        study = _without(term, model, selection)
        try:
            solved = AbsorbedSolution(solve_absorbing(model, study, [factor]))
        except GEEError:  # Nothing is known of the bias, and a bar is no remedy.
            return []
    with np.errstate(all="ignore"):
        bias = Bias.of(solved.hat, solved.dispersion)
        assert bias is not None
        inflation = 1.0 if weights is None else _design_effect(weights, factor)
        value = bias.value() * inflation
        sizes = solved.each_in_errors(value) / np.sqrt(inflation)
        shares = np.abs(solved.basis @ value / (solved.basis @ solved.estimate))
    return verdict(factor.name, factor.size, len(factor.codes), sizes, shares, may_absorb, insists)


def noisy_factor(model: Model, selection: Selection) -> tuple[Term, Factor] | None:
    """The term, if any, whose levels may be small enough to bias the others."""
    if model.link.name in UNBIASED_LINKS:
        return None
    (sample,) = selection.samples.items
    least = max(MIN_NOISY_LEVELS, int(FEW_LEVELS * sample.size**0.5))
    return _widest(selection.recipe.formula, sample, least)


def refuse_perfect_levels(model: Model, selection: Selection) -> None:
    """Name the levels of a factor that is worth absorbing, if their effects are infinite."""
    (sample,) = selection.samples.items
    formula = selection.recipe.formula
    if found := _widest(formula, sample, MIN_ABSORBED_LEVELS):
        _refuse_perfect(model, formula, found[1], sample)


def _design_effect(weights: Array, factor: Factor) -> float:
    """How many times the weights multiply the variance of a level's effect, on average."""
    sizes, totals, squares = (np.bincount(factor.codes, weights**power) for power in range(3))
    used = totals > 0
    return float(np.average((sizes * squares)[used] / totals[used] ** 2, weights=totals[used]))


def _without(term: Term, model: Model, selection: Selection) -> Study:
    """The study of the other terms, coded as beside an intercept."""
    formula = selection.recipe.formula
    others = replace(formula, terms=((), *filter(None, formula.terms)), hidden=((), term))
    reduced = replace(selection, recipe=replace(selection.recipe, formula=others))
    return build_study(reduced, model.family, model.structure)


def _takes_weights(study: Study, model: Model) -> bool:
    """Whether any weights are known to be precisions."""
    return bool(settle_weight_kind(study, model.structure) or not study.selection.recipe.weights)


def _has_free_levels(design: Design, term: Term) -> bool:
    """Whether the contrasts give each level an effect. Polynomial ones overflow at this width."""
    coding = design.codings[term[0]]
    if coding.contrasts is None:
        return True
    matrix = coding.matrix(True)
    return len(design.term_columns[term[0]]) == coding.size - 1 and abs(matrix).max() <= coding.size


def _is_better_dense(sample: Sample, width: int) -> bool:
    """Among few clusters the closed forms are rough, so a dense design that takes seconds wins."""
    clusters = len(pd.unique(sample.take(sample.panel.ids.codes)))
    return clusters < FEW_CLUSTERS and (sample.size + clusters * width) * width**2 <= QUICK_WORK


def _widest(formula: Formula, sample: Sample, least: int) -> tuple[Term, Factor] | None:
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


def _basis(absorbed: AbsorbedSolution, design: Design, term: Term, factor: Factor) -> Array:
    """From z to the coefficients."""
    root = absorbed.root
    size = len(absorbed.axes)
    effects = np.hstack([-root.means.T @ absorbed.axes, np.diag(np.sqrt(root.system.variances))])
    coding = design.codings[term[0]]
    assert coding.levels is not None
    effects = effects[factor.levels[0].get_indexer(coding.levels)]  # The coding has its own order.
    if coding.contrasts is None:
        effects[1:] -= effects[0]
    else:
        effects = np.linalg.solve(np.vstack([np.ones(coding.size), coding.matrix(True)]).T, effects)
    own = [0, *design.term_columns[term[0]]]
    basis = np.zeros((len(design.names),) * 2)
    basis[own] = effects
    basis[np.delete(np.arange(len(basis)), own), :size] = root.basis @ absorbed.axes
    return basis
