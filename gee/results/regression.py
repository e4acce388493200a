"""What any fitted regression can be asked: predictions, marginal means and tests of its terms."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from gee.base.arrays import Array
from gee.base.habits import with_hints
from gee.base.options import choose
from gee.formula.parsing import caller_scope
from gee.inference.means.question import Names, Question
from gee.inference.means.variables import variable
from gee.inference.wald import JointTest, wald_test
from gee.results.anova import Anova, anova
from gee.results.margins import margins
from gee.results.predictions import predictions
from gee.results.record import Record
from gee.results.subgroups import Subgroups, subgroups
from gee.results.traces import Draws


class RegressionMembers:
    """The members of a result that came from a formula."""

    record: Record

    @property
    def formula(self) -> str:
        """The formula, as it was given."""
        return self.record.regressions()[0].response.design.formula.text

    @with_hints()
    def predict(
        self,
        newdata: Any = None,
        scale: str = "response",
        level: float = 0.95,
        *,
        offset: Any = None,
        exposure: Any = None,
        draws: Draws = None,
    ) -> Any:
        """The mean at each row of `newdata`, or of the fit's own data, with its interval.

        Returns `estimate, std_error, conf_low, conf_high` in the order and index of the rows, with
        NaN where a covariate is missing. An ordinal or nominal outcome has a row for each
        `category`.

        Args:
            newdata: Any table in memory with the model's covariates.
            scale: `"response"` or `"link"`.
            level: The confidence level.
            offset: A number, array or column name that replaces the fit's `offset`.
            exposure: The same for `exposure`; `exposure=1` gives rates.
            draws: From `draws` or a sampler, to get the mean at each draw instead, over `row`.
        """
        overrides = {"offset": offset, "exposure": exposure}
        return predictions(self.record, newdata, scale, level, overrides, draws)

    def means(
        self,
        factor: Names = None,
        by: Names = None,
        at: Mapping[str, Any] | None = None,
        average: str = "observed",
        scale: str = "response",
        *,
        over: Names = None,
        population: Any = None,
        weights: Any = None,
        covariates: str = "random",
        draws: Draws = None,
    ) -> Any:
        """Marginal means for each level of `factor`, within each level of `by`.

        Args:
            factor: The variable or variables that `contrast` compares. Each level's mean is the
                average prediction if every row had that level.
            by: The variable or variables within which they are compared. The fit's `time` is set
                in every row too. A variable that is constant within clusters, such as sex, splits
                the rows into subgroups instead.
            at: Values to set in every row, as a dict. Several values give a mean at each.
            average: `"observed"` averages the predictions for the rows used. `"grid"` averages on
                the link scale, with equal weights over factors and two-valued covariates and with
                the other covariates at their means.
            scale: `"response"` or `"link"`.
            over: Any columns by which to split the rows into subgroups.
            population: The rows to average over: a condition on those used, such as
                `"treat == 1"`, or another table, which is taken as fixed.
            weights: A column or an array that replaces the fit's `weights` in the average.
            covariates: `"fixed"` leaves the sampling of the covariates out of the intervals.
            draws: From `draws` or a sampler, to get draws of the means instead.
        """
        grid = choose("average", average, ["observed", "grid"]) == "grid"
        question = Question(factor, by, at, over, population, weights, grid, scope=caller_scope())
        return margins(self.record, question, scale, covariates, draws)

    def slopes(
        self,
        x: str,
        by: Names = None,
        at: Mapping[str, Any] | None = None,
        scale: str = "response",
        *,
        over: Names = None,
        population: Any = None,
        weights: Any = None,
        covariates: str = "random",
        draws: Draws = None,
    ) -> Any:
        """The average marginal effect of a numeric variable. Arguments are as for `means`."""
        name = variable(self.record.regressions()[0], x)
        question = Question(
            None, by, at, over, population, weights, slope=name, scope=caller_scope()
        )
        return margins(self.record, question, scale, covariates, draws)

    def subgroups(
        self,
        factor: str,
        by: Names,
        effect: str | None = None,
        *,
        reference: Any = None,
        at: Mapping[str, Any] | None = None,
        scale: str = "response",
        population: Any = None,
        weights: Any = None,
        covariates: str = "random",
    ) -> Subgroups:
        """The effect of `factor` overall and in each subgroup, with the tests of interaction.

        Each effect is that of `means(factor, over=name).contrast()`, whose arguments these are.

        Args:
            factor: The treatment. Each level is compared with the `reference`, or the first.
            by: The variables that make subgroups, one at a time. The model must have the
                interaction of each with `factor`.
            effect: `"difference"`, `"ratio"` or `"odds_ratio"`. The interaction is tested on
                this scale.
            at: Values to set in every row, such as the last visit.
        """
        question = Question(factor, None, at, None, population, weights, scope=caller_scope())
        comparison = {"effect": effect, "reference": reference}
        return subgroups(self.record, question, by, scale, covariates, **comparison)

    def anova(self, test: str = "wald") -> Anova:
        """Type III tests, one row a term. `test` is `"wald"` or, for a GEE, `"score"`."""
        tests = self._joint_tests()
        test = choose("test", test, tests)
        return anova(self.record, test, tests[test])

    def _joint_tests(self) -> dict[str, Callable[[Array], JointTest]]:
        quantities = self.record.quantities
        return {"wald": lambda matrix: wald_test(quantities, matrix, np.zeros(len(matrix)))}
