"""An MMRM's covariance over visits, labelled."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import xarray as xr

from gee.base.arrays import Array
from gee.base.errors import DataError
from gee.inference.alpha import FisherZ
from gee.inference.quantities import Quantities
from gee.inference.residuals import observed_correlation
from gee.repeated.covariance import VisitCovariance, in_each_arm
from gee.repeated.solution import MMRMSolution
from gee.report.estimates import Measure
from gee.results.estimates import Estimates
from gee.results.groups import Groups
from gee.results.means_record import cell_names
from gee.results.record import Record
from gee.results.rows import RowOutputs
from gee.results.working.correlation import SHOWN_PARAMETERS, WorkingCorrelation
from gee.results.working.matrices import by_visit, compared_by_visit
from gee.sandwich.covariance import Covariance, Method
from gee.sandwich.df import ConstantDF


@dataclass(frozen=True, eq=False)
class WorkingMatrices(WorkingCorrelation):
    solution: MMRMSolution
    held: VisitCovariance

    def covariance(self) -> xr.DataArray:
        return self._labelled(self.solution.optimum.profile.covariances, "residual_covariance")

    def matrix(self) -> xr.DataArray:
        return self._labelled(self.held.correlations, "working_correlation")

    def beside_observed(self, rows: RowOutputs) -> xr.Dataset:
        matrices = self.held.matrices
        if matrices.by:
            raise DataError(
                f"Each level of {matrices.by} has its own correlations. See `working_correlation`."
            )
        observed, pairs = observed_correlation(rows.in_memory("pearson")[0], rows.sample.panel)
        used = np.ix_(matrices.used, matrices.used)
        working = self.held.correlations[0]
        return compared_by_visit(observed[used], working, pairs[used], matrices.visits)

    @cached_property
    def estimates(self) -> Estimates:
        matrices = self.held.matrices
        name = matrices.structure.name
        if not matrices.correlations.labels:
            raise DataError(f"alpha has no standard error, as corr={name!r} has no parameters.")
        alpha = self._parameters(slice(matrices.n_variances, None))
        z = alpha.derive(2 * np.arctanh(alpha.values), np.diag(2 / (1 - alpha.values**2)))
        return Estimates(
            Record(
                names=tuple(in_each_arm(matrices, matrices.correlations.labels)),
                quantities=z.through(FisherZ(matrices.correlations, lowest=-1.0)),
                title=f"Correlation parameters ({name})",
                groups=Groups.of(self.selection),
            )
        )

    @cached_property
    def dispersion_estimates(self) -> Estimates:
        matrices = self.held.matrices
        keys = {}
        if not matrices.equal_variances:
            keys[str(self.selection.recipe.time)] = np.tile(matrices.visits, len(matrices.arms))
        if matrices.by:
            keys[matrices.by] = matrices.arms.repeat(matrices.n_variances)
        cells = pd.DataFrame(keys)
        return Estimates(
            Record(
                names=cell_names(cells),
                quantities=self._parameters(slice(matrices.n_variances)),
                title="Log of the variance",
                keys={name: column.array for name, column in cells.items()},
                measure=Measure("Log variance", null=None),
                groups=Groups.of(self.selection),
            )
        )

    def describe(self) -> str:
        matrices = self.held.matrices
        values = self.held.parameters(np.empty(0)).values
        parts = [matrices.structure.name]
        if matrices.by:
            parts.append(f"for each level of {matrices.by}")
        if len(values) == 1:
            parts.append(f"alpha = {values[0]:.4g}")
        elif len(values):
            parts.append(f"{len(values)} parameters from {values.min():.3f} to {values.max():.3f}")
        return ", ".join(parts)

    def corrected_facts(self) -> dict[str, str]:
        return {}

    def dispersion_facts(self) -> dict[str, str]:
        matrices = self.held.matrices
        variances = self.held.variances[:, : matrices.n_variances]
        if variances.size == 1:
            return {"Variance": f"{variances.item():.4g}"}
        if matrices.by or variances.size > SHOWN_PARAMETERS:
            return {"Variances": f"from {variances.min():.4g} to {variances.max():.4g}"}
        listed = ", ".join(f"{each:.4g}" for each in variances[0])
        return {"Variances": f"{listed}, by {self.selection.recipe.time}"}

    def _parameters(self, chosen: slice) -> Quantities:
        """Some of each arm's parameters."""
        estimate = self.held.estimate
        matrix = self.solution.optimum.covariance
        # The information is itself estimated. A log variance on ν df has the variance 2/ν.
        of_logs = np.diag(matrix).reshape(estimate.shape)[:, : self.held.matrices.n_variances]
        df = ConstantDF(np.maximum(np.round(2 / of_logs.max()), 1))
        covariance = Covariance(Method("observed information"), matrix, df)
        places = np.arange(estimate.size).reshape(estimate.shape)[:, chosen].ravel()
        return Quantities(estimate.ravel()[places], np.eye(estimate.size)[places], covariance)

    def _labelled(self, arrays: Array, name: str) -> xr.DataArray:
        matrices = self.held.matrices
        each = [by_visit(array.copy(), matrices.visits, name) for array in arrays]
        if not matrices.by:
            return each[0]
        return xr.concat(each, xr.Variable(matrices.by, matrices.arms.to_numpy()))
