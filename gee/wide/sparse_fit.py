"""A fit with a wide factor among its ordinary terms."""

from dataclasses import replace

import numpy as np
import pandas as pd

from gee.base.arrays import Array
from gee.correlation.independence import Independence
from gee.correlation.unstructured import Unstructured
from gee.data.sample import Sample
from gee.data.selection import Selection
from gee.data.study import Study
from gee.data.weights import settle_weight_kind
from gee.formula.adapter import Term
from gee.formula.design import Design, check_size, check_width
from gee.marginal.model import Model
from gee.results.gee import GEEResult
from gee.results.marginal_fit import marginal_fit
from gee.sandwich.estimators import Request
from gee.wide.absorbed import nested_factor
from gee.wide.factors import Factor
from gee.wide.hat import MAX_DENSE_LEVELS
from gee.wide.small_levels import judge_small_levels
from gee.wide.solution import AbsorbedSolution
from gee.wide.solving import solve_absorbing
from gee.wide.sparse_solution import SparseSolution
from gee.wide.terms import refuse_perfect_factor, study_without, widest_factor

MIN_LEVELS = MAX_DENSE_LEVELS + 1  # With fewer, a dense design is quick enough.
FEW_CLUSTERS = 100
QUICK_WORK = 2e10  # Multiplications, in one pass and in the clusters' leverages.


def fit_sparsely(model: Model, selection: Selection, request: Request) -> GEEResult | None:
    """The fit, or None if the model has no factor that gains from this, or needs a dense design."""
    (sample,) = selection.samples.items
    formula = selection.recipe.formula
    found = widest_factor(formula, sample, MIN_LEVELS) if formula.terms[0] == () else None
    if found is None or model.start is not None or isinstance(model.structure, Unstructured):
        return None
    term, factor = found
    if not isinstance(model.structure, Independence) and not _holds_clusters(factor, sample):
        return None
    if nested_factor(model, [factor], sample):
        return None
    study = study_without(term, model, selection)
    design = replace(study.design, formula=formula)
    if not _takes_weights(study, model) or _is_better_dense(sample, len(design.names)):
        return None
    if not _has_free_levels(design, term):
        return None
    weight_kind = settle_weight_kind(study, model.structure)
    check_width(design)
    check_size(design, sample.size)
    refuse_perfect_factor(model, formula, factor, sample)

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


def _holds_clusters(factor: Factor, sample: Sample) -> bool:
    """Whether each cluster lies in one level. Otherwise a correlation couples the levels."""
    clusters = sample.take(sample.panel.ids.codes)
    level = np.empty(clusters.max() + 1, np.intp)
    level[clusters] = factor.codes
    return np.array_equal(level[clusters], factor.codes)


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
