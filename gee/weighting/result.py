"""The result of a fit that is weighted for dropout."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from gee.base.arrays import Array
from gee.results.formula_fit import MarginalFit
from gee.results.gee import GEEResult


@dataclass(frozen=True, eq=False, kw_only=True)
class DropoutFit(MarginalFit):
    """`weights` run over the user's rows, and `n_absent` counts the subjects who were left out."""

    stay: GEEResult
    weights: Array
    scheme: str
    n_absent: int


class DropoutResult(GEEResult):
    """A GEE weighted for dropout."""

    record: DropoutFit

    @property
    def dropout_model(self) -> GEEResult:
        """The logistic model for staying in, fitted to the rows at risk."""
        return self.record.stay

    @property
    def dropout_weights(self) -> pd.Series:
        """Each row's inverse-probability weight, with NaN for rows that were not seen."""
        index = self.record.study.selection.given.index
        return pd.Series(self.record.weights, index, name="weight", copy=True)

    def _facts(self) -> dict[str, str]:
        record = self.record
        span = f"from {np.nanmin(record.weights):.3g} to {np.nanmax(record.weights):.3g}"
        scheduled = record.rows.sample.size
        clusters = f"{self.n_groups:,}, with {scheduled // self.n_groups} visits each"
        if record.n_absent:
            clusters += f"; {record.n_absent:,} with no first visit or covariate left out"
        return super()._facts() | {
            "Rows": f"{self.n_obs:,} seen of {scheduled:,} scheduled",
            "Clusters": clusters,
            "Dropout": f"{record.stay.formula}; {record.scheme} {span}",
        }
