"""`gee.compare`."""

from collections.abc import Iterable, Mapping

import pandas as pd

from gee.base.cores import borrow_cores
from gee.base.errors import DataError
from gee.base.options import positive
from gee.inference.criteria import criteria, fingerprint
from gee.results.gee import GEEResult


def compare(
    fits: Iterable[GEEResult] | Mapping[str, GEEResult], dispersion: float | None = None
) -> pd.DataFrame:
    """QIC, QICu and CIC for fits to the same rows, in the order given. Smaller is better.

    Use QIC or QICu to choose terms, and CIC to choose a working correlation. Fits of
    `gee.mmrm` have AIC and BIC instead.

    Args:
        fits: A list of fits, or a dict of them by name.
        dispersion: The φ common to all. By default it is that of the model with the most
            coefficients, as each model's own φ would cancel the differences in fit.
    """
    if not isinstance(fits, Mapping):
        listed = [fits] if isinstance(fits, GEEResult) else fits
        fits = {f"model {number}": fit for number, fit in enumerate(listed, 1)}
    if not fits or not all(isinstance(fit, GEEResult) for fit in fits.values()):
        raise DataError("compare() needs a list or a dict of results of gee.fit.")
    if any(fit.record.maximum for fit in fits.values()):
        return _by_likelihood(fits)
    if any(fit.record.study.dispersion for fit in fits.values()):
        raise DataError("QIC is not defined with a formula for the dispersion. Use wald_test.")
    if any(fit.record.study.design.formula.absorbed for fit in fits.values()):
        raise DataError("QIC is not defined with absorbed factors. Use wald_test.")
    if any(fit.record.solution.stacked for fit in fits.values()):
        raise DataError("QIC is not defined for a fit with estimated weights. Use wald_test.")
    chosen = [fit.record.specification for fit in fits.values()]
    if any(each.weight_kind == "probability" or each.strata or each.crossed for each in chosen):
        raise DataError(
            "QIC is not defined with probability weights, `strata` or gee.Crossed, as it takes the "
            "rows for a plain sample of independent clusters. Use wald_test."
        )
    largest = min(fits.values(), key=lambda fit: (-len(fit.record.names), fit.dispersion))
    common = largest.dispersion if dispersion is None else positive("dispersion", dispersion)
    variance = largest.record.solution.point.variance
    rows = []
    with borrow_cores():
        expected = fingerprint(largest.record.solution)
        for name, fit in fits.items():
            record = fit.record
            if _variance(fit) != _variance(largest):
                raise DataError(
                    f"QIC compares models of one family, but {name} is {fit.family.label} and "
                    f"another is {largest.family.label}."
                )
            if fit is not largest and fingerprint(record.solution) != expected:
                raise DataError(
                    f"The fits are on different rows, outcomes, weights or clusters: {name} has "
                    f"{fit.n_obs:,} rows, and the largest model {largest.n_obs:,}. Drop the rows "
                    "that any model lacks, and fit them all again."
                )
            rows.append(
                {
                    "model": name,
                    "formula": fit.formula,
                    "corr": record.statistics["corr"],
                    "n_params": len(record.names),
                    **criteria(record.solution, common, variance),
                    "dispersion": common,
                }
            )
    return pd.DataFrame(rows)


def _by_likelihood(fits: Mapping[str, GEEResult]) -> pd.DataFrame:
    first = next(iter(fits.values())).record
    rows = []
    for name, fit in fits.items():
        record = fit.record
        maximum = record.maximum
        if not maximum or not first.maximum or maximum.restricted != first.maximum.restricted:
            raise DataError("AIC compares fits of gee.mmrm that all have the same `reml`.")
        if maximum.restricted and set(record.names) != set(first.names):
            raise DataError(
                f"{name} has other terms than the first fit, and REML cannot compare those. Fit "
                "all with reml=False and cov='naive'."
            )
        if fingerprint(record.solution) != fingerprint(first.solution):
            raise DataError(
                f"{name} is on other rows, outcomes, weights or subjects than the first fit. Drop "
                "the rows that any model lacks, and fit them all again."
            )
        rows.append(
            {
                "model": name,
                "formula": fit.formula,
                "corr": record.statistics["corr"],
                "n_params": maximum.n_params,
                "log_likelihood": maximum.log_likelihood,
                "aic": maximum.aic,
                "bic": maximum.bic,
            }
        )
    return pd.DataFrame(rows)


def _variance(fit: GEEResult) -> str:
    response = fit.record.response
    return "categories" if response.categories else response.outcome.family.label
