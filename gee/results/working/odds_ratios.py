"""The odds ratios of a binary outcome, in place of a working correlation."""

from dataclasses import dataclass, replace

import numpy as np

from gee.inference.alpha import odds_ratio_quantities
from gee.inference.quantities import Quantities
from gee.results.labels import ODDS_RATIO
from gee.results.working.correlation import WorkingCorrelation
from gee.sandwich.covariance import Method


@dataclass(frozen=True, eq=False)
class WorkingOddsRatios(WorkingCorrelation):
    """`classic` says that the user chose `cov="robust"`, which their intervals then take too."""

    classic: bool = False
    _meaning = "are odds ratios"
    _measure = ODDS_RATIO

    def under(self, method: Method) -> "WorkingOddsRatios":
        classic = method.name == "robust" and not method.reason
        return self if classic == self.classic else replace(self, classic=classic)

    @property
    def _title(self) -> str:
        return "Odds ratios between two rows of a cluster"

    @property
    def _about(self) -> dict[str, str]:
        return {}

    def corrected_facts(self) -> dict[str, str]:
        return {}

    def _as_estimated(self, shown: list[str]) -> list[str]:
        return self._with_intervals()

    def _quantities(self) -> tuple[list[str], Quantities]:
        labels = self._covariance.parameters(self._alpha).labels
        return labels, odds_ratio_quantities(self.solution, self.classic)

    def _no_interval(self) -> str:
        if self._covariance.structure.alpha is not None:
            return "it was held fixed"
        if not self._covariance.counts.pairs.any():
            return "no cluster has a pair of rows"
        ratios = self._covariance.parameters(self._alpha).values
        return "" if ((ratios > 0) & (ratios < np.inf)).any() else "it is zero or infinite"
