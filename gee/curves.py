"""`gee.nonlinear`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from gee.base.arrays import Seed
from gee.base.errors import DataError
from gee.base.habits import with_hints
from gee.correlation.odds_ratios import OddsRatios
from gee.correlation.structure import Correlation
from gee.families.multinomial import Multinomial
from gee.families.names import family_and_link
from gee.families.scalar import Family
from gee.fitting import fit
from gee.formula.curve_parsing import EXAMPLE, CurveText
from gee.results.gee import GEEResult
from gee.weighting.dropout import Dropout

_IN_CURVE = "The right side is the whole mean, so write it there, as in 'y ~ days * exp(a + b * t)'"


@with_hints(link=_IN_CURVE, offset=_IN_CURVE, exposure=_IN_CURVE)
def nonlinear(
    formula: str,
    data: Any,
    *,
    start: Mapping[str, float],
    groups: Any,
    time: Any = None,
    family: str | Family = "gaussian",
    corr: str | Correlation | OddsRatios = "independence",
    cov: str = "auto",
    df: str | float | None = None,
    weights: Any = None,
    weight_kind: str | None = None,
    strata: Any = None,
    dispersion: float | str | None = None,
    convention: str = "liang-zeger",
    dropout: str | Dropout | None = None,
    missing: str = "drop",
    tol: float = 1e-8,
    max_iter: int = 200,
    progress: bool | None = None,
    replicates: int = 1000,
    seed: Seed = 0,
) -> GEEResult:
    """Fit a GEE whose mean is a curve, such as one of growth, dose-response or decay.

    The arguments that are not listed here are those of `gee.fit`.

    Args:
        formula: Such as `"y ~ a / (1 + exp((b - t) / c))"`. The right side is the mean itself,
            with no link. It is Python's arithmetic, and may call numpy's elementwise functions
            and your own that are made of them. It must not come from an untrusted source.
        data: As for `gee.fit`.
        start: A rough value for each parameter, by name. These are the terms of the result.
        family: Any but `"ordinal"` and `"nominal"`. It gives the variance.

    Raises:
        DataError: The data or an argument cannot be used, or do not determine a parameter.
        ConvergenceError: The equation was not solved, as when a parameter runs to infinity.
    """
    if not isinstance(formula, str):
        raise DataError(f"The formula must be text such as {EXAMPLE}.")
    if isinstance(family_and_link(family, None)[0], Multinomial):
        raise DataError("A curve gives one mean a row, so it cannot fit categories. Use gee.fit.")
    curve = CurveText(formula)
    curve.start = _read_start(start)
    return fit(
        curve,
        data,
        groups=groups,
        time=time,
        family=family,
        link="identity",
        corr=corr,
        cov=cov,
        df=df,
        weights=weights,
        weight_kind=weight_kind,
        strata=strata,
        dispersion=dispersion,
        convention=convention,
        dropout=dropout,
        missing=missing,
        tol=tol,
        max_iter=max_iter,
        progress=progress,
        replicates=replicates,
        seed=seed,
    )


def _read_start(start: Any) -> dict[str, float]:
    start = start.to_series() if isinstance(start, xr.DataArray) else start
    if not isinstance(start, Mapping | pd.Series) or not len(start):
        raise DataError("`start` must name each parameter, as in start={'a': 100, 'k': 0.1}.")
    values = {}
    for name, value in start.items():
        number = np.asarray(value)
        if number.ndim or number.dtype.kind not in "iuf" or not np.isfinite(number):
            raise DataError(f"`start` needs a finite number for {name}, not {value!r}.")
        values[str(name)] = float(number)
    return values
