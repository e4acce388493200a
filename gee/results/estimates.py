"""The core that every result shares."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from typing import TYPE_CHECKING, Any, Self

import cloudpickle
import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from gee.base.arrays import Array, Seed
from gee.base.errors import DataError
from gee.base.habits import with_hints
from gee.base.options import choose, whole_number
from gee.inference.sampling import asymptotic_draws
from gee.inference.wald import JointTest
from gee.report.estimates import estimates_sheet
from gee.report.export import export_table
from gee.report.sheet import plain
from gee.report.summary import Summarized, Summary, summarize
from gee.results.arguments import Hypothesis, labelled_function, positions_of
from gee.results.derived import linear_test, transformed
from gee.results.facts import adjustment_fact, covariance_fact
from gee.results.footnotes import footnotes, size_text
from gee.results.habits import DataArray, Hints
from gee.results.maketables import MaketablesHooks
from gee.results.nulls import NullValue, read_nulls
from gee.results.plots import Look, Plots, draw, plot_forest
from gee.results.presentation import adjusted, caption, present, require_exponentiable, tidy_table
from gee.results.record import Record
from gee.results.summaries import summary_notes, summary_table, tests_fact
from gee.results.traces import Draws, draws_as_rows, label_draws
from gee.results.wording import Labels, Wording

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class Estimates(Summarized, MaketablesHooks, Hints):
    """Labelled estimates with a covariance: coefficients, means, contrasts or functions of them."""

    record: Record

    def __post_init__(self) -> None:
        if self.record.quantities.covariance.remote:
            self.summary()  # Whatever it needs from the data is kept, in case they go away.
            size_text(self.record, Wording({}))

    @property
    def params(self) -> xr.DataArray:
        """The estimates, over `term`."""
        return self._label(self.record.quantities.values, "params")

    @property
    def se(self) -> xr.DataArray:
        """Their standard errors."""
        return self._label(self.record.quantities.se, "se")

    @property
    def df(self) -> xr.DataArray:
        """Each term's degrees of freedom; infinite for normal quantiles."""
        return self._label(self.record.quantities.df, "df")

    @property
    def cov(self) -> xr.DataArray:
        """The covariance, over `term` and `term_2`."""
        return self._label(self.record.quantities.cov, "cov")

    @property
    def cov_type(self) -> str:
        """The name of the covariance estimator in use."""
        return self.record.quantities.covariance.method.name

    @property
    def warnings(self) -> tuple[str, ...]:
        """The fit's warnings, which summaries and printed tables repeat."""
        return self.record.all_warnings

    def tidy(
        self, level: float = 0.95, exponentiate: bool = False, adjust: str | None = None
    ) -> pd.DataFrame:
        """One row a term, at full precision.

        With `exponentiate=True` the estimate and both limits become ratios, while `std_error`
        and `statistic` stay on the log scale. `adjust` is as for `select`, over all rows.
        """
        return tidy_table(self.record, level, exponentiate, adjust)

    @with_hints()
    def conf_int(self, level: float = 0.95) -> xr.DataArray:
        """The confidence limits, over `term` and `bound` ("low", "high")."""
        limits = np.column_stack(self.record.quantities.interval(level))
        coords = {"term": list(self.record.names), "bound": ["low", "high"]}
        return DataArray(limits, coords, list(coords), "conf_int")

    def select(self, terms: str | Sequence[str], adjust: str | None = None) -> "Estimates":
        """Some of the terms, or whole factors, as a result of their own.

        `adjust` is `"holm"`, `"bonferroni"` or `"max-t"`, for tests and intervals that hold over
        all of those together, or `"fdr"` for the false discovery rate among them.
        """
        record = self.record
        taken = record.take(positions_of(terms, record))
        taken = replace(taken, quantities=adjusted(taken.quantities, adjust))
        return (type(self) if type(taken) is type(record) else Estimates)(taken)

    def test(
        self,
        null: NullValue | Mapping[str, NullValue] = None,
        alternative: str = "two-sided",
        *,
        exponentiate: bool = False,
    ) -> Self:
        """The same estimates and two-sided intervals, with p-values for another hypothesis.

        Args:
            null: The value to test against, on the scale of `params`; by default no effect. A
                pair `(low, high)` tests equivalence, by two one-sided tests. A dict gives either
                for some terms, and leaves the others' tests as they are.
            alternative: `"two-sided"`, or that the true value is `"greater"` or `"less"`.
            exponentiate: Whether `null` is a ratio, on the scale of `tidy(exponentiate=True)`.
        """
        if exponentiate:
            require_exponentiable(self.record)
        nulls = read_nulls(self.record, null, alternative, exponentiate)
        return type(self)(replace(self.record, nulls=nulls))

    def to_xarray(self, level: float = 0.95) -> xr.Dataset:
        """The estimates, tests and covariance as a Dataset that `to_netcdf` can write."""
        table = self.tidy(level)
        tests = ["statistic", "p_value", "conf_low", "conf_high"]
        arrays = [self.params, self.se, self.df, self.cov]
        arrays += [self._label(table[name].to_numpy(), name) for name in tests]
        facts = self._summary_facts(exponentiate=False)
        attrs = {name.lower().replace(" ", "_"): plain(fact) for name, fact in facts.items()}
        attrs |= {"title": plain(self.record.title), "cov_type": self.cov_type}
        return xr.Dataset({a.name: a for a in arrays}, attrs={**attrs, "level": level})

    def wald_test(self, hypothesis: Hypothesis, value: ArrayLike | None = None) -> JointTest:
        """Test a linear hypothesis.

        Args:
            hypothesis: Equations such as `"a = 0, b = -1"`; the names of terms or whole factors,
                to test that none has an effect; or a matrix L with a column for each term.
            value: With a matrix, the right-hand side of Lβ = value. Zero by default.
        """
        return linear_test(self.record, hypothesis, value)

    def transform(
        self, function: Callable[[Any], Any], draws: Draws = None
    ) -> "Estimates | xr.Dataset":
        """Delta-method estimates of a function of the parameters.

        `function` takes the estimates, which it can index by name (`b["x"]`), by position or with
        `.sel(term=...)`. It returns a number, an array, or a dict whose keys label the results.
        With `draws`, from `draws` or a sampler, it gives the function at each of them instead.
        """
        record = self.record
        names, on_values = labelled_function(function, self.params)
        if draws is not None:
            shape, betas = draws_as_rows(draws, record.names)
            values = np.array([on_values(beta) for beta in betas])
            return label_draws(values.reshape(*shape, -1), names)
        return Estimates(transformed(record, names, on_values))

    def draws(
        self, n: int = 1000, chains: int = 4, method: str = "asymptotic", seed: Seed = None
    ) -> xr.Dataset:
        """`n` draws a chain, as a Dataset with `params` over `chain`, `draw` and `term`.

        Args:
            n: The number of draws in each chain.
            chains: The number of chains, which ArviZ needs for its diagnostics.
            method: `"asymptotic"` draws from the distribution behind `conf_int`.
                `"bayesian_bootstrap"` solves the equation again under Dirichlet cluster weights,
                which keeps any skew, and gives the draws the spread of `conf_int`.
            seed: Anything that `numpy.random.default_rng` takes.
        """
        count = whole_number("n", n) * whole_number("chains", chains)
        rng = np.random.default_rng(seed)
        if choose("method", method, ["asymptotic", "bayesian_bootstrap"]) == "asymptotic":
            values = asymptotic_draws(self.record.quantities, count, rng)
        else:
            values = self._bootstrap_draws(count, rng)
        return label_draws(values.reshape(chains, n, -1), self.record.names)

    @with_hints()
    def summary(self, level: float = 0.95, exponentiate: bool = False) -> Summary:
        """The facts and the table, as text that is HTML in a notebook."""
        table = self._summary_table(level, exponentiate)
        return summarize(self.record.title, self._summary_facts(exponentiate), table, self._notes())

    def export(
        self,
        path: str | PathLike[str],
        level: float = 0.95,
        exponentiate: bool = False,
        *,
        labels: Labels = None,
        digits: int | None = None,
        title: str | None = None,
    ) -> None:
        """Write the estimates in the format of the path's suffix.

        Args:
            path: `.csv`, `.xlsx` and `.parquet` hold `tidy()` at full precision. `.md`, `.html`,
                `.tex` and `.docx` hold a table for a paper, which the last three arguments shape.
            level: The confidence level.
            exponentiate: Whether the estimate and its limits become ratios. `std_error` stays on
                the log scale.
            labels: Text to show for a variable, a level, a (variable, level) pair or a term.
            digits: The decimals. By default two, or what the intervals call for.
            title: The caption, or `""` for none.
        """
        record = self.record
        wording = Wording.of(labels)
        shown = present(record, level, exponentiate, wording)
        wording = replace(wording, exponentiated=exponentiate)
        title = wording.say(caption(record, shown)) if title is None else title
        sheet = estimates_sheet(shown, title, footnotes(record, shown, wording), digits)
        export_table(shown.tidy, sheet, path)

    def plot(
        self,
        kind: str | None = None,
        *,
        ax: "Axes | None" = None,
        level: float = 0.95,
        exponentiate: bool = False,
        labels: Labels = None,
        **options: Any,
    ) -> "Axes":
        """Draw a plot, and return its matplotlib axes.

        Args:
            kind: `"forest"`, the default except for means over time and a dose's contrasts,
                which draw `"trajectories"`. A GEE fit also has `"trajectories"` (of subjects),
                `"residuals"`, `"correlation"` and `"influence"`.
            ax: The axes to draw on. By default, those of a new figure. Forest plots on the same
                axes share their rows.
            level: The confidence level.
            exponentiate: Whether to show ratios, which a forest plot puts on a log axis.
            labels: As for `export`.
            **options: For a forest plot, `terms` (those to show), `intercept=True`, `name` (among
                several on one plot), `numbers=False` and `digits`. For trajectories of means, `x`
                (the variable to draw along), `intervals` (`"bars"` or `"band"`) and
                `counts=False`. For those of subjects, `by` (a column to colour by) and `subjects`
                (how many to draw; 100).
        """
        look = Look(ax, level, exponentiate, Wording.of(labels))
        return draw(self._plots(), kind, self.record, look, options)

    def __getstate__(self) -> bytes:
        # Formulas and estimating equations may hold the user's lambdas and modules.
        return cloudpickle.dumps(self.record)

    def __setstate__(self, state: bytes) -> None:
        vars(self)["record"] = cloudpickle.loads(state)

    def _label(self, values: Array, name: str) -> xr.DataArray:
        dims = ["term", "term_2"][: values.ndim]
        return DataArray(values.copy(), [list(self.record.names)] * len(dims), dims, name)

    def _bootstrap_draws(self, count: int, rng: np.random.Generator) -> Array:
        raise DataError(
            "The Bayesian bootstrap solves one fit's equation again. Draw from the fit, and pass "
            "the result to means(..., draws=) or predict(..., draws=)."
        )

    def _plots(self) -> Plots:
        """Each kind of plot, with the default first."""
        return {"forest": plot_forest}

    def _facts(self) -> dict[str, str]:
        record = self.record
        return {**record.about, **adjustment_fact(record), "Covariance": covariance_fact(record)}

    def _summary_facts(self, exponentiate: bool) -> dict[str, str]:
        return self._facts() | tests_fact(self.record, exponentiate)

    def _notes(self) -> list[str]:
        return summary_notes(self.record)

    def _summary_table(self, level: float, exponentiate: bool) -> pd.DataFrame:
        return summary_table(self.record, level, exponentiate)
