"""The columns that a call uses, and the part that each plays."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from gee.base.errors import DataError
from gee.columns.frames import (
    as_frame,
    as_series,
    as_table,
    column_names,
    get_column,
    is_dask,
    unknown_column,
)
from gee.formula.binding import Binder
from gee.formula.expressions import Expression
from gee.formula.parsing import Formula, columns_of, read_formula


@dataclass(frozen=True, eq=False)
class Recipe:
    """A formula and column names. `arrays` are the columns that came beside the data."""

    formula: Formula
    groups: tuple[str, ...]
    time: str | None
    weights: str | None
    offset: str | None
    exposure: str | None
    subgroup: str | None
    arrays: Mapping[str, pd.Series]

    @property
    def predictors(self) -> list[str]:
        """The columns that a row needs beside its outcome, lags included."""
        others = [name for name in (self.weights, self.subgroup) if name]
        return list(dict.fromkeys([*self.formula.covariates, *others]))

    @property
    def variables(self) -> list[str]:
        """The columns whose values enter the model."""
        return list(dict.fromkeys([*columns_of(self.formula.outcome), *self.predictors]))

    @property
    def sources(self) -> list[str]:
        """The columns to read."""
        lags = self.formula.lags
        names = [*self.variables, *columns_of([inner for inner, _ in lags.values()])]
        names += [*self.groups, *([self.time] if self.time else [])]
        return [name for name in dict.fromkeys(names) if name not in lags]

    def series(self, frame: pd.DataFrame, name: str) -> pd.Series:
        return self.arrays[name] if name in self.arrays else get_column(frame, name)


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
) -> tuple[Recipe, Any]:
    """The recipe, and the data as a pandas or Dask frame."""
    table = as_table(data)
    names, arrays = column_names(table), {}

    def name_of(role: str, value: Any) -> Any:
        if value is None:
            return None
        if pd.api.types.is_list_like(value):
            arrays[f"({role})"] = value
            return f"({role})"
        if str(value) not in names:
            if isinstance(value, str):
                raise unknown_column(value, names)
            raise DataError(
                f"{role} must be a column name or an array over the rows, not {value!r}."
            )
        return str(value)

    size = len(table) if isinstance(table, pd.DataFrame) else None
    if isinstance(groups, pd.DataFrame):
        ids = tuple(name_of(f"groups {name}", each) for name, each in groups.items())
    elif isinstance(groups, list | tuple) and 0 < len(groups) < min(size or 10, 10):
        ids = tuple(name_of(f"groups {place}", each) for place, each in enumerate(groups, 1))
    else:
        ids = () if groups is None else (name_of("groups", groups),)
    given = {"weights": weights, "offset": offset, "exposure": exposure, "subgroup": subgroup}
    roles = {role: name_of(role, value) for role, value in given.items()}
    time = name_of("time", time)
    binder = Binder(names, scope, size)
    labels = [] if is_dask(table) or size is None else list(table.index.names)
    copied: list[Any] = [getattr(a, "name", None) for role, a in arrays.items() if role != time]
    parsed = read_formula(formula, binder, [*ids, *roles.values(), *labels, *copied])
    offsets = list(parsed.offsets)
    if roles["offset"]:
        offsets.append(Expression.column(roles["offset"]))
    if name := roles["exposure"]:
        source = f"log(_column({name!r}))"
        text = f"The log of the exposure {name}"
        offsets.append(Expression(text, (name,), source, {"log": np.log}))
    recipe = Recipe(replace(parsed, offsets=tuple(offsets)), ids, time, **roles, arrays={})
    arrays |= binder.vectors
    if is_dask(table):
        if arrays:
            raise DataError(f"With a Dask frame, {next(iter(arrays))} must be one of its columns.")
        return recipe, table
    frame = as_frame(table, recipe.sources)
    beside = {name: as_series(_bare(name), each, frame.index) for name, each in arrays.items()}
    return replace(recipe, arrays=beside), frame


def _bare(name: str) -> str:
    """The argument that an array was passed as."""
    return name[1:-1] if name.startswith("(") else name
