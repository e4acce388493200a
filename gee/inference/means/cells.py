"""The cells of a table of means: values that are set on everyone, crossed with subgroups."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from gee.base.arrays import Array
from gee.base.errors import DataError, listing
from gee.columns.column import conform, read_column
from gee.formula.values import Table
from gee.inference.regression import Regression

MAX_CELLS = 5_000
Levels = Mapping[str, pd.Index]


@dataclass(frozen=True, eq=False)
class Cells:
    """`keys` label the cells. Each has one of the `settings`, and one subgroup.

    Settings and subgroups are numbered as `cross` orders them.
    """

    keys: pd.DataFrame
    settings: Levels
    setting: Array
    subgroup: Array
    n_subgroups: int

    @classmethod
    def of(
        cls, shown: Sequence[str], order: Sequence[str], sets: Levels, splits: Levels
    ) -> "Cells":
        """The `shown` variables vary in this `order`, the last fastest; the rest have one value."""
        levels = {name: {**sets, **splits}[name] for name in order}
        count = math.prod(map(len, levels.values()))
        if count > MAX_CELLS:
            raise DataError(
                f"{listing(levels)} make {count:,} cells, and the limit is {MAX_CELLS:,}. "
                "Choose some of their values with `at`."
            )
        codes = dict(zip(levels, _codes(levels), strict=True))

        def position(among: Levels) -> Array:
            number = np.zeros(count, int)
            for name, values in among.items():
                number = number * len(values) + codes.get(name, 0)
            return number

        keys = pd.DataFrame({name: levels[name][codes[name]] for name in shown}, range(count))
        n_subgroups = math.prod(map(len, splits.values()))
        return cls(keys, sets, position(sets), position(splits), n_subgroups)

    @property
    def n_settings(self) -> int:
        return math.prod(map(len, self.settings.values()))

    def table(self, model: Regression) -> Table:
        """The set variables, with a row for each setting."""
        return as_table(model, cross(self.settings))

    def only(self, kept: Array) -> "Cells":
        keys = self.keys[kept].reset_index(drop=True)
        return replace(self, keys=keys, setting=self.setting[kept], subgroup=self.subgroup[kept])


def cross(levels: Levels) -> dict[str, pd.Index]:
    """Every combination, with the last varying fastest."""
    return {name: levels[name][each] for name, each in zip(levels, _codes(levels), strict=True)}


def as_table(model: Regression, values: Levels) -> Table:
    templates = model.response.design.templates
    return {
        name: conform(name, read_column(pd.Series(each))[0], templates[name])
        for name, each in values.items()
    }


def _codes(levels: Levels) -> list[Array]:
    return [each.ravel() for each in np.indices([len(values) for values in levels.values()])]
