"""The results of `gee.mle` and `gee.kl_projection`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from gee.base.arrays import Array
from gee.base.errors import DataError, warn
from gee.base.options import whole_number
from gee.columns.user_data import snapshot
from gee.mestimation.densities import Density, is_family
from gee.mestimation.information import InformationTest, clustered_ranks, information_test
from gee.mestimation.likelihood import Likelihood
from gee.mestimation.likelihood_solution import LikelihoodSolution
from gee.results.estimates import Estimates
from gee.results.fitted import FittedModel
from gee.results.record import Fit, Record

ENOUGH_TO_RESAMPLE = 1_000


_RATIO = "The ratio of the sandwich SE to the naive SE is near 1 if the model is right."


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
        other = ("sandwich SE", sandwich) if is_naive else ("naive SE", self.naive_se)
        table.insert(3, *other)
        table.insert(4, "ratio", sandwich / self.naive_se)
        return table


@dataclass(frozen=True, eq=False, kw_only=True)
class ProjectionRecord(Record):
    fitted: FittedDensity
    divergence: float


@dataclass(frozen=True, eq=False, kw_only=True)
class LikelihoodFit(Fit):
    solution: LikelihoodSolution
    fitted: FittedDensity
    data: Any


class DensityMembers:
    """The members of a result whose estimates are the parameters of a density."""

    record: ProjectionRecord | LikelihoodFit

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
    def distribution(self) -> Any:
        """The frozen scipy distribution at these parameters."""
        density = self.record.fitted.density
        if not is_family(density.model):
            raise DataError("This model is a function, so it has no scipy distribution.")
        return density.frozen(self.record.quantities.values)


class Projection(Estimates, DensityMembers):
    """The parameters θ* of the model that is closest to a distribution g."""

    record: ProjectionRecord

    @property
    def divergence(self) -> float:
        """The Kullback-Leibler divergence from g to the model at θ*."""
        return self.record.divergence

    def _facts(self) -> dict[str, str]:
        divergence = {"Divergence": f"{self.divergence:.4g}"}
        return self.record.fitted.facts() | super()._facts() | divergence

    def _summary_table(self, level: float, exponentiate: bool) -> pd.DataFrame:
        table = super()._summary_table(level, exponentiate)
        return self.record.fitted.beside_naive(table, self.record.quantities.se, is_naive=False)

    def _notes(self) -> list[str]:
        return [_RATIO, *super()._notes()]


class LikelihoodResult(FittedModel, DensityMembers):
    """A maximum-likelihood fit whose covariance does not take the model to be right."""

    record: LikelihoodFit

    @property
    def log_likelihood(self) -> float:
        """The sum of the rows' log densities at the estimate."""
        return self.record.statistics["log_likelihood"]

    def information_test(
        self,
        replicates: int = 499,
        seed: Any = 0,
        *,
        simulate: Callable[[Any, Any, np.random.Generator], Any] | None = None,
        progress: bool | None = None,
    ) -> InformationTest:
        """White's test that the model is right, from the gap between the two covariances.

        Args:
            replicates: The number of bootstrap samples behind the p-value. With 0 it is the χ²
                one, which rejects far too often below several thousand rows.
            seed: Their seed.
            simulate: `simulate(theta, data, rng)` gives new data from the fitted model. A scipy
                distribution needs none. Without it, a function's clusters are resampled, which
                rejects too often in a small sample.
            progress: Whether slow work shows a bar.
        """
        solution, density = self.record.solution, self.record.fitted.density
        count, full = (
            whole_number("replicates", replicates, 0),
            density.complete(solution.local.theta[None])[0],
        )
        known, clustered = is_family(density.model), self.n_groups < self.n_obs
        ranks = (
            clustered_ranks(self.record.data, solution.grouping) if known and clustered else None
        )

        def draw(rng: np.random.Generator) -> Likelihood:
            if simulate:
                data = simulate(density.parameters.labelled(full), snapshot(self.record.data), rng)
            elif ranks:
                data = density.model.ppf(ranks(rng), *full)
            else:
                data = density.model.rvs(*full, size=self.n_obs, random_state=rng)
            return Likelihood(
                partial(density.logpdf, data, self.n_obs), solution.likelihood.weights
            )

        if count and not (known or simulate) and self.n_groups < ENOUGH_TO_RESAMPLE:
            warn(
                f"Resampling {self.n_groups:,} clusters cannot show the model's tails, so this "
                "p-value can be too small. Pass `simulate` for one that holds its level."
            )
        resample = not simulate and (clustered or not known)
        source = draw if known or simulate else None
        return information_test(solution, source, resample, count, seed, progress)

    def _facts(self) -> dict[str, str]:
        return self.record.fitted.facts() | super()._facts()

    def _summary_table(self, level: float, exponentiate: bool) -> pd.DataFrame:
        is_naive = self.cov_type == "naive"
        sandwich = (self.with_cov("auto") if is_naive else self).record.quantities.se
        table = super()._summary_table(level, exponentiate)
        return self.record.fitted.beside_naive(table, sandwich, is_naive)

    def _notes(self) -> list[str]:
        return [_RATIO, *super()._notes()]
