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
from gee.mestimation.densities import Density, is_family
from gee.mestimation.information import InformationTest, clustered_ranks, information_test
from gee.mestimation.likelihood import Likelihood
from gee.mestimation.likelihood_solution import SolvedLikelihood
from gee.mestimation.user_model import snapshot
from gee.results.estimates import Estimates
from gee.results.fitted import FittedModel

ENOUGH_TO_RESAMPLE = 1_000


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class DensityEstimates(Estimates):
    """Parameters of a density, with the inverse information beside the sandwich."""

    _density: Density
    _naive: Array

    @property
    def fixed(self) -> dict[str, float]:
        """The parameters that were held, with their values."""
        return self._density.fixed

    @property
    def naive_se(self) -> xr.DataArray:
        """The standard errors from the inverse information, which hold if the model is right."""
        return self._label(np.sqrt(np.diag(self._naive)), "naive_se")

    @property
    def distribution(self) -> Any:
        """The frozen scipy distribution at these parameters."""
        if not is_family(self._density.model):
            raise DataError("This model is a function, so it has no scipy distribution.")
        return self._density.frozen(self._quantities.values)

    def _facts(self) -> dict[str, str]:
        held = ", ".join(f"{name} = {value:g}" for name, value in self.fixed.items())
        return {
            "Model": self._density.label + (f", with {held}" if held else "")
        } | super()._facts()

    def _summary_table(self, level: float, exponentiate: bool) -> pd.DataFrame:
        table, sandwich = super()._summary_table(level, exponentiate), self._sandwich_se()
        naive = np.sqrt(np.diag(self._naive))
        other = {"sandwich SE": sandwich} if self.cov_type == "naive" else {"naive SE": naive}
        for offset, (name, values) in enumerate({**other, "ratio": sandwich / naive}.items()):
            table.insert(3 + offset, name, values)
        return table

    def _sandwich_se(self) -> Array:
        return self._quantities.se

    def _notes(self) -> list[str]:
        ratio = "The ratio of the sandwich SE to the naive SE is near 1 if the model is right."
        return [ratio, *super()._notes()]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Projection(DensityEstimates):
    """The parameters θ* of the model that is closest to a distribution g."""

    _divergence: float

    @property
    def divergence(self) -> float:
        """The Kullback-Leibler divergence from g to the model at θ*."""
        return self._divergence

    def _facts(self) -> dict[str, str]:
        return super()._facts() | {"Divergence": f"{self.divergence:.4g}"}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LikelihoodResult(DensityEstimates, FittedModel):
    """A maximum-likelihood fit whose covariance does not take the model to be right."""

    _solved: SolvedLikelihood
    _data: Any

    @property
    def log_likelihood(self) -> float:
        """The sum of the rows' log densities at the estimate."""
        return float(self._solved.local.values.sum())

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
        solved, density = self._solved, self._density
        count, full = (
            whole_number("replicates", replicates, 0),
            density.complete(solved.local.theta[None])[0],
        )
        known, clustered = is_family(density.model), self.n_groups < self.n_obs
        ranks = clustered_ranks(self._data, solved.grouping) if known and clustered else None

        def draw(rng: np.random.Generator) -> Likelihood:
            if simulate:
                data = simulate(density.parameters.labelled(full), snapshot(self._data), rng)
            elif ranks:
                data = density.model.ppf(ranks(rng), *full)
            else:
                data = density.model.rvs(*full, size=self.n_obs, random_state=rng)
            return Likelihood(partial(density.logpdf, data, self.n_obs), solved.likelihood.weights)

        if count and not (known or simulate) and self.n_groups < ENOUGH_TO_RESAMPLE:
            warn(
                f"Resampling {self.n_groups:,} clusters cannot show the model's tails, so this "
                "p-value can be too small. Pass `simulate` for one that holds its level."
            )
        resample = not simulate and (clustered or not known)
        source = draw if known or simulate else None
        return information_test(solved, source, resample, count, seed, progress)

    def _sandwich_se(self) -> Array:
        return (
            self.with_cov("auto")._quantities.se
            if self.cov_type == "naive"
            else self._quantities.se
        )

    def _glance(self) -> dict[str, Any]:
        own = {"family": self._density.label, "log_likelihood": self.log_likelihood}
        return super()._glance() | own
