"""The cells of a table of means: values that are set on everyone, crossed with subgroups."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from gee.base.arrays import Array
from gee.base.errors import DataError, listing
from gee.columns.column import conform, read_column
from gee.formula.values import Table
from gee.inference.regression import Regression

MAX_CELLS = 5_000
Levels = Mapping[str, pd.Index]


class Subgroups(NamedTuple):
    """`observed` are the places, in the cross of the `levels`, of the combinations that occur."""

    levels: Levels
    observed: Array


EVERYONE = Subgroups({}, np.zeros(1, int))


@dataclass(frozen=True, eq=False)
class Cells:
    """`keys` label the cells. Each has one of the `settings`, as `cross` orders them, and one of
    the observed subgroups."""

    keys: pd.DataFrame
    levels: Levels  # Of the variables that vary, with the fastest last.
    settings: Levels
    setting: Array
    subgroup: Array
    n_subgroups: int

    @classmethod
    def of(
        cls, shown: Sequence[str], order: Sequence[str], sets: Levels, subgroups: Subgroups
    ) -> "Cells":
        """The `shown` variables vary in this `order`, the last fastest; the rest have one value."""
        splits, observed = subgroups
        count = math.prod(map(len, sets.values())) * len(observed)
        if count > MAX_CELLS:
            raise DataError(
                f"{listing(order)} make {count:,} cells, and the limit is {MAX_CELLS:,}. "
                "Choose some of their values with `at`, or some subgroups with `population`."
            )
        setting, subgroup = np.divmod(np.arange(count), len(observed))
        codes = _unravel(setting, sets) | _unravel(observed[subgroup], splits)
        rank = np.lexsort([setting, *(codes[name] for name in reversed(order))])
        levels = {**sets, **splits}
        keys = pd.DataFrame({name: levels[name][codes[name][rank]] for name in shown}, range(count))
        varying = {name: levels[name] for name in order}
        return cls(keys, varying, sets, setting[rank], subgroup[rank], len(observed))

    @property
    def n_settings(self) -> int:
        return math.prod(map(len, self.settings.values()))

    def table(self, model: Regression) -> Table:
        """The set variables, with a row for each setting."""
        return as_table(model, cross(self.settings))


def cross(levels: Levels) -> dict[str, pd.Index]:
    """Every combination, with the last varying fastest."""
    codes = _unravel(np.arange(math.prod(map(len, levels.values()))), levels)
    return {name: values[codes[name]] for name, values in levels.items()}


def as_table(model: Regression, values: Levels) -> Table:
    templates = model.response.design.templates
    return {
        name: conform(name, read_column(pd.Series(each))[0], templates[name])
        for name, each in values.items()
    }


def _unravel(places: Array, levels: Levels) -> dict[str, Array]:
    """Each variable's code at these places in their cross."""
    if not levels:
        return {}
    codes = np.unravel_index(places, [len(values) for values in levels.values()])
    return dict(zip(levels, codes, strict=True))
