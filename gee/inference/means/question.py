"""What the user asked for, as variables to set, subgroups to split and rows to average over."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from gee.base.errors import DataError, listing, show
from gee.data.sample import Sample, varies_in
from gee.data.weights import TRIALS
from gee.formula.expressions import Expression
from gee.formula.parsing import columns_of
from gee.inference.means.cells import EVERYONE, Cells, Levels, Subgroups
from gee.inference.means.columns import CHOSEN, WEIGHTS, Condition, columns_for
from gee.inference.means.modelled import require_modelled
from gee.inference.means.other_table import other_table
from gee.inference.means.overlap import require_overlap
from gee.inference.means.population import Population, Weighting, no_members
from gee.inference.means.times import is_time, may_be_time
from gee.inference.means.variables import distinct, find_variable, is_factor, variable
from gee.inference.regression import Regression

Names = str | Sequence[str] | None
_LOG = re.compile(r"(np\.)?log\(")


@dataclass(frozen=True, eq=False)
class Plan:
    """The cells, with the part that each variable plays in them.

    Attributes:
        compared: What `contrast` compares by default.
        unadjusted: The `by` that split the rows, where a user who compares their change over time
            would take that for an adjusted effect.
    """

    cells: Cells
    compared: tuple[str, ...]
    subgroups: Subgroups
    unadjusted: tuple[str, ...]
    fixed: Mapping[str, Any]

    @property
    def splits(self) -> Levels:
        return self.subgroups.levels


@dataclass(frozen=True, eq=False)
class Question:
    """The arguments of `means`, or of `slopes` in the variable `slope`."""

    factor: Names = None
    by: Names = None
    at: Mapping[str, Any] | None = None
    over: Names = None
    population: Any = None
    weights: Any = None
    grid: bool = False
    slope: str | None = None
    scope: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.at is not None and not isinstance(self.at, Mapping):
            raise DataError(f"`at` must be a dict, as in at={{'age': 40}}, not {self.at!r}.")
        for argument in ("factor", "by", "over"):
            if not all(isinstance(name, str) for name in as_list(getattr(self, argument))):
                raise DataError(
                    f"`{argument}` takes names of columns. Add the values to the data as a column, "
                    "and fit again."
                )
        if callable(self.population) or isinstance(self.population, tuple | set):
            raise DataError(
                "`population` takes a condition such as 'age > 50', a boolean array, or a table."
            )
        of_rows = {"over": self.over, "population": self.population, "weights": self.weights}
        if self.grid and (given := [name for name, each in of_rows.items() if each is not None]):
            raise DataError(f"average='grid' averages over no rows, so it takes no `{given[0]}`.")

    def plan(self, model: Regression) -> Plan:
        factors = [variable(model, name) for name in as_list(self.factor)]
        by = [find_variable(model, name) or name for name in as_list(self.by)]
        over = [find_variable(model, name) or name for name in as_list(self.over)]
        given = self.given(model)
        named = [*factors, *by, *over]
        if len(set(named)) < len(named) or not given.keys().isdisjoint(over):
            twice = listing([*named, *(name for name in given if name in over)])
            raise DataError(f"A variable is named twice among {twice}. Name it once.")
        split_by = [name for name in by if name not in given and self._splits(model, name)]
        split = [*split_by, *over]
        set_names = [name for name in named if name not in split and name not in given]
        model.require_settable([*set_names, *given, *filter(None, [self.slope])])
        sets = {name: distinct(model, variable(model, name)) for name in set_names} | given
        several = [name for name, each in given.items() if len(each) > 1 and name not in named]
        if not self.grid:
            require_overlap(model, sets, split)
        compared = (by or over or several) if self.slope else factors
        order = [*(name for name in (*by, *over, *several) if name not in compared), *compared]
        subgroups = self._subgroups(model, sets, split)
        cells = Cells.of([*named, *several], order, sets, subgroups)
        fixed = {name: values[0] for name, values in given.items() if name not in order}
        changing = [name for name in order if name in sets]
        unadjusted = split_by if split_by and self._follows_change(model, changing, split) else []
        return Plan(cells, tuple(compared), subgroups, tuple(unadjusted), fixed)

    def _subgroups(self, model: Regression, sets: Levels, split: list[str]) -> Subgroups:
        if not split and (self.population is None or not _is_condition(self.population)):
            return EVERYONE
        rows = self.rows(model, sets, split)
        subgroups = rows.find_subgroups(split, [name for name in split if is_factor(model, name)])
        if not len(subgroups.observed):
            raise no_members(rows, split)
        if rows.sampled:
            require_modelled(model, rows, sets, split)
        return subgroups

    def _follows_change(self, model: Regression, changing: list[str], split: list[str]) -> bool:
        """Whether all that is compared within a subgroup is its change over time."""
        if not self.slope:
            return bool(changing) and all(may_be_time(model, name) for name in changing)
        # A slope loses its adjustment only if it depends on some other covariate.
        formula = model.response.design.formula
        terms = [formula.columns_in(term) for term in formula.terms]
        linear = model.response.is_linear
        others = {name for term in terms if self.slope in term or not linear for name in term}
        return bool(others - {self.slope, *split, *changing}) and may_be_time(model, self.slope)

    def rows(self, model: Regression, sets: Levels, split: Sequence[str]) -> Population:
        """The population, before it is split."""
        selection = model.selection
        weighting = self._weighting(model, sets)
        if not _is_condition(self.population):
            return other_table(self.population, model, sets, weighting, self.weights)
        arrays = {WEIGHTS: self.weights} if weighting.column == WEIGHTS else {}
        names = [*split, *filter(None, [weighting.column, weighting.trial_column])]
        condition = None
        if isinstance(self.population, str):
            condition = Condition.read(self.population, self.scope)
            names += condition.names
        elif self.population is not None:
            arrays[CHOSEN] = self.population
            condition = Condition(f"`{CHOSEN}`", (CHOSEN,), {})
        columns = columns_for(selection, [name for name in names if name not in arrays], arrays)
        return Population(selection.samples, model.response, columns, weighting, condition)

    def given(self, model: Regression) -> dict[str, pd.Index]:
        """The values in `at`, by variable."""
        at = self.at or {}
        given = {variable(model, name): pd.Index(as_list(each)) for name, each in at.items()}
        for name, values in given.items():
            if not len(values) or values.hasnans or values.has_duplicates:
                raise DataError(f"at[{name!r}] must hold distinct values, and no missing ones.")
        return given

    def _splits(self, model: Regression, name: str) -> bool:
        """Whether a `by` describes subgroups, where it could also be set on everyone."""
        selection = model.selection
        if self.grid or name == selection.recipe.time:
            return False
        columns = columns_for(selection, [name], {})

        def varying(sample: Sample) -> list[object]:
            codes = columns.labels(sample, name).codes
            return varies_in(sample, np.where(codes < 0, np.nan, codes))

        clusters = selection.samples.total(varying)
        if clusters and not is_time(model, name):
            raise DataError(
                f"{name} changes within clusters, such as {show(clusters[0])}, so by={name!r} "
                f"could mean two things. To split the rows by it, use over={name!r}. To set it on "
                f"everyone, give its values in at={{{name!r}: [...]}}, or fit with time={name!r} "
                "if it is the visit."
            )
        return not clusters

    def _weighting(self, model: Regression, sets: Levels) -> Weighting:
        recipe = model.selection.recipe
        column = recipe.weights if model.weight_kind in (None, "probability") else None
        has_subjects = bool(recipe.groups) and not recipe.crossed
        per_visit = has_subjects and any(is_time(model, name) for name in sets)
        tilts = tuple(each for each in model.tilts if not (per_visit and each.for_missed_visits))
        if self.weights is not None:
            column = WEIGHTS if pd.api.types.is_list_like(self.weights) else str(self.weights)
            tilts = tuple(each for each in tilts if each.for_missed_visits)
        return Weighting(
            column,
            trials=recipe.formula.has_trials,
            trial_column=recipe.weights if model.weight_kind == TRIALS else None,
            person_time=_exposures(model, sets),
            per_visit=per_visit,
            frequency=recipe.frequency,
            tilts=tilts,
        )


def _is_condition(population: Any) -> bool:
    if population is None or isinstance(population, str | list):
        return True
    return getattr(population, "ndim", 2) == 1 and not getattr(population.dtype, "names", None)


def _exposures(model: Regression, sets: Levels) -> tuple[Expression, ...]:
    """The offsets that make a rate of a count when they are set."""
    if model.response.link.name != "log":
        return ()
    formula = model.response.design.formula
    in_terms = set(columns_of(formula.factors.values()))

    def is_exposure(offset: Expression) -> bool:
        logged = offset.columns == (model.selection.recipe.exposure,) or _LOG.match(offset.text)
        return bool(logged) or in_terms.isdisjoint(offset.columns)

    return tuple(e for e in formula.offsets if set(e.columns) <= sets.keys() and is_exposure(e))


def as_list(values: Any) -> Sequence[Any]:
    if values is None:
        return []
    return list(values) if np.ndim(values) else [values]
