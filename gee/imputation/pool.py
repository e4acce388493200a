"""`gee.pool`."""

from collections.abc import Iterable

import numpy as np

from gee.base.errors import DataError, listing
from gee.base.options import positive
from gee.imputation.pooled import PooledResult
from gee.imputation.rubin import Rubin
from gee.results.fitted import FittedModel


def pool(fits: Iterable[FittedModel], df: float | None = None) -> PooledResult:
    """Combine fits of one model to imputed data sets by Rubin's rules.

    Args:
        fits: One fit for each imputed data set.
        df: The degrees of freedom that complete data would have. By default they are each fit's
            own, or the clusters less the coefficients where a fit uses normal quantiles.
    """
    fits = tuple([fits] if isinstance(fits, FittedModel) else fits)
    if len(fits) < 2 or not all(isinstance(fit, FittedModel) for fit in fits):
        raise DataError(
            "pool() needs a list of at least two fits, one for each imputed data set. For means "
            "and contrasts, pool the fits first."
        )
    first = fits[0]
    for number, fit in enumerate(fits[1:], 2):
        if fit._names != first._names:
            differing = sorted(set(fit._names) ^ set(first._names)) or fit._names
            raise DataError(
                f"Fit {number} has other terms than the first: {listing(differing)}. "
                "Fit one model, with the same factor levels, to each imputed data set."
            )
        ours, theirs = _model(first), _model(fit)
        if aspect := next(
            (name for name in ours | theirs if ours.get(name) != theirs.get(name)), None
        ):
            raise DataError(
                f"Fit {number} has {aspect} = {theirs.get(aspect)!r}, but the first has "
                f"{ours.get(aspect)!r}. Fit one model to the same rows of each imputed data set."
            )
    if len({fit.cov_type for fit in fits}) > 1:
        if not all(fit._quantities.covariance.reason for fit in fits):
            raise DataError("The fits use different covariances. Give them one with with_cov().")
        # `auto` fell on both sides of its rule, so all take the corrected side.
        corrected = next(fit.cov_type for fit in fits if fit.cov_type != "robust")
        fits = tuple(fit.with_cov(corrected) for fit in fits)
    spare = first.n_groups - len(first._names)
    if df is None:
        rules = Rubin(spare if spare > 0 else first.n_groups - 1)
    else:
        rules = Rubin(df if df == np.inf else positive("df", df), forced=True)
    return PooledResult(
        _names=first._names,
        _quantities=rules.pool_coefficients([fit._quantities for fit in fits]),
        _title=f"{first._title}, pooled over imputations",
        _warnings=tuple(dict.fromkeys(warning for fit in fits for warning in fit.warnings))[:5],
        _fits=fits,
        _rules=rules,
    )


def _model(fit: FittedModel) -> dict[str, object]:
    facts = fit._glance()
    aspects = {name: facts.get(name) for name in ("family", "link", "corr", "n_obs", "n_groups")}
    described = fit._facts()
    aspects |= {name.lower(): described.get(name) for name in ("Weights", "Offset", "Exposure")}
    if "(fixed)" in described.get("Dispersion", ""):
        aspects["dispersion"] = facts["dispersion"]
    return aspects | {
        "model": fit._model_text(),
        "outcome": getattr(fit, "formula", "").split("~")[0].strip(),
    }
