"""The result of a fit with absorbed factors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from gee.base.arrays import Array
from gee.base.errors import DataError
from gee.inference.quantities import Quantities
from gee.inference.regression import Regression
from gee.inference.wald import JointTest
from gee.results.estimates import Estimates
from gee.results.formula_fit import MarginalFit
from gee.results.gee import GEEResult
from gee.results.rows import RowOutputs
from gee.results.working.correlation import WorkingCorrelation
from gee.wide.effects import AS_TERM, AbsorbedRegression, Effects


@dataclass(frozen=True, eq=False, kw_only=True)
class AbsorbedFit(MarginalFit):
    effects: Effects

    def regressions(self) -> Sequence[Regression]:
        (plain,) = super().regressions()
        as_fitted = replace(plain, coefficients=self._as_fitted)
        return [AbsorbedRegression(**vars(as_fitted), effects=self.effects)]

    @property
    def rows(self) -> RowOutputs:
        rows = super().rows
        return replace(rows, source=replace(rows.source, beta=self._as_fitted.values))

    @property
    def _as_fitted(self) -> Quantities:
        """The coefficients before any correction of their bias."""
        basis = self.effects.solution.root.basis
        return Quantities(basis @ self.solution.point.theta, basis, self.quantities.covariance)


class AbsorbedWorking(WorkingCorrelation):
    def _no_interval(self) -> str:
        return super()._no_interval() or (
            "absorbed effects bias it. Write each factor as a term, such as C(site)"
        )


class AbsorbedResult(GEEResult):
    """A fitted GEE with absorbed factors."""

    record: AbsorbedFit

    @property
    def perfect_levels(self) -> pd.DataFrame:
        """The levels that the fit leaves out: each one's `factor`, `level`, `rows` and `mean`.

        All of their outcomes are at one limit, such as zero, and so are their predictions.
        """
        effects = self.record.effects
        low, high = self.link.limits
        rows = []
        for number, factor in enumerate(effects.factors):
            sizes = np.bincount(factor.codes)
            for code in effects.perfect.levels(number):
                mean = high if effects.perfect.limits[number][code] > 0 else low
                rows.append((factor.name, factor.level(code), sizes[code], mean))
        return pd.DataFrame(rows, columns=["factor", "level", "rows", "mean"])

    def dispersion_estimates(self) -> Estimates:
        raise DataError(f"With absorbed factors, the dispersion has no standard error. {AS_TERM}")

    def _score_test(self, hypothesis: Array) -> JointTest:
        raise DataError("The score test is not defined with absorbed factors. Use the Wald test.")
