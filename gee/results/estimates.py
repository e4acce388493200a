"""The core that every result shares."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd
import xarray as xr

from gee.base.arrays import Array
from gee.base.errors import DataError, listing
from gee.base.options import choose, whole_number
from gee.families.links import Identity
from gee.inference.delta import delta_method
from gee.inference.sampling import asymptotic_draws
from gee.inference.wald import JointTest, on_interval_scale, wald_test
from gee.report.estimates import estimates_sheet
from gee.report.export import export_table
from gee.report.summary import Summary, summarize
from gee.results.arguments import Hypothesis, labelled_function, positions_of, restrictions
from gee.results.facts import covariance_fact, footnote
from gee.results.labels import Labels, Wording
from gee.results.maketables import MaketablesHooks
from gee.results.plots import Look, Plots, draw, plot_forest
from gee.results.presentation import ADJUSTED, adjusted, is_tested, present, tidy_table
from gee.results.record import Record
from gee.results.traces import Draws, draws_as_rows

FEW_DF = 4


@dataclass(frozen=True, eq=False, repr=False)
class Estimates(MaketablesHooks):
    """Labelled estimates with a covariance: coefficients, means, contrasts or functions of them."""

    record: Record

    def __post_init__(self) -> None:
        if self.record.quantities.covariance.remote:
            self.summary()  # Whatever it needs from the data is kept, in case they go away.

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
        """The warnings that the summary repeats."""
        return self.record.warnings + self.record.quantities.covariance.warnings

    def tidy(
        self, level: float = 0.95, exponentiate: bool = False, adjust: str | None = None
    ) -> pd.DataFrame:
        """One row a term, at full precision.

        With `exponentiate=True` the estimate and both limits become ratios, while `std_error`
        and `statistic` stay on the log scale. `adjust` is as for `select`, over all rows.
        """
        return tidy_table(self.record, level, exponentiate, adjust)

    def conf_int(self, level: float = 0.95) -> xr.DataArray:
        """The confidence limits, over `term` and `bound` ("low", "high")."""
        limits = np.column_stack(self.record.quantities.interval(level))
        coords = {"term": list(self.record.names), "bound": ["low", "high"]}
        return xr.DataArray(limits, coords, list(coords), "conf_int")

    def select(self, terms: str | Sequence[str], adjust: str | None = None) -> "Estimates":
        """Some of the terms, or whole factors, as a result of their own.

        `adjust` is `"holm"`, `"bonferroni"` or `"max-t"`, for tests and intervals that hold over
        all of those together.
        """
        record = self.record
        rows = positions_of(terms, record.names, record.terms)
        quantities = adjusted(record.quantities.take(rows), adjust)
        about = {"Adjustment": ADJUSTED[quantities.adjust]} if quantities.adjust else {}
        return Estimates(
            Record(
                names=tuple(record.names[row] for row in rows),
                quantities=quantities,
                title=record.title,
                model=record.model,
                about={**record.about, **about},
                keys={name: values[rows] for name, values in record.keys.items()},
                statistics=record.counts,
                warnings=record.warnings,
                measure=record.measure,
                exponentiable=record.exponentiable,
                groups=record.groups,
            )
        )

    def to_xarray(self, level: float = 0.95) -> xr.Dataset:
        """The estimates, tests and covariance as a Dataset that `to_netcdf` can write."""
        table = self.tidy(level)
        tests = ["statistic", "p_value", "conf_low", "conf_high"]
        arrays = [self.params, self.se, self.df, self.cov]
        arrays += [self._label(table[name].to_numpy(), name) for name in tests]
        attrs = {name.lower().replace(" ", "_"): fact for name, fact in self._facts().items()}
        attrs |= {"title": self.record.title, "cov_type": self.cov_type}
        return xr.Dataset({a.name: a for a in arrays}, attrs={**attrs, "level": level})

    def wald_test(self, hypothesis: Hypothesis, value: Any = None) -> JointTest:
        """Test a linear hypothesis.

        Args:
            hypothesis: Equations such as `"a = 0, b = -1"`; the names of terms or whole factors,
                to test that none has an effect; or a matrix L with a column for each term.
            value: With a matrix, the right-hand side of Lβ = value. Zero by default.
        """
        record = self.record
        matrix, target = restrictions(hypothesis, value, record.names, record.terms)
        if target is None:
            return wald_test(record.quantities.linear(), matrix, np.zeros(len(matrix)))
        return wald_test(*on_interval_scale(record.quantities, matrix, target))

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
        return Estimates(
            Record(
                names=names,
                quantities=delta_method(record.quantities, on_values),
                title="Delta-method estimates",
                groups=record.groups,
            )
        )

    def draws(
        self, n: int = 1000, chains: int = 4, method: str = "asymptotic", seed: Any = None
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

    def summary(self, level: float = 0.95, exponentiate: bool = False) -> Summary:
        """The facts and the table, as text that is HTML in a notebook."""
        table = self._summary_table(level, exponentiate)
        return summarize(self.record.title, self._facts(), table, self._notes())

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
            digits: The decimals. By default two, or what a row's interval calls for.
            title: The caption, or `""` for none.
        """
        record = self.record
        shown = present(record, level, exponentiate, Wording.of(labels))
        caption = record.title if title is None else title
        export_table(shown.tidy, estimates_sheet(shown, caption, footnote(record), digits), path)

    def plot(
        self,
        kind: str | None = None,
        *,
        ax: Any = None,
        level: float = 0.95,
        exponentiate: bool = False,
        labels: Labels = None,
        **options: Any,
    ) -> Any:
        """Draw a plot, and return its matplotlib axes.

        Args:
            kind: `"forest"`, the default except for means over time, which draw
                `"trajectories"`. A GEE fit also has `"trajectories"` (of subjects),
                `"residuals"`, `"correlation"` and `"influence"`.
            ax: The axes to draw on. By default, those of a new figure.
            level: The confidence level.
            exponentiate: Whether to show ratios, which a forest plot puts on a log axis.
            labels: As for `export`.
            **options: For a forest plot, `terms` (those to show) and `intercept=True`. For
                trajectories of means, `x` (the variable to draw along). For those of subjects,
                `by` (a column to colour by) and `subjects` (how many to draw; 100).
        """
        look = Look(ax, level, exponentiate, Wording.of(labels))
        return draw(self._plots(), kind, self.record, look, options)

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary().html

    def __getstate__(self) -> bytes:
        # Formulas and estimating equations may hold the user's lambdas and modules.
        return cloudpickle.dumps(self.record)

    def __setstate__(self, state: bytes) -> None:
        vars(self)["record"] = cloudpickle.loads(state)

    def _label(self, values: Array, name: str) -> xr.DataArray:
        dims = ["term", "term_2"][: values.ndim]
        return xr.DataArray(values.copy(), [list(self.record.names)] * len(dims), dims, name)

    def _bootstrap_draws(self, count: int, rng: np.random.Generator) -> Array:
        raise DataError(
            "The Bayesian bootstrap solves one fit's equation again. Draw from the fit, and pass "
            "the result to means(..., draws=) or predict(..., draws=)."
        )

    def _plots(self) -> Plots:
        """Each kind of plot, with the default first."""
        return {"forest": plot_forest}

    def _facts(self) -> dict[str, str]:
        return {**self.record.about, "Covariance": covariance_fact(self.record)}

    def _notes(self) -> list[str]:
        quantities = self.record.quantities
        reason = quantities.covariance.method.reason
        notes = [reason] if reason else []
        if not isinstance(scale := quantities.scale, Identity):
            notes.append(f"Intervals and tests use the {scale.name} scale; SE is not on it.")
        thin = [self.record.names[row] for row in np.flatnonzero(quantities.df < FEW_DF)]
        if thin:
            notes.append(f"Below {FEW_DF} df, a term rests on very few clusters: {listing(thin)}.")
        return notes + [f"Warning: {warning}" for warning in self.warnings]

    def _summary_table(self, level: float, exponentiate: bool) -> pd.DataFrame:
        table = self.tidy(level, exponentiate)
        normal = not np.isfinite(table["df"]).any()
        headings = {
            "term": "",
            "estimate": "exp(estimate)" if exponentiate else "estimate",
            "std_error": "SE (log)" if exponentiate else "SE",
            "statistic": "z" if normal else "t",
            "df": "df",
            "p_value": "p",
            "conf_low": f"{100 * level:g}% low",
            "conf_high": f"{100 * level:g}% high",
        }
        hidden = ["df"] * normal + ["statistic", "p_value"] * (not is_tested(self.record))
        return table[list(headings)].drop(columns=hidden).rename(columns=headings)


def label_draws(values: Array, labels: Sequence[Any], dim: str = "term") -> xr.Dataset:
    """(chain, draw, term) as the Dataset that ArviZ takes."""
    chains, draws, _ = values.shape
    coords = {"chain": np.arange(chains), "draw": np.arange(draws), dim: list(labels)}
    return xr.Dataset({"params": (list(coords), values)}, coords)
