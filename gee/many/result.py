"""The result of `gee.fit_many`."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr
from scipy import special

from gee.base.arrays import Array
from gee.base.errors import DataError
from gee.base.options import choose, confidence_level
from gee.inference.multiplicity import ADJUSTMENTS, adjusted_p_values, critical_values
from gee.report.summary import Summarized, Summary, summarize
from gee.results.habits import DataArray

COUNTS = ("n_obs", "n_groups", "n_dropped")


class Fits:
    """Numbers as (outcome, term), and `facts` by outcome, which are filled in as fits finish."""

    def __init__(self, count: int) -> None:
        self.terms: dict[str, int] = {}
        self.params = self.se = self.df = np.empty((count, 0))
        self.facts: dict[str, Array] = {name: np.full(count, np.nan) for name in COUNTS}
        self.facts["cov_type"] = np.full(count, None)
        self.facts |= {name: np.full(count, np.nan) for name in ("dispersion", "alpha")}
        self.facts |= {name: np.full(count, None) for name in ("warning", "error")}

    def places(self, names: Sequence[str]) -> list[int]:
        """These terms' columns, with room made for new ones, such as a further threshold."""
        places = [self.terms.setdefault(name, len(self.terms)) for name in names]
        if more := len(self.terms) - self.params.shape[1]:
            empty = np.full((len(self.params), more), np.nan)
            self.params = np.hstack([self.params, empty])
            self.se = np.hstack([self.se, empty])
            self.df = np.hstack([self.df, empty])
        return places


@dataclass(frozen=True, eq=False, repr=False)
class ManyResult(Summarized):
    """One model's estimates for many outcomes. It holds none of the data.

    Attributes:
        formula: The right side, as it was given.
        warnings: Those about the design, and the numbers of outcomes that failed or warned.
    """

    formula: str
    warnings: tuple[str, ...]
    _outcomes: pd.Index
    _fits: Fits
    _about: dict[str, str]

    @property
    def params(self) -> xr.DataArray:
        """The estimates, over `outcome` and `term`. They are NaN where the fit failed."""
        return self._label(self._fits.params, "params")

    @property
    def se(self) -> xr.DataArray:
        """Their standard errors."""
        return self._label(self._fits.se, "se")

    @property
    def df(self) -> xr.DataArray:
        """Their degrees of freedom; infinite for normal quantiles."""
        return self._label(self._fits.df, "df")

    def tidy(
        self, level: float = 0.95, exponentiate: bool = False, adjust: str | None = None
    ) -> pd.DataFrame:
        """One row for each outcome and term. Where a fit failed, `error` says why.

        Args:
            level: The confidence level.
            exponentiate: Whether the estimate and its limits become ratios. `std_error` and
                `statistic` stay on the log scale.
            adjust: `"fdr"`, `"holm"` or `"bonferroni"`. Each term is a family of its own, over
                the outcomes that have a test of it.
        """
        fits = self._fits
        tail = 1 - confidence_level(level)
        adjust = None if adjust is None else choose("adjust", adjust, ADJUSTMENTS)
        if adjust == "max-t":
            _no_covariance()
        statistic = fits.params / np.where(fits.se > 0, fits.se, np.nan)
        p_values = np.empty(statistic.shape)
        margins = np.empty(statistic.shape)
        for term in range(len(fits.terms)):
            p_values[:, term], critical = _tests(statistic[:, term], fits.df[:, term], tail, adjust)
            margins[:, term] = critical * fits.se[:, term]
        shown = np.array([fits.params, fits.params - margins, fits.params + margins])
        if exponentiate:
            with np.errstate(over="ignore"):
                shown = np.exp(shown)
        numbers = {
            "estimate": shown[0],
            "std_error": fits.se,
            "statistic": statistic,
            "df": fits.df,
            "p_value": p_values,
            "conf_low": shown[1],
            "conf_high": shown[2],
        }
        count = len(fits.terms)
        return pd.DataFrame(
            {
                "outcome": self._outcomes.repeat(count),
                "term": np.tile(np.array(list(fits.terms), object), len(self._outcomes)),
                **{name: values.ravel() for name, values in numbers.items()},
                "error": fits.facts["error"].repeat(count),
            }
        )

    def glance(self) -> pd.DataFrame:
        """One row an outcome: its sizes, covariance, φ and α, and any `warning` or `error`."""
        table = pd.DataFrame({"outcome": self._outcomes, **self._fits.facts})
        return table.astype(dict.fromkeys(COUNTS, "Int64"))

    def summary(self, level: float = 0.95) -> Summary:
        """For each term, how many outcomes have a test, and how many of those are discoveries."""
        tail = 1 - confidence_level(level)
        shape = self._fits.params.shape
        adjusted = self.tidy(level, adjust="fdr")["p_value"].to_numpy().reshape(shape)
        table = {
            "": list(self._fits.terms),
            "Outcomes tested": np.isfinite(adjusted).sum(axis=0),
            f"Discoveries at FDR {100 * tail:.4g}%": (adjusted <= tail).sum(axis=0),
        }
        used = pd.Series(self._fits.facts["cov_type"]).value_counts()
        facts = {"Formula": self.formula, **self._about, "Outcomes": f"{shape[0]:,}"}
        facts["Covariance"] = ", ".join(f"{name} in {count:,}" for name, count in used.items())
        title = "Generalized estimating equations for many outcomes"
        return summarize(title, facts, pd.DataFrame(table), self.warnings)

    def _label(self, values: Array, name: str) -> xr.DataArray:
        coords = {"outcome": self._outcomes, "term": list(self._fits.terms)}
        return DataArray(values.copy(), coords, list(coords), name)


def _tests(statistic: Array, df: Array, tail: float, adjust: str | None) -> tuple[Array, Array]:
    """One term's p-values, and the multiples of the standard error for its intervals."""
    raw = 2 * special.stdtr(df, -np.abs(statistic))
    critical = critical_values(adjust, tail, df, _no_covariance, lambda: raw)
    if adjust is None:
        return raw, critical
    return adjusted_p_values(adjust, raw, np.abs(statistic), df, _no_covariance), critical


def _no_covariance() -> Array:
    raise DataError(
        "adjust='max-t' needs the covariance between outcomes, which fit_many does not keep. Use "
        "'holm' or 'fdr', or gee.combine on the single fits of a few outcomes."
    )
