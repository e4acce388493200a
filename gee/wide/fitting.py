"""Which fits have wide factors, and what those cannot go with."""

from dataclasses import replace

import pandas as pd

from gee.base.errors import DataError
from gee.columns.frames import Frame
from gee.correlation.structure import Correlation
from gee.data.recipe import Recipe
from gee.data.selection import Selection
from gee.families.scalar import Binomial, Family
from gee.marginal.model import Model
from gee.results.formula_fit import MarginalFit
from gee.results.gee import GEEResult
from gee.sandwich.estimators import Request
from gee.wide.absorbed import fit_absorbed
from gee.wide.reported import fit_sparsely, judge_small_levels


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


def with_small_levels_judged(
    record: MarginalFit, model: Model, selection: Selection
) -> MarginalFit:
    """A dense fit, with what a sparse one would say of small levels."""
    if _obstacle(model, selection.recipe, selection.given):
        return record
    warnings = judge_small_levels(model, selection)
    return replace(record, warnings=(*record.warnings, *warnings)) if warnings else record


def _obstacle(model: Model, recipe: Recipe, frame: Frame) -> str:
    """What needs a column for each level; empty if nothing does."""
    has_trials = isinstance(model.family, Binomial) and recipe.weights and not recipe.weight_kind
    has_counts = len(recipe.formula.outcome) == 2 or has_trials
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
