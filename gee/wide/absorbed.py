"""A fit with factors after a bar."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import fields, replace

import numpy as np
import pandas as pd

from gee.base.arrays import Array
from gee.base.errors import DataError, SeparationError
from gee.correlation.independence import Independence
from gee.data.outcome import outcome_reader
from gee.data.sample import Sample
from gee.data.selection import Selection
from gee.data.study import Study, build_study
from gee.data.weights import settle_weight_kind
from gee.families.scalar import Family
from gee.formula.parsing import Formula
from gee.marginal.model import Model
from gee.results.marginal_fit import marginal_fit
from gee.results.wording import listed, name_of, phrase
from gee.sandwich.estimators import Request
from gee.wide.bias import Bias
from gee.wide.effects import Effects
from gee.wide.factors import Factor, Perfect, hide_margins
from gee.wide.result import AbsorbedFit, AbsorbedResult, AbsorbedWorking
from gee.wide.solution import AbsorbedSolution
from gee.wide.solving import solve_absorbing

MOSTLY = 0.5
NEGLIGIBLE = 0.1  # A bias of up to so many standard errors is left alone.
MAX_SHRINKAGE = 0.6  # Two binary rows a level pass it, and no first-order correction serves those.
# A correction is taken at biased estimates, and so has a bias of its own. In simulations about a
# quarter of that is left, which may be half a standard error.
MAX_SECOND_ORDER = 2.0
MAX_LAG_BIAS = 0.25  # In standard errors.
PERFECT = "in a level that fits perfectly"


def fit_absorbed(model: Model, selection: Selection, request: Request) -> AbsorbedResult:
    (sample,) = selection.samples.items
    formula = selection.recipe.formula
    factors = [Factor.read(formula, term, sample) for term in formula.absorbed]
    formula = hide_margins(formula, factors, sample)
    if len(formula.terms) == len(formula.hidden):
        raise DataError(
            f"The formula {formula.text!r} has no term to report. Put one before the |."
        )
    if nested := nested_factor(model, factors, sample):
        raise DataError(
            f"The levels of {nested.name} lie within clusters. Their effects make a cluster's "
            f"residuals cancel, which drives the estimate of the {model.structure.name} "
            "correlation negative. Use corr='independence', whose standard errors still allow "
            "for the clusters, or give alpha, as in corr=gee.AR1(0.5)."
        )
    _refuse_lagged_outcome(formula, factors, sample)
    perfect = find_perfect(model, formula, factors, sample)
    selection = replace(selection, recipe=replace(selection.recipe, formula=formula))
    if perfect.used is not None:
        _require_rows(perfect.used, factors)
        left_out = Counter({PERFECT: int(np.count_nonzero(~perfect.used))})
        selection = replace(selection, dropped=selection.dropped + left_out)
    study = build_study(selection, model.family, model.structure, only=perfect.used)
    weight_kind = settle_weight_kind(study, model.structure)
    if selection.recipe.weights and weight_kind is None:
        raise DataError(
            "Absorbed factors take `weights` only as inverse variances. If yours are, pass "
            "weight_kind='precision'. Otherwise write each factor as a term, such as C(site)."
        )
    solution = AbsorbedSolution(solve_absorbing(replace(model, remedies=()), study, factors))
    about = {"Absorbed": _levels_fact(factors, perfect), **_remove_bias(solution, factors)}
    effects = Effects.of(factors, perfect, solution)
    return AbsorbedResult(_record(model, study, effects, request, weight_kind, about))


def nested_factor(model: Model, factors: Sequence[Factor], sample: Sample) -> Factor | None:
    """Where α is estimated, a factor with most of its rows in levels of a single cluster."""
    if isinstance(model.structure, Independence) or model.structure.alpha is not None:
        return None
    clusters = sample.take(sample.panel.ids.codes)
    for factor in factors:
        shared = np.bincount(factor.codes, factor.unlike(clusters)) > 0
        if np.mean(shared[factor.codes]) < MOSTLY:
            return factor
    return None


def find_perfect(
    model: Model, formula: Formula, factors: Sequence[Factor], sample: Sample
) -> Perfect:
    family = model.family
    assert isinstance(family, Family)
    low, high = model.link.limits if family.closed else (-np.inf, np.inf)
    y = np.empty(0)
    if np.isfinite(family.bounds).any() and np.isfinite([low, high]).any():
        reader = outcome_reader(formula, family)
        values, _ = reader.evaluate(sample.table, sample.size, {})
        y = reader.learn([reader.outline(values)]).encode(values)
    return Perfect.find(factors, y, low, high)


def _refuse_lagged_outcome(formula: Formula, factors: Sequence[Factor], sample: Sample) -> None:
    """Where clusters stay in a level, its bias is about 1 over the level's rows (Nickell 1981)."""
    if not formula.outcome_lags:
        return
    clusters = sample.take(sample.panel.ids.codes)
    for factor in factors:
        staying = 1 - len(pd.unique(clusters * factor.size + factor.codes)) / sample.size
        if staying * factor.size / np.sqrt(sample.size) > MAX_LAG_BIAS:
            raise DataError(
                f"{formula.outcome_lags[0]} holds an earlier outcome, and the effects of "
                f"{factor.name} are fitted to later outcomes too, which biases the estimates. "
                "Leave out one of the two, or absorb a coarser factor."
            )


def _require_rows(used: Array, factors: Sequence[Factor]) -> None:
    if not used.any():
        raise SeparationError(
            f"The effects of {_names(factors)} predict every outcome perfectly, as when it never "
            "changes within a level, so nothing is left to estimate the other terms. Absorb a "
            "coarser factor, and check the outcome's coding."
        )


def _remove_bias(solution: AbsorbedSolution, factors: Sequence[Factor]) -> dict[str, str]:
    """Correct the slopes where that matters, and say so."""
    with np.errstate(all="ignore"):
        bias = Bias.of(solution.hat, solution.dispersion)
        if bias is None:
            return {}
        value = bias.value()
        if solution.in_errors(value) <= NEGLIGIBLE:
            return {}
        slopes = bias.slopes(value)
    size = solution.in_errors(value)
    shrinkage = np.abs(np.linalg.eigvals(slopes)).max()
    second_order = solution.in_errors(slopes @ value)
    if shrinkage > MAX_SHRINKAGE or second_order > MAX_SECOND_ORDER * (1 - shrinkage):
        rows = solution.n_obs / solution.root.profiled.n_profiled
        raise DataError(
            f"With {rows:,.1f} rows for each effect of {_names(factors)}, the noise in those "
            f"effects biases the slopes by about {size:.1f} standard errors under the "
            f"{solution.equation.mean.link.name} link, which is too much to correct. The identity "
            "and log links have no such bias: for a binary outcome, family='gaussian' gives risk "
            "differences and family='poisson' risk ratios. Or absorb a coarser factor."
        )
    solution.correct(value, slopes)
    return {"Small levels": f"the coefficients are corrected for a bias of up to {size:.1f} SE"}


def _record(
    model: Model,
    study: Study,
    effects: Effects,
    request: Request,
    weight_kind: str | None,
    about: dict[str, str],
) -> AbsorbedFit:
    solution = effects.solution
    plain = marginal_fit(model, study, solution, request, weight_kind)
    formula = study.design.formula
    design = replace(study.design, formula=replace(formula, offsets=(*formula.offsets, effects)))
    names = [name_of(each.name, each.columns) for each in effects.factors]
    options = {"absorbed": sorted(each.name for each in effects.factors)}
    members = {each.name: getattr(plain, each.name) for each in fields(plain)}
    members |= {
        "response": replace(plain.response, design=design),
        "model": phrase(plain.model, ", with an effect for each level of ", listed(names)),
        "about": about,
        "specification": replace(plain.specification, options=options),
        "working": AbsorbedWorking(solution, study.selection),
        "warnings": (*study.warnings, *solution.working_warnings()),
    }
    return AbsorbedFit(**members, effects=effects)


def _levels_fact(factors: Sequence[Factor], perfect: Perfect) -> str:
    def counted(number: int, factor: Factor) -> str:
        text = f"{factor.size:,} levels of {factor.name}"
        if not len(codes := perfect.levels(number)):
            return text
        fit = "fits perfectly and is" if len(codes) == 1 else "fit perfectly and are"
        return f"{text}, of which {len(codes):,} {fit} left out"

    return "; ".join(counted(number, factor) for number, factor in enumerate(factors))


def _names(factors: Sequence[Factor]) -> str:
    return " and ".join(each.name for each in factors)
