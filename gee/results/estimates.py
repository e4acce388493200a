"""The core that every result shares."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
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
from gee.inference.quantities import Quantities
from gee.inference.sampling import asymptotic_draws
from gee.inference.wald import JointTest, on_interval_scale, wald_test
from gee.report.summary import Summary, summarize
from gee.results.arguments import Hypothesis, labelled_function, restrictions
from gee.results.presentation import Presentation
from gee.sandwich.estimators import DESCRIPTIONS

FEW_DF = 4


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Estimates(Presentation):
    """Labelled estimates with a covariance: coefficients, means, contrasts or functions of them."""

    _names: tuple[str, ...]
    _quantities: Quantities
    _title: str
    _keys: Mapping[str, Any] = field(default_factory=dict)  # Further columns that label the rows.
    _warnings: tuple[str, ...] = ()

    @property
    def params(self) -> xr.DataArray:
        """The estimates, over `term`."""
        return self._label(self._quantities.values, "params")

    @property
    def se(self) -> xr.DataArray:
        """Their standard errors."""
        return self._label(self._quantities.se, "se")

    @property
    def df(self) -> xr.DataArray:
        """Each term's degrees of freedom; infinite for normal quantiles."""
        return self._label(self._quantities.df, "df")

    @property
    def cov(self) -> xr.DataArray:
        """The covariance, over `term` and `term_2`."""
        return self._label(self._quantities.cov, "cov")

    @property
    def cov_type(self) -> str:
        """The name of the covariance estimator in use."""
        return self._quantities.covariance.name

    @property
    def warnings(self) -> tuple[str, ...]:
        """The warnings that the summary repeats."""
        return self._warnings + self._quantities.covariance.warnings

    def tidy(self, level: float = 0.95, exponentiate: bool = False) -> pd.DataFrame:
        """One row a term, at full precision.

        With `exponentiate=True` the estimate and both limits become ratios, while `std_error`
        and `statistic` stay on the log scale.
        """
        quantities = self._quantities
        shown = np.array([quantities.values, *quantities.interval(level)])
        if exponentiate:
            self._check_exponentiable()
            with np.errstate(over="ignore"):
                shown = np.exp(shown)
        columns = {
            "estimate": shown[0],
            "std_error": quantities.se,
            "statistic": quantities.statistic,
            "df": quantities.df,
            "p_value": quantities.p_values,
            "conf_low": shown[1],
            "conf_high": shown[2],
        }
        keys = {
            f"{name}_" if name == "term" or name in columns else name: values
            for name, values in self._keys.items()
        }
        return pd.DataFrame({"term": self._names, **keys, **columns})

    def conf_int(self, level: float = 0.95) -> xr.DataArray:
        """The confidence limits, over `term` and `bound` ("low", "high")."""
        limits = np.column_stack(self._quantities.interval(level))
        coords = {"term": list(self._names), "bound": ["low", "high"]}
        return xr.DataArray(limits, coords, list(coords), "conf_int")

    def to_xarray(self, level: float = 0.95) -> xr.Dataset:
        """The estimates, tests and covariance as a Dataset that `to_netcdf` can write."""
        table = self.tidy(level)
        tests = ["statistic", "p_value", "conf_low", "conf_high"]
        arrays = [self.params, self.se, self.df, self.cov]
        arrays += [self._label(table[name].to_numpy(), name) for name in tests]
        attrs = {name.lower().replace(" ", "_"): fact for name, fact in self._facts().items()}
        attrs |= {"title": self._title, "cov_type": self.cov_type}
        return xr.Dataset({a.name: a for a in arrays}, attrs={**attrs, "level": level})

    def wald_test(self, hypothesis: Hypothesis, value: Any = None) -> JointTest:
        """Test a linear hypothesis.

        Args:
            hypothesis: Equations such as `"a = 0, b = -1"`; the names of terms or whole factors,
                to test that none has an effect; or a matrix L with a column for each term.
            value: With a matrix, the right-hand side of Lβ = value. Zero by default.
        """
        matrix, target = restrictions(hypothesis, value, self._names, self._term_columns())
        if target is None:
            return wald_test(self._quantities.linear(), matrix, np.zeros(len(matrix)))
        return wald_test(*on_interval_scale(self._quantities, matrix, target))

    def transform(self, function: Callable[[Any], Any]) -> "Estimates":
        """Delta-method estimates of a function of the parameters.

        `function` takes the estimates, which it can index by name (`b["x"]`), by position or with
        `.sel(term=...)`. It returns a number, an array, or a dict whose keys label the results.
        """
        names, on_values = labelled_function(function, self.params)
        return Estimates(
            _names=names,
            _quantities=delta_method(self._quantities, on_values),
            _title="Delta-method estimates",
        )

    def draws(
        self, n: int = 1000, chains: int = 4, method: str = "asymptotic", seed: Any = None
    ) -> xr.Dataset:
        """`n` draws a chain, as a Dataset with `params` over `chain`, `draw` and `term`.

        Args:
            n: The number of draws in each chain.
            chains: The number of chains, which ArviZ needs for its diagnostics.
            method: `"asymptotic"` draws from the distribution behind `conf_int`.
                `"bayesian_bootstrap"` solves the equation again under Dirichlet cluster weights.
            seed: Anything that `numpy.random.default_rng` takes.
        """
        count = whole_number("n", n) * whole_number("chains", chains)
        if choose("method", method, ["asymptotic", "bayesian_bootstrap"]) == "asymptotic":
            values = asymptotic_draws(self._quantities, count, seed)
        else:
            values = self._bootstrap_draws(count, seed)
        return label_draws(values.reshape(chains, n, -1), self._names)

    def summary(self, level: float = 0.95, exponentiate: bool = False) -> Summary:
        """The facts and the table, as text that is HTML in a notebook."""
        table = self._summary_table(level, exponentiate)
        return summarize(self._title, self._facts(), table, self._notes())

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary().html

    def __getstate__(self) -> bytes:
        # Formulas and estimating equations may hold the user's lambdas and modules.
        return cloudpickle.dumps({each.name: getattr(self, each.name) for each in fields(self)})

    def __setstate__(self, state: bytes) -> None:
        vars(self).update(cloudpickle.loads(state))

    def _label(self, values: Array, name: str) -> xr.DataArray:
        dims = ["term", "term_2"][: values.ndim]
        return xr.DataArray(values.copy(), [list(self._names)] * len(dims), dims, name)

    def _check_exponentiable(self) -> None:
        if not isinstance(self._quantities.scale, Identity):
            raise DataError(
                "These estimates are probabilities, rates or ratios already. "
                "Leave out exponentiate=True."
            )

    def _term_columns(self) -> Mapping[str, Sequence[int]]:
        """The positions that each formula term takes."""
        return {}

    def _bootstrap_draws(self, count: int, seed: Any) -> Array:
        raise DataError(
            "The Bayesian bootstrap solves one fit's equation again. Draw from the fit, and pass "
            "the result to means(..., draws=) or predict(..., draws=)."
        )

    def _facts(self) -> dict[str, str]:
        covariance = self._quantities.covariance
        named = DESCRIPTIONS.get(covariance.name, covariance.name)
        named += "" if f" {covariance.name} " in f" {named} " else f" ({covariance.name})"
        return {"Covariance": f"{named}, {covariance.dof.label}"}

    def _method(self) -> str:
        return f"{self._model_text()}; {Estimates._facts(self)['Covariance']}."

    def _notes(self) -> list[str]:
        reason = self._quantities.covariance.reason
        notes = [reason] if reason else []
        if not isinstance(scale := self._quantities.scale, Identity):
            notes.append(f"Intervals and tests use the {scale.name} scale; SE is not on it.")
        thin = [n for n, df in zip(self._names, self._quantities.df, strict=True) if df < FEW_DF]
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
            **({} if normal else {"df": "df"}),
            "p_value": "p",
            "conf_low": f"{100 * level:g}% low",
            "conf_high": f"{100 * level:g}% high",
        }
        return table[list(headings)].rename(columns=headings)


def label_draws(values: Array, labels: Sequence[Any], dim: str = "term") -> xr.Dataset:
    """(chain, draw, term) as the Dataset that ArviZ takes."""
    chains, draws, _ = values.shape
    coords = {"chain": np.arange(chains), "draw": np.arange(draws), dim: list(labels)}
    return xr.Dataset({"params": (list(coords), values)}, coords)
