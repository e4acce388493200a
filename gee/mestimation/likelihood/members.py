"""What the results of `gee.mle` and `gee.kl_projection` share."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from gee.base.arrays import Array
from gee.base.errors import DataError
from gee.mestimation.likelihood.densities import Density, ScipyDensity
from gee.mestimation.likelihood.families import Frozen
from gee.results.record import Record

RATIO_NOTE = "The ratio of the sandwich SE to the naive SE is near 1 if the model is right."
AFTER_SE = 3  # The place in a summary's table.


@dataclass(frozen=True, eq=False)
class FittedDensity:
    """A density, with the inverse information of its parameters."""

    density: Density
    naive: Array

    @property
    def naive_se(self) -> Array:
        return np.sqrt(np.diag(self.naive))

    def facts(self) -> dict[str, str]:
        held = ", ".join(f"{name} = {value:g}" for name, value in self.density.fixed.items())
        return {"Model": self.density.label + (f", with {held}" if held else "")}

    def beside_naive(self, table: pd.DataFrame, sandwich: Array, is_naive: bool) -> pd.DataFrame:
        """A summary's table, with the other standard error and the ratio of the two."""
        if is_naive:
            table.insert(AFTER_SE, "sandwich SE", sandwich)
        else:
            table.insert(AFTER_SE, "naive SE", self.naive_se)
        table.insert(AFTER_SE + 1, "ratio", sandwich / self.naive_se)
        return table


@dataclass(frozen=True, eq=False, kw_only=True)
class DensityRecord(Record):
    fitted: FittedDensity


class DensityMembers:
    """The members of a result whose estimates are the parameters of a density."""

    record: DensityRecord

    @property
    def fixed(self) -> dict[str, float]:
        """The parameters that were held, with their values."""
        return self.record.fitted.density.fixed

    @property
    def naive_se(self) -> xr.DataArray:
        """The standard errors from the inverse information, which hold if the model is right."""
        terms = {"term": list(self.record.names)}
        return xr.DataArray(self.record.fitted.naive_se, terms, ["term"], "naive_se")

    @property
    def distribution(self) -> Frozen:
        """The frozen scipy distribution at these parameters."""
        density = self.record.fitted.density
        if not isinstance(density, ScipyDensity):
            raise DataError("This model is a function, so it has no scipy distribution.")
        return density.frozen(self.record.quantities.values)
