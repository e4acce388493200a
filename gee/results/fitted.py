"""What every fitted model adds to the shared core."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from gee.base.arrays import Array
from gee.base.cores import borrow_cores
from gee.base.errors import listing, warn
from gee.inference.quantities import Quantities
from gee.results.estimates import Estimates
from gee.sandwich.estimators import Request, estimate_covariance
from gee.sandwich.resampling import bayesian_bootstrap
from gee.sandwich.solution import SolvedEquation


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class FittedModel(Estimates):
    """The solution of an estimating equation."""

    _solved: SolvedEquation
    _dropped: int = 0

    @classmethod
    def _from(cls, solved: SolvedEquation, request: Request, **members: Any) -> Self:
        """Build the result, and issue its warnings."""
        result = cls(_solved=solved, _quantities=_coefficients(solved, request), **members)
        warn(*result.warnings)
        return result

    def with_cov(
        self,
        cov: str,
        df: str | float | None = None,
        *,
        replicates: int = 1000,
        seed: Any = 0,
        progress: bool | None = None,
    ) -> Self:
        """The same fit under another covariance. `replicates` and `seed` are the bootstrap's."""
        request = Request(cov, df, replicates, seed, progress)
        result = replace(self, _quantities=_coefficients(self._solved, request))
        warn(*(warning for warning in result.warnings if warning not in self.warnings))
        return result

    @property
    def warnings(self) -> tuple[str, ...]:
        """The warnings that the summary repeats."""
        quantities, names = self._quantities, np.array(self._names)
        undefined, blind = np.isnan(quantities.se), quantities.covariance.blind
        alone = undefined & (blind.loaded(quantities.gradient) if blind else False)
        warnings = super().warnings
        if alone.any():
            warnings += (
                f"One cluster alone determines {listing(names[alone])}, as when a single site has "
                "a treatment, so no sandwich can measure the uncertainty and the standard error is "
                "NaN. Drop the term, or merge its level with another.",
            )
        if (unanimous := undefined & ~alone).any():
            warnings += (
                f"Every cluster gives exactly the same estimate of {listing(names[unanimous])}, so "
                "the sandwich is zero and the standard error is NaN. cov='naive' still has one.",
            )
        return warnings

    @property
    def scores(self) -> xr.DataArray:
        """Each cluster's term Uᵢ of the estimating equation, over `cluster` and `term`."""
        scores = self._solved.scores() @ self._solved.equation_basis
        coords = {"cluster": self._solved.clusters, "term": list(self._names)}
        return xr.DataArray(scores, coords, list(coords), "scores")

    @property
    def bread(self) -> xr.DataArray:
        """The A of A⁻¹ (ΣUᵢUᵢᵀ) A⁻ᵀ: minus the derivative of the summed scores."""
        solved = self._solved
        bread = solved.equation_basis.T @ solved.bread @ np.linalg.inv(solved.basis)
        return self._label(bread, "bread")

    @property
    def n_obs(self) -> int:
        """The number of rows used."""
        return self._solved.n_obs

    @property
    def n_groups(self) -> int:
        """The number of clusters."""
        return self._solved.n_groups

    @property
    def n_dropped(self) -> int:
        """The number of rows left out for a missing value or a zero weight."""
        return self._dropped

    def glance(self) -> pd.DataFrame:
        """Facts about the whole fit, as a table of one row."""
        return pd.DataFrame([self._glance()])

    def _glance(self) -> dict[str, Any]:
        return {
            "n_obs": self.n_obs,
            "n_groups": self.n_groups,
            "n_dropped": self.n_dropped,
            "n_params": len(self._names),
            "cov_type": self.cov_type,
        }

    def _facts(self) -> dict[str, str]:
        return super()._facts() | {
            "Rows": f"{self.n_obs:,} used, {self.n_dropped:,} dropped",
            "Clusters": f"{self.n_groups:,}",
        }

    def _bootstrap_draws(self, count: int, seed: Any) -> Array:
        with borrow_cores():
            estimates, warnings = bayesian_bootstrap(self._solved, count, seed, None)
        warn(*warnings)
        basis, blind = self._solved.basis, self._solved.blind
        return np.where(blind.loaded(basis) if blind else False, np.nan, estimates @ basis.T)


def _coefficients(solved: SolvedEquation, request: Request) -> Quantities:
    with borrow_cores():
        covariance = estimate_covariance(solved, request)
    return Quantities(solved.basis @ solved.estimate, solved.basis, covariance)
