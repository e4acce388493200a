"""The result of `gee.pool`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from gee.base.errors import DataError
from gee.imputation.rubin import PooledDF, Rubin
from gee.inference.regression import Regression
from gee.inference.response import Response
from gee.results.estimates import Estimates
from gee.results.fitted import FittedModel
from gee.results.regression import RegressionResult


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PooledResult(RegressionResult):
    """Fits to imputed data sets, combined by Rubin's rules."""

    _fits: tuple[FittedModel, ...]
    _rules: Rubin

    @property
    def fits(self) -> tuple[FittedModel, ...]:
        """The fit to each imputed data set."""
        return self._fits

    @property
    def n_obs(self) -> int:
        """The number of rows in each fit."""
        return self._fits[0].n_obs

    @property
    def n_groups(self) -> int:
        """The number of clusters in each fit."""
        return self._fits[0].n_groups

    @property
    def fmi(self) -> xr.DataArray:
        """Each term's fraction of missing information."""
        quantities = self._quantities
        dof = quantities.covariance.dof
        assert isinstance(dof, PooledDF)
        with np.errstate(invalid="ignore"):
            share = dof.shares(quantities.gradient)
        return self._label(share + (1 - share) * 2 / (quantities.df + 3), "fmi")

    def with_cov(self, cov: str, df: str | float | None = None, **options: Any) -> Self:
        """The same fits, each under another covariance, pooled again."""
        fits = tuple(fit.with_cov(cov, df, **options) for fit in self._fits)
        return replace(
            self,
            _fits=fits,
            _quantities=self._rules.pool_coefficients([f._quantities for f in fits]),
        )

    def glance(self) -> pd.DataFrame:
        """Facts about the pooled fit, as a table of one row."""
        shared = self._fits[0].glance().drop(columns=["iterations"], errors="ignore")
        for name in {"dispersion", "alpha"} & set(shared):
            shared[name] = np.mean([fit._glance()[name] for fit in self._fits])
        return shared.assign(n_imputations=len(self._fits), max_fmi=float(self.fmi.max()))

    @property
    def _regressions(self) -> Sequence[Regression]:
        fits = [fit for fit in self._fits if isinstance(fit, RegressionResult)]
        if not fits:
            raise DataError("These fits have no formula, so no predictions or means.")
        return [fit._regressions[0] for fit in fits]

    @property
    def _pooling(self) -> Rubin:
        return self._rules

    def _term_columns(self) -> Any:
        return self._fits[0]._term_columns()

    def _facts(self) -> dict[str, str]:
        facts = self._fits[0]._facts()
        facts.pop("Dispersion", None)
        if "Correlation" in facts:
            facts["Correlation"] = facts["Correlation"].split(",")[0]
        return facts | Estimates._facts(self) | {"Imputations": str(len(self._fits))}

    @property
    def _response(self) -> Response | None:
        return self._fits[0]._response

    def _glance(self) -> dict[str, Any]:
        return self.glance().to_dict("records")[0]

    def _model_text(self) -> str:
        return f"{self._fits[0]._model_text()}, on {len(self._fits)} imputations"

    def _summary_table(self, level: float, exponentiate: bool) -> pd.DataFrame:
        table = super()._summary_table(level, exponentiate)
        return table.assign(FMI=[f"{value:.2f}" for value in self.fmi.to_numpy()])
