"""The model's variables, as the rows used have them."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gee.base.arrays import Array
from gee.base.errors import DataError, listing
from gee.base.options import suggestion
from gee.base.parts import Extremes
from gee.columns.labels import Labels, as_labels, observed_levels
from gee.data.sample import Sample
from gee.inference.regression import Regression

MAX_NUMERIC_LEVELS = 50


class Range(NamedTuple):
    low: float
    high: float
    mean: float
    sd: float


def find_variable(model: Regression, name: Any) -> str | None:
    """The raw variable that the user means: "visit" for "visit" or "C(visit)"."""
    formula = model.response.design.formula
    if name in formula.covariates:
        return name
    if name in formula.factors and formula.factors[name].labelled:
        return formula.factors[name].labelled[0]
    return getattr(model.selection.recipe, name) if name in ("offset", "exposure") else None


def variable(model: Regression, name: Any) -> str:
    if found := find_variable(model, name):
        return found
    covariates = model.response.design.formula.covariates
    raise DataError(
        f"{name!r} is not a variable of the model.{suggestion(name, covariates)} "
        f"Its variables are {listing(covariates, 20) or 'none'}."
    )


def is_factor(model: Regression, name: str) -> bool:
    design = model.response.design
    wrapped = any(name in each.labelled for each in design.formula.factors.values())
    return wrapped or isinstance(design.templates.get(name), Labels)


def is_two_valued(model: Regression, name: str) -> bool:
    """Whether a numeric variable takes no value between its extremes."""
    low, high, *_ = numeric_range(model, name)

    def between(sample: Sample) -> int:
        return int(np.count_nonzero((sample.table[name] > low) & (sample.table[name] < high)))

    return not model.selection.samples.total(between)


def distinct(model: Regression, name: str) -> pd.Index:
    """The values that a variable takes in the rows used."""
    factor = is_factor(model, name)
    censuses = model.selection.samples.collect(lambda s: census(as_labels(s.table[name]), factor))
    levels = observed_levels(censuses)
    if not factor and len(levels) > MAX_NUMERIC_LEVELS:
        raise DataError(
            f"{name} is numeric with more than {MAX_NUMERIC_LEVELS} values. Choose some, as in "
            f"at={{{name!r}: [...]}}, or use slopes({name!r})."
        )
    return _as_coded(model, name, levels)


def _as_coded(model: Regression, name: str, levels: pd.Index) -> pd.Index:
    """Text in the order that `C(name, levels=[...])` gives it."""
    design = model.response.design
    if levels.inferred_type == "string":
        for text, coding in design.codings.items():
            is_own = name in design.formula.factors[text].labelled
            if is_own and coding.levels is not None and set(coding.levels) == set(levels):
                return coding.levels
    return levels


def census(labels: Labels, factor: bool) -> Labels:
    """The levels that occur; for numbers, no more than show that there are too many."""
    found = labels.census()
    if factor:
        return found
    levels = found.levels[found.codes[: MAX_NUMERIC_LEVELS + 1]]
    return Labels(np.arange(len(levels)), levels, found.kind)


def numeric_range(model: Regression, name: str) -> Range:
    frequency = model.selection.recipe.frequency

    def summed(sample: Sample, values: Array) -> float:
        return values @ sample.table[frequency] if frequency else values.sum()

    def sums(sample: Sample) -> tuple[float, float, Extremes]:
        x = sample.table[name].astype(float, copy=False)
        return summed(sample, np.ones(len(x))), summed(sample, x), Extremes.of(x)

    samples = model.selection.samples
    count, total, extremes = samples.total(sums)
    mean = total / count
    squares = samples.total(lambda sample: summed(sample, np.square(sample.table[name] - mean)))
    return Range(extremes.low, extremes.high, mean, np.sqrt(squares / count))
