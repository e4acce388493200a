"""What any fitted regression can be asked: predictions, marginal means and tests of its terms."""

from collections.abc import Callable, Mapping
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from gee.base.arrays import Array
from gee.base.errors import UntestableError, warn
from gee.base.options import choose
from gee.formula.parsing import caller_scope
from gee.inference.means.question import Names, Question
from gee.inference.means.variables import variable
from gee.inference.type3 import type3_hypotheses
from gee.inference.wald import JointTest, wald_test
from gee.results.margins import margins
from gee.results.predictions import predictions
from gee.results.record import Record
from gee.results.traces import Draws


class RegressionMembers:
    """The members of a result that came from a formula."""

    record: Record

    @property
    def formula(self) -> str:
        """The formula, as it was given."""
        return self.record.regressions()[0].response.design.formula.text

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
            factor: The variable or variables that `contrast` compares. They are set on everyone.
            by: The variable or variables within which it does so. The fit's `time` is set on
                everyone, and one that is constant within clusters splits the rows into subgroups.
            at: Values to set on everyone. Several values give a mean at each.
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

    def anova(self, test: str = "wald") -> pd.DataFrame:
        """Type III tests, one row a term. `test` is `"wald"` or, for a GEE, `"score"`."""
        tests = self._joint_tests()
        run = tests[choose("test", test, tests)]
        response = self.record.regressions()[0].response
        rows = []
        for term, hypothesis in type3_hypotheses(response.design, response.mean).items():
            try:
                result = run(hypothesis)
            except UntestableError as error:
                warn(f"The term {term} has no test. {error}")
                result = JointTest.of(np.nan, len(hypothesis), df_den=np.nan)
            rows.append({"term": term, **asdict(result)})
        return pd.DataFrame(rows, columns=["term", *JointTest.__annotations__])

    def _joint_tests(self) -> dict[str, Callable[[Array], JointTest]]:
        quantities = self.record.quantities
        return {"wald": lambda matrix: wald_test(quantities, matrix, np.zeros(len(matrix)))}
