"""The result of `gee.pool`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from gee.base.arrays import Array
from gee.base.errors import DataError
from gee.imputation.derived import pool_derived
from gee.imputation.rubin import PooledDF, Rubin
from gee.inference.quantities import Quantities
from gee.inference.regression import Regression
from gee.results.estimates import Estimates
from gee.results.facts import specification_facts
from gee.results.fitted import FittedModel
from gee.results.gee import GEEResult
from gee.results.record import Record
from gee.results.regression import RegressionMembers

AVERAGED = ("dispersion", "alpha", "scale", "log_likelihood", "aic", "bic")


@dataclass(frozen=True, eq=False, kw_only=True)
class PooledRecord(Record):
    """`to_first` takes each fit's coefficients to those of the first fit's terms."""

    fits: tuple[FittedModel, ...]
    to_first: Sequence[Array]
    pooling: Rubin

    def regressions(self) -> Sequence[Regression]:
        return [
            replace(fit.record.regressions()[0], from_pooled=np.linalg.pinv(change))
            for fit, change in zip(self.fits, self.to_first, strict=True)
        ]

    @property
    def fmi(self) -> Array:
        quantities = self.quantities
        dof = quantities.covariance.dof
        assert isinstance(dof, PooledDF)
        with np.errstate(invalid="ignore"):
            share = dof.shares(quantities.gradient)
        return share + (1 - share) * 2 / (quantities.df + 3)

    def glance(self) -> dict[str, Any]:
        each = [fit.record.glance() for fit in self.fits]
        shared = {name: value for name, value in each[0].items() if name != "iterations"}
        shared |= {
            name: np.mean([own[name] for own in each]) for name in AVERAGED if name in shared
        }
        return shared | {"n_imputations": len(each), "max_fmi": float(np.fmax.reduce(self.fmi))}


def pool_coefficients(
    rules: Rubin, fits: Sequence[FittedModel], to_first: Sequence[Array]
) -> Quantities:
    def as_first(own: Quantities, change: Array) -> Quantities:
        return replace(own, values=change @ own.values, gradient=change @ own.gradient)

    pairs = zip(fits, to_first, strict=True)
    return rules.pool_coefficients([as_first(fit.record.quantities, each) for fit, each in pairs])


class PooledResult(Estimates, RegressionMembers):
    """Fits to imputed data sets, combined by Rubin's rules."""

    record: PooledRecord

    @property
    def fits(self) -> tuple[FittedModel, ...]:
        """The fit to each imputed data set."""
        return self.record.fits

    @property
    def n_obs(self) -> int:
        """The number of rows in each fit."""
        return self.fits[0].n_obs

    @property
    def n_groups(self) -> int:
        """The number of clusters in each fit."""
        return self.fits[0].n_groups

    @property
    def fmi(self) -> xr.DataArray:
        """Each term's fraction of missing information."""
        return self._label(self.record.fmi, "fmi")

    def alpha_estimates(self) -> Estimates:
        """The fits' correlations or odds ratios, pooled on the scale of their intervals."""
        fits = [fit for fit in self.fits if isinstance(fit, GEEResult)]
        if not fits:
            raise DataError("These fits have no working correlation, and so no alpha.")
        return pool_derived([fit.alpha_estimates() for fit in fits], self.record.pooling)

    def with_cov(self, cov: str, df: str | float | None = None, **options: Any) -> Self:
        """The same fits, each under another covariance, pooled again."""
        record = self.record
        fits = tuple(fit.with_cov(cov, df, **options) for fit in record.fits)
        quantities = pool_coefficients(record.pooling, fits, record.to_first)
        return type(self)(replace(record, fits=fits, quantities=quantities))

    def glance(self) -> pd.DataFrame:
        """Facts about the pooled fit, as a table of one row."""
        return pd.DataFrame([self.record.glance()])

    def _facts(self) -> dict[str, str]:
        formula = {"Formula": self.formula} if self.record.response else {}
        return {
            **formula,
            **specification_facts(self.fits[0].record.specification),
            **super()._facts(),
            "Rows": f"{self.n_obs:,}",
            "Clusters": f"{self.n_groups:,}",
            "Imputations": str(len(self.fits)),
        }

    def _summary_table(self, level: float, exponentiate: bool) -> pd.DataFrame:
        table = super()._summary_table(level, exponentiate)
        return table.assign(FMI=[f"{value:.2f}" for value in self.record.fmi])
