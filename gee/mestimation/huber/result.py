"""The result of `gee.huber`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from gee.data.study import Study
from gee.families.links import IDENTITY
from gee.inference.regression import Regression
from gee.inference.residuals import RowValues
from gee.inference.response import Response
from gee.mestimation.huber.solution import SolvedHuber
from gee.results.fitted import FittedModel
from gee.results.regression import RegressionResult
from gee.results.rows import RowOutputs


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class HuberResult(FittedModel, RegressionResult):
    """A fitted Huber regression."""

    _solved: SolvedHuber
    _study: Study

    @property
    def scale(self) -> float:
        """The scale s. Residuals beyond k·s are clipped."""
        return self._solved.scale

    @property
    def k(self) -> float:
        """The tuning constant."""
        return self._solved.equation.k

    @property
    def fitted(self) -> pd.Series:
        """The fitted values, in the data's order and index, with NaN for dropped rows."""
        return self._rows.values("fitted")

    def residuals(self) -> pd.Series:
        """The outcome less the fitted values, arranged as `fitted`."""
        return self._rows.values("response")

    @property
    def weights(self) -> pd.Series:
        """Each row's weight in the fit, `min(1, k·s/|residual|)`, arranged as `fitted`."""
        return (1 / np.maximum(self.residuals().abs() / (self.k * self.scale), 1)).rename("weight")

    @cached_property
    def _regressions(self) -> Sequence[Regression]:
        response = Response(self._study.design, self._study.outcome.family, IDENTITY)
        return [Regression(self._study.selection, response, self._quantities)]

    @cached_property
    def _rows(self) -> RowOutputs:
        study, response = self._study, self._regressions[0].response
        values = RowValues(study.selection.recipe, response, study.outcome, self._quantities.values)
        return RowOutputs(study.selection, values)

    def _glance(self) -> dict[str, Any]:
        return {"family": "huber", **super()._glance(), "k": self.k, "scale": self.scale}

    def _facts(self) -> dict[str, str]:
        how = "fixed" if self._solved.equation.scale else "median |residual| / 0.6745"
        return {
            "Formula": self.formula,
            "Scale": f"{self.scale:.4g} ({how})",
            "Clipped": f"{self._solved.n_clipped:,} rows, beyond {self.k:g} times the scale",
        } | super()._facts()
