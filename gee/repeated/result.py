"""The result of `gee.mmrm`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import xarray as xr

from gee.inference.criteria import Maximum
from gee.inference.regression import Regression
from gee.repeated.solution import MMRMSolution
from gee.repeated.working import WorkingMatrices
from gee.results.formula_fit import MarginalFit
from gee.results.gee import GEEResult


@dataclass(frozen=True, eq=False, kw_only=True)
class MMRMFit(MarginalFit):
    solution: MMRMSolution
    working: WorkingMatrices
    maximum: Maximum

    def regressions(self) -> Sequence[Regression]:
        return [replace(each, covers_missed_visits=True) for each in super().regressions()]


class MMRMResult(GEEResult):
    """A fitted mixed model for repeated measures.

    Its covariance over visits holds all the variance, so `dispersion` is 1, and Pearson and
    whitened residuals have about unit variance.
    """

    record: MMRMFit

    @property
    def residual_covariance(self) -> xr.DataArray:
        """The covariance over `visit` and `visit_2`, and first over the column `by` if given."""
        return self.record.working.covariance()

    @property
    def log_likelihood(self) -> float:
        """The maximum, which is of the restricted likelihood unless `reml=False`."""
        return self.record.maximum.log_likelihood

    @property
    def aic(self) -> float:
        """Akaike's criterion. Under REML it counts only the covariance's parameters."""
        return self.record.maximum.aic

    @property
    def bic(self) -> float:
        """Schwarz's criterion, with the number of subjects as the sample size."""
        return self.record.maximum.bic

    def _facts(self) -> dict[str, str]:
        maximum = self.record.maximum
        method = "REML" if maximum.restricted else "ML"
        criteria = f"log {self.log_likelihood:.1f}, AIC {self.aic:.1f}, BIC {self.bic:.1f}"
        facts = {name: fact for name, fact in super()._facts().items() if name != "Family"}
        return facts | {"Likelihood": f"{method}; {criteria}"}
