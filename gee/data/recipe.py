"""The columns that a call uses, and the part that each plays."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import pandas as pd

from gee.base.errors import DataError
from gee.columns.frames import (
    Frame,
    as_series,
    as_table,
    column_names,
    frame_to_fit,
    get_column,
    index_names,
)
from gee.columns.guesses.files import unknown_column
from gee.formula.binding import Binder
from gee.formula.curve_parsing import CurveText, read_curve
from gee.formula.expressions import Expression
from gee.formula.parsing import Formula, columns_of, read_formula

MAX_GROUP_COLUMNS = 9  # A longer list holds the ids themselves.


@dataclass(frozen=True, eq=False)
class Recipe:
    """A formula and column names.

    Attributes:
        arrays: The columns that came beside the data.
        weight_kind: What the user said that the `weights` are.
        crossed: Whether the two `groups` are clusters each, and not only in combination.
        also_read: The columns of another model that goes with this one.
        subject: What tells the people of a cluster apart, where it follows several over time.
    """

    formula: Formula
    groups: tuple[str, ...]
    time: str | None
    weights: str | None
    offset: str | None
    exposure: str | None
    subgroups: tuple[str, ...]
    arrays: Mapping[str, pd.Series]
    dispersion: Formula | None = None
    weight_kind: str | None = None
    strata: str | None = None
    crossed: bool = False
    also_read: tuple[str, ...] = ()
    subject: str | None = None

    @property
    def frequency(self) -> str | None:
        """The column that says how many copies of its cluster a row stands for."""
        return self.weights if self.weight_kind == "frequency" else None

    @property
    def precision(self) -> str | None:
        """The column of weights that divides a row's variance."""
        return self.weights if self.weight_kind in (None, "precision") else None

    @cached_property
    def predictors(self) -> list[str]:
        """The columns that a row needs beside its outcome, lags included."""
        others = [name for name in (self.weights, *self.subgroups, self.strata) if name]
        others += self.dispersion.covariates if self.dispersion else []
        return list(dict.fromkeys([*self.formula.covariates, *others]))

    @cached_property
    def variables(self) -> list[str]:
        """The columns whose values enter the model."""
        return list(dict.fromkeys([*columns_of(self.formula.outcome), *self.predictors]))

    @cached_property
    def sources(self) -> list[str]:
        """The columns to read, which are also those that a pickle keeps."""
        places = [*self.groups, *filter(None, [self.time, self.subject])]
        return self.formula.sources([*self.variables, *places, *self.also_read])

    def series(self, frame: pd.DataFrame, name: str) -> pd.Series:
        return self.arrays[name] if name in self.arrays else get_column(frame, name)


def array_name(role: str) -> str:
    """The name of the column that holds an array which was passed as the argument `role`."""
    return f"({role})"


class _Arguments:
    """Gives each argument a column name, and collects those that are arrays."""

    def __init__(self, columns: Sequence[str]) -> None:
        self.columns = columns
        self.arrays: dict[str, Any] = {}  # By role.

    def name(self, role: str, value: Any) -> str:
        if pd.api.types.is_list_like(value):
            self.arrays[role] = value
            return array_name(role)
        if str(value) in self.columns:
            return str(value)
        if isinstance(value, str):
            raise unknown_column(value, self.columns)
        raise DataError(f"{role} must be a column name or an array over the rows, not {value!r}.")

    def optional(self, role: str, value: Any) -> str | None:
        return None if value is None else self.name(role, value)

    def several(self, role: str, value: Any, n_rows: int | None) -> tuple[str, ...]:
        if value is None:
            return ()
        if isinstance(value, pd.DataFrame):
            return tuple(self.name(f"{role} {name}", each) for name, each in value.items())
        if lists_columns(value, n_rows):
            return tuple(self.name(f"{role} {place}", each) for place, each in enumerate(value, 1))
        return (self.name(role, value),)

    @property
    def copied_columns(self) -> list[str]:
        """The columns that came as a Series, such as groups=data["id"]. Time can be a term too."""
        arrays = [each for role, each in self.arrays.items() if role != "time"]
        return [str(each.name) for each in arrays if hasattr(each, "name")]


def lists_columns(groups: object, n_rows: int | None) -> bool:
    if not isinstance(groups, list | tuple) or not 0 < len(groups) <= MAX_GROUP_COLUMNS:
        return False
    return not n_rows or len(groups) < n_rows


def read_recipe(
    formula: str,
    data: Any,
    scope: Mapping[str, Any],
    *,
    groups: Any,
    time: Any = None,
    weights: Any = None,
    offset: Any = None,
    exposure: Any = None,
    subgroup: Any = None,
    dispersion: str | None = None,
    strata: Any = None,
    subject: Any = None,
    absorbs: bool = False,
) -> tuple[Recipe, Frame]:
    """The recipe, and the data as a frame in which later changes cannot reach what it uses."""
    table = as_table(data)
    names = column_names(table)
    n_rows = len(table) if isinstance(table, pd.DataFrame) else None
    arguments = _Arguments(names)
    ids = arguments.several("groups", groups, n_rows)
    subgroups = arguments.several("subgroup", subgroup, n_rows)
    given = {"weights": weights, "offset": offset, "exposure": exposure, "subject": subject}
    roles: dict[str, Any] = {role: arguments.optional(role, each) for role, each in given.items()}
    roles["strata"] = arguments.optional("strata", strata)
    time = arguments.optional("time", time)

    binder = Binder(names, scope, n_rows)
    taken = [*ids, *subgroups, *filter(None, roles.values()), *arguments.copied_columns]
    if n_rows is not None:
        taken += index_names(table)
    if isinstance(formula, CurveText):
        parsed = read_curve(formula, binder)
    else:
        parsed = read_formula(formula, binder, taken, absorbs)
    parsed = _with_offsets(parsed, roles["offset"], roles["exposure"])
    spread = None if dispersion is None else _read_dispersion(dispersion, binder, parsed, taken)
    recipe = Recipe(parsed, ids, time, **roles, subgroups=subgroups, arrays={}, dispersion=spread)

    sources = recipe.sources
    vectors = {name: values for name, values in binder.vectors.items() if name in sources}
    frame = frame_to_fit(table, sources, [*map(array_name, arguments.arrays), *vectors])
    arrays = {name: as_series(name, values, frame.index) for name, values in vectors.items()}
    for role, values in arguments.arrays.items():
        arrays[array_name(role)] = as_series(role, values, frame.index)
    return replace(recipe, arrays=arrays) if arrays else recipe, frame


def _read_dispersion(text: str, binder: Binder, mean: Formula, taken: Sequence[str]) -> Formula:
    outcome = mean.sources(columns_of(mean.outcome))
    formula = read_formula(text, binder, [*taken, *outcome]) if "~" in text else None
    if formula is None or formula.outcome or formula.offsets:
        raise DataError(
            "`dispersion` takes a number, or a formula with no left side or offset such as "
            f"'~ C(visit)', not {text!r}."
        )
    for name in formula.covariates:
        if name not in mean.covariates and set(formula.sources([name])) & set(outcome):
            raise DataError(
                f"dispersion={text!r} uses {name}, which is part of the outcome. Weighting rows "
                "by it would bias the estimates. Leave it out."
            )
    return formula


def _with_offsets(formula: Formula, offset: str | None, exposure: str | None) -> Formula:
    if not offset and not exposure:
        return formula
    offsets = list(formula.offsets)
    if offset:
        offsets.append(Expression.column(offset))
    if exposure:
        offsets.append(Expression.log_of(exposure, f"The log of the exposure {exposure}"))
    return replace(formula, offsets=tuple(offsets))
