"""The combinations of covariate values at which means are wanted."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from gee.base.errors import DataError, listing
from gee.base.options import suggestion
from gee.base.parts import Largest
from gee.columns.column import Labels, as_labels, conform, observed_levels, read_column
from gee.data.sample import Sample
from gee.formula.expressions import Table
from gee.inference.regression import Regression

MAX_CELLS = 5_000
MAX_NUMERIC_LEVELS = 50


@dataclass(frozen=True, eq=False)
class Cells:
    """`keys` label the cells, with `factors` varying fastest. `values` has every set variable."""

    factors: tuple[str, ...]
    keys: pd.DataFrame
    values: Mapping[str, pd.Index]
    fixed: Mapping[str, Any]
    table: Table = field(default_factory=dict)

    def for_model(self, model: Regression) -> "Cells":
        return replace(self, table=as_table(model, self.values))

    def __len__(self) -> int:
        return len(self.keys)


def make_cells(model: Regression, factors: Any, by: Any, at: Mapping[str, Any] | None) -> Cells:
    if at is not None and not isinstance(at, Mapping):
        raise DataError(f"`at` must be a dict, as in at={{'age': 40}}, not {at!r}.")
    factors, by = ([variable(model, name) for name in _listed(each)] for each in (factors, by))
    given = {
        variable(model, name): pd.Index(_listed(values)) for name, values in (at or {}).items()
    }
    if len({*factors, *by}) < len(factors + by):
        raise DataError(f"A variable is named twice among {listing(factors + by)}. Name it once.")
    for name, values in given.items():
        if not len(values) or values.hasnans or values.has_duplicates:
            raise DataError(f"at[{name!r}] must hold distinct values, and no missing ones.")
    by += [name for name, values in given.items() if len(values) > 1 and name not in factors + by]
    levels = {
        name: given[name] if name in given else distinct(model, name) for name in by + factors
    }
    fixed = {name: values for name, values in given.items() if name not in levels}
    if (count := math.prod(map(len, levels.values()))) > MAX_CELLS:
        raise DataError(
            f"{listing(levels)} make {count:,} cells, and the limit is {MAX_CELLS:,}. "
            "Choose some of their values with `at`."
        )
    crossed = cross(levels | fixed)
    keys = pd.DataFrame({name: crossed[name] for name in factors + by}, range(count))
    shown = {name: values[0] for name, values in fixed.items()}
    return Cells(tuple(factors), keys, crossed, shown)


def cross(levels: Mapping[str, pd.Index]) -> dict[str, pd.Index]:
    """Every combination, with the last varying fastest."""
    codes = np.indices([len(values) for values in levels.values()])
    return {name: levels[name][each.ravel()] for name, each in zip(levels, codes, strict=True)}


def as_table(model: Regression, values: Mapping[str, pd.Index]) -> Table:
    templates = model.response.design.templates
    return {
        name: conform(name, read_column(pd.Series(each))[0], templates[name])
        for name, each in values.items()
    }


def variable(model: Regression, name: Any) -> str:
    """The raw variable that the user means: "visit" for "visit" or "C(visit)"."""
    formula, recipe = model.response.design.formula, model.selection.recipe
    if name in formula.covariates:
        return name
    if name in formula.factors and formula.factors[name].labelled:
        return formula.factors[name].labelled[0]
    if name in ("offset", "exposure") and getattr(recipe, name):
        return getattr(recipe, name)
    raise DataError(
        f"{name!r} is not a variable of the model.{suggestion(name, formula.covariates)} "
        f"Its variables are {listing(formula.covariates, 20) or 'none'}."
    )


def is_factor(model: Regression, name: str) -> bool:
    design = model.response.design
    wrapped = any(name in each.labelled for each in design.formula.factors.values())
    return wrapped or isinstance(design.templates[name], Labels)


def distinct(model: Regression, name: str) -> pd.Index:
    """The values that a variable takes in the rows used."""
    factor, limit = is_factor(model, name), MAX_NUMERIC_LEVELS

    def census(sample: Sample) -> Labels:
        labels = as_labels(sample.table[name]).census()
        return (
            labels
            if factor
            else Labels(labels.codes[: limit + 1], labels.levels[: limit + 1], labels.kind)
        )

    levels = observed_levels(model.selection.samples.collect(census))
    if not factor and len(levels) > limit:
        raise DataError(
            f"{name} is numeric with more than {limit} values. Choose some, as in "
            f"at={{{name!r}: [...]}}, or use slopes({name!r})."
        )
    return levels


def describe(model: Regression, name: str) -> tuple[float, float, float, float]:
    """A numeric variable's least and greatest value, mean and standard deviation."""

    def sums(sample: Sample) -> tuple[Any, ...]:
        x = sample.table[name].astype(float, copy=False)
        return len(x), x.sum(), Largest(np.array([-x.min(initial=np.inf), x.max(initial=-np.inf)]))

    samples = model.selection.samples
    count, total, extremes = samples.total(sums)
    squares = samples.total(lambda sample: np.square(sample.table[name] - total / count).sum())
    return -extremes.value[0], extremes.value[1], total / count, np.sqrt(squares / count)


def _listed(values: Any) -> Sequence[Any]:
    return [] if values is None else list(values) if np.ndim(values) else [values]
