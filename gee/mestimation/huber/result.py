"""The result of `gee.huber`."""

from dataclasses import dataclass

import pandas as pd

from gee.mestimation.huber.solution import HuberSolution
from gee.results.fitted import FittedModel
from gee.results.formula_fit import FormulaFit
from gee.results.regression import RegressionMembers


@dataclass(frozen=True, eq=False, kw_only=True)
class HuberFit(FormulaFit):
    solution: HuberSolution


class HuberResult(FittedModel, RegressionMembers):
    """A fitted Huber regression."""

    record: HuberFit

    @property
    def scale(self) -> float:
        """The scale s. Residuals beyond k·s are clipped."""
        return self.record.solution.scale

    @property
    def k(self) -> float:
        """The tuning constant."""
        return self.record.solution.equation.k

    @property
    def fitted(self) -> pd.Series:
        """The fitted values, in the data's order and index, with NaN for dropped rows."""
        return self.record.rows.values("fitted")

    def residuals(self) -> pd.Series:
        """The outcome less the fitted values, arranged as `fitted`."""
        return self.record.rows.values("response")

    @property
    def weights(self) -> pd.Series:
        """Each row's weight in the fit, `min(1, k·s/|residual|)`, arranged as `fitted`."""
        limit = self.k * self.scale
        return (limit / self.residuals().abs().clip(lower=limit)).rename("weight")

    def _facts(self) -> dict[str, str]:
        solution = self.record.solution
        how = "fixed" if solution.equation.scale else "median |residual| / 0.6745"
        return {
            "Formula": self.formula,
            "Scale": f"{self.scale:.4g} ({how})",
            "Clipped": f"{solution.n_clipped:,} rows, beyond {self.k:g} times the scale",
        } | super()._facts()
