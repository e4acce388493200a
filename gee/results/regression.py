"""What any fitted regression can be asked: predictions, marginal means and tests of its terms."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from gee.base.arrays import Array
from gee.base.cores import borrow_cores
from gee.base.errors import DataError, UntestableError, listing, show, warn
from gee.base.options import choose
from gee.data.new_rows import read_new_rows
from gee.families.multinomial import Multinomial
from gee.imputation.rubin import Rubin
from gee.inference.cells import Cells, make_cells, variable
from gee.inference.grid import over_grid
from gee.inference.margins import at_draws, over_observed, slopes_over_observed, with_gradient
from gee.inference.quantities import Quantities
from gee.inference.regression import Regression, means_of
from gee.inference.response import SCALES, Response
from gee.inference.type3 import type3_hypotheses
from gee.inference.wald import JointTest
from gee.results.estimates import Estimates, label_draws
from gee.results.means import CATEGORY, CONTRAST, Means, cell_names

_COUNTS = ("n_obs", "n_groups", "n_imputations")
Names = str | Sequence[str] | None


class RegressionResult(Estimates, ABC):
    """A result that came from a formula."""

    @property
    @abstractmethod
    def _regressions(self) -> Sequence[Regression]:
        """The model: one for each imputed data set."""

    @property
    def _pooling(self) -> Rubin | None:
        return None

    @property
    def _response(self) -> Response | None:
        return self._regressions[0].response

    @property
    def _population(self) -> str:
        """The rows over which means are standardised."""
        return "the rows of each imputed data set" if self._pooling else "the observed rows"

    @property
    def formula(self) -> str:
        """The formula, as it was given."""
        return self._regressions[0].response.design.formula.text

    def predict(
        self,
        newdata: Any = None,
        scale: str = "response",
        level: float = 0.95,
        *,
        offset: Any = None,
        exposure: Any = None,
        draws: xr.Dataset | None = None,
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
            draws: A Dataset from `draws`, to get the mean at each draw instead, over `row`.
        """
        models = [model.on(choose("scale", scale, SCALES)) for model in self._regressions]
        if newdata is None and self._pooling:
            raise DataError("Each imputed data set has its own rows. Pass `newdata`.")
        samples = []
        for model in models:
            if newdata is not None:
                model.require_rowwise("on new data")
            overrides = {"offset": offset, "exposure": exposure}
            samples.append(
                read_new_rows(newdata, model.selection, model.response.design, **overrides)
            )
        sample, categories = samples[0], models[0].response.categories
        index = (models[0].selection.given if newdata is None else sample.frame).index
        count = len(index)
        with borrow_cores(), np.errstate(all="ignore"):
            if draws is not None:
                shape, betas = self._draws_as_rows(draws)
                means = sample.spread(means_of(models[0].response, sample, betas))[..., :count]
                return _label_predictions(
                    means.reshape(*shape, *means.shape[1:]), index, categories
                )
            parts = [model.predict(each) for model, each in zip(models, samples, strict=True)]
            pooled = self._pooling.pool_each(parts) if self._pooling else parts[0]
            columns = np.array([pooled.values, pooled.se, *pooled.interval(level)])
        columns = columns.reshape(4, sample.size, len(categories) or 1).swapaxes(1, 2)
        rows = sample.spread(columns)[..., :count].T.reshape(-1, 4)
        names = ["estimate", "std_error", "conf_low", "conf_high"]
        table = pd.DataFrame(rows, index.repeat(len(categories)) if categories else index, names)
        if categories:
            table.insert(0, CATEGORY, categories * count)
        return table

    def means(
        self,
        factor: Names = None,
        by: Names = None,
        at: Mapping[str, Any] | None = None,
        average: str = "observed",
        scale: str = "response",
        *,
        draws: xr.Dataset | None = None,
    ) -> Any:
        """Marginal means for each level of `factor`, within each level of `by`.

        Args:
            factor: The variable or variables that `contrast` compares.
            by: The variable or variables within which it does so.
            at: Values at which to fix variables. Several values give a mean at each.
            average: `"observed"` sets those variables on every row used and averages the
                predictions. `"grid"` averages on the link scale, with equal weights over factors
                and two-valued covariates and with the other covariates at their means.
            scale: `"response"` or `"link"`.
            draws: A Dataset from `draws`, to get the means at each draw instead.
        """
        on_grid = choose("average", average, ["observed", "grid"]) == "grid"
        return self._margins(_Question(factor, by, at, grid=on_grid), scale, draws)

    def slopes(
        self,
        x: str,
        by: Names = None,
        at: Mapping[str, Any] | None = None,
        scale: str = "response",
        *,
        draws: xr.Dataset | None = None,
    ) -> Any:
        """The average marginal effect of a numeric variable. Arguments are as for `means`."""
        name = variable(self._regressions[0], x)
        return self._margins(_Question(by, None, at, slope=name), scale, draws)

    def anova(self, test: str = "wald") -> pd.DataFrame:
        """Type III tests, one row a term. `test` is `"wald"` or, for a GEE, `"score"`."""
        tests = self._joint_tests()
        run, response, rows = tests[choose("test", test, tests)], self._regressions[0].response, []
        for term, hypothesis in type3_hypotheses(response.design, response.family).items():
            try:
                result = run(hypothesis)
            except UntestableError as error:
                warn(f"The term {term} has no test. {error}")
                result = JointTest.of(np.nan, len(hypothesis), df_den=np.nan)
            rows.append({"term": term, **asdict(result)})
        return pd.DataFrame(rows, columns=["term", *JointTest.__annotations__])

    def _joint_tests(self) -> dict[str, Callable[[Array], JointTest]]:
        return {"wald": self.wald_test}

    def _term_columns(self) -> Mapping[str, Sequence[int]]:
        response = self._regressions[0].response
        terms, family = response.design.term_columns, response.family
        if not isinstance(family, Multinomial):
            return terms
        used: Any = family.coefficient_map(len(response.design.names)).any(axis=0)
        return {term: np.flatnonzero(used[at].any(axis=0)).tolist() for term, at in terms.items()}

    def _margins(self, question: "_Question", scale: str, draws: Any) -> Any:
        models = [model.on(choose("scale", scale, SCALES)) for model in self._regressions]
        response, slope = models[0].response, question.slope
        cells = make_cells(models[0], question.factor, question.by, question.at)
        keys = _keys(cells, response.categories)
        with borrow_cores(), np.errstate(all="ignore"):
            if draws is not None:
                shape, betas = self._draws_as_rows(draws)
                (values,) = question.average(models[0], cells, at_draws(response, betas))
                return label_draws(values.T.reshape(*shape, -1), cell_names(keys))
            parts = [question.answer(model, cells) for model in models]
        outcome = response.design.formula.outcome[0].text
        how = "an equal-weight grid, on the link scale" if question.grid else self._population
        about = {"Model": self.formula, "Averaged over": how, "Scale": response.scale}
        if fixed := [f"{name} = {show(value)}" for name, value in cells.fixed.items()]:
            about["At"] = ", ".join(fixed)
        title, kind = (
            f"Marginal means of {outcome}",
            "mean" if response.scale == "response" else "link",
        )
        if slope:
            title, kind = f"Average slope of {outcome} in {slope}", "slope"
        return Means._of(
            keys,
            parts,
            self._pooling,
            _title=title,
            _factors=tuple(keys.columns[: len(cells.factors)]),
            _about=about,
            _outcome=f"the slope of {outcome} in {slope}" if slope else outcome,
            _kind="probability" if response.is_probability and not slope else kind,
            _categorical=bool(response.categories),
            _source=self._model_text(),
            _time=models[0].selection.recipe.time,
            _counts={name: n for name, n in self._glance().items() if name in _COUNTS},
            _on_log_scale=response.scale == "link" or response.link.name == "identity",
        )

    def _draws_as_rows(self, draws: Any) -> tuple[tuple[int, ...], Array]:
        params: Any = draws.get("params") if isinstance(draws, xr.Dataset) else draws
        dims = set(getattr(params, "dims", ()))
        if dims != {"chain", "draw", "term"} or not set(self._names) <= set(params["term"].values):
            raise DataError(
                "`draws` must hold `params` over chain, draw and term, as result.draws() does, "
                f"with the terms {listing(self._names)}."
            )
        values = params.sel(term=list(self._names)).transpose("chain", "draw", "term").to_numpy()
        return values.shape[:2], values.reshape(-1, len(self._names))


@dataclass(frozen=True)
class _Question:
    """Which means are wanted, or the slopes in which variable."""

    factor: Names
    by: Names
    at: Mapping[str, Any] | None
    grid: bool = False
    slope: str | None = None

    def average(self, model: Regression, cells: Cells, summary: Any) -> list[Array]:
        if self.grid:
            return over_grid(model, cells.for_model(model), summary)
        if self.slope:
            return slopes_over_observed(model, cells.for_model(model), summary, self.slope)
        return over_observed(model, cells.for_model(model), summary)

    def answer(self, model: Regression, cells: Cells) -> Quantities:
        sums = self.average(model, cells, with_gradient(model.response, model.coefficients.values))
        return model.coefficients.derive(*sums) if self.slope else model.quantities(*sums)


def _keys(cells: Cells, categories: list[Any]) -> pd.DataFrame:
    taken = [CONTRAST, CATEGORY] if categories else [CONTRAST]
    keys = cells.keys.rename(columns={name: f"{name}_" for name in taken})
    if not categories:
        return keys
    keys = keys.loc[keys.index.repeat(len(categories))].reset_index(drop=True)
    return keys.assign(**{CATEGORY: categories * len(cells)})


def _label_predictions(values: Array, index: pd.Index, categories: Sequence[Any]) -> xr.Dataset:
    if not categories:
        return label_draws(values[:, :, 0], index.to_flat_index(), "row")
    each = [label_draws(part, index.to_flat_index(), "row") for part in np.moveaxis(values, 2, 0)]
    return xr.concat(each, pd.Index(categories, name=CATEGORY)).transpose(..., CATEGORY)
