"""The result of `gee.fit`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from gee.base.arrays import Array
from gee.base.cores import borrow_cores
from gee.base.errors import DataError
from gee.base.options import choose
from gee.data.study import Study
from gee.families.links import Link
from gee.families.multinomial import Ordinal
from gee.families.names import AnyFamily
from gee.inference.influence import cluster_influence
from gee.inference.regression import Regression
from gee.inference.residuals import RowValues
from gee.inference.response import Response
from gee.inference.score_tests import proportional_odds_test, score_test
from gee.inference.wald import JointTest
from gee.marginal.scalar import ScalarEquation
from gee.marginal.solution import SolvedGEE, cluster_scores
from gee.results import plots
from gee.results.arguments import restrictions
from gee.results.description import model_facts, model_text, with_counts
from gee.results.estimates import Estimates
from gee.results.fitted import FittedModel
from gee.results.regression import RegressionResult
from gee.results.rows import RowOutputs
from gee.results.working import WorkingCorrelation


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class GEEResult(FittedModel, RegressionResult):
    """A fitted GEE."""

    _solved: SolvedGEE
    _study: Study

    @property
    def family(self) -> AnyFamily:
        """The family, with the negative binomial's `k` or the outcome's `categories` filled in."""
        equation = self._solved.equation
        if isinstance(equation, ScalarEquation):
            return equation.family_at(self._solved.point)
        return self._study.outcome.family

    @property
    def link(self) -> Link:
        """The link."""
        return self._solved.equation.link

    @property
    def dispersion(self) -> float:
        """φ."""
        return self._solved.dispersion

    @property
    def alpha(self) -> xr.DataArray:
        """The correlation parameters: one number, or several over `parameter`.

        The coordinate `pairs` counts the pairs of rows behind each.
        """
        return self._working.alpha()

    @property
    def working_correlation(self) -> xr.DataArray:
        """The working correlation matrix, over `visit` and `visit_2`."""
        return self._working.matrix()

    def alpha_estimates(self) -> Estimates:
        """α with its standard error and interval: the intracluster correlation of a trial."""
        return self._working.estimates

    def correlations(self) -> xr.Dataset:
        """The `observed` correlation of Pearson residuals by visit, beside the `working` one."""
        return self._working.beside_observed(self._rows.in_memory("pearson"))

    @property
    def fitted(self) -> Any:
        """The fitted means, in the data's order and index, with NaN for dropped rows.

        A Series, or a DataFrame with a column for each category.
        """
        return self._rows.values("fitted")

    def residuals(self, kind: str = "response") -> Any:
        """Residuals, arranged as `fitted`.

        `"response"` is y − μ, and `"pearson"` that over √(v/w). `"whitened"` also removes the
        working correlation. Neither is divided by √φ.
        """
        if choose("kind", kind, ["response", "pearson", "whitened"]) == "whitened":
            return self._rows.whitened(self._solved)
        return self._rows.values(kind.lower())

    def augment(self) -> Any:
        """A copy of the data with the columns `fitted`, `residual` and `pearson_residual`."""
        return self._rows.augmented()

    @property
    def scores(self) -> Any:
        """Each cluster's DᵀV⁻¹(y − μ), over `cluster` and `term`; a lazy frame for Dask data."""
        if not self._study.blocks.distributed:
            return super().scores
        to_user = np.linalg.inv(self._solved.basis) / self.dispersion
        lazy = self._solved.by_cluster(lambda columns: cluster_scores(columns).T @ to_user)
        return lazy.rename(columns=dict(enumerate(self._names)))

    def influence(self) -> Any:
        """Each cluster's `leverage`, `cooks_distance` and one-step `dfbeta` (β̂ less β̂ without it).

        A Dataset over `cluster`; a lazy frame for Dask data.
        """
        with borrow_cores():
            table = cluster_influence(self._solved)
        if self._study.blocks.distributed:
            return table.rename(
                columns=dict(enumerate(["leverage", "cooks_distance", *self._names]))
            )
        values = table.to_numpy()
        return xr.Dataset(
            {
                "leverage": ("cluster", values[:, 0]),
                "cooks_distance": ("cluster", values[:, 1]),
                "dfbeta": (("cluster", "term"), values[:, 2:]),
            },
            {"cluster": table.index.rename("cluster"), "term": list(self._names)},
        )

    def score_test(self, terms: str | Sequence[str]) -> JointTest:
        """The generalized score test of dropping these terms or whole factors.

        It refits without them, and is a χ² test on the classic meat, or the model-based one under
        `cov="naive"`. With few clusters it errs on the conservative side.
        """
        matrix, target = restrictions(terms, None, self._names, self._term_columns())
        if target is not None and target.any():
            raise DataError("The score test drops terms. For other values, use wald_test.")
        return self._score_test(matrix)

    def proportional_odds_test(self) -> JointTest:
        """For an ordinal outcome, the score test that all cut points share their slopes."""
        if not isinstance(self.family, Ordinal):
            raise DataError("The test of proportional odds is for family='ordinal'.")
        with borrow_cores():
            return proportional_odds_test(self._solved, self.cov_type == "naive")

    def _score_test(self, hypothesis: Array) -> JointTest:
        with borrow_cores():
            return score_test(self._solved, hypothesis, self.cov_type == "naive")

    def _joint_tests(self) -> dict[str, Callable[[Array], JointTest]]:
        return super()._joint_tests() | {"score": self._score_test}

    @cached_property
    def _regressions(self) -> Sequence[Regression]:
        response = Response(self._study.design, self.family, self.link)
        return [Regression(self._study.selection, response, self._quantities)]

    @cached_property
    def _rows(self) -> RowOutputs:
        study, response = self._study, self._regressions[0].response
        recipe = replace(study.selection.recipe, arrays={})
        values = RowValues(recipe, response, study.outcome, self._quantities.values)
        return RowOutputs(study.selection, values)

    @cached_property
    def _working(self) -> WorkingCorrelation:
        return WorkingCorrelation(self._solved, self._study.selection)

    def _glance(self) -> dict[str, Any]:
        alpha = self.alpha.to_numpy()
        return {
            "family": self.family.name,
            "link": self.link.name,
            "corr": self._solved.equation.corr.name,
            **super()._glance(),
            "dispersion": self.dispersion,
            "alpha": alpha.item() if alpha.size == 1 else np.nan,
            "iterations": self._solved.root.iterations,
        }

    def _facts(self) -> dict[str, str]:
        model = model_facts(self._solved, self._study, self.family, self._working.describe())
        return model | with_counts(super()._facts(), self._solved, self._study.selection)

    def _model_text(self) -> str:
        return model_text(self._solved, self.family)

    def _plots(self) -> dict[str, Callable[..., Any]]:
        return super()._plots() | {
            "trajectories": plots.plot_subjects,
            "residuals": plots.plot_residuals,
            "correlation": plots.plot_correlation,
            "influence": plots.plot_influence,
        }


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class DropoutResult(GEEResult):
    """A GEE weighted for dropout."""

    _stay: GEEResult
    _weights: Array
    _scheme: str
    _absent: int  # The subjects who were left out.

    @property
    def dropout_model(self) -> GEEResult:
        """The logistic model for staying in, fitted to the rows at risk."""
        return self._stay

    @property
    def dropout_weights(self) -> pd.Series:
        """Each row's inverse-probability weight, with NaN for rows that were not seen."""
        return pd.Series(self._weights, self._study.selection.given.index, name="weight", copy=True)

    @property
    def _population(self) -> str:
        return "all scheduled rows"

    def _facts(self) -> dict[str, str]:
        span = f"from {np.nanmin(self._weights):.3g} to {np.nanmax(self._weights):.3g}"
        absent = f"; {self._absent:,} with no first visit or covariate left out" * (
            self._absent > 0
        )
        scheduled = self._study.selection.samples.items[0].size
        return super()._facts() | {
            "Rows": f"{self.n_obs:,} seen of {scheduled:,} scheduled",
            "Clusters": f"{self.n_groups:,}, with {scheduled // self.n_groups} visits each{absent}",
            "Dropout": f"{self._stay.formula}; {self._scheme} {span}",
        }

    def _model_text(self) -> str:
        return f"{super()._model_text()}, weighted for dropout ({self._stay.formula})"
