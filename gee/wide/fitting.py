"""Which fits have wide factors, and what those cannot go with."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TypeVar

import pandas as pd

from gee.base.arrays import Array
from gee.base.errors import DataError, SeparationError
from gee.base.parts import Parts
from gee.columns.frames import Frame
from gee.correlation.structure import Correlation
from gee.data.recipe import Recipe
from gee.data.selection import Selection
from gee.families.scalar import Binomial, Family
from gee.marginal.conventions import Convention
from gee.marginal.model import Model
from gee.results.formula_fit import MarginalFit
from gee.results.gee import GEEResult
from gee.sandwich.estimators import Request
from gee.wide.absorbed import fit_absorbed
from gee.wide.small_levels import judge_roughly, judge_small_levels, noisy_factor
from gee.wide.sparse_fit import fit_sparsely
from gee.wide.terms import refuse_perfect_levels

Fit = TypeVar("Fit", bound=MarginalFit)


def refuse_unabsorbable(model: Model, recipe: Recipe, frame: Frame, weighted: bool) -> None:
    """`weighted` says whether the fit has weights to estimate."""
    if not recipe.formula.absorbed:
        return
    obstacle = "`dropout` or gee.Propensity" if weighted else _obstacle(model, recipe, frame)
    if obstacle:
        raise DataError(
            f"Absorbed factors are not defined with {obstacle}. Write each as a term, such as "
            "C(site), in place of putting it after the |."
        )


def fit_wide(model: Model, selection: Selection, request: Request) -> GEEResult | None:
    """The fit, unless it is one for a dense design."""
    if selection.recipe.formula.absorbed:
        return fit_absorbed(model, selection, request)
    if _obstacle(model, selection.recipe, selection.given):
        return None
    return fit_sparsely(model, selection, request)


@contextmanager
def naming_perfect_levels(model: Model, selection: Selection) -> Iterator[None]:
    """Around a dense fit, whose separation may be cured by absorbing a factor."""
    try:
        yield
    except SeparationError:
        if not _obstacle(model, selection.recipe, selection.given):
            refuse_perfect_levels(model, selection)
        raise


def with_small_levels_judged(
    record: Fit, model: Model, request: Request, weights: Callable[[Fit], Array | None]
) -> Fit:
    """A dense fit, with what a sparse one would say of small levels.

    `weights` gives its rows' probability weights, if it has any. Such a fit, or one with a design,
    is judged by the plain fit to its rows with an outcome.
    """
    if model.penalty.active:  # Firth's removes this bias.
        return record
    selection = record.study.selection
    recipe = selection.recipe
    cov_named = request.cov != "auto"
    in_memory = isinstance(selection.given, pd.DataFrame)
    if not in_memory or not isinstance(model.family, Family) or recipe.frequency:
        warnings = judge_roughly(record, model, cov_named)
        return replace(record, warnings=(*record.warnings, *warnings))
    if not noisy_factor(model, selection):
        return record
    plain = replace(recipe, strata=None, crossed=False, dispersion=None)
    if record.specification.weight_kind in (None, "probability"):
        plain = replace(plain, weights=None, weight_kind=None)
    (sample,) = selection.samples.items
    of_rows = weights(record)
    may_absorb = of_rows is None and not _obstacle(model, recipe, selection.given)
    if of_rows is not None and sample.seen is not None:
        of_rows = of_rows[sample.seen]
        sample = sample.only_seen(plain)
    selection = replace(selection, recipe=plain, samples=Parts([sample]))
    model = replace(model, convention=Convention())
    warnings = judge_small_levels(
        model, selection, weights=of_rows, may_absorb=may_absorb, cov_named=cov_named
    )
    return replace(record, warnings=(*record.warnings, *warnings))


def _obstacle(model: Model, recipe: Recipe, frame: Frame) -> str:
    """What needs a column for each level; empty if nothing does."""
    is_binomial = isinstance(model.family, Binomial)
    weights_are_trials = is_binomial and recipe.weights and not recipe.weight_kind
    has_counts = recipe.formula.has_trials or weights_are_trials
    obstacles = {
        "convention='maee'": model.convention.corrects_leverage,
        f"binomial counts under corr={model.structure.name!r}": (has_counts and model.fits_people),
        "a Dask frame": not isinstance(frame, pd.DataFrame),
        f"{model.family.name} outcomes": not isinstance(model.family, Family),
        "gee.OddsRatios": not isinstance(model.structure, Correlation),
        "a `penalty`": model.penalty.active,
        "a formula for the `dispersion`": recipe.dispersion,
        "`strata`": recipe.strata,
        "gee.Crossed": recipe.crossed,
        f"{recipe.weight_kind} weights": recipe.weights and not recipe.precision,
    }
    return next((name for name, applies in obstacles.items() if applies), "")
