"""What a fit with dropout needs of its model and its data."""

from typing import Any

import pandas as pd

from gee.base.errors import DataError
from gee.correlation.independence import Independence
from gee.data.recipe import Recipe
from gee.data.sample import read_columns
from gee.data.selection import Selection
from gee.formula.parsing import Formula, columns_of
from gee.marginal.model import Model
from gee.weighting.completion import Completion
from gee.weighting.dropout import Dropout


def refuse_undefined(model: Model, recipe: Recipe, given: Any, options: Dropout) -> None:
    if not isinstance(given, pd.DataFrame):
        raise DataError("`dropout` needs data in memory. Call .compute() on the frame.")
    if recipe.time and not recipe.groups:
        raise DataError("With `time` for the visit, `dropout` needs `groups` for the subject.")
    if recipe.crossed:
        raise DataError("`dropout` is not defined with gee.Crossed. Pass the subject as `groups`.")
    if model.penalty.active:
        raise DataError("`penalty` is not defined with `dropout`. Use one or the other.")
    if recipe.formula.has_trials and options.level == "observation":
        raise DataError(
            "With `dropout`, the trials must be known at missed visits too. Model the proportion, "
            "with the planned trials as `weights`, in place of cbind()."
        )


def require_baseline(stay: Formula, recipe: Recipe) -> None:
    """With one row for each subject, only what was known of everyone can predict their loss."""
    if stay.lags:
        raise DataError("lag() in the dropout model needs `groups` and `time`.")
    if not set(columns_of(recipe.formula.outcome)).isdisjoint(stay.covariates):
        raise DataError(
            "The dropout model has the outcome, which is unknown for those who were lost. Use what "
            "was known of everyone."
        )


def require_own_weights(model: Model, completion: Completion, options: Dropout) -> None:
    """A subject's weight acts as a precision, which a correlation shares among the cluster."""
    clusters = completion.clusters
    if options.level != "subject" or clusters is None or isinstance(model.structure, Independence):
        return
    if len(pd.unique(clusters)) < len(clusters):
        raise DataError(
            f"With several subjects in a cluster, corr={model.structure.name!r} would carry each "
            "one's weight to the others, which biases the estimates. Use level='observation' in "
            "gee.Dropout, or corr='independence'."
        )


def require_known(selection: Selection, completion: Completion, whole: bool) -> None:
    (sample,) = selection.samples.items
    recipe = selection.recipe
    needed = completion.place if whole else completion.place[completion.visits.seen]
    if (sample.position[needed] >= 0).all():
        return
    if recipe.formula.lags:
        raise DataError(
            "With `dropout`, the mean model needs its covariates from the first visit, which "
            "lag() does not give. Keep lag() to the dropout formula, and make a column with a "
            "value for that visit, as groupby(...).shift(fill_value=0) does."
        )
    _, gaps = read_columns(sample.frame, recipe, recipe.predictors, sample.panel, True)
    name = next(name for name, gap in gaps.items() if gap is not None and gap[needed].any())
    raise DataError(
        f"Weights for dropout need the column {name!r} at every visit with an outcome. Fill it "
        "in, or impute and use gee.pool."
    )
