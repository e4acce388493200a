"""The result of `gee.fit`."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd
import xarray as xr

from gee.base.arrays import Array, Seed
from gee.base.cores import borrow_cores
from gee.base.errors import DataError
from gee.base.options import choose
from gee.families.links import Link
from gee.families.names import AnyFamily
from gee.inference.deletion import deletion_diagnostics
from gee.inference.score_tests import proportional_odds_test, score_test
from gee.inference.wald import JointTest
from gee.results import diagnostic_plots
from gee.results.arguments import restrictions
from gee.results.estimates import Estimates
from gee.results.facts import cluster_fact, dropped_causes, family_fact, specification_facts
from gee.results.fitted import FittedModel
from gee.results.footnotes import inference_text, model_text
from gee.results.formula_fit import MarginalFit
from gee.results.plots import Plots
from gee.results.record import Record
from gee.results.regression import RegressionMembers
from gee.results.specification import Specification
from gee.results.wording import phrase
from gee.results.working.correlation import WorkingCorrelation
from gee.trials.randomization import RandomizationTest, randomization_test


class GEEResult(FittedModel, RegressionMembers):
    """A fitted GEE."""

    record: MarginalFit

    @property
    def family(self) -> AnyFamily:
        """The family, with the negative binomial's `k` or the outcome's `categories` filled in."""
        solution = self.record.solution
        return solution.equation.covariance.variance.at(solution.point.variance)

    @property
    def link(self) -> Link:
        """The link."""
        return self.record.response.link

    @property
    def dispersion(self) -> float:
        """The dispersion φ. If it has a formula, this is its geometric mean over the rows."""
        return self.record.solution.dispersion

    @property
    def alpha(self) -> xr.DataArray:
        """The working correlation's parameters: one number, or several over `parameter`.

        The coordinate `pairs` counts the pairs of rows behind each. Under `gee.OddsRatios`, and for
        categories, they are odds ratios.
        """
        return self.record.working.alpha()

    @property
    def working_correlation(self) -> xr.DataArray:
        """The working correlation matrix, over `visit` and `visit_2`."""
        return self.record.working.matrix()

    def alpha_estimates(self) -> Estimates:
        """The correlation to report, such as the ICC: corrected for leverage, with its interval.

        Under `gee.Periods` it adds the cluster autocorrelation.
        """
        return self._of_this_fit(self._working.estimates.record)

    def dispersion_estimates(self) -> Estimates:
        """The coefficients of log φ, with intervals. `exponentiate=True` gives φ and its ratios."""
        return self._of_this_fit(self.record.working.dispersion_estimates.record)

    def correlations(self) -> xr.Dataset:
        """The `observed` correlation of Pearson residuals by visit, beside the `working` one."""
        return self.record.working.beside_observed(self.record.rows)

    @property
    def fitted(self) -> Any:
        """The fitted means, in the data's order and index, with NaN for dropped rows.

        A Series, or a DataFrame with a column for each category.
        """
        return self.record.rows.values("fitted")

    def residuals(self, kind: str = "response") -> Any:
        """Residuals, arranged as `fitted`.

        `"response"` is y − μ, and `"pearson"` that over √(v/w). `"whitened"` also removes the
        working correlation. Neither is divided by √φ. Under a formula for the dispersion, v
        includes the row's dispersion over φ.
        """
        kind = choose("kind", kind, ["response", "pearson", "whitened"])
        rows = self.record.rows
        return rows.whitened(self.record.solution) if kind == "whitened" else rows.values(kind)

    def augment(self) -> Any:
        """A copy of the data with the columns `fitted`, `residual` and `pearson_residual`."""
        return self.record.rows.augmented()

    def influence(self) -> Any:
        """Each cluster's `leverage`, `cooks_distance` and one-step `dfbeta` (β̂ less β̂ without it).

        A Dataset over `cluster`; a lazy frame for Dask data.
        """
        names = list(self.record.names)
        with borrow_cores():
            table = deletion_diagnostics(self.record.solution, names)
        if not isinstance(table, pd.DataFrame):
            return table
        values = table.to_numpy()
        return xr.Dataset(
            {
                "leverage": ("cluster", values[:, 0]),
                "cooks_distance": ("cluster", values[:, 1]),
                "dfbeta": (("cluster", "term"), values[:, 2:]),
            },
            {"cluster": table.index.rename("cluster"), "term": names},
        )

    def score_test(self, terms: str | Sequence[str]) -> JointTest:
        """The generalized score test of dropping these terms or whole factors.

        It refits without them, and refers the score to χ² with the classic sandwich's variance, or
        the model-based one under `cov="naive"`. With few clusters it is conservative.
        """
        matrix, target = restrictions(terms, None, self.record)
        if target is not None and target.any():
            raise DataError("The score test drops terms. For other values, use wald_test.")
        return self._score_test(matrix)

    def proportional_odds_test(self) -> JointTest:
        """For an ordinal outcome, the score test that all cut points share their slopes."""
        with borrow_cores():
            return proportional_odds_test(self.record.solution, self.cov_type == "naive")

    def randomization_test(
        self,
        term: str,
        strata: Any = None,
        *,
        time: Any = None,
        sequence: Any = None,
        null: float = 0.0,
        alternative: str = "two-sided",
        permutations: int = 9_999,
        seed: Seed = 0,
    ) -> RandomizationTest:
        """Test a cluster trial's treatment by permuting its arms, or its sequences over periods.

        Args:
            term: The treatment, which must make one coefficient and be in no other term.
            strata: Those of the randomisation, or its matched pairs: a column, or a list of them.
            time: The column of periods, if the treatment changes and the fit had no `time`.
            sequence: The column of randomised sequences, if missing periods leave them in doubt.
                Where sequences skip different periods, as for a transition, the test is
                approximate.
            null: The effect to test, on the scale of `params`.
            alternative: `"two-sided"`, `"greater"` or `"less"`.
            permutations: How many allocations to draw. If there are no more, all are used.
            seed: Anything that `numpy.random.default_rng` takes.
        """
        specification = self.record.specification
        if "absorbed" in specification.options:
            raise DataError(
                "randomization_test is not defined with absorbed factors. Write each as a term, "
                "such as C(site)."
            )
        _require_plain_trial(specification)
        with borrow_cores():
            return randomization_test(
                self.record.study,
                self.record.solution,
                term,
                strata=strata,
                time=time,
                sequence=sequence,
                null=null,
                alternative=alternative,
                permutations=permutations,
                seed=seed,
            )

    @property
    def _working(self) -> WorkingCorrelation:
        return self.record.working.under(self.record.quantities.covariance.method)

    def _of_this_fit(self, estimates: Record) -> Estimates:
        origin = (
            *estimates.origin,
            phrase(model_text(self.record), "."),
            f"Inference uses {inference_text(estimates)}.",
        )
        return Estimates(replace(estimates, origin=origin, warnings=self.warnings))

    def _score_test(self, hypothesis: Array) -> JointTest:
        with borrow_cores():
            return score_test(self.record.solution, hypothesis, self.cov_type == "naive")

    def _joint_tests(self) -> dict[str, Callable[[Array], JointTest]]:
        return super()._joint_tests() | {"score": self._score_test}

    def _facts(self) -> dict[str, str]:
        record = self.record
        working = record.solution.equation.covariance
        facts = {"Formula": self.formula, **specification_facts(record.specification)}
        facts["Family"] = family_fact(self.family, self.link, record.specification)
        facts["Correlation"] = self._working.describe()
        facts |= self._working.corrected_facts()
        facts |= record.working.dispersion_facts()
        facts |= super()._facts()
        facts["Rows"] += dropped_causes(record.study.selection)
        groups = record.specification.groups
        outline = working.structure.outline
        facts["Clusters"] = cluster_fact(self.n_groups, groups, outline, record.solution.of_counts)
        return facts | dict(record.facts)

    def _plots(self) -> Plots:
        return super()._plots() | {
            "trajectories": diagnostic_plots.plot_subjects,
            "residuals": diagnostic_plots.plot_residuals,
            "correlation": diagnostic_plots.plot_correlation,
            "influence": diagnostic_plots.plot_influence,
        }


def _require_plain_trial(specification: Specification) -> None:
    obstacles = {
        f"a fit by {specification.estimator}": specification.estimator != "GEE",
        "`dropout` or gee.Propensity, whose weights depend on the treatment": specification.options,
        "a non-linear mean": specification.curve,
        "`penalty`": specification.penalty,
        "frequency weights": specification.weight_kind == "frequency",
        "a survey's `strata`. Pass those of the randomisation to the test": specification.strata,
        "gee.Crossed": specification.crossed,
    }
    for obstacle, applies in obstacles.items():
        if applies:
            raise DataError(f"randomization_test is not defined with {obstacle}.")
