"""`gee.Propensity`, and its formulas read against the data."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from gee.base.errors import DataError
from gee.base.options import choose, positive
from gee.columns.copies import with_own_columns
from gee.columns.frames import Frame, as_series, column_names, index_names
from gee.data.recipe import Recipe
from gee.data.weights import KINDS
from gee.formula.binding import Binder
from gee.formula.parsing import Formula, columns_of, read_formula
from gee.marginal.model import Model

ESTIMANDS = ("ate", "att", "overlap")
LEAST_QUANTILE = 0.5


@dataclass(frozen=True)
class Propensity:
    """Treatment weights, for `weights`. The fit estimates them, and its errors allow for that.

    Attributes:
        formula: A logistic model for a treatment of two or more levels, such as
            `"treat ~ age + sex"`.
        estimand: Whom the effect is in: `"ate"` for everyone, `"att"` for the treated, or
            `"overlap"` for those who might have had any treatment.
        numerator: The right side of a second model, such as `"~ 1"` or `"~ lag(treat)"`, whose
            chance of the treatment multiplies the weights. This stabilises them.
        cumulative: For a treatment that changes over `time`. `True` weights each row for the
            whole history up to it, and `False` for its own treatment and confounders alone.
        truncate: The largest weight allowed or, if below 1, the quantile at which to cap them.
        treated: For `"att"`, the level that marks the treated, if that is not 1, true or yes.
        sampling_weights: A survey's weights, as a name or an array. They weight both models.
    """

    formula: str
    estimand: str = "ate"
    numerator: str | None = None
    cumulative: bool | None = None
    truncate: float | None = None
    treated: Any = None
    sampling_weights: Any = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "estimand", choose("estimand", self.estimand, ESTIMANDS))
        if not isinstance(self.formula, str) or not self.formula.rpartition("~")[0].strip():
            raise DataError(
                "gee.Propensity takes a formula with the treatment on the left, such as "
                f"'treat ~ age + sex', not {self.formula!r}."
            )
        if not isinstance(self.numerator, str | None):
            raise DataError(
                f"`numerator` takes a formula such as '~ 1' or '~ lag(treat)', not "
                f"{self.numerator!r}."
            )
        if not isinstance(self.cumulative, bool | np.bool_ | None):
            raise DataError(f"`cumulative` must be True or False, not {self.cumulative!r}.")
        if self.cumulative and self.estimand != "ate":
            raise DataError(
                f"estimand={self.estimand!r} is not defined with cumulative=True, as who is "
                "treated changes with the history. Use 'ate'."
            )
        if self.treated is not None and self.estimand != "att":
            raise DataError("`treated` goes with estimand='att'. Pass that too, or leave it out.")
        if self.truncate is not None and positive("truncate", self.truncate) <= LEAST_QUANTILE:
            raise DataError(
                f"truncate={self.truncate} would cap most of the weights. To cap the largest 1%, "
                "pass truncate=0.99."
            )


@dataclass(frozen=True, eq=False)
class Treatment:
    """The `formulas` are the treatment model's, and then any numerator's."""

    options: Propensity
    formulas: tuple[Formula, ...]

    @property
    def name(self) -> str:
        return self.formulas[0].outcome[0].text

    @property
    def columns(self) -> list[str]:
        """Those that make the treatment itself."""
        return columns_of(self.formulas[0].outcome)

    @property
    def covariates(self) -> list[str]:
        return list(dict.fromkeys(name for each in self.formulas for name in each.covariates))


def split_weights(weights: Any, kind: str | None) -> tuple[Any, str | None, Propensity | None]:
    """The arguments of a fit as the weights that are given, their kind, and any to estimate."""
    if not isinstance(weights, Propensity):
        return weights, kind, None
    if kind is not None and choose("weight_kind", kind, KINDS) != "probability":
        raise DataError(
            f"gee.Propensity gives probability weights, not weight_kind={kind!r}. Leave that out."
        )
    sampling = weights.sampling_weights
    return sampling, None if sampling is None else "probability", weights


def read_treatment(
    options: Propensity, model: Model, recipe: Recipe, frame: Frame, scope: Mapping[str, Any]
) -> tuple[Treatment, Recipe, pd.DataFrame]:
    """The treatment, and a recipe and a frame that hold its columns too."""
    _refuse_undefined(options, model, recipe, frame)
    binder = Binder(column_names(frame), scope, len(frame))
    outcome = columns_of(recipe.formula.outcome)
    roles = [recipe.time, recipe.weights, recipe.strata, recipe.offset, recipe.exposure]
    taken = [*recipe.groups, *outcome, *filter(None, roles), *index_names(frame)]
    formulas = [read_formula(options.formula, binder, taken)]
    if len(formulas[0].outcome) != 1:
        raise DataError(f"The treatment in {options.formula!r} must be one column, not cbind().")
    if options.numerator is not None:
        text = (
            f"{options.formula.partition('~')[0]}~ {options.numerator.rpartition('~')[2].strip()}"
        )
        formulas.append(read_formula(text, binder, taken))
    treatment = Treatment(replace(options, sampling_weights=None), tuple(formulas))
    if len(outcome) == 1 and outcome[0] in treatment.covariates:
        raise DataError(
            f"The treatment model has the outcome {outcome[0]}, and balancing that would remove "
            "the effect. Each row's outcome must follow its treatment; for an earlier one, write "
            f"lag({outcome[0]})."
        )
    if binder.lags and recipe.crossed:
        raise DataError("lag() is not defined with gee.Crossed. Make it a column of the data.")
    names = formulas[0].sources([*treatment.columns, *treatment.covariates])
    vectors = {name: as_series(name, each, frame.index) for name, each in binder.vectors.items()}
    frame = with_own_columns(frame, set(names) - set(recipe.sources))
    recipe = replace(recipe, arrays={**recipe.arrays, **vectors}, also_read=tuple(names))
    return treatment, recipe, frame


def _refuse_undefined(options: Propensity, model: Model, recipe: Recipe, frame: Frame) -> None:
    if not isinstance(frame, pd.DataFrame):
        raise DataError("gee.Propensity needs data in memory. Call .compute() on the frame.")
    if model.penalty.active:
        raise DataError("`penalty` is not defined with gee.Propensity. Use one or the other.")
    if options.cumulative and (recipe.crossed or not recipe.groups or not recipe.time):
        raise DataError(
            "cumulative=True needs `groups` for the subject, without gee.Crossed, and `time` for "
            "the visit."
        )
