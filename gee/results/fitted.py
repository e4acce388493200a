"""What every fitted model adds to the shared core."""

from dataclasses import replace
from typing import Any, Self, TypeVar

import numpy as np
import pandas as pd
import xarray as xr

from gee.base.arrays import Array, Seed
from gee.base.cores import borrow_cores
from gee.base.errors import warn
from gee.families.links import IDENTITY, Link
from gee.inference.quantities import Quantities
from gee.inference.sampling import rescaled_draws
from gee.results.estimates import Estimates
from gee.results.record import Fit
from gee.sandwich.corrections import influence_on
from gee.sandwich.estimators import Request, estimate_covariance
from gee.sandwich.resampling import bayesian_bootstrap
from gee.sandwich.solution import Solution

LEAST_RESAMPLES = 200  # To measure the spread that is then rescaled.


class FittedModel(Estimates):
    """The solution of an estimating equation."""

    record: Fit

    def with_cov(
        self,
        cov: str,
        df: str | float | None = None,
        *,
        replicates: int = 1000,
        seed: Seed = 0,
        progress: bool | None = None,
    ) -> Self:
        """The same fit under another covariance. `replicates` and `seed` are the bootstrap's."""
        record = self.record
        request = Request(cov, df, replicates, seed, progress, tuple(record.solution.offers))
        quantities = coefficients(record.solution, request, record.quantities.scale)
        result = type(self)(replace(record, quantities=quantities))
        warn(*(warning for warning in result.warnings if warning not in self.warnings))
        return result

    @property
    def scores(self) -> Any:
        """Each cluster's term Uᵢ of the estimating equation, over `cluster` and `term`.

        They include the effect of any weights or scale that were estimated. For Dask data they
        are a lazy frame.
        """
        solution = self.record.solution
        scores = influence_on(solution, 0).through(solution.bread).frame(self.record.names)
        if not isinstance(scores, pd.DataFrame):
            return scores
        coords = {"cluster": scores.index.rename(None), "term": list(self.record.names)}
        return xr.DataArray(scores.to_numpy(), coords, list(coords), "scores")

    @property
    def bread(self) -> xr.DataArray:
        """The A of A⁻¹ (ΣUᵢUᵢᵀ) A⁻ᵀ: minus the derivative of the summed scores."""
        solution = self.record.solution
        return self._label(solution.bread @ np.linalg.inv(solution.basis), "bread")

    @property
    def n_obs(self) -> int:
        """The number of rows used."""
        return self.record.solution.n_obs

    @property
    def n_groups(self) -> int:
        """The number of clusters. With `gee.Crossed`, that of the side with fewer."""
        return self.record.n_groups

    @property
    def n_dropped(self) -> int:
        """The number of rows left out for a missing value or a zero weight."""
        return self.record.n_dropped

    def glance(self) -> pd.DataFrame:
        """Facts about the whole fit, as a table of one row."""
        return pd.DataFrame([self.record.glance()])

    def _facts(self) -> dict[str, str]:
        return super()._facts() | {
            "Rows": f"{self.n_obs:,} used, {self.n_dropped:,} dropped",
            "Clusters": f"{self.n_groups:,}",
        }

    def _bootstrap_draws(self, count: int, rng: np.random.Generator) -> Array:
        solution = self.record.solution
        with borrow_cores():
            estimates, warnings = bayesian_bootstrap(solution, max(count, LEAST_RESAMPLES), rng)
        warn(*warnings)
        return rescaled_draws(self.record.quantities, estimates @ solution.basis.T, rng)[:count]


Result = TypeVar("Result", bound=FittedModel)


def coefficients(solution: Solution, request: Request, scale: Link = IDENTITY) -> Quantities:
    with borrow_cores():
        covariance = estimate_covariance(solution, request)
    return Quantities(solution.basis @ solution.estimate, solution.basis, covariance, scale)


def announced(result: Result) -> Result:
    """A new fit, once its warnings are issued."""
    warn(*result.warnings)
    return result
