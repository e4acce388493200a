"""The result of `gee.mle`."""

from dataclasses import dataclass

import pandas as pd

from gee.base.arrays import Seed
from gee.base.errors import DataError
from gee.base.options import whole_number
from gee.mestimation.equations.solution import NumericalSolution
from gee.mestimation.likelihood.information import InformationTest, information_test
from gee.mestimation.likelihood.members import RATIO_NOTE, DensityMembers, DensityRecord
from gee.mestimation.likelihood.simulated import Simulate, simulator
from gee.mestimation.likelihood.solution import LikelihoodSolution
from gee.results.fitted import FittedModel
from gee.results.record import Fit

LEAST_REPLICATES = 19  # With fewer, no p-value is as small as 0.05.


@dataclass(frozen=True, eq=False, kw_only=True)
class LikelihoodFit(Fit, DensityRecord):
    solution: NumericalSolution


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
        seed: Seed = 0,
        *,
        simulate: Simulate | None = None,
        progress: bool | None = None,
    ) -> InformationTest:
        """White's test that the model is right, from the gap between the two covariances.

        Args:
            replicates: The number of simulated data sets behind the p-value, at least 19.
            seed: Their seed.
            simulate: `simulate(theta, data, rng)` gives new data from the fitted model, with any
                dependence within clusters. A function needs it, and a scipy distribution does not.
            progress: Whether slow work shows a bar.

        Raises:
            DataError: There is no `simulate` for a function, the log density has kinks, or there
                are too few clusters.
        """
        if whole_number("replicates", replicates, least=0) < LEAST_REPLICATES:
            raise DataError(
                f"The test needs at least {LEAST_REPLICATES} replicates. Its chi-squared p-value, "
                "which needs none, rejects a right model far too often, so it is not given."
            )
        solution = self.record.solution
        if not isinstance(solution, LikelihoodSolution):
            raise DataError(
                "The test needs each row's second derivatives, and this log density has kinks. "
                "Compare the two standard errors in the summary instead."
            )
        draw = simulator(self.record.fitted.density, solution, simulate)
        return information_test(solution, draw, replicates, seed, progress)

    def _facts(self) -> dict[str, str]:
        return self.record.fitted.facts() | super()._facts()

    def _summary_table(self, level: float, exponentiate: bool) -> pd.DataFrame:
        is_naive = self.cov_type == "naive"
        with_sandwich = self.with_cov("auto") if is_naive else self
        table = super()._summary_table(level, exponentiate)
        return self.record.fitted.beside_naive(table, with_sandwich.record.quantities.se, is_naive)

    def _notes(self) -> list[str]:
        return [RATIO_NOTE, *super()._notes()]
